"""A result is what a fresh run gives, or an error."""

import copy
import os
import pickle

import pytest
import torch
from pytest import approx

import pecten

WET = "rel 0.1::rain() rel 0.3::hose() rel wet() = rain() or hose()"
DIGIT = pecten.Map(range(10), disjunctive=True)


def after_run(program, provenance=None):
    ctx = pecten.Context(provenance)
    ctx.add_program(program)
    ctx.run()
    return ctx


def test_whatever_is_told_after_a_run_shows_in_the_next_relation():
    ctx = after_run(WET, "exact")
    ctx.observe("wet()")
    assert ctx.relation("rain").tags == [approx(0.1 / 0.37)]
    ctx.clear_observations()
    assert ctx.relation("rain").tags == [approx(0.1)]
    ctx.add_facts("hose", [(0.5, ())])
    assert ctx.relation("wet").tags == [approx(1 - 0.9 * 0.7 * 0.5)]
    ctx.add_rule("dry() = not wet()")
    assert ctx.relation("dry").tags == [approx(0.9 * 0.7 * 0.5)]


@pytest.mark.parametrize("more_facts", [False, True])
def test_a_callback_is_called_again(more_facts):
    rates = [None]

    @pecten.foreign_function
    def scaled(x: pecten.i32) -> pecten.i32:
        return rates[0] and x * rates[0]

    ctx = pecten.Context()
    ctx.register_foreign_function(scaled)
    ctx.add_program("rel n(1) rel out($scaled(x)) = n(x)")
    for rates[0], expected in [(None, []), (1, [(1,)]), (10, [(10,)])]:
        if more_facts:
            ctx.add_facts("n", [(1,)])
        ctx.run()
        assert list(ctx.relation("out")) == expected


@pytest.mark.parametrize("listed", [False, True])
def test_a_layer_follows_its_file_even_if_size_and_time_stay(tmp_path, listed):
    path = tmp_path / "known.csv"
    path.write_text("1\n1\n")
    program = f'@file("{path.as_posix()}") type known(i32) rel hit() = x(a), known(a)'
    layer = pecten.Module(program=program, input_mappings={"x": DIGIT}, output_mappings={"hit": ()})
    x = [[(0.1, (digit,)) for digit in range(10)]] if listed else torch.full((1, 10), 0.1)
    assert [layer(x=x).item() for _ in range(2)] == approx([0.1, 0.1])
    assert layer.counts.groundings == (not listed)
    before = path.stat()
    path.write_text("1\n2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert layer(x=x).item() == approx(0.19 if listed else 0.2)


class Learnt(torch.nn.Module):
    def __init__(self, tag, buffer=False):
        super().__init__()
        weights = torch.full((2,), 0.5)
        if buffer:
            self.register_buffer("w", weights)
        else:
            self.w = torch.nn.Parameter(weights)
        self.logic = pecten.Module(
            program="type k(i32) rel o() = k(_), q()", input_mappings={"q": ()}, output_mappings={"o": ()}
        )
        self.logic.ctx.add_facts("k", [(tag(self.w), (0,))])

    def after_loading(self):
        self.load_state_dict({"w": torch.full((2,), 0.9)})
        return self.logic(q=torch.ones(1)).item()


COPIES = [lambda model: model, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("kind", ["parameter", "frozen", "buffer"])
def test_a_tag_follows_the_tensor_that_it_is_an_element_of(copied, kind):
    model = Learnt(lambda w: w[1], buffer=kind == "buffer").requires_grad_(kind == "parameter")
    assert copied(model).after_loading() == approx(0.9)


def test_a_tag_of_a_parameter_that_was_thawed_gets_a_gradient():
    model = copy.deepcopy(Learnt(lambda w: w[1]).requires_grad_(False)).requires_grad_()
    model.logic(q=torch.ones(1)).sum().backward()
    assert model.w.grad.tolist() == [0, 1]


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("tag", [lambda w: 1 - w[0], lambda w: w.softmax(0)[0]])
def test_a_computed_tag_is_refused_once_its_parameter_has_changed(copied, tag):
    model = copied(Learnt(tag))
    assert model.logic(q=torch.ones(1)).item() == 0.5
    with pytest.raises(pecten.DataError, match=r"`k` was computed from a parameter"):
        model.after_loading()


def test_stored_tags_that_come_to_sum_above_one_are_refused():
    shares = torch.nn.Parameter(torch.tensor([0.5, 0.5]))
    layer = Learnt(lambda w: w[0]).logic
    layer.ctx.add_facts("k", [(shares[0], (1,)), (shares[1], (2,))], [[0, 1]])
    layer(q=torch.ones(1))
    shares.data += 0.25
    with pytest.raises(pecten.DataError, match=r"k\(1\).*sum to 1.5"):
        layer(q=torch.ones(1))


def test_a_clone_with_one_more_tagged_fact_keeps_what_that_does_not_reach():
    base = pecten.Context("exact")
    base.add_program("type e(i32, i32), s(i32)  rel two(a, c) = e(a, b), e(b, c)  rel hit(c) = s(a), two(a, c)")
    trust = torch.nn.Parameter(torch.tensor(0.5))
    base.add_facts("e", [(0.5, (0, 1)), (trust, (1, 2)), (0.5, (1, 1))])
    base.run()
    for chance in (0.5, 0.25):
        trust.data.fill_(chance)
        ctx = base.clone()
        ctx.add_facts("s", [(0.5, (0,))])
        ctx.run()
        assert sorted(ctx.database.reused) == ["e", "two"]
        assert list(ctx.relation("hit")) == [(0.125, (1,)), (0.25 * chance, (2,))]


def test_relations_that_share_a_large_graph_are_evaluated_once(monkeypatch):
    from pecten.provenance.semiring.semiring import NumberProvenance

    prepared, prepare = [], NumberProvenance.prepare
    monkeypatch.setattr(NumberProvenance, "prepare", lambda *given: prepared.append(1) or prepare(*given))
    program = """rel 0.5::e(a, b) = a in 0..30, b in 0..30
        rel path(a, c) = e(a, c) or (path(a, b), e(b, c))
        rel one(b) = path(1, b)  rel two(b) = path(2, b)"""
    ctx = after_run(program, "maxmultprob")
    assert [set(ctx.relation(name).tags) for name in ("path", "one", "two", "path")] == [{0.5}] * 4
    assert len(prepared) == 1


@pytest.mark.parametrize(
    "tell",
    [
        lambda ctx: ctx.add_program("rel 0.75::heads()"),
        lambda ctx: ctx.add_facts("heads", [(0.75, ())]),
        lambda ctx: ctx.add_rule("heads() = tossed()", tag=0.75),
        lambda ctx: ctx.add_facts("side", [(0.75, 1)]),
    ],
)
def test_with_no_provenance_named_probabilities_count(tell):
    ctx = after_run("type side(i32) rel tossed() rel heads() = side(1) rel lost() = not heads()")
    assert (ctx.provenance, list(ctx.relation("lost"))) == ("unit", [()])
    tell(ctx)
    for each in (ctx, ctx.clone(), pickle.loads(pickle.dumps(ctx))):
        each.run()
        assert (each.provenance, list(each.relation("lost"))) == ("auto", [(0.25, ())])
    named = ctx.clone("unit")
    named.run()
    assert not list(named.relation("lost"))


def test_with_no_provenance_named_a_batch_a_tensor_and_a_layer_keep_their_tags():
    ctx = after_run("type side(i32) rel lost() = not side(1)")
    assert list(ctx.run_batch({"side": [[(0.75, (1,))]]}, "lost")[0]) == [(0.25, ())]
    assert ctx.forward_function("lost", ())(side=[[(0.75, (1,))]]).tolist() == [0.25]
    chance = torch.tensor(0.75, requires_grad=True)
    ctx.add_facts("side", [(chance, (1,))])
    ctx.run()
    ctx.relation("lost").tags[0].backward()
    assert (ctx.provenance, chance.grad) == ("diffauto", -1)
