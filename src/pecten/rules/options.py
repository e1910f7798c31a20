"""Checks on the options that users give, and on the extras that those need."""

import importlib
import math
from numbers import Integral, Real
from typing import Any

from pecten.errors import data_error, suggest


def require(name: str, value: object, low: float, high: float = math.inf, whole: bool = False) -> None:
    """Refuse an option that is not a number in the range."""
    if not (isinstance(value, Integral if whole else Real) and low <= float(value) <= high):
        bounds = f"from {low:,} to {high:,}" if high < math.inf else f"of at least {low:,}"
        raise data_error("bad-option", f"`{name}` is {value!r}", f"give a {'whole ' * whole}number {bounds}")


def choose(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse an option that is not one of the `choices`."""
    if value not in choices:
        hint = suggest(str(value), choices, f"give one of {', '.join(choices)}")
        raise data_error("bad-option", f"unknown {name} `{value}`", hint)


def extra_module(name: str, need: str, extra: str, packages: tuple[str, ...]) -> Any:
    """A module of this package that imports `packages`."""
    try:
        return importlib.import_module(f"pecten.rules.{name}")
    except ModuleNotFoundError as error:
        if error.name not in packages:
            raise
        raise data_error("missing-extra", need, f"pip install 'pecten[{extra}]'") from None
