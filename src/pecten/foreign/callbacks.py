"""Users' Python functions as `$functions` and predicates of the language."""

import functools
import inspect
import sys
import traceback
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from pecten.errors import DataError, Diagnostic, data_error, plural, warn
from pecten.foreign import markers
from pecten.foreign.markers import FAMILIES, TAG_KINDS, GenericTypeParameter, builtin_type, type_name
from pecten.foreign.packing import pack, rebound, unpack
from pecten.foreign.signatures import Function, Parameter, Predicate, Variable
from pecten.values import types as t

_EMPTY = inspect.Parameter.empty
_MARKERS = {name: value for name, value in vars(markers).items() if isinstance(value, typing.TypeVar)}
_FACTS_FORM = "annotate it `-> Facts[None, Tuple[int, str]]`, with `float` in place of None if it yields tags"


class Facts:
    """`Facts[Tag, Tuple[…]]` annotates a foreign predicate with its tag and its free columns."""

    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]


class Callback:
    """A named Python function that stays callable. `_description` has its constructor's arguments as plain data."""

    kind: ClassVar[str]
    func: Callable[..., Any]

    def __init__(self, func: Callable[..., Any], name: str | None, **description: Any) -> None:
        self.func = func.func if isinstance(func, Callback) else func
        functools.update_wrapper(self, self.func, updated=())
        self.name: str = name or getattr(func, "name" if isinstance(func, Callback) else "__name__", "")
        if not (callable(func) and self.name.isidentifier()):
            message = f"cannot make a foreign {self.kind} named {self.name!r} of {func!r}"
            raise data_error("bad-callback", message, 'decorate a function, and give it a name with `name="…"`')
        self._description = description

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.func(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<foreign {self.kind} {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        func = rebound(self.func, memo)
        return self if func is self.func else type(self)(func, self.name, **self._description)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # What can be imported is stored by name, as a plain function would be. A script's own cannot be.
        home, name = self.__module__, getattr(self, "__qualname__", "")
        if home != "__main__" and getattr(sys.modules.get(home), name, None) is self:
            return name
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return {"func": pack(self.func), "name": self.name, **self._description}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **{**state, "func": unpack(state["func"])})

    def _bad(self, problem: str, hint: str) -> DataError:
        return data_error("bad-callback", f"the foreign {self.kind} `{self.name}` {problem}", hint)

    def _annotated(self) -> inspect.Signature:
        try:
            return inspect.signature(self.func, locals=_MARKERS, eval_str=True)
        except (NameError, ValueError) as error:
            raise self._bad(f"has no readable annotations: {error}", "give its types to the decorator") from error

    def _parameters(self) -> Iterator[tuple[inspect.Parameter, Any]]:
        """The positional parameters with their types, less any `Optional` around them."""
        for parameter in self._annotated().parameters.values():
            if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
                continue
            if parameter.annotation is _EMPTY:
                raise self._bad(f"has no type for `{parameter.name}`", f"annotate it, as in `{parameter.name}: str`")
            yield parameter, _required(parameter.annotation)

    def _report(self, problem: str, hint: str = "pass `suppress_warning=True` if this is meant") -> None:
        if not self._description["suppress_warning"]:
            warn(Diagnostic("callback-failed", f"the foreign {self.kind} `{self.name}` {problem}", None, hint))

    def _report_error(self, error: Exception) -> None:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        self._report(f"failed, so it derives nothing: {error!r} at {frame.filename}:{frame.lineno}")

    def _reject(self, reason: str) -> None:
        self._report(f"gave a result that was dropped: {reason}", "give values of the declared types")


def _required(annotation: Any) -> Any:
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        others = [each for each in typing.get_args(annotation) if each is not type(None)]
        return others[0] if len(others) == 1 else annotation
    return annotation


class _Types:
    """Reads the types of one signature. Each generic becomes one variable."""

    def __init__(self) -> None:
        self.variables: dict[GenericTypeParameter, Variable] = {}

    def exact(self, given: Any) -> t.Type | Variable:
        if isinstance(given, GenericTypeParameter):
            return self.variables.setdefault(given, Variable(FAMILIES[given.type_family]))
        return builtin_type(given)

    def loose(self, given: Any) -> Parameter:
        return FAMILIES[given] if given in FAMILIES else self.exact(given)


def _plain(given: Any, families: bool = False) -> Any:
    """A type as a name or a generic. With `families`, `int` and `float` stand for any width."""
    if isinstance(given, GenericTypeParameter):
        return given
    return {int: "Integer", float: "Float"}[given] if families and given in (int, float) else type_name(given)


class ForeignFunction(Callback):
    """`$name`. An exception or a result of None drops the derivation."""

    kind = "function"

    def __init__(
        self,
        func: Callable[..., Any],
        name: str | None = None,
        arg_types: Sequence[Any] | None = None,
        opt_arg_types: Sequence[Any] | None = None,
        var_arg_type: Any = None,
        ret_type: Any = None,
        suppress_warning: bool = False,
    ) -> None:
        super().__init__(func, name, suppress_warning=suppress_warning)
        if arg_types is None and opt_arg_types is None and var_arg_type is None:
            arg_types, opt_arg_types = [], []
            for parameter, kind in self._parameters():
                if parameter.kind is parameter.VAR_POSITIONAL:
                    var_arg_type = kind
                else:
                    (arg_types if parameter.default is _EMPTY else opt_arg_types).append(kind)
        ret_type = _required(self._annotated().return_annotation) if ret_type is None else ret_type
        if ret_type is _EMPTY or ret_type is None:
            raise self._bad("has no return type", "annotate it, as in `-> pecten.i32`")
        self.arg_types = [_plain(each, True) for each in arg_types or ()]
        self.opt_arg_types = [_plain(each, True) for each in opt_arg_types or ()]
        self.var_arg_type, self.ret_type = var_arg_type and _plain(var_arg_type, True), _plain(ret_type, True)
        self._description |= {
            key: getattr(self, key) for key in ("arg_types", "opt_arg_types", "var_arg_type", "ret_type")
        }
        self.member = self._signature()

    def _signature(self) -> Function:
        read = _Types()
        required, optional = tuple(map(read.loose, self.arg_types)), tuple(map(read.loose, self.opt_arg_types))
        variadic = self.var_arg_type and read.loose(self.var_arg_type)
        bound, result = list(read.variables.values()), read.loose(self.ret_type)
        if isinstance(result, int) or (isinstance(result, Variable) and result not in bound):
            hint = "return one type, such as `pecten.i32` or `pecten.f32`, or a generic that an argument has too"
            raise self._bad(f"returns `{self.ret_type}`, which could be several types", hint)
        return Function(
            self.name, required, result, self._guarded, optional, variadic, external=True, reject=self._reject
        )

    def _guarded(self, *values: Any) -> Any:
        try:
            return self.func(*values)
        except Exception as error:
            self._report_error(error)
            return None


class ForeignPredicate(Callback):
    """A generator whose parameters are the leading, bound columns, and which yields the free ones."""

    kind = "predicate"

    def __init__(
        self,
        func: Callable[..., Any],
        name: str | None = None,
        type_params: Sequence[Any] | None = None,
        input_arg_types: Sequence[Any] | None = None,
        output_arg_types: Sequence[Any] | None = None,
        tag_type: Any = None,
        suppress_warning: bool = False,
    ) -> None:
        super().__init__(func, name, suppress_warning=suppress_warning)
        if input_arg_types is None:
            input_arg_types = [kind for _, kind in self._parameters()]
        if output_arg_types is None or tag_type is None:
            facts = self._annotated().return_annotation
            if typing.get_origin(facts) is Facts and len(typing.get_args(facts)) == 2:
                tag, columns = typing.get_args(facts)
                output_arg_types = _columns(columns) if output_arg_types is None else output_arg_types
                tag_type = tag if tag_type is None else tag_type
            elif output_arg_types is None:
                raise self._bad("does not say what it yields", _FACTS_FORM)
        self.type_params = list(map(_plain, type_params or ()))
        self.input_arg_types = list(map(_plain, input_arg_types))
        self.output_arg_types = list(map(_plain, output_arg_types))
        self.tag_type = markers.none if tag_type in (None, type(None)) else type_name(tag_type)
        if self.tag_type not in (markers.none, *TAG_KINDS):
            builtin_type(self.tag_type)
        self._description |= {
            key: getattr(self, key) for key in ("type_params", "input_arg_types", "output_arg_types", "tag_type")
        }
        self.member = self._signature()

    def _signature(self) -> Predicate:
        read = _Types()
        chosen = [read.exact(each) for each in self.type_params]
        parameters = tuple(each if isinstance(each, Variable) else Variable(each.bit) for each in chosen)
        inputs, outputs = tuple(map(read.exact, self.input_arg_types)), tuple(map(read.exact, self.output_arg_types))
        if any(variable not in parameters for variable in read.variables.values()):
            raise self._bad("has a generic column", "list the generic in `type_params`, and write `name<Type>(…)`")
        tagged = self.tag_type != markers.none
        return Predicate(
            self.name, inputs, outputs, self._guarded, parameters, tagged, external=True, reject=self._reject
        )

    def _guarded(self, *values: Any) -> Iterator[Any]:
        try:
            for given in self.func(*values) or ():
                if (row := self._checked(given)) is not None:
                    yield row
        except Exception as error:
            self._report_error(error)
            raise ValueError from error

    def _checked(self, given: Any) -> Any:
        tag, row, width, tagged = None, given, len(self.output_arg_types), self.member.tagged
        if not tagged and type(given) is tuple and len(given) == width:
            return given
        if tagged and isinstance(given, tuple | list) and len(given) == 2:
            tag, row = given
            tag = tag.item() if isinstance(tag, np.generic) else tag
        elif tagged:
            row = None
        row = (row,) if width == 1 and not isinstance(row, tuple | list | None) else row
        scalar = isinstance(tag, int | float | None) or (hasattr(tag, "requires_grad") and tag.numel() == 1)
        if scalar and isinstance(row, tuple | list) and len(row) == width:
            return (tag, tuple(row)) if tagged else tuple(row)  # The caller may change a list that it has yielded.
        form = f"a tuple of {plural(width, 'value')}"
        self._reject(f"{repr(given)[:60]} is not {f'`(tag, row)`, with one number and {form}' if tagged else form}")
        return None


def _columns(annotation: Any) -> Sequence[Any]:
    if isinstance(annotation, tuple | list):
        return annotation
    if annotation is tuple or typing.get_origin(annotation) is tuple:
        return typing.get_args(annotation)
    return () if annotation is None else (annotation,)


def foreign_function(func: Callable[..., Any] | None = None, *args: Any, **options: Any) -> Any:
    """Decorator, bare or with the options of `ForeignFunction`."""
    return functools.partial(ForeignFunction, **options) if func is None else ForeignFunction(func, *args, **options)


def foreign_predicate(func: Callable[..., Any] | None = None, *args: Any, **options: Any) -> Any:
    """Decorator, bare or with the options of `ForeignPredicate`."""
    return functools.partial(ForeignPredicate, **options) if func is None else ForeignPredicate(func, *args, **options)
