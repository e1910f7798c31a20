import copy
import io
import pickle
import pickletools
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

import pecten
from tests.context.helpers import PATH, context, near, rows, same, tags

SAMPLE = Path(__file__).with_name("layer-format-1.pt")


def again(value):
    return pickle.loads(pickle.dumps(value))


def saved_again(value):
    torch.save(value, buffer := io.BytesIO())
    buffer.seek(0)
    return torch.load(buffer, weights_only=False)


def test_files_imports_and_tables_are_not_needed_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "path.scl": PATH,
        "main.scl": 'import "path.scl" @file("more.csv") type more(i32, i32) rel edge(a, b) = more(a, b) or last(a, b)',
        "more.csv": "1,2\n",
        "last.csv": "2,3\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    ctx = pecten.Context()
    ctx.import_file("main.scl")
    ctx.add_relation("last", (int, int), load_csv="last.csv")
    ctx.add_facts("edge", [(0, 1)])
    data = pickle.dumps(ctx)
    pickle.loads(data).import_file("path.scl")  # It still knows what it has imported.
    for name in files:
        Path(name).unlink()
    assert len(rows(again(pickle.loads(data)), "path")) == 6
    without_tables = again(ctx)
    Path("more.csv").write_text("1,2\n")
    Path("last.csv").write_text("")
    assert len(rows(without_tables, "path")) == 3


def test_a_file_that_comes_later_is_read_with_the_same_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copied = again(context('@file("a.csv", day_first=true) type born(name: String, day: DateTime)'))
    Path("a.csv").write_text("name,day\nAda,03/04/2024\n")
    assert rows(copied, "born") == [("Ada", "2024-04-03 00:00:00 UTC")]


def test_values_of_every_type_keep_their_meaning():
    program = """
        type Tree = Leaf(String, f32) | Fork(Tree, Tree)
        type row(u64, i128, f32, bool, char, Symbol, DateTime, Duration), planted(Tree), vec(Tensor)
        rel leaf(s, x) = case t is Leaf(s, x)
        rel twin() = planted(Fork(t, t))
        rel inferred(x) = given(x)"""
    ctx = context(program)
    ctx.add_facts("row", [(2**64 - 1, -(2**100), 0.1, True, "é", "s", "2020-01-02T03:04:05.5Z", "1 month 2 days")])
    ctx.add_facts("planted", ['Fork(Leaf("a", 0.5), Leaf("a", 0.5))', 'Leaf("b", 1.5)'])
    ctx.add_facts("vec", [(torch.ones(2),)])
    ctx.add_facts("given", [("text",)])
    other = again(ctx)
    for name in ("row", "leaf", "twin", "inferred"):
        assert rows(other, name) == rows(ctx, name) != []
    same(rows(other, "vec")[0][0], [1, 1])


def test_settings_groups_and_rule_tags_survive():
    ctx = context("type a(i32), b(i32)\nrel n(0)\nrel n(x + 1) = n(x)", "topkproofs", k=1)
    ctx.add_facts("a", [(0.2, 0), (0.3, 1)], [[0, 1]])
    ctx.add_rule("any() = a(_)", tag=0.5)
    ctx.add_rule("both() = a(0), a(1)")
    ctx.set_iter_limit(4)
    ctx.set_limits(growth_seconds=7)
    ctx.set_non_probabilistic("b")
    ctx.set_input_mapping("a", {0: range(3)}, disjunctive=True, retain_k=2)
    other = again(ctx)
    assert other.knowledge.options == ctx.knowledge.options and other.relation_is_non_probabilistic("b")
    assert vars(other.knowledge.mappings["a"]) == vars(ctx.knowledge.mappings["a"])
    assert not other.relation_is_computed("n")
    with pytest.warns(pecten.PectenWarning, match="iteration limit"):
        assert (tags(other, "any"), rows(other, "both")) == (near({(): 0.15}), [])


def test_observations_and_the_budget_survive():
    ctx = context("rel 0.1::rain() rel 0.3::hose() rel wet() = rain() or hose()", "exact")
    ctx.observe("wet()")
    ctx.set_budget(1e6)
    other = again(ctx)
    assert tags(other, "rain") == near({(): 0.1 / 0.37}) and other.knowledge.options == ctx.knowledge.options


def test_callbacks_and_provenances_of_a_script_open_in_another_process(tmp_path):
    offset = 10

    @pecten.foreign_attribute
    def shifted(item):
        return pecten.ff(lambda n: n + offset, item.function_decl_name(), arg_types=[int], ret_type=pecten.i32)

    @pecten.foreign_predicate
    def halves(n: int) -> pecten.Facts[float, int]:
        yield 0.5, (n // 2,)

    class Percent(pecten.Provenance):
        def one(self):
            return 1.0

        def mult(self, a, b):
            return a * b

        def recover_fn(self, tag):
            return round(100 * tag)

    program = "@shifted type $up(i32) -> i32\nrel out($up(h)) = halves(4, h)"
    contexts = [
        context(program, callbacks=[shifted, halves], custom_provenance=each)
        for each in (Percent(), pecten.Semiring(0, 1, max, lambda a, b: min(a, b), differentiable=False))
    ]
    assert [rows(each, "out") for each in contexts] == [[(50, (12,))], [(0.5, (12,))]]
    code = "import pickle, sys\nfor c in pickle.load(sys.stdin.buffer): c.run(); print(list(c.relation('out')))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(contexts), cwd=tmp_path)
    assert printed.decode().splitlines() == ["[(50, (12,))]", "[(0.5, (12,))]"]


class Perceiver(torch.nn.Module):
    """Its predicate closes over the model, and its facts and rule are tagged with the model's parameters."""

    def __init__(self):
        super().__init__()
        self.bias, self.trust = torch.nn.Parameter(torch.zeros(())), torch.nn.Parameter(torch.tensor([0.5, 0.8]))

        @pecten.foreign_predicate
        def seen() -> pecten.Facts[torch.Tensor, tuple]:
            yield self.bias.sigmoid(), ()

        ctx = context("type item(i32), trusted(i32)", "difftopkproofs", [seen])
        ctx.add_facts("trusted", [(p, (i,)) for i, p in enumerate(self.trust)])
        ctx.add_rule("out(i) = item(i), trusted(i), seen()")
        ctx.set_input_mapping("item", range(2))
        self.layer = ctx.forward_function("out", range(2))

    def forward(self):
        return self.layer(item=torch.ones(1, 2))


@pytest.mark.parametrize("copied", [again, saved_again, copy.deepcopy])
def test_a_copied_model_learns_its_own_parameters(copied):
    model = Perceiver()
    model().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.0).step()
    other = copied(model)
    with torch.no_grad():
        other.trust.fill_(0.2)
    model.zero_grad(), other.zero_grad()
    other().sum().backward()
    same(other(), [[0.1, 0.1]])
    same(other.trust.grad, [0.5, 0.5])
    same(other.bias.grad, 0.1)
    same(model(), [[0.25, 0.4]])
    assert model.trust.grad is None and model.bias.grad is None


def test_a_callback_that_cannot_be_pickled_is_named_but_can_be_copied():
    lock = threading.Lock()

    @pecten.foreign_function
    def locked(n: int) -> bool:
        return lock.locked()

    ctx = context("rel out($locked(1))", callbacks=[locked])
    with pytest.raises(pecten.DataError, match="locked"):
        pickle.dumps(ctx)
    assert rows(copy.deepcopy(ctx), "out") == [(False,)]


def test_a_long_history_pickles():
    ctx = context("type n(i32)")
    for n in range(1500):
        ctx.add_facts("n", [(n,)])
    assert len(rows(again(ctx), "n")) == 1500


def test_only_public_classes_are_named():
    layer = pecten.Module(program=PATH, input_mappings={"edge": [(0, 1)]}, output_relation="path")
    layer(edge=torch.ones(1, 1))
    named = {text for _, text, _ in pickletools.genops(pickle.dumps(layer, 2)) if str(text).startswith("pecten")}
    assert named == {"pecten.nn.module Module", "pecten.context.context ScallopContext"}


@pytest.mark.parametrize("kind", [pecten.Context, pecten.Module])
def test_a_newer_or_damaged_state_is_refused(kind):
    for state, message in [({"format": 99, "written_by": "9.0"}, r"format 99, from pecten 9\.0"), ({}, "damaged")]:
        with pytest.raises(pecten.DataError, match=message):
            kind.__new__(kind).__setstate__(state)


def test_the_sample_of_format_1_still_opens():
    """It holds an imported file, entities, a group, a tensor tag, a rule's tag, a mapping and an iteration limit."""
    layer = torch.load(SAMPLE, weights_only=False)
    same(layer(digit=torch.tensor([[0.25, 0.75]])), [[0.025, 0.125, 0.15]])
    assert layer.ctx.knowledge.options.iteration_limit == 50 and not layer.training
