"""The base class of plugins."""

import argparse
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from pecten.context.context import ScallopContext

NO_ARGUMENTS: Mapping[str, Any] = MappingProxyType({})


class Plugin:
    """Override any of the three steps. They run in this order."""

    _name: str | None = None

    def __init__(self, name: str | None = None) -> None:
        self._name = name

    @property
    def name(self) -> str:
        """Its name in a registry, by default that of its class."""
        return self._name or type(self).__name__

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    def setup_argparse(self, parser: argparse.ArgumentParser) -> None:
        """Add command-line options."""

    def configure(self, args: Mapping[str, Any] = NO_ARGUMENTS, unknown_args: Sequence[str] = ()) -> None:
        """Read the parsed options, and the arguments that no option took."""

    def load_into_ctx(self, ctx: ScallopContext) -> None:
        """Register functions, predicates and attributes, or add program text."""
