"""Rules as a Scallop program, and files for other tools."""

import json
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa

from pecten.errors import Diagnostic, plural, warn
from pecten.rules.files.captions import Captions
from pecten.rules.files.triples import Triples, distinct_triples
from pecten.rules.formats.anyburl import refuse_unwritable, rule_lines
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.options import choose
from pecten.rules.ruleset import Atom, Condition, Rule, RuleSet, Variable
from pecten.rules.table import HEAD, REFINED
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath, check_outputs, suffix_of, write_text
from pecten.values.text import printed
from pecten.values.types import STRING

FORMATS = ("anyburl", "scl", "json", "store")
_BY_SUFFIX = {".scl": "scl", ".json": "json", ".txt": "anyburl", ".tsv": "anyburl"}
DECLARATIONS = """\
// Give the graph as `triple`, and the queries as `ask_tail(head, relation)` and `ask_head(relation, tail)`.
// Each rule has one weight, however many paths ground it, and is applied once, to `triple` alone.
type triple(String, String, String), ask_tail(String, String), ask_head(String, String), weight(usize)
type fires_tail(usize, String, String, String), fires_head(usize, String, String, String)
rel predicted_tail(h, r, t) = fires_tail(i, h, r, t), weight(i)
rel predicted_head(h, r, t) = fires_head(i, h, r, t), weight(i)
"""
_EVERY_QUERY = """\
rel entity(e) = triple(e, _, _) or triple(_, _, e)
rel ask_tail(h, r) = entity(h), asked_relation(r)
rel ask_head(r, t) = entity(t), asked_relation(r)
"""


def _term(term: str) -> str:
    return term.lower() if isinstance(term, Variable) else printed(term, STRING)


def _literals(atoms: Sequence[Atom], head: Atom, identity: bool) -> list[str]:
    """The atoms, and under object identity the inequalities between their terms and those of the head."""
    terms = list({_term(term): term for atom in (head, *atoms) for term in atom[1:]}.items())
    unequal = [
        f"{left} != {right}"
        for (left, a), (right, b) in combinations(terms, 2)
        if identity and (isinstance(a, Variable) or isinstance(b, Variable))
    ]
    return [f"triple({_term(atom.first)}, {_term(atom.relation)}, {_term(atom.second)})" for atom in atoms] + unequal


def _clauses(number: int, rule: Rule, identity: bool) -> Iterator[str]:
    relation, first, second = map(_term, rule.head)
    sides = (("tail", f"{first}, {relation}", rule.head.first), ("head", f"{relation}, {second}", rule.head.second))
    tests = [f"{'not ' * each.is_negated}meets_{number}_{i}(x, y)" for i, each in enumerate(rule.conditions)]
    for end, query, asked in sides:
        if not rule.body and not isinstance(asked, Variable):  # A rule without a body only ever proposes its constant.
            continue
        literals = [f"ask_{end}({query})", *_literals(rule.body[:: -1 if end == "head" else 1], rule.head, identity)]
        if rule.conditions:
            yield f"rel chain_{number}(x, y) = {', '.join(literals)}\n"
            literals = [literals[0], f"chain_{number}(x, y)", *tests]
        yield f"rel fires_{end}({number}, {first}, {relation}, {second}) = {', '.join(literals)}\n"
    for i, condition in enumerate(rule.conditions):
        yield f"rel meets_{number}_{i}(x, y) = {_condition_body(f'chain_{number}(x, y)', condition, rule.head)}\n"


def _condition_body(pairs: str, condition: Condition, head: Atom) -> str:
    """The body that holds for those of `pairs` that meet the condition, before any negation."""
    own = {
        term: None for atom in condition.atoms for term in atom[1:] if isinstance(term, Variable) and term not in "XY"
    }
    body = ", ".join([pairs, *_literals(condition.atoms, head, identity=bool(own))])
    if condition.least == 1:
        return body
    return f"ways := count({', '.join(map(_term, own))}: {body}), ways >= {condition.least}"


def program_lines(rules: RuleSet, train: Triples | None = None, weights: bool = True) -> Iterator[str]:
    """The program in pieces. Without `weights`, the relation `weight` is left for the caller to fill."""
    shown = Captions(rules.captions).shown
    yield DECLARATIONS
    for number, (rule, weight) in enumerate(zip(rules, rules.confidences().tolist())):
        one_line = " ".join(str(rule.renamed(shown)).split())
        yield f"\n// {one_line}  (support {rule.support} of {rule.predicted})\n"
        if weights:
            yield f"rel {weight:.12f}::weight({number})\n"
        yield from _clauses(number, rule, rules.object_identity)
    if train is not None:
        yield "\nrel triple = {\n"
        for triple in distinct_triples(train):
            yield f"  ({', '.join(map(_term, triple))}),\n"
        yield "}\n"
        heads = np.unique(rules.table.rows[:, HEAD] >> 1).tolist()
        yield "\ntype asked_relation(String)\n"
        yield from (f"rel asked_relation({_term(rules.relations[head])})\n" for head in heads)
        yield _EVERY_QUERY
    yield "\nquery predicted_tail\nquery predicted_head\n"


@entry_point
def to_program(rules: RuleSource, train: Triples | None = None) -> str:
    """Program text whose exact probabilities are the noisy-or scores, and whose max-min ones are the max scores.

    With `train`, the program holds those triples, and asks for the heads and tails of every entity.
    """
    return "".join(text_lines(as_rules(rules), "scl", train))


def json_lines(rules: RuleSet) -> Iterator[str]:
    """A list with an object for each rule."""
    captions = Captions(rules.captions)
    yield "["
    for number, (rule, weight) in enumerate(zip(rules, rules.confidences().tolist())):
        record = rule.as_dict() | {"weight": weight, "head": rule.head, "body": rule.body}
        if rule.conditions:
            record["conditions"] = [each._asdict() for each in rule.conditions]
        if captions:
            record["labelled"] = str(rule.renamed(captions.shown))
        yield ("," if number else "") + "\n" + json.dumps(record, ensure_ascii=False)
    yield "\n]\n"


def _warn_of_losses(rules: RuleSet, format: str) -> None:
    hint = "only the rule store keeps everything: use `--format store`, or `save` in Python"
    if lost := rules.fitted.parts(with_confidences=format == "anyburl"):
        message = f"the {format} format holds the rules without {lost}, so it will give other scores"
        warn(Diagnostic("not-exported", message, None, hint))
    if format == "anyburl" and (refined := int((rules.table.kinds() == REFINED).sum())):
        message = f"AnyBURL's format holds only chains, so it leaves out {plural(refined, 'refined rule')}"
        warn(Diagnostic("not-exported", message, None, "the rule store, JSON and .scl hold every rule"))
    if format != "scl" and not rules.object_identity:
        message = f"the {format} format cannot say that these rules were counted without object identity"
        warn(Diagnostic("not-exported", message, None, hint))


def text_lines(rules: RuleSet, format: str, train: Triples | None = None) -> Iterator[str]:
    """The rules in one of the text formats, with a warning if that leaves anything out."""
    choose("text format", format, FORMATS[:-1])
    _warn_of_losses(rules, format)
    if format == "scl":
        return program_lines(rules, train)
    return json_lines(rules) if format == "json" else rule_lines(rules)


def format_of(path: FilePath, otherwise: str) -> str:
    """The format that a file's extension stands for."""
    return _BY_SUFFIX.get(suffix_of(path), otherwise)


def check_names(triples: pa.Table, format: str, min_support: int) -> None:
    """Refuse, before mining and not after it, the names that could stand in a rule and that `format` cannot hold."""
    if format == "anyburl":
        counts = pa.chunked_array(triples["head"].chunks + triples["tail"].chunks, pa.large_string()).value_counts()
        frequent = counts.field("values").filter(counts.field("counts").to_numpy() >= min_support)
        refuse_unwritable(triples["relation"].unique().to_pylist(), frequent.to_pylist())


@entry_point
def export(rules: RuleSource, path: FilePath, format: str | None = None, train: Triples | None = None) -> None:
    """Write rules in one of FORMATS. By default the extension decides: .scl, .json, or else AnyBURL's text."""
    format = format or format_of(path, "anyburl")
    choose("format", format, FORMATS)
    check_outputs([path], [rules, train])
    if format == "store":
        as_rules(rules).save(path)
    else:
        write_text(path, text_lines(as_rules(rules), format, train))
