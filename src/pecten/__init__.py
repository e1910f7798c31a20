"""Reasoning and learning with logic. Importing this package does not import PyTorch."""

import importlib
import typing

from pecten.context.context import ScallopContext
from pecten.context.mappings import InputMapping
from pecten.errors import CompileError, DataError, LimitError, PectenError, PectenWarning
from pecten.foreign.markers import *  # noqa: F403
from pecten.provenance.objects import ScallopProvenance
from pecten.provenance.semiring import Semiring
from pecten.version import __version__

Context, Map, Provenance = ScallopContext, InputMapping, ScallopProvenance

_LAZY = dict.fromkeys(("Module", "ForwardFunction", "ScallopForwardFunction"), ("pecten.nn.module", "Module"))


def __getattr__(name: str) -> typing.Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'pecten' has no attribute {name!r}")
    module, attribute = _LAZY[name]
    return getattr(importlib.import_module(module), attribute)
