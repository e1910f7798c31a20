import subprocess
import sys

import numpy as np
import pytest
import torch

import pecten
from tests.context.helpers import PATH, context, near, rows, same, tags


def test_importing_the_package_is_light_and_exports_what_it_lists():
    code = "import sys, pecten; pecten.io.CSVFileOptions; print({'torch', 'jax', 'pyarrow', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert all(hasattr(pecten, name) for name in pecten.__all__) and pecten.torch_tensor_enabled()
    assert (pecten.boolean, pecten.exclusive_diff_prob) == ("bool", "exclusive-diff-prob")


EDGES = [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    "facts",
    [
        [list(edge) for edge in EDGES],
        np.array(EDGES),
        list(np.array(EDGES)),
        torch.tensor(EDGES),
        list(torch.tensor(EDGES)),
        [tuple(row) for row in torch.tensor(EDGES)],
        [(np.int64(a), np.uint8(b)) for a, b in EDGES],
        set(EDGES),
        [(None, edge) for edge in EDGES],
        [(1, list(edge)) for edge in EDGES],
        [(np.float32(1), edge) for edge in np.array(EDGES)],
        [((1.0, None), edge) for edge in EDGES],
    ],
)
def test_facts_in_every_usual_form(facts):
    ctx = context(PATH, "topkproofs")
    ctx.add_facts("edge", facts)
    assert tags(ctx, "path") == {(0, 1): 1, (0, 2): 1, (1, 2): 1}


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ([(0.5, (0, 1)), (0.5, (1,))], r"`edge`, fact 1.*\n.*`\(tag, row\)`.*2 values"),
        ([(0.5, (0, 1)), (1, 2)], r"`edge`, fact 1.*\n.*`\(tag, row\)`"),
        ([(0.5, 0, 1)], r"`edge`, fact 0.*\n.*`\(tag, row\)`"),
        ([(0.5, (0, "b"))], "`edge`, fact 0, column 2: 'b' is not of type `i32`"),
        ([(0.5, (0, 1.5))], "column 2"),
        ([(0.5, (0, 2**40))], "does not fit"),
        ([(0.5, (0, 1)), (1.5, (1, 2))], r"`edge`, fact 1: the probability is 1\.5"),
        ([(float("nan"), (0, 1))], "`edge`, fact 0: the probability is NaN"),
        ([(torch.tensor(float("nan")), (0, 1))], "`edge`, fact 0: the probability is NaN"),
        ([("0.5", (0, 1))], "`edge`, fact 0: cannot use '0.5' as a tag"),
        ([(torch.ones(2), (0, 1))], "`edge`, fact 0: cannot use tensor"),
        ({(0, 1): 0.5}, "`edge` are a dict"),
        ("01", "`edge` are a str"),
    ],
)
def test_a_bad_fact_names_the_relation_the_row_and_the_form(facts, message):
    ctx = context(PATH, "topkproofs")
    with pytest.raises(pecten.DataError, match=message):
        ctx.add_facts("edge", facts)
    assert rows(ctx, "path") == []


def test_an_entity_that_does_not_fit_is_an_error():
    ctx = context("type Tree = Leaf(i32)\ntype planted(Tree)")
    with pytest.raises(pecten.DataError, match=r"`planted`, fact 1.*`Lief`"):
        ctx.add_facts("planted", [("Leaf(1)",), ("Lief(2)",)])


def test_an_entity_that_came_out_can_go_in_again():
    ctx = context("type T = Leaf(i32)\ntype picked(T), other(T)\nrel made(new Leaf(7))\nrel out(n) = picked(Leaf(n))")
    made = rows(ctx, "made")
    ctx.add_facts("other", ["Leaf(1)"])
    ctx.add_facts("picked", made)
    assert (rows(ctx, "out"), rows(ctx, "made")) == ([(7,)], made)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([[0, 2]], "names fact 2"), ([0, 1], "lists of indices"), ([[0, 1], [1]], "two disj"), ([[0, 1]], r"sum to 1\.5")],
)
def test_bad_disjunctions(groups, message):
    with pytest.raises(pecten.DataError, match=message):
        context("type a(i32)", "topkproofs").add_facts("a", [(0.8, 0), (0.7, 1)], groups)


def test_groups_from_the_text_and_from_each_call_stay_separate():
    ctx = context("rel a = {0.5::0; 0.5::1}\nrel all() = a(0), a(3), a(4)", "topkproofs")
    ctx.add_facts("a", [(0.5, 2), (0.5, 3)], [[0, 1]])
    ctx.add_facts("a", [(0.5, 4), (0.5, 5)], [[0, 1]])
    assert tags(ctx, "all") == {(): 0.125}


def test_dates_and_durations_go_both_ways_as_text():
    ctx = pecten.Context()
    ctx.add_relation("stay", (pecten.DateTime, "Duration"))
    ctx.add_facts("stay", [("2020-01-02 00:00:00 UTC", "P3D")])
    ctx.add_rule("leaves(t + d, d) = stay(t, d)")
    [(end, length)] = rows(ctx, "leaves")
    ctx.add_facts("stay", [(end, length)])
    assert [end for end, _ in rows(ctx, "leaves")] == ["2020-01-05 00:00:00 UTC", "2020-01-08 00:00:00 UTC"]


def test_a_call_that_raises_changes_nothing(tmp_path):
    ctx = context(PATH + "rel edge(0, 1)", "topkproofs")
    (broken := tmp_path / "extra.scl").write_text('rel edge(1, 2)\nrel edge("a", 3)')
    for call in (
        lambda: ctx.import_file(broken),
        lambda: ctx.add_rule("path(a, z) = edge(a, b)"),
        lambda: ctx.add_rule("path(b, a) = edge(a, b)", tag=7),
        lambda: ctx.add_relation("extra", int, input_mapping=["text"]),
        lambda: ctx.add_relation("extra(i32), more", int),
        lambda: ctx.add_relation("extra", int, retain_topk=0),
        lambda: ctx.add_program(broken),
        lambda: ctx.set_iter_limit(-1),
    ):
        with pytest.raises(pecten.PectenError):
            call()
    assert tags(ctx, "path") == {(0, 1): 1} and sorted(ctx.relations()) == ["edge", "path"]
    broken.write_text("rel edge(1, 2)")
    ctx.import_file(broken)
    assert len(rows(ctx, "path")) == 3


def test_later_facts_change_aggregates():
    ctx = context("type seen(i32)\nrel total(n) = n := count(x: seen(x))")
    for count in range(3):
        assert rows(ctx, "total") == [(count,)]
        ctx.add_facts("seen", [(count,)])


def test_queries_decide_what_is_computed():
    ctx = context("rel a(1)\nrel b(x) = a(x)\n@hidden rel c(x) = a(x)\nquery b")
    with pytest.raises(pecten.DataError, match=r"call `run\(\)` first"):
        ctx.relation("b")
    assert rows(ctx, "b") == [(1,)] and not ctx.relation_is_computed("c")
    with pytest.raises(pecten.DataError, match="query c"):
        ctx.relation("c")
    assert (ctx.num_relations(), ctx.num_relations(include_hidden=True)) == (2, 3)
    assert ctx.add_item("query c(1)") == ["c(1)"] and rows(ctx, "c(1)") == [(1,)]
    assert ctx.relation_field_names("a") is None


def test_a_rule_on_demand():
    ctx = context("type fib(i32, i32)\nrel fib = {(0, 1), (1, 1)}")
    ctx.add_rule("fib(n, a + b) = fib(n - 1, a), fib(n - 2, b), n > 1", demand="bf")
    ctx.add_rule("out(v) = fib(10, v)")
    assert rows(ctx, "out") == [(89,)]


def test_the_iteration_limit_is_reported_and_can_be_lifted():
    ctx = context("rel n(0)\nrel n(x + 1) = n(x), x < 20")
    ctx.set_iter_limit(5)
    with pytest.warns(pecten.PectenWarning, match="iteration limit of 5"):
        assert len(rows(ctx, "n")) < 21 and not ctx.relation("n").complete
    ctx.set_iter_limit(None)
    assert len(rows(ctx, "n")) == 21 and ctx.relation("n").complete


def test_early_discard():
    ctx = context("rel a = {0.0::1}\nrel b(x) = a(x)", "addmultprob")
    assert (rows(ctx, "a"), rows(ctx, "b")) == ([(0.0, (1,))], [])
    ctx.set_early_discard(False)
    assert rows(ctx, "b") == [(0.0, (1,))]


def test_forks_and_clones_share_nothing_that_changes():
    base = context(PATH + "type name(String)", "topkproofs", k=1)
    base.add_facts("edge", [(0.5, (0, 1)), (0.8, (1, 2)), (0.3, (0, 2))])
    for other in (base.clone(), pecten.Context(fork_from=base)):
        other.add_facts("name", [("x",)])
        other.add_rule("back(b, a) = path(a, b)")
        other.set_non_probabilistic(["name"])
        assert tags(other, "back")[2, 0] == near(0.4) and other.relation_is_non_probabilistic("name")
    assert rows(base, "name") == [] and not base.has_relation("back") and not base.relation_is_non_probabilistic("name")
    assert tags(base.clone("topkproofs", k=2), "path")[0, 2] == near(0.58)


def test_clones_of_a_context_that_has_run_do_not_see_each_others_updates():
    base = context(PATH + "rel edge(0, 1)")
    base.run()
    left, right = base.clone(), pecten.Context(fork_from=base)
    for ctx, end in ((base, 2), (left, 3), (left, 4)):
        ctx.add_facts("edge", [(1, end)])
        ctx.run()
    assert [[b for a, b in ctx.relation("path") if a == 0] for ctx in (base, left, right)] == [[1, 2], [1, 3, 4], [1]]


def test_a_clone_converts_and_checks_its_tags():
    class Product(pecten.Provenance): ...

    base = context(PATH, custom_provenance=Product())
    base.add_facts("edge", [(0.5, (0, 1)), (0.8, (1, 2))])
    assert tags(base.clone("addmultprob"), "path")[0, 2] == near(0.4)
    assert tags(base.clone("diffminmaxprob"), "path")[0, 2] == near(0.5)
    costs = context(PATH, "tropical")
    costs.add_facts("edge", [(3, (0, 1))])
    with pytest.raises(pecten.DataError, match="the probability is 3"):
        costs.clone("minmaxprob")


def test_run_batch_with_tags_empty_samples_and_outputs_by_sample():
    ctx = context(PATH + "rel 0.5::edge(1, 2)\nrel size(n) = n := count(b: path(0, b))", "difftopkproofs")
    p = torch.tensor(0.8, requires_grad=True)
    inputs = {"edge": [[(p, (0, 1))], []]}
    first, second = ctx.run_batch(inputs, "path", parallel=True)
    assert [row for _, row in first] == [(0, 1), (0, 2), (1, 2)] and [row for _, row in second] == [(1, 2)]
    same(torch.autograd.grad(list(first)[1][0], p)[0], 0.5)
    (size, _), (empty, edges) = ctx.run_batch(inputs, [["size", "path"], ["size", "edge"]])
    assert {row: tag.item() for tag, row in size} == near({(0,): 0.2, (1,): 0.4, (2,): 0.4})
    assert [(tag.item(), row) for tag, row in [*empty, *edges]] == [(1, (0,)), (0.5, (1, 2))]
    assert ctx.run_batch({"edge": []}, "path") == []
    with pytest.raises(pecten.DataError, match="1 entries for 2 samples"):
        ctx.run_batch(inputs, ["path"])
    with pytest.raises(pecten.DataError, match="`edge`, sample 1, fact 0"):
        ctx.run_batch({"edge": [[], [(p, (0,))]]}, "path")


def test_what_each_provenance_says_of_itself():
    def traits(name):
        ctx = pecten.Context(name)
        return ctx.requires_tag(), ctx.is_probabilistic(), ctx.supports_disjunctions()

    assert [traits(name) for name in ("unit", "proofs", "tropical", "addmultprob", "difftopkproofs")] == [
        (False, False, False),
        (False, False, True),
        (True, False, False),
        (True, True, False),
        (True, False, True),
    ]


def test_debug_forms_and_monitors(capsys):
    ctx = context(PATH + "rel 0.5::edge(0, 1)", "minmaxprob", monitors=["logging", "debug-tags", "unknown"])
    ctx.set_debug_front()
    ctx.set_debug_ram()
    ctx.set_debug_back(False)
    ctx.run()
    out, err = capsys.readouterr()
    assert out == f"{ctx.get_front_ir()}\n{ctx.get_ram_ir()}\n" and "path" in ctx.get_back_ir()
    assert "path: 1 tuple" in err and "path: {0.5::(0, 1)}" in err
