"""Errors are collected, so that one compilation reports several causes."""

from collections.abc import Callable, Iterable
from typing import Any

from pecten.errors import CompileError, Diagnostic
from pecten.syntax.parser import MAX_ERRORS


def try_each(
    things: Iterable[Any],
    act: Callable[[Any], None],
    errors: list[Diagnostic],
    stop: Callable[[Any], bool] | None = None,
) -> list[Any]:
    """Act on each thing, collect one error for each cause, and return the things that failed.

    `stop` marks the things whose failure would cause false errors in those after them.
    """
    failed = []
    for thing in things:
        try:
            act(thing)
        except CompileError as error:
            failed.append(thing)
            said = {(each.code, each.message, str(each.span)) for each in errors}
            errors += [each for each in error.diagnostics if (each.code, each.message, str(each.span)) not in said]
            if len(errors) >= MAX_ERRORS or (stop and stop(thing)):
                break
    return failed
