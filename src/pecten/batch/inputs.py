"""The inputs of one call, sorted by their form and checked for their shapes."""

from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

from pecten.batch.observations.indicators import INDICATORS, KEYWORD
from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping


class Batch(NamedTuple):
    samples: int
    names: tuple[str, ...]
    dense: dict[str, Any]  # Tensors or arrays, each read through its relation's input mapping.
    shared: tuple[str, ...]  # Those of `dense` that have no batch axis, and stand for every sample.
    lists: dict[str, Any]  # For each other relation, the facts of each sample.
    disjunctions: Mapping[str, Any]

    def part(self, samples: range) -> "Batch":
        own = slice(samples.start, samples.stop)
        return self._replace(
            samples=len(samples),
            dense={name: given if name in self.shared else given[own] for name, given in self.dense.items()},
            lists={name: given[own] for name, given in self.lists.items()},
            disjunctions={name: groups[own] for name, groups in self.disjunctions.items()},
        )

    @property
    def can_be_split(self) -> bool:
        by_sample = [*self.lists.values(), *self.disjunctions.values()]
        return all(isinstance(each, list) and len(each) == self.samples for each in by_sample)


def read_batch(knowledge: Knowledge, inputs: Mapping[str, Any], disjunctions: Any, dense_type: Any) -> Batch:
    """The inputs that are instances of `dense_type` are dense."""
    disjunctions = {} if disjunctions is None else _checked_disjunctions(knowledge, disjunctions)
    dense, lists, shared = {}, {}, []
    for name, given in inputs.items():
        if not isinstance(given, dense_type):
            lists[name] = given
        elif name in disjunctions and _adds_groups(knowledge, name, given.shape, disjunctions[name]):
            lists[name] = [(sample.flatten() * 1.0, knowledge.mappings[name].tuples) for sample in given]
        else:
            dense[name] = given
            if not _has_batch_axis(knowledge, name, given.shape):
                shared.append(name)
    if shared and len(shared) == len(inputs):
        hint = "add a batch axis, as in `x[None]`; at least one input needs it"
        raise _bad_shape(shared[-1], knowledge.mappings[shared[-1]], dense[shared[-1]].shape, hint)
    samples = batch_size({name: each for name, each in inputs.items() if name not in shared} if shared else inputs)
    return Batch(samples, tuple(inputs), dense, tuple(shared), lists, disjunctions)


def batch_size(inputs: Mapping[str, Any]) -> int:
    if not inputs:
        raise data_error("bad-input", "a batch needs at least one input", "pass one by the name of its relation")
    try:
        # `len` of a tensor takes several times as long as its shape does.
        sizes = {name: given.shape[0] if hasattr(given, "shape") else len(given) for name, given in inputs.items()}
    except (TypeError, IndexError):
        name = next(name for name, given in inputs.items() if not getattr(given, "shape", isinstance(given, Sized)))
        raise data_error(
            "bad-input", f"the input `{name}` has no batch axis", "give one entry for each sample"
        ) from None
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"`{KEYWORD if name == INDICATORS else name}` has {size}" for name, size in sizes.items())
        raise data_error("bad-input", f"the inputs differ in their number of samples: {listed}", "give each the same")
    return next(iter(sizes.values()))


def _has_batch_axis(knowledge: Knowledge, name: str, shape: tuple[int, ...]) -> bool:
    mapping = knowledge.mappings.get(name)
    if mapping is None:
        knowledge.arity(name)
        hint = "set one with `input_mappings` or `set_input_mapping`, or pass a list of facts for each sample"
        raise data_error("bad-input", f"the input `{name}` is a tensor, but has no input mapping", hint)
    if shape and (*shape,)[1:] == mapping.shape:
        return True
    if shape != mapping.shape:
        raise _bad_shape(name, mapping, shape, "reshape the tensor, or change the mapping")
    return False


def _bad_shape(relation: str, mapping: InputMapping, shape: tuple[int, ...], hint: str) -> Exception:
    wanted = f"({', '.join(['batch', *map(str, mapping.shape)])}{',' * (not mapping.shape)})"
    message = f"the input `{relation}` has the shape {tuple(shape)}, but its mapping needs {wanted}"
    return data_error("bad-shape", message, hint)


def _checked_disjunctions(knowledge: Knowledge, disjunctions: Any) -> Mapping[str, Any]:
    if not isinstance(disjunctions, Mapping):
        hint = "pass inputs by name, as in `layer(digit=x)`; `disjunctions` maps some of those names to their groups"
        raise data_error("bad-input", "`disjunctions`, the first argument, is not a dictionary", hint)
    for name in disjunctions:
        knowledge.arity(name)
    return disjunctions


def _adds_groups(knowledge: Knowledge, name: str, shape: tuple[int, ...], samples: Any) -> bool:
    """Whether a tensor's `disjunctions` say more than its mapping does. It is then read as lists of facts."""
    is_batched, mapping = _has_batch_axis(knowledge, name, shape), knowledge.mappings[name]
    numbers = mapping.groups()
    group_of = {} if numbers is None else dict(enumerate(numbers.tolist()))
    try:
        if all(len({group_of.get(entry, entry) for entry in map(int, each)}) < 2 for own in samples for each in own):
            return False
    except (TypeError, ValueError):
        message = f"the disjunctions of `{name}` are not lists of indices"
        raise data_error("bad-group", message, "give a list of groups for each sample") from None
    if group_of or mapping.prunes or not is_batched:
        message = f"`disjunctions` cannot apply to the tensor `{name}`, which is pruned, shared or grouped otherwise"
        raise data_error("bad-group", message, "give its mapping `disjunctive=True` or `disjunctive_dim` instead")
    return True
