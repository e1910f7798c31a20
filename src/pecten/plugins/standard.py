"""The plugins that come with pecten: `@cmd_arg` and `@py_eval`."""

import argparse
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pecten.context.context import ScallopContext
from pecten.foreign.ast import AstItem
from pecten.foreign.attributes import ForeignAttributeProcessor
from pecten.foreign.callbacks import ForeignFunction
from pecten.foreign.markers import builtin_type
from pecten.plugins.plugin import NO_ARGUMENTS, Plugin
from pecten.syntax import nodes as n
from pecten.values.text import parse_value, text_of


class CmdArgPlugin(Plugin):
    """`@cmd_arg("-n", long="--count", default=3) type count(n: i32)` fills a relation from the command line."""

    def __init__(self) -> None:
        super().__init__()
        self.arguments: list[str] = []
        self.read: set[str] = set()  # The options that some program has asked for.

    def configure(self, args: Mapping[str, Any] = NO_ARGUMENTS, unknown_args: Sequence[str] = ()) -> None:
        """Keep the arguments that no option took."""
        self.arguments = list(unknown_args)

    def load_into_ctx(self, ctx: ScallopContext) -> None:
        """Register `@cmd_arg`."""
        ctx.register_foreign_attribute(ForeignAttributeProcessor(self._fill, "cmd_arg"))

    def unread(self) -> list[str]:
        """The arguments that no `@cmd_arg` has taken."""
        return _parse(self.arguments, sorted(self.read))[1] if self.read else self.arguments

    def _fill(self, item: AstItem, short: str, long: str | None = None, default: Any = None) -> list[AstItem]:
        declarations = item.relation_decls()
        if len(declarations) != 1 or len(declarations[0].arg_bindings) != 1:
            raise ValueError("it must stand before one relation with one column")
        kind, span = builtin_type(declarations[0].arg_bindings[0].ty), item.node.span
        options = [short] if long is None else [short, long]
        if not all(str(option).startswith("-") for option in options):
            raise ValueError('options start with a dash, as in `@cmd_arg("-n", long="--count")`')
        self.read.update(options)
        text = _parse(self.arguments, options)[0]
        if text is None and default is None:
            return [item]
        if text is None:
            text = text_of(default, kind)
        value = n.Literal(parse_value(text, kind), kind.bit, span)
        return [item, AstItem(n.FactSet([], span, n.Name(declarations[0].name.name, span), [[value]], [None], False))]


def _parse(arguments: list[str], options: list[str]) -> tuple[str | None, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*options, dest="value")
    found, rest = parser.parse_known_args(arguments)
    return found.value, rest


class PyEvalPlugin(Plugin):
    """`@py_eval type $name(code: String) -> T` runs its argument as Python, if the user has allowed that."""

    def __init__(self, allowed: bool = False) -> None:
        super().__init__()
        self.allowed = allowed

    def setup_argparse(self, parser: argparse.ArgumentParser) -> None:
        """Add `--allow-py-eval`."""
        parser.add_argument("--allow-py-eval", action="store_true", help="let `@py_eval` run the program's Python")

    def configure(self, args: Mapping[str, Any] = NO_ARGUMENTS, unknown_args: Sequence[str] = ()) -> None:
        """Note whether `--allow-py-eval` was given."""
        self.allowed = self.allowed or args.get("allow_py_eval") is True

    def load_into_ctx(self, ctx: ScallopContext) -> None:
        """Register `@py_eval`, which is a compile error unless it is allowed."""
        ctx.register_foreign_attribute(ForeignAttributeProcessor(partial(_evaluator, self.allowed), "py_eval"))


def _evaluator(allowed: bool, item: AstItem, *, suppress_warning: bool = False) -> ForeignFunction:
    if not allowed:
        raise ValueError(
            "it would run the program's text as Python; if you trust the program and its data, "
            "pass `--allow-py-eval`, or `allow_py_eval=True` to `PluginRegistry`"
        )
    arguments = item.function_decl_arg_types()
    if len(arguments) != 1 or not arguments[0].is_string():
        raise ValueError("its function must take one String")
    result = item.function_decl_ret_type()

    def evaluated(code: str) -> Any:
        value = eval(code, {})
        return str(value) if result.is_string() else value

    return ForeignFunction(
        evaluated,
        item.function_decl_name(),
        arguments,
        ret_type=result,
        suppress_warning=suppress_warning,
    )
