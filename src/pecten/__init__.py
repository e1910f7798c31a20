"""Reasoning and learning with logic. Importing this package does not import PyTorch."""

import builtins
import importlib
import importlib.util
import typing

from pecten.context.context import ScallopContext
from pecten.context.saving.moved import register_released_names
from pecten.errors import CompileError, DataError, LimitError, PectenError, PectenWarning
from pecten.foreign.ast import (
    AstConstantNode,
    AstEnumNode,
    AstNode,
    AstStructNode,
    AstTypeNode,
    AstVariantNode,
    NodeLocation,
)  # fmt: skip
from pecten.foreign.attributes import ForeignAttributeProcessor, foreign_attribute
from pecten.foreign.callbacks import Facts, ForeignFunction, ForeignPredicate, foreign_function, foreign_predicate
from pecten.foreign.markers import (
    Any,
    DateTime,
    Duration,
    Entity,
    Float,
    GenericTypeParameter,
    Integer,
    Number,
    SignedInteger,
    String,
    Symbol,
    Tensor,
    UnsignedInteger,
    bool,
    boolean,
    char,
    diff_prob,
    exclusion,
    exclusive_diff_prob,
    exclusive_prob,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    i128,
    isize,
    natural,
    none,
    prob,
    u8,
    u16,
    u32,
    u64,
    u128,
    usize,
)  # fmt: skip
from pecten.knowledge.mappings import InputMapping
from pecten.plugins.plugin import Plugin
from pecten.plugins.registry import PluginRegistry
from pecten.plugins.scallopy_alias import install_as_scallopy
from pecten.provenance.objects.algebra import ScallopProvenance
from pecten.provenance.semiring.semiring import Semiring
from pecten.runtime.stopwatch import Stopwatch
from pecten.version import __version__

if typing.TYPE_CHECKING:
    from pecten.nn.jax import JaxModule
    from pecten.nn.module import Module

    ForwardFunction = ScallopForwardFunction = Module

register_released_names()

Context, Map, Provenance, Generic = ScallopContext, InputMapping, ScallopProvenance, GenericTypeParameter
ff, fp = foreign_function, foreign_predicate

_LAYER_NAMES = ("Module", "ForwardFunction", "ScallopForwardFunction")


def torch_tensor_enabled() -> builtins.bool:
    """Whether PyTorch is installed, so that `Tensor` values and the layers work."""
    return importlib.util.find_spec("torch") is not None


def __getattr__(name: str) -> typing.Any:
    if name in _LAYER_NAMES:
        if not torch_tensor_enabled():
            raise ImportError(f"`pecten.{name}` needs PyTorch: pip install 'pecten[torch]'")
        return importlib.import_module("pecten.nn.module").Module
    if name == "JaxModule":
        if importlib.util.find_spec("jax") is None:
            raise ImportError("`pecten.JaxModule` needs JAX: pip install 'pecten[jax]'")
        return importlib.import_module("pecten.nn.jax").JaxModule
    if name == "load_ipython_extension":
        return importlib.import_module("pecten.notebook").load_ipython_extension
    if name in ("io", "counting", "rules"):
        return importlib.import_module(f"pecten.{name}")
    raise AttributeError(f"module 'pecten' has no attribute {name!r}")


# `bool` is left out, so that `from pecten import *` does not hide Python's.
__all__ = [
    "Any", "AstConstantNode", "AstEnumNode", "AstNode", "AstStructNode", "AstTypeNode", "AstVariantNode",
    "CompileError", "Context", "DataError", "DateTime", "Duration", "Entity", "Facts", "Float",
    "ForeignAttributeProcessor", "ForeignFunction", "ForeignPredicate", "Generic", "GenericTypeParameter",
    "InputMapping", "Integer", "LimitError", "Map", "NodeLocation", "Number", "PectenError", "PectenWarning", "Plugin",
    "PluginRegistry", "Provenance", "ScallopContext", "ScallopProvenance", "Semiring", "SignedInteger", "Stopwatch",
    "String", "Symbol", "Tensor", "UnsignedInteger", "boolean", "char", "diff_prob", "exclusion", "exclusive_diff_prob",
    "exclusive_prob", "f32", "f64", "ff", "foreign_attribute", "foreign_function", "foreign_predicate", "fp", "i8",
    "i16", "i32", "i64", "i128", "install_as_scallopy", "isize", "natural", "none", "prob", "torch_tensor_enabled",
    "u8", "u16", "u32", "u64", "u128", "usize",
]  # fmt: skip
if torch_tensor_enabled():
    __all__ += ["ForwardFunction", "Module", "ScallopForwardFunction"]
