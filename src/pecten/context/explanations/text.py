"""An explanation as lines of text, and the wording that the picture shares."""

from collections.abc import Iterator
from itertools import islice

from pecten.context.explanations.model import Explanation, Line, Proof, Step
from pecten.errors import plural

MOST_LINES = 200
MOST_INFLUENCES = 20


def shown(text: str) -> str:
    """Users' text on one line, without any character that a terminal or an XML parser would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def heading(explanation: Explanation) -> list[str]:
    """The first lines: whether the atom holds and how likely that is, or why it does not."""
    given = [f"given {', '.join(explanation.observations)}"] * bool(explanation.observations)
    if not explanation.derived:
        return [f"{explanation.atom} is not derived", *_failure(explanation)]
    if explanation.probability is None:
        return [f"{explanation.atom} holds"]
    return [f"{explanation.atom} has probability {explanation.probability:.9g} ({explanation.method})", *given]


def _failure(explanation: Explanation) -> list[str]:
    failure = explanation.failure
    if failure is None:
        return ["No fact states it, and no rule has a head that matches it."]
    outcome = f"  fails: {failure.failed}" if failure.failed else "  but these never hold in the same world"
    return [
        f"Nearest rule, at {failure.place}: {failure.rule}",
        *(f"  holds: {each}" for each in failure.held),
        outcome,
    ]


def title(number: int, proof: Proof) -> str:
    """The line above a proof."""
    return f"Proof {number}" + ("" if proof.probability is None else f", probability {proof.probability:.9g}")


def label(step: Step) -> str:
    """A step's atom, after its probability if it has one."""
    return step.text if step.probability is None else f"{step.probability:.6g}::{step.text}"


def remark(line: Line) -> str:
    """What justifies a step, and where that stands in the program."""
    step = line.step
    if line.repeated:
        return "proved above"
    return (step.rule or step.kind) + (f", {step.place}" if step.place else "")


def first_lines(proof: Proof) -> tuple[list[Line], str]:
    """What there is room for, and a note on the rest."""
    lines = proof.lines()
    first, more = list(islice(lines, MOST_LINES)), sum(1 for _ in lines)
    return first, f"… and {plural(more, 'more step')}, which the JSON form has" * (more > 0)


def influence_title(explanation: Explanation) -> str:
    """The line above the influences."""
    total = len(explanation.influences)
    cut = f", the strongest {MOST_INFLUENCES} of {total:,}" * (total > MOST_INFLUENCES)
    return f"Influence (the derivative by each fact's probability{cut})"


def as_text(explanation: Explanation) -> str:
    """The whole explanation."""
    lines = heading(explanation)
    for number, proof in enumerate(explanation.proofs, 1):
        lines += ["", title(number, proof), *_tree(proof)]
    if explanation.influences:
        lines += ["", influence_title(explanation)]
    for each in explanation.influences[:MOST_INFLUENCES]:
        lines.append(
            f"{each.influence:+.6f}  {each.probability:.6g}::{each.fact}" + f"  [{each.place}]" * bool(each.place)
        )
    return "\n".join(map(shown, lines))


def _tree(proof: Proof) -> Iterator[str]:
    (lines, rest), margins = first_lines(proof), list[str]()
    for line in lines:
        margins[line.depth :] = ["" if not line.depth else "   " if line.last else "│  "]
        branch = "" if not line.depth else "└─ " if line.last else "├─ "
        yield f"{''.join(margins[:-1])}{branch}{label(line.step)}  [{remark(line)}]"
    if rest:
        yield rest
