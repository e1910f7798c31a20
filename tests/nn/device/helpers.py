"""The tensor backend beside the kernels, on CUDA if there is one and else on CPU tensors."""

import warnings
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pecten

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def layer_of(program, provenance, **options):
    """A generated program as a layer over its tagged facts, and their probabilities by relation."""
    tagged = {}
    for fact in program.facts:
        if fact.probability is not None:
            tagged.setdefault(fact.relation, []).append(fact)
    text, mappings, chances = [program.rules_text()], {}, {}
    text += [f"rel {f.relation}({', '.join(map(str, f.row))})" for f in program.facts if f.probability is None]
    pruning = options.pop("pruning", {})
    for name, facts in tagged.items():
        for grouped in (False, True):
            if own := [fact for fact in facts if (fact.group is not None) == grouped]:
                source, columns = f"{name}_{int(grouped)}", [f"c{i}" for i in range(program.arities[name])]
                text.append(f"type {source}(i32{', i32' * len(columns)})")
                text.append(f"rel {name}({', '.join(columns)}) = {source}(_, {', '.join(columns)})")
                rows = [(number, *fact.row) for number, fact in enumerate(own)]
                mappings[source] = pecten.Map(rows, disjunctive=grouped, **(pruning if len(own) > 2 else {}))
                chances[source] = torch.tensor([fact.probability for fact in own], dtype=torch.float64)
    if not isinstance(provenance, str):
        provenance, options["custom_provenance"] = "custom", provenance
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pecten.PectenWarning)
        outputs = dict.fromkeys(program.derived)
        layer = pecten.Module(
            program="\n".join(text), provenance=provenance, input_mappings=mappings, output_mappings=outputs, **options
        )
    return layer, chances


def as_lists(layer, inputs):
    """The arguments of a call with the same facts as scalar tensors."""
    mappings, lists, groups = layer.ctx.knowledge.mappings, {}, {}
    for name, batch in inputs.items():
        lists[name] = [list(zip(row.unbind(), mappings[name].tuples)) for row in batch.flatten(1)]
        if mappings[name].disjunctive:
            groups[name] = [[range(batch.shape[1])]] * len(batch)
    return {"disjunctions": groups, **lists}


def step(layer, backend, inputs, listed=False):
    """(the tuples of inferred outputs, all values side by side, the gradients of a random sum of them)."""
    layer.backend, device = backend, DEVICE if backend == "torch" else "cpu"
    inputs = {name: batch.detach().to(device).requires_grad_() for name, batch in inputs.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pecten.PectenWarning)
        results = layer(**(as_lists(layer, inputs) if listed else inputs))
    results = list(results.values()) if isinstance(results, dict) else [results]
    values = torch.column_stack([each[1] if isinstance(each, tuple) else each for each in results])
    assert values.device.type == torch.device(device).type
    seeds = torch.rand(values.shape, generator=torch.Generator().manual_seed(0)).to(values)
    gradients = torch.autograd.grad(values, list(inputs.values()), seeds, materialize_grads=True)
    tuples = [each[0] for each in results if isinstance(each, tuple)]
    return tuples, values.cpu(), torch.column_stack([each.reshape(len(each), -1) for each in gradients]).cpu()


def assert_backends_agree(layer, inputs, gradients=True, on_device=True, note=""):
    """`on_device` is the route that `backend="torch"` must take."""
    expected, before = step(layer, "numba", inputs), layer.counts.on_device
    found = step(layer, "torch", inputs)
    assert layer.counts.on_device - before == on_device, note
    assert found[0] == expected[0], note
    close = {"rtol": 1e-8, "atol": 1e-10} if found[1].dtype is torch.float64 else {}
    for part in (1, 2) if gradients else (1,):
        torch.testing.assert_close(found[part], expected[part], msg=lambda text: f"{text}\n{note}", **close)
    return found


class Watch(TorchDispatchMode):
    """Counts operations. Meta tensors have no values, so whatever needs one on the host fails, except for scalars.

    Those are counted as `flags`, and read as `answer`.
    """

    def __init__(self, answer=lambda number: 0):
        super().__init__()
        self.operations, self.flags, self._answer = Counter(), 0, answer

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.operations[function.overloadpacket.__name__] += 1
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        assert len({each.device for each in tensors}) <= 1, f"{function} mixes devices"
        if function is torch.ops.aten._local_scalar_dense.default:
            self.flags += 1
            if args[0].is_meta:
                return self._answer(self.flags)
        return function(*args, **(kwargs or {}))
