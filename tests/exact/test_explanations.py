import json
from xml.etree import ElementTree

import pytest

from pecten.cli import main
from tests.exact import problems
from tests.exact.helpers import ACADEMIC, context

PATHS = """rel edge = {(1, 2), (2, 3), (1, 3)}
rel path(a, b) = edge(a, b)
rel path(a, c) = path(a, b) and edge(b, c)
"""


def outline(proof):
    return [(line.depth, line.step.kind, line.step.text) for line in proof.lines()]


def test_a_proof_is_a_tree_of_facts_and_rules_with_their_lines():
    assert str(context(PATHS, "unit").explain("path(1, 3)")).splitlines() == [
        "path(1, 3) holds",
        "",
        "Proof 1",
        "path(1, 3)  [path(a, b) = edge(a, b), <program>:2]",
        "└─ edge(1, 3)  [fact, <program>:1]",
        "",
        "Proof 2",
        "path(1, 3)  [path(a, c) = path(a, b) and edge(b, c), <program>:3]",
        "├─ path(1, 2)  [path(a, b) = edge(a, b), <program>:2]",
        "│  └─ edge(1, 2)  [fact, <program>:1]",
        "└─ edge(2, 3)  [fact, <program>:1]",
    ]


def test_the_academic_query_has_six_proofs_best_first():
    explanation = context(ACADEMIC.read_text()).explain('influences("alice", "dave")', proofs=10)
    chances = [proof.probability for proof in explanation.proofs]
    assert len(chances) == 6 and chances == sorted(chances, reverse=True) and chances[0] == pytest.approx(0.765)
    assert explanation.proofs[0].facts == ['advises("alice", "bob")', 'advises("bob", "dave")']
    assert (explanation.probability, explanation.method) == (pytest.approx(0.934360942), "exact")


def test_negations_aggregates_coins_and_predicates_are_leaves():
    text = """rel guest = {0.5::1, 0.5::2}
        rel 0.2::strike(7)
        rel 0.9::party(d) = range<i32>(7, 8, d) and n := count(g: guest(g)) and n > 1 and not strike(d)"""
    explanation = context(text).explain("party(7)")
    [proof] = explanation.proofs
    assert {kind for _, kind, _ in outline(proof)} == {"rule", "chance", "predicate", "aggregate", "negation"}
    assert (1, "negation", "not strike(7)") in outline(proof) and "with n = 2" in str(explanation)
    assert proof.probability == explanation.probability == pytest.approx(0.9 * 0.25 * 0.8)
    assert {each.fact: each.influence for each in explanation.influences}["strike(7)"] == pytest.approx(-0.225)


def test_contradictory_proofs_are_left_out():
    text = problems.facts("a", [(i,) for i in range(40)], 0.5) + "rel 0.01::b()\nrel q() = (a(x) and not a(x)) or b()"
    assert [proof.facts for proof in context(text).explain("q()").proofs] == [["b()"]]


def test_python_facts_rule_tags_demand_and_entities():
    ctx = context("""type Term = Leaf(i32) | Pair(Term, Term)
        const T = Pair(Leaf(1), Leaf(2))
        @demand("bf") type size(Term, i32)
        type good(i32)
        rel size(t, 1) = case t is Leaf(x) and good(x)
        rel size(t, m + n) = case t is Pair(a, b) and size(a, m) and size(b, n)""")
    ctx.add_facts("good", [(0.5, (1,)), (0.4, (2,))])
    ctx.add_rule("big() = size(T, 2)", tag=0.25)
    [proof] = ctx.explain("big()").proofs
    assert proof.probability == pytest.approx(0.05)
    assert set(proof.facts) == {"good(1)", "good(2)", "the tag of `big() = size(T, 2)`"}


def test_influences_are_given_the_evidence():
    ctx = context("rel 0.1::rain()\nrel 0.3::hose()\nrel wet() = rain() or hose()", observe=["wet()"])
    explanation = ctx.explain("rain()")
    assert explanation.probability == pytest.approx(0.1 / 0.37) and "given wet()" in str(explanation)
    assert [each.influence for each in explanation.influences] == pytest.approx([0.3 / 0.37**2, -0.09 / 0.37**2])


@pytest.mark.parametrize(
    ("text", "atom", "held", "failed"),
    [
        (PATHS, "path(1, 4)", ["path(1, 2)"], "edge(2, 4)"),
        ("rel n = {1, 5}\nrel big(x) = n(x) and x > 3", "big(1)", [], "x > 3 with x = 1"),
        ("rel n = {1}\nrel m = {1}\nrel only(x) = n(x) and not m(x)", "only(1)", [], "not m(1)"),
        ("rel n = {1}\nrel next(x + 1) = n(x)", "next(7)", [], "n(6)"),
        ("rel d = {0.5::1; 0.5::2}\nrel both() = d(1) and d(2)", "both()", ["d(1)", "d(2)"], None),
    ],
)
def test_a_miss_shows_the_nearest_rule(text, atom, held, failed):
    explanation = context(text).explain(atom)
    assert not explanation.derived and explanation.probability == 0
    assert (explanation.failure.held, explanation.failure.failed) == (held, failed)
    assert explanation.failure.place.line == len(text.splitlines())


def test_a_missing_fact_has_no_rule():
    explanation = context(PATHS).explain("edge(3, 1)")
    assert explanation.failure is None and "No fact states it" in str(explanation)


def test_deep_and_shared_proofs_stay_small():
    text = "rel n(0)\nrel twice(x) = n(x)\nrel n(x + 1) = n(x) and twice(x) and x < 1500"
    explanation = context(text, "unit").explain("n(1500)")
    assert len(json.loads(explanation.to_json())["proofs"][0]["steps"]) == 3001
    assert "more steps" in str(explanation) and ElementTree.fromstring(explanation.to_svg()) is not None


def test_users_text_stays_text():
    ctx, name = context("type said(String)\nrel heard() = said(_)"), '</text><script>"&\x1b[2J\x00\n'
    ctx.add_facts("said", [(0.5, (name,))])
    explanation = ctx.explain("heard()")
    picture = ElementTree.fromstring(explanation._repr_svg_())
    assert {element.tag.split("}")[1] for element in picture.iter()} == {"svg", "rect", "text", "path", "title"}
    assert any("</text><script>" in (element.text or "") for element in picture.iter())
    assert all(line.isprintable() for line in str(explanation).split("\n"))
    assert "</text><script>" in json.loads(explanation.to_json())["influences"][0]["fact"]


def test_the_command_writes_each_form(tmp_path, capsys):
    arguments = ["explain", str(ACADEMIC), 'grand_advisor("alice", "dave")']
    assert main([*arguments, "--observe", 'grand_advisor("alice", "carol")', "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["probability"] == pytest.approx(0.85)
    assert main([*arguments, "-o", str(tmp_path / "why.svg")]) == 0
    assert "0.765" in "".join(ElementTree.parse(tmp_path / "why.svg").getroot().itertext())
    assert main(arguments) == 0 and "academic.scl:7" in capsys.readouterr().out
    assert main([*arguments[:2], "grand_adviser(1)"]) == 1 and "did you mean" in capsys.readouterr().err
