"""Users' callbacks in place of the language's own operators and predicates. They call the oracle's definitions."""

from dataclasses import replace
from functools import partial

import pecten
from tests.oracles import values
from tests.oracles.model import Atom, Const, Op, Rule
from tests.oracles.values import FLOATS, INTEGERS

PLAIN_TYPES = {*INTEGERS, *FLOATS, "bool", "char", "String", "Symbol"}  # Python sees them as the oracles do.
_KEPT = ("+", "-", "if", "&&", "||")  # They are solved, or leave an operand alone.
_PREDICATES = {
    "string_chars": (("String",), ("usize", "char")),
    "string_index": (("String",), ("usize",)),
    "string_find": (("String", "String"), ("usize", "usize")),
    "string_split": (("String", "String"), ("String",)),
    **{f"float_eq<{kind}>": ((kind, kind), ()) for kind in FLOATS},
    **{f"range<{kind}>": ((kind, kind), (kind,)) for kind in INTEGERS},
}


def random_options(rng, may_be_pure=True):
    return {
        "batched": rng.random() < 0.35,
        "pure": may_be_pure and rng.random() < 0.5,
        "workers": rng.choice([1] * 9 + [3]),
    }


def as_callback(function, options):
    """`function` takes the arguments of one call."""
    if options["batched"]:
        return lambda calls: [function(*arguments) for arguments in calls]
    return lambda *arguments: function(*arguments)


def _applied(op, raises, *arguments):
    try:
        return values.apply(op.name, arguments, op.kinds, op.kind)
    except values.Failure:
        if raises:
            raise ValueError("there is no result") from None
        return None


def _rows(name, *arguments):
    return values.PREDICATES[name.split("<")[0]][1](*arguments)


def through_callbacks(program, rng):
    """(the program, the callbacks that it needs)."""
    callbacks = {}

    def function(op):
        name, options = f"user{len(callbacks)}", random_options(rng)
        call = as_callback(partial(_applied, op, not options["batched"] and rng.random() < 0.5), options)
        return pecten.foreign_function(call, name=name, arg_types=op.kinds, ret_type=op.kind, **options)

    def predicate(relation):
        name, options, (inputs, outputs) = f"user{len(callbacks)}", random_options(rng), _PREDICATES[relation]
        call = as_callback(partial(_rows, relation), options)
        return pecten.foreign_predicate(call, name=name, input_arg_types=inputs, output_arg_types=outputs, **options)

    def named(key, make):
        if key not in callbacks:
            callbacks[key] = f"user{len(callbacks)}", make()
        return callbacks[key][0]

    def changed(node):
        if not isinstance(node, tuple) or isinstance(node, Const):
            return node
        if isinstance(node, Rule):  # A tag is computed in floats, so it stays as it is.
            return node._replace(**{part: changed(getattr(node, part)) for part in ("head", "body", "other_heads")})
        node = type(node)(*map(changed, node)) if hasattr(node, "_fields") else tuple(map(changed, node))
        if rng.random() < 0.2:
            return node
        if isinstance(node, Op) and node.name not in _KEPT and PLAIN_TYPES.issuperset((node.kind, *node.kinds)):
            signature = node._replace(args=())
            return node._replace(name="$" + named(signature, partial(function, signature)))
        if isinstance(node, Atom) and node.relation in _PREDICATES:
            return node._replace(relation=named(node.relation, partial(predicate, node.relation)))
        return node

    layers = [list(map(changed, layer)) for layer in program.layers]
    return replace(program, layers=layers), [callback for _, callback in callbacks.values()]
