"""AnyBURL's rule files: `predicted`, `correct`, their ratio and the rule, with tabs between them."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from pecten.errors import Diagnostic, data_error, plural, warn
from pecten.rules.grounding import MAX_LENGTH, NONE, SELF
from pecten.rules.ruleset import Atom, RuleSet, Variable
from pecten.rules.table import BODY, CONSTANT, END, HEAD, MOST_PREDICTIONS, REFINED, ROW_WIDTH, RuleTable, chain_array
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath
from pecten.runtime.reading import line_error

REFLEXIVE_NAME = "me_myself_i"
_VARIABLES = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
# Only the last atom of a body can hold a constant, so each earlier one has two variables.
_LEADING_ATOM = re.compile(r"([^(),]+\([A-Z],[A-Z]\)),\s*")
_RATIO = re.compile(r"[\d.,]+(?:[eE][-+]?\d+)?|NaN")
_HINT = (
    "write `predicted`, `correct`, their ratio and a rule such as `h(X,Y) <= p(X,A), q(A,Y)`, with tabs between them"
)


def _atom(text: str, variable: str | None = None) -> tuple[str, str, str]:
    """Every atom has a variable for one argument, so the other may hold commas, brackets and spaces."""
    relation, _, inside = text.partition("(")
    relation, inside = relation.strip(), inside[:-1]
    if relation and text.endswith(")"):
        options = [(inside[:1], inside[2:])] if inside[1:2] == "," and inside[0] in _VARIABLES else []
        if inside[-2:-1] == "," and inside[-1] in _VARIABLES and (len(inside) > 3 or not options):
            options.append((inside[:-2], inside[-1]))
        if len(options) == 2:
            options = [pair for pair in options if variable in pair or (variable is None and {"X", "Y"} & {*pair})]
        if len(options) == 1 and all(options[0]):
            return relation, *options[0]
    raise ValueError(f"cannot read the atom `{text[:80]}`")


def _pieces(body: str) -> list[str]:
    pieces, at = [], 0
    while match := _LEADING_ATOM.match(body, at):
        pieces.append(match[1])
        at = match.end()
    if re.search(r"\), [^(),]+\((?:[A-Z],.*|.*,[A-Z])\)$", body[at : at + 1000]):
        raise ValueError("only the body's last atom may hold a constant")
    return [*pieces, body[at:]] if body else []


class _Parser:
    def __init__(self) -> None:
        self.relations: dict[str, int] = {}
        self.entities: dict[str, int] = {}
        self.chains: dict[tuple[int, ...], int] = {}

    def label(self, relation: str, inverse: bool) -> int:
        return 2 * self.relations.setdefault(relation, len(self.relations)) + inverse

    def term(self, name: str, variable: str) -> int:
        if name in (variable, REFLEXIVE_NAME):
            return SELF
        return NONE if name in _VARIABLES else self.entities.setdefault(name, len(self.entities))

    def rule(self, text: str) -> tuple[int, int, int, int] | None:
        """(head, body, constant, end), or None for a rule with a loop deep in its body."""
        head, arrow, body = text.strip().partition(") <=")
        if not arrow:
            raise ValueError("there is no ` <= ` after the head")
        relation, first, second = _atom(head + ")")
        inverse = first not in _VARIABLES
        variable, other = (second, first) if inverse else (first, second)
        pieces = _pieces(body.strip())
        if len(pieces) > MAX_LENGTH:
            raise ValueError(f"the body has more than {MAX_LENGTH} atoms")
        if pieces and other in _VARIABLES and variable not in _atom(pieces[0], variable):
            pieces.reverse()
        at, chain, seen = variable, [], {variable}
        for number, piece in enumerate(pieces, 1):
            name, left, right = _atom(piece, at)
            if at not in (left, right) or at not in _VARIABLES:
                raise ValueError(f"the body is not a chain from {variable}")
            chain.append(self.label(name, left != at))
            at = right if left == at else left
            if number > 1 and (at == REFLEXIVE_NAME or left == right):
                return None
            if at in seen and len(pieces) > 1:
                raise ValueError(f"the body comes back to {at}")
            seen.add(at)
        constant, end = self.term(other, variable), self.term(at, variable) if chain else NONE
        if constant == NONE and at != other:
            raise ValueError(f"the body does not lead from {variable} to {other}")
        if end == SELF:
            chain[0] &= ~1
        label = self.label(relation, inverse and constant != SELF)
        return label, self.chains.setdefault(tuple(chain), len(self.chains)), constant, end


@entry_point
def parse_rules(text: str, path: FilePath = "the rules") -> RuleSet:
    """Rules from the text of an AnyBURL file. Of a rule that is given twice, the first counts stay."""
    parser, rows, skipped = _Parser(), [], 0
    for number, line in enumerate(re.split("\r\n?|\n", text), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        cells = line.split(None, 3)
        try:
            if len(cells) < 4 or not (cells[0].isdecimal() and cells[1].isdecimal() and _RATIO.fullmatch(cells[2])):
                raise ValueError(f"expected two counts, a ratio and a rule, found {line!r:.80}")
            predicted, correct = int(cells[0]), int(cells[1])
            if predicted > MOST_PREDICTIONS:
                raise ValueError(f"a rule may have {MOST_PREDICTIONS:,} predictions at most")
            if correct > predicted:
                raise ValueError(f"{correct} of {predicted} predictions cannot be correct")
            rule = parser.rule(cells[3])
        except ValueError as error:
            raise line_error(path, number, str(error), _HINT) from None
        if rule is None:
            skipped += 1
        else:
            rows.append((*rule, predicted, correct, predicted, predicted, correct, correct, 0, 0))
    if skipped:
        message = f"{path}: left out {plural(skipped, 'rule')} with a self-loop after the body's first atom"
        warn(Diagnostic("skipped-rules", message))
    table = RuleTable.of_chains(np.array(rows, np.int32).reshape(-1, ROW_WIDTH), chain_array(list(parser.chains)))
    return RuleSet(table.without_repeats(), pa.array(list(parser.entities), pa.large_string()), list(parser.relations))


def _written(atom: Atom) -> str:
    if atom.first == atom.second and isinstance(atom.first, Variable):
        return f"{atom.relation}(X,{REFLEXIVE_NAME})" if atom.first == "X" else f"{atom.relation}({REFLEXIVE_NAME},Y)"
    return str(atom)


def refuse_unwritable(relations: Iterable[str], entities: Iterable[str]) -> None:
    """Raise an error if one of the names would be misread. AnyBURL itself splits a rule at every blank."""
    bad = [name for name in relations if re.search(r"[(),\s]", name)]
    for name in entities:
        is_misread = re.search(r"\s|^[A-Z](,|$)|,[A-Z]$", name) or name == REFLEXIVE_NAME
        if is_misread or (re.search(r"[(),]", name) and not _reads_back(name)):
            bad.append(name)
    if bad:
        hint = (
            "rename it in the triples, with `_` for a blank; or use the rule store, JSON or .scl, which take any name"
        )
        raise data_error("bad-name", f"AnyBURL's format cannot hold the name {bad[0]!r}", hint)


def _names_in(rules: RuleSet) -> tuple[list[str], list[str]]:
    rows, chains = rules.table.rows, rules.table.chains
    labels = np.union1d(rows[:, HEAD], chains[np.unique(rows[:, BODY])])
    constants = np.unique(rows[:, [CONSTANT, END]])
    relations = [rules.relations[label >> 1] for label in labels[labels >= 0]]
    return relations, rules.entities.take(constants[constants >= 0]).to_pylist()


def _reads_back(name: str) -> bool:
    """Whether a name with commas or brackets survives in each place that a constant can stand."""
    text = f"1 1 1 h(X,{name}) <= p({name},X)\n1 1 1 h({name},Y) <= p(Y,A), p(A,{name})"
    try:
        rules = parse_rules(text)
    except ValueError:
        return False
    return rules.entities.to_pylist() == [name] and rules.table.lengths().tolist() == [1, 2]


def rule_lines(rules: RuleSet) -> Iterator[str]:
    """A line for each rule that the format can hold, which is all but the refined ones."""
    refuse_unwritable(*_names_in(rules))
    for rule in rules[rules.table.kinds() != REFINED]:
        text = f"{_written(rule.head)} <= {', '.join(map(_written, rule.body))}"
        yield f"{rule.predicted}\t{rule.support}\t{rule.confidence}\t{text}\n"
