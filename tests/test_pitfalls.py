"""What goes wrong in Scallop, ProbLog and the rule learners, and the test that shows pecten free of each fault.

A test that belongs to a subject lies with that subject's tests, and is named here. The others are below.
"""

import ast
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

import pecten
from pecten import rules
from tests.programs import evaluated, printed

TESTS = Path(__file__).parent
# pitfall: the tests, as FILE::NAME without the prefixes `test_`
PITFALLS = {
    # Probabilities
    "A die's faces do not add up to 1": "exact/known_values::the_disjunction_flag_changes_nothing",
    "Two disjunctive mappings share a group": "exact/layers::two_relations_have_separate_groups",
    "Top-k drops proofs in silence": "exact/known_values::top_k_can_be_asked_what_it_lost",
    "A count of uncertain facts stalls": "exact/known_values::a_count_takes_polynomial_work",
    "Weights above 1 and logits pass": "exact/known_values::what_is_no_probability_is_refused",
    "NaN in a tensor": "nn/module::logits_and_nan_name_the_relation_and_the_sample",
    "NaN in a CSV weight": "io/csv::probabilities",
    "`0.0::a()` holds under `unit`": "exact/known_values::tags_that_no_provenance_reads_are_warned_of",
    "There is no evidence": "exact/evidence::observing_gives_posteriors",
    "A long chain underflows": "nn/module::log_probabilities_of_a_long_chain_stay_finite_and_train",
    "Unlikely evidence is called impossible": "exact/evidence::only_evidence_of_probability_zero_is_impossible "
    "exact/evidence::impossible_evidence_names_only_the_culprits",
    "A clique gives no answer": "exact/known_values::the_budget_error_names_the_budget_and_the_alternatives",
    "Equivalent forms disagree": "pitfalls::brackets_change_nothing pitfalls::a_weight_may_move_from_a_rule_to_a_fact",
    # Language
    "A repeated variable under `not` panics": "pitfalls::repeated_variables_and_atoms",
    "A use of a relation demands nothing": "compiler/errors::one_error_with_a_place_and_a_next_step",
    "Division by 0 and `$substring` panic": "compiler/errors::failures_drop_only_their_tuple cli/run::standard_error",
    "Arithmetic saturates or wraps": "engine/arithmetic::an_overflow_warns_once_for_its_rule",
    "A literal wraps": "compiler/errors::one_error_with_a_place_and_a_next_step",
    "`x-1`, brackets and a BOM are syntax errors": "pitfalls::ordinary_spellings",
    "A misspelt relation or variable passes": "compiler/errors::one_warning cli/run::standard_error",
    "One cause gives several errors": "compiler/errors::the_next_step_names_the_construct",
    "Types have no origin": "compiler/errors::a_type_error_shows_where_each_type_came_from",
    "A cycle has no place": "compiler/errors::a_cycle_shows_its_rules",
    "An endless program runs on": "engine/limits::an_endless_program_stops_and_names_its_relation",
    "A cut recursion looks complete": "context/context::the_iteration_limit_is_reported_and_can_be_lifted",
    "Long rules stall the compiler": "compiler/size::large_program",
    "Deep nesting overflows the stack": "compiler/size::nesting_past_the_limit_is_a_located_error",
    "Proofs are lists of numbers": "exact/explanations::a_proof_is_a_tree_of_facts_and_rules_with_their_lines",
    # Data
    "A spreadsheet's CSV panics": "io/csv::a_file_as_people_save_it_gives_the_clean_result io/csv::a_fault_is_located",
    "`delimiter` is ignored": "pitfalls::both_spellings_of_delimiter_and_no_other_key",
    "Lists and arrays are no facts": "context/context::facts_in_every_usual_form "
    "context/context::a_bad_fact_names_the_relation_the_row_and_the_form",
    "A rule's tag is refused": "nn/module::tags_on_facts_and_rules_are_learnt",
    # PyTorch
    "A wrong shape": "nn/module::a_wrong_shape_names_the_relation_and_both_shapes nn/citizen::an_empty_batch",
    "A missing input gives zeros": "nn/module::a_mapped_input_that_is_left_out_warns",
    "float64 is lost": "nn/citizen::results_and_gradients_have_the_inputs_dtype",
    "The output stays on the CPU": "nn/citizen::results_follow_a_layer_that_was_moved",
    "Hooks and second derivatives fail": "nn/citizen::forward_and_hooks nn/citizen::first_and_second_derivatives",
    "Columns come in any order": "nn/module::inferred_outputs_are_sorted",
    "A pickle is incomplete": "context/pickling::files_imports_and_tables_are_not_needed_again "
    "context/pickling::callbacks_and_provenances_of_a_script_open_in_another_process "
    "context/pickling::settings_groups_and_rule_tags_survive",
    "A forked worker hangs": "nn/citizen::data_loader_workers_after_the_parent_has_used_its_threads",
    "Ctrl-C is ignored": "engine/limits::the_context_is_usable_after_ctrl_c",
    # Rule learning and installation
    "Exported rules lose object identity": "rules/programs::the_engine_gives_the_same_answers",
    "Ties are broken and ranks cut off": "pitfalls::many_tied_answers_are_ranked_by_the_stated_policy",
    "Rules without a body are lost": "rules/files::anyburl_round_trip_with_awkward_names",
    "Published scores have no command": "rules/commands::rnnlogic",
    "Installing needs a compiler": "pitfalls::the_package_is_pure_python",
}


@pytest.mark.parametrize("tests", PITFALLS.values(), ids=PITFALLS)
def test_the_named_tests_exist(tests):
    for file, name in (each.split("::") for each in tests.split()):
        path = TESTS / re.sub(r"(\w+)$", r"test_\1.py", file)
        assert f"test_{name}" in [getattr(node, "name", None) for node in ast.parse(path.read_bytes()).body]


def probability(text, provenance):
    return sum(tag for tag, _ in evaluated(text, provenance).relation("q"))


@pytest.mark.parametrize("provenance", ["exact", "topkproofs"])
@pytest.mark.parametrize("body", ["b() and a() and not a()", "b() and (a() and not a())", "(b() and a()) and not a()"])
def test_brackets_change_nothing(body, provenance):
    text = f"rel 0.3::a() rel 0.6::b() rel 0.2::c() rel q() = c() or {body}"
    assert probability(text, provenance) == pytest.approx(0.2)


@pytest.mark.parametrize("provenance", ["exact", "topkproofs"])
@pytest.mark.parametrize("rule", ["rel 0.4::h() = a()", "rel 0.4::w() rel h() = a(), w()"])
def test_a_weight_may_move_from_a_rule_to_a_fact(rule, provenance):
    assert probability(f"rel 0.5::a() {rule} rel q() = a(), not h()", provenance) == pytest.approx(0.5 * 0.6)


@pytest.mark.parametrize("times", [1, 3])
def test_repeated_variables_and_atoms(times):
    body = ", ".join(["n(x), not t(x, x, 0)"] * times)
    text = f"rel n = {{1, 2, 3}} rel t = {{(1, 1, 0), (2, 3, 0), (3, 3, 1)}} rel r(x) = {body} query r"
    assert printed(text) == ["r: {(2), (3)}"]


def test_ordinary_spellings(tmp_path):
    (tmp_path / "p.scl").write_text("rel n(5) rel r(x-1, (x) + 1) = (n(x))", "utf-8-sig")
    ctx = pecten.Context()
    ctx.import_file(tmp_path / "p.scl")
    ctx.run()
    assert list(ctx.relation("r")) == [(4, 6)]


def test_both_spellings_of_delimiter_and_no_other_key(tmp_path):
    (tmp_path / "t.csv").write_text("a,b:c\n")
    text = f'@file("{(tmp_path / "t.csv").as_posix()}", KEY=":") type r(String, String)'
    for key in ("delimiter", "deliminator"):
        assert printed(text.replace("KEY", key)) == ['r: {("a,b", "c")}']
    with pytest.raises(pecten.CompileError, match="delimiter"):
        printed(text.replace("KEY", "delimeter"))


@pytest.mark.parametrize(("ties", "rank"), [("best", 1), ("worst", 300), ("mean", 150.5)])
def test_many_tied_answers_are_ranked_by_the_stated_policy(ties, rank):
    train = [("al", "knows", f"e{i}") for i in range(300)] + [("bo", "likes", "cy")]
    known = rules.parse_rules("10 5 0.5 likes(X,Y) <= knows(X,Y)")
    result = rules.evaluate(known, train, [("bo", "likes", "al")], [("al", "likes", "e250")], ties=ties)
    assert result.mrr == pytest.approx(np.mean([1, 1 / rank]))


def test_the_package_is_pure_python():
    files = [path for path in Path(pecten.__file__).parent.rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.suffix for path in files} == {".py", ".typed"}
    assert len(tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["build-system"]["requires"]) == 1
