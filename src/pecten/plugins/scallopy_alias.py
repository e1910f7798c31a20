"""Pecten under the name `scallopy`, for scripts and plugins that were written for Scallop."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

from pecten.errors import data_error
from pecten.foreign import markers

_TYPES = tuple(name for name, value in vars(markers).items() if isinstance(value, TypeVar))
_TAG_KINDS = ("none", "natural", "prob", "exclusion", "boolean", "exclusive_prob", "diff_prob", "exclusive_diff_prob")
_SYNTAX = ("AstNode", "AstConstantNode", "AstEnumNode", "AstStructNode", "AstTypeNode", "AstVariantNode")

# Each submodule of scallopy, with those of pecten's public names that it has.
_SUBMODULES = {
    "attribute": ("ForeignAttributeProcessor", "foreign_attribute"),
    "collection": ("ScallopCollection",),
    "context": ("ScallopContext", "Context"),
    "forward": ("ScallopForwardFunction", "ForwardFunction", "Module"),
    "function": ("ForeignFunction", "GenericTypeParameter", "foreign_function"),
    "input_mapping": ("InputMapping",),
    "io": ("CSVFileOptions",),
    "plugin": ("Plugin", "PluginRegistry"),
    "plugin_registry": ("PluginRegistry",),
    "predicate": ("Facts", "ForeignPredicate", "foreign_predicate"),
    "provenance": ("ScallopProvenance",),
    "scallopy": ("torch_tensor_enabled",),
    "syntax": (*_SYNTAX, "NodeLocation"),
    "tag_types": _TAG_KINDS,
    "types": _TYPES,
    "utils": ("Counter",),
    "value_types": _TYPES,
}
# Where the names are that `pecten` itself does not have.
_ELSEWHERE = {
    "CSVFileOptions": ("pecten.io", "CSVFileOptions"),
    "ScallopCollection": ("pecten.context.results.relation", "Relation"),
    "Counter": (__name__, "GroupCounter"),
}


class GroupCounter:
    """Numbers exclusive groups for `InputMapping.process_tensor`. scallopy calls it `utils.Counter`."""

    def __init__(self, count: int = 0) -> None:
        self.count = count

    def get_and_increment(self) -> int:
        """The next number."""
        self.count += 1
        return self.count - 1


class _AliasModule(ModuleType):
    """Looks each name up in pecten when it is asked for, so that PyTorch is imported only for the layers."""

    def __init__(self, name: str, names: tuple[str, ...], is_package: bool) -> None:
        super().__init__(name, f"pecten, in the place of `{name}`.")
        self.__spec__ = ModuleSpec(name, None, is_package=is_package)
        self.__all__ = list(names)
        if is_package:
            self.__path__ = []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, own_name = _ELSEWHERE.get(name, ("pecten", name))
        return getattr(importlib.import_module(module), own_name)


def install_as_scallopy() -> None:
    """Make `import scallopy` and the imports of its submodules give pecten, for the rest of this process.

    Call it before anything imports scallopy. Calling it again does nothing.
    """
    present = sys.modules.get("scallopy")
    if isinstance(present, _AliasModule):
        return
    if present is not None:
        hint = "call `pecten.install_as_scallopy()` before the first import that leads to scallopy"
        raise data_error("scallopy", "scallopy itself is already imported, so pecten cannot take its place", hint)
    package = _AliasModule("scallopy", importlib.import_module("pecten").__all__, is_package=True)
    for name, names in _SUBMODULES.items():
        submodule = _AliasModule(f"scallopy.{name}", names, is_package=False)
        sys.modules[submodule.__name__] = submodule
        setattr(package, name, submodule)
    sys.modules["scallopy"] = package
