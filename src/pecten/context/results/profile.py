"""What a run has cost, rule by rule and relation by relation."""

import shutil
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

from pecten.compiler import ir
from pecten.compiler.passes.strata import spoken
from pecten.engine.costs import Costs
from pecten.engine.database import Database
from pecten.errors import Span

SHOWN = 20  # Lines of each table.


class RuleCost(NamedTuple):
    """`tuples` are those that the rule was the first to derive. `derivations` include its partial results."""

    place: str
    text: str
    seconds: float
    tuples: int
    derivations: int


class RelationCost(NamedTuple):
    """`bytes` include the indexes. `seconds` are those of loading its facts."""

    name: str
    tuples: int
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Profile:
    """The slowest `rules` and the largest `relations` come first. Printing it gives the first 20 of each."""

    rules: list[RuleCost]
    relations: list[RelationCost]
    graph_bytes: int  # Of the recorded derivations.
    tag_seconds: float  # For the tags of the outputs.

    @classmethod
    def of(cls, database: Database, costs: Costs, tag_seconds: float) -> "Profile":
        """The profile of a finished run."""
        rules = [
            RuleCost(str(span), _one_line(span), cost.seconds, cost.tuples, cost.derivations)
            for span, cost in costs.rules.items()
        ]
        relations = [
            RelationCost(_described(database, name), len(table), costs.bytes[name], costs.loading[name])
            for name, table in database.tables.items()
        ]
        rules.sort(key=lambda each: -each.seconds)
        relations.sort(key=lambda each: -each.bytes)
        is_tagged = any(table.tagged for table in database.tables.values())
        graph_bytes = database.recording.kinds.nbytes + database.recording.derivations.nbytes if is_tagged else 0
        return cls(rules, relations, graph_bytes, tag_seconds if is_tagged else 0.0)

    def __str__(self) -> str:
        width = max(40, shutil.get_terminal_size((120, 0)).columns - 40)
        lines = [f"{'seconds':>9}{'tuples':>13}{'derivations':>15}  rule"]
        for rule in self.rules[:SHOWN]:
            text = textwrap.shorten(rule.text, max(30, width - len(rule.place)), placeholder=" …")
            lines.append(f"{rule.seconds:9.3f}{rule.tuples:13,}{rule.derivations:15,}  {rule.place}  {text}")
        lines += _rest(self.rules)
        lines += ["", f"{'MB':>9}{'tuples':>13}{'loading, s':>15}  relation"]
        for each in self.relations[:SHOWN]:
            lines.append(f"{each.bytes / 1e6:9.2f}{each.tuples:13,}{each.seconds:15.3f}  {each.name}")
        lines += _rest(self.relations)
        if self.graph_bytes:
            lines += ["", f"The derivations take {self.graph_bytes / 1e6:.2f} MB. Tags took {self.tag_seconds:.3f} s."]
        return "\n".join(lines)

    __repr__ = __str__


def _rest(entries: list[RuleCost] | list[RelationCost]) -> list[str]:
    return [f"{'':39}and {len(entries) - SHOWN:,} more"] if len(entries) > SHOWN else []


def _one_line(span: Span) -> str:
    return " ".join(span.text.split())


def _described(database: Database, name: str) -> str:
    if name in database.plan.partial and not ir.is_internal(name):
        return f"{name} (as far as it is asked)"
    if not ir.is_internal(name):
        return name
    if name.startswith(("#base ", "#back ")):
        return f"a part of {spoken(name)}"
    spans = [clause.span for clause in database.plan.clauses if clause.head.relation == name]
    spans += [each.span for each in database.plan.symbols.aggregations if each.result == name]
    is_anonymous = spoken(name) == spoken("#")
    return f"a part of the rule at {spans[0]}" if spans and is_anonymous else spoken(name)
