"""An explanation as lines of text, and the wording that the picture shares."""

from collections.abc import Iterator
from itertools import islice

from pecten.context.explanations.model import Findings, Influence, Proof, ProofLine, ProofStep
from pecten.errors import plural

MOST_LINES = 200
MOST_INFLUENCES = 20


def shown(text: str) -> str:
    """Users' text on one line, without any character that a terminal or an XML parser would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def heading(explanation: Findings) -> list[str]:
    """The first lines: whether the atom holds and how likely that is, or why it does not."""
    if not explanation.derived:
        return [f"{explanation.atom} is not derived", *_failure(explanation)]
    if explanation.probability is None:
        return [f"{explanation.atom} holds"]
    lines = [f"{explanation.atom} has probability {explanation.probability:.9g} ({explanation.method})"]
    if explanation.observations:
        lines.append(f"given {', '.join(explanation.observations)}")
    return lines


def _failure(explanation: Findings) -> list[str]:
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


def label(step: ProofStep) -> str:
    """A step's atom, after its probability if it has one."""
    return step.text if step.probability is None else f"{step.probability:.6g}::{step.text}"


def remark(line: ProofLine) -> str:
    """What justifies a step, and where that stands in the program."""
    step = line.step
    if line.repeated:
        return "proved above"
    return _notes(step.rule or step.kind, _group_text(step.group), step.place)


def influence_label(influence: Influence) -> str:
    """An influence, its fact, and any group of that."""
    text = f"{influence.influence:+.6f}  {influence.probability:.6g}::{influence.fact}"
    notes = _notes(_group_text(influence.group), influence.place)
    return f"{text}  [{notes}]" if notes else text


def _group_text(group: int | None) -> str | None:
    return None if group is None else f"exclusive group {group}"


def _notes(*notes: object) -> str:
    return ", ".join(str(note) for note in notes if note)


def first_lines(proof: Proof) -> tuple[list[ProofLine], str]:
    """What there is room for, and a note on the rest."""
    lines = proof.lines()
    first = list(islice(lines, MOST_LINES))
    more = sum(1 for _ in lines)
    return first, f"… and {plural(more, 'more step')}, which the JSON form has" if more else ""


def influence_title(explanation: Findings) -> str:
    """The line above the influences."""
    total = len(explanation.influences)
    cut = f", the strongest {MOST_INFLUENCES} of {total:,}" if total > MOST_INFLUENCES else ""
    return f"Influence (the derivative by each fact's probability{cut})"


def as_text(explanation: Findings) -> str:
    """The whole explanation."""
    lines = heading(explanation)
    for number, proof in enumerate(explanation.proofs, 1):
        lines += ["", title(number, proof), *_tree(proof)]
    if explanation.influences:
        lines += ["", influence_title(explanation), *map(influence_label, explanation.influences[:MOST_INFLUENCES])]
    return "\n".join(map(shown, lines))


def _tree(proof: Proof) -> Iterator[str]:
    lines, rest = first_lines(proof)
    margins: list[str] = []  # What each ancestor puts before the lines below it.
    for line in lines:
        if not line.depth:
            branch, margin = "", ""
        elif line.last:
            branch, margin = "└─ ", "   "
        else:
            branch, margin = "├─ ", "│  "
        del margins[line.depth :]
        yield f"{''.join(margins)}{branch}{label(line.step)}  [{remark(line)}]"
        margins.append(margin)
    if rest:
        yield rest
