"""What each aggregate takes and gives. `engine.aggregates` computes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pecten.errors import compile_error, suggest
from pecten.syntax import nodes as n
from pecten.values import types as t


class Aggregator(NamedTuple):
    """The shape of one aggregate: what it ranges over, its parameters and its results."""

    results: tuple[str, ...]  # Each part of the result is "args", "binders" or the name of a type.
    args: str = "none"  # Or "optional" or "required".
    binder: int = 0  # If not 0, there is exactly one binder, of one of these types.
    worlds: bool = False  # It considers every world, unless `!` is given.
    options: Mapping[str, Any] = {}  # Its parameters and their defaults. Only the first can be given without its name.


_DIRECTION = {"asc": False, "desc": True}
AGGREGATORS = {
    "count": Aggregator(("usize",), worlds=True),
    **dict.fromkeys(("sum", "prod", "avg"), Aggregator(("binders",), "optional", t.NUMBER, worlds=True)),
    **dict.fromkeys(("min", "max"), Aggregator(("args", "binders"), "optional", worlds=True)),
    **dict.fromkeys(("argmin", "argmax"), Aggregator(("args",), "required", worlds=True)),
    **dict.fromkeys(("exists", "forall"), Aggregator(("bool",), worlds=True)),
    "string_join": Aggregator(("binders",), "optional", t.STRING.bit, worlds=True, options={"sep": "", "all": False}),
    **dict.fromkeys(("weighted_sum", "weighted_avg"), Aggregator(("binders",), "optional", t.FLOAT, worlds=True)),
    "enumerate": Aggregator(("usize", "binders")),
    "sort": Aggregator(("usize", "args", "binders"), "optional", options=_DIRECTION),
    "argsort": Aggregator(("usize", "args"), "required", options=_DIRECTION),
    "rank": Aggregator(("usize", "binders"), options=_DIRECTION),
    **dict.fromkeys(("top", "uniform", "categorical"), Aggregator(("binders",), options={"k": 1})),
    **dict.fromkeys(("unique", "normalize", "softmax"), Aggregator(("binders",))),
    "disjunct": Aggregator(("args", "binders"), "optional"),
}


def checked_aggregator(node: n.Aggregate) -> tuple[Aggregator, dict[str, Any]]:
    """The aggregator that `node` names and the values of its parameters, if `node` has the right shape for it."""
    name, span = node.operator.text, node.operator.span
    aggregator = AGGREGATORS.get(name)
    if aggregator is None:
        hint = suggest(name, AGGREGATORS, f"the aggregates are {', '.join(AGGREGATORS)}")
        if node.results == [] and not node.binders:
            hint = "if this is a rule, its head needs parentheses even without columns, as in `rel wet() = …`"
        raise compile_error("unknown-aggregate", f"unknown aggregate `{name}`", span, hint)
    problem = None
    if node.bang and not aggregator.worlds:
        problem = "does not take `!`", "remove it"
    elif node.args and aggregator.args == "none":
        problem = "takes no arguments in brackets", "list those variables before the `:`"
    elif not node.args and aggregator.args == "required":
        problem = "needs arguments in brackets", f"write `{name}[x](y: …)`"
    elif aggregator.binder and len(node.binders) != 1:
        problem = "takes exactly one variable before the `:`", f"put the others in brackets: `{name}[key](x: …)`"
    elif not node.binders and aggregator.results != ("bool",):
        problem = "needs variables to range over", f"write `{name}(x: …)`"
    elif name == "forall" and not (isinstance(node.body, n.Connective) and node.body.operator == "implies"):
        problem = "needs an implication as its body", "write `forall(x: p(x) implies q(x))`"
    if problem:
        raise compile_error("bad-aggregate", f"`{name}` {problem[0]}", span, problem[1])
    return aggregator, _options(node, aggregator.options)


def _fits(key: str, value: Any, defaults: Mapping[str, Any]) -> bool:
    if key not in defaults or type(value) is not type(defaults[key]):
        return False
    return key != "k" or value >= 0


def _options(node: n.Aggregate, defaults: Mapping[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    positional = next((key for key, default in defaults.items() if not isinstance(default, bool)), None)
    for name, literal in node.parameters:
        key = name.text if name else positional
        if key is None or key in given or not _fits(key, literal.value, defaults):
            takes = ", ".join(f"`{key}` ({type(default).__name__})" for key, default in defaults.items())
            message = f"`{node.operator.text}` does not take this parameter"
            raise compile_error("bad-aggregate", message, literal.span, f"it takes {takes or 'none'}; write literals")
        given[key] = literal.value
    if "k" in defaults and not given and node.operator.text != "top":
        message = f"`{node.operator.text}` needs the number of draws"
        raise compile_error("bad-aggregate", message, node.operator.span, f"write `{node.operator.text}<1>(…)`")
    if "asc" in defaults:
        return {"ascending": given.get("asc", not given.get("desc", True))}
    return {**defaults, **given}
