"""Errors in callbacks, and the options `batched`, `pure` and `workers`."""

import copy
import itertools
import pickle
import threading
import warnings

import pytest
import torch

import pecten
from pecten.foreign.calls import result_cache
from tests.context.helpers import context, rows, tags


def function(body, **options):
    return pecten.foreign_function(body, "f", [int], ret_type=pecten.i32, **options)


def predicate(body, **options):
    return pecten.foreign_predicate(body, "p", input_arg_types=[int], output_arg_types=[int], **options)


def applied(callback, count=3):
    rule = "out(x, $f(x)) = x in 0..N" if callback.kind == "function" else "out(x, y) = x in 0..N, p(x, y)"
    return context(f"const N = {count}\nrel {rule}", callbacks=[callback])


def raising(error):
    def body(*_):
        raise error

    return body


@pytest.mark.parametrize("make", [function, predicate])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x: torch.ones(2) @ torch.ones(3), RuntimeError),
        (lambda x: torch.nn.Dropout(2), ValueError),
        (raising(torch.cuda.OutOfMemoryError("full")), RuntimeError),
        (lambda x: __import__("a_missing_package"), ImportError),
        (lambda x: a_typo, NameError),  # noqa: F821
    ],
)
def test_an_error_that_is_not_about_the_arguments_stops_the_run(make, body, cause):
    with pytest.raises(pecten.DataError, match="failed") as caught:
        applied(make(body, suppress_warning=True)).run()
    assert isinstance(caught.value.__cause__, cause)


def test_running_out_of_memory_in_a_callback_is_a_limit():
    with pytest.raises(pecten.LimitError):
        applied(function(raising(MemoryError()))).run()


@pytest.mark.parametrize("error", [RuntimeError("no"), Exception("no"), AssertionError(), SyntaxError()])
def test_what_a_callback_raises_itself_drops_the_derivation(error):
    with pytest.warns(pecten.PectenWarning, match=type(error).__name__):
        assert rows(applied(function(raising(error))), "out") == []


@pytest.mark.parametrize(
    "use", ["soft_eq<Tensor>(a, b)", "not soft_neq<Tensor>(a, b)", "c == a + b", "c == $dot(a, b)"]
)
def test_an_operation_on_tensors_that_fails_names_its_place(use):
    ctx = context(f"type v(i32, Tensor)\nrel out() = v(0, a), v(1, b), {use}", "diffaddmultprob")
    ctx.add_facts("v", [(None, (0, torch.ones(2))), (None, (1, torch.ones(3)))])
    with pytest.raises(pecten.DataError, match=r"(?s)on tensors failed.*<program>:2"):
        ctx.run()


@pytest.mark.parametrize("workers", [1, 3])
def test_a_batch_gives_what_single_calls_give(workers):
    sizes = []

    def halves(calls):
        sizes.append(len(calls))
        return [x // 2 if x % 2 == 0 else None for (x,) in calls]

    assert rows(applied(function(halves, batched=True, workers=workers), 6), "out") == [(0, 0), (2, 1), (4, 2)]
    assert sizes == [6 // workers] * workers
    listed = predicate(lambda calls: [[(0.5, (x + 1,))] * x for (x,) in calls], tag_type=float, batched=True)
    assert tags(applied(listed).clone("exact"), "out") == {(1, 2): 0.5, (2, 3): 0.75}


@pytest.mark.parametrize(
    ("body", "message"),
    [(lambda calls: [1], "1 result for 3"), (lambda calls: iter(int, 1), "more results"), (raising(KeyError()), "Key")],
)
def test_a_batch_that_goes_wrong_is_an_error(body, message):
    with pytest.raises(pecten.DataError, match=message):
        applied(function(body, batched=True)).run()


def test_bad_options_are_refused():
    with pytest.raises(pecten.DataError, match="workers"):
        function(abs, workers=0)
    with pytest.raises(pecten.DataError, match="batched"):
        pecten.foreign_function(lambda calls: calls, "f", ret_type=str, batched=True)


def test_workers_run_at_once_and_keep_the_order_and_the_grad_mode():
    together = threading.Barrier(4, timeout=30)

    def meeting(x):
        together.wait()
        return 1 // x + torch.is_grad_enabled()

    with torch.no_grad(), pytest.warns(pecten.PectenWarning, match="ZeroDivision"):
        assert rows(applied(function(meeting, workers=4), 4), "out") == [(1, 1), (2, 0), (3, 0)]


@pytest.mark.parametrize("batched", [False, True])
def test_a_pure_callback_is_asked_once_by_all_contexts(batched):
    asked = []

    def next_of(x):
        asked.append(x)
        return [(x + 1,)] if x else None

    p = predicate(
        (lambda calls: [next_of(*each) for each in calls]) if batched else next_of, pure=True, batched=batched
    )
    assert rows(applied(p, 2), "out") == [(1, 2)]
    assert rows(copy.deepcopy(applied(p, 3)), "out") == [(1, 2), (2, 3)]
    assert asked == [0, 1, 2]


def test_kept_results_tell_types_apart_and_skip_entities():
    shown = pecten.foreign_function(lambda x: repr(x), "shown", [any], ret_type=str, pure=True)
    ctx = context("rel out($shown(1), $shown(1.0), $shown(true))", callbacks=[shown])
    assert rows(ctx, "out") == [("1", "1.0", "True")]
    asked = []
    seen = pecten.foreign_function(lambda e: asked.append(e) or 0, "seen", [pecten.Entity], ret_type="u8", pure=True)
    for term in ("A()", "B()"):
        context(f"type T = A() | B()\nconst X = {term}\nrel out($seen(X))", callbacks=[seen]).run()
    assert len(asked) == 2


def test_a_pure_callback_forgets_the_oldest_results(monkeypatch):
    monkeypatch.setattr(result_cache, "MOST_BYTES", 10_000)
    asked = []
    f = function(lambda x: asked.append(x) or x, pure=True)
    applied(f, 1000).run()
    del asked[:]
    assert rows(context("rel out($f(999), $f(0))", callbacks=[f]), "out") == [(999, 0)]
    assert asked == [0]


def test_a_pure_callback_keeps_no_lost_connection_and_no_gradient():
    errors = [ConnectionError("down")]

    def flaky(x):
        if errors:
            raise errors.pop()
        return x

    ctx = applied(function(flaky, pure=True), 1)
    with pytest.raises(pecten.DataError, match="down"):
        ctx.run()
    assert rows(ctx, "out") == [(0, 0)]
    weight = torch.tensor(0.5, requires_grad=True)
    with pytest.raises(pecten.DataError, match="needs a gradient"):
        applied(predicate(lambda x: [(weight * 1, (x,))], tag_type=torch.Tensor, pure=True)).run()


def test_the_options_survive_a_pickle():
    ctx = applied(function(lambda calls: [len(calls)] * len(calls), batched=True, pure=True, workers=2), 4)
    with warnings.catch_warnings(action="error"):
        assert rows(pickle.loads(pickle.dumps(ctx)), "out") == [(x, 2) for x in range(4)]


def test_a_layer_with_a_pure_function_is_grounded_once():
    ctx = context("type n(i32)\nrel out($f(x)) = n(x)", "diffexact", [function(lambda x: x // 2, pure=True)])
    ctx.set_input_mapping("n", range(4), disjunctive=True)
    layer = ctx.forward_function("out", range(2))
    assert [layer(n=torch.full((1, 4), p)).tolist() for p in (0.25, 0.125)] == [[[0.5, 0.5]], [[0.25, 0.25]]]
    assert (layer.counts.groundings, layer.counts.runs) == (1, 0)


@pytest.mark.parametrize("by_index", [True, False])
def test_stored_rows_of_a_parameter_learn_or_are_refused(by_index):
    table = torch.nn.Parameter(torch.tensor([[1.0, -1.0]]))
    ctx = context("type e(Tensor), q(Tensor)\nrel near() = e(v), q(x), soft_eq<Tensor>(v, x)", "diffexact")
    ctx.add_facts("e", [(None, (table[0] if by_index else next(iter(table)),))])
    layer, optimiser = ctx.forward_function("near", ()), torch.optim.SGD([table], lr=2)

    def train():
        for _ in range(5):
            optimiser.zero_grad()
            near = layer(q=[[(None, (torch.ones(2),))]])
            (-near.sum()).backward()
            optimiser.step()
        return near.item()

    if by_index:
        assert train() > 0.9
    else:
        with pytest.raises(pecten.DataError, match="by index"):
            train()


def test_an_endless_generator_meets_the_limit_on_memory(monkeypatch):
    monkeypatch.setattr("pecten.engine.limits.available_memory", lambda: 0)
    with pytest.raises(pecten.LimitError, match="memory"):
        applied(predicate(lambda x: zip(itertools.count())), 1).run()


def test_answers_are_shared_by_rules_and_rounds_and_bad_ones_dropped():
    asked = []

    def following(x):
        asked.append(x)
        yield from [(x + 1,), ("no",), (2**40,), (x + 2,)][: 4 * (x < 40)]

    program = "rel a(0) rel a(y) = a(x), p(x, y) rel b(x, y) = x in 38..45, p(x, y)"
    ctx = context(program, callbacks=[predicate(following, suppress_warning=True)])
    assert rows(ctx, "a") == [(x,) for x in range(42)]
    assert rows(ctx, "b") == [(38, 39), (38, 40), (39, 40), (39, 41)] and sorted(asked[:45]) == list(range(45))
