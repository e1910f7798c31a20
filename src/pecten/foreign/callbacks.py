"""Users' Python functions as `$functions` and predicates of the language."""

import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

from pecten.errors import DataError, data_error
from pecten.foreign import markers
from pecten.foreign.annotations import TypeReader, column_type, free_columns, parameter_type, without_optional
from pecten.foreign.calls.answers import AnswerForm
from pecten.foreign.calls.caller import Caller
from pecten.foreign.markers import TAG_KINDS, builtin_type, type_name
from pecten.foreign.packing import pack, rebound, unpack
from pecten.foreign.signatures import Function, Predicate, TypeVariable
from pecten.values import types as t

_EMPTY = inspect.Parameter.empty
_MARKERS = {name: value for name, value in vars(markers).items() if isinstance(value, typing.TypeVar)}
_CALLING_OPTIONS = ("suppress_warning", "batched", "pure", "workers")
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
        own_name = func.name if isinstance(func, Callback) else getattr(func, "__name__", "")
        self.name: str = name or own_name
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
        if self._description["batched"]:
            raise self._bad("is batched, so its annotations do not show its types", "give them to the decorator")
        for parameter in self._annotated().parameters.values():
            if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
                continue
            if parameter.annotation is _EMPTY:
                raise self._bad(f"has no type for `{parameter.name}`", f"annotate it, as in `{parameter.name}: str`")
            yield parameter, without_optional(parameter.annotation)

    def _caller(self, form: AnswerForm | None) -> Caller:
        options = {key: self._description[key] for key in _CALLING_OPTIONS}
        return Caller(self.func, f"the foreign {self.kind} `{self.name}`", form, **options)


class ForeignFunction(Callback):
    """A Python function as `$name`. `foreign_function` makes one, and describes the options."""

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
        *,
        batched: bool = False,
        pure: bool = False,
        workers: int = 1,
    ) -> None:
        super().__init__(func, name, suppress_warning=suppress_warning, batched=batched, pure=pure, workers=workers)
        if arg_types is None and opt_arg_types is None and var_arg_type is None:
            arg_types, opt_arg_types, var_arg_type = self._annotated_types()
        if ret_type is None:
            ret_type = without_optional(self._annotated().return_annotation)
        if ret_type is _EMPTY or ret_type is None:
            raise self._bad("has no return type", "annotate it, as in `-> pecten.i32`")
        self.arg_types = list(map(parameter_type, arg_types or ()))
        self.opt_arg_types = list(map(parameter_type, opt_arg_types or ()))
        self.var_arg_type = None if var_arg_type is None else parameter_type(var_arg_type)
        self.ret_type = parameter_type(ret_type)
        self._description |= {
            key: getattr(self, key) for key in ("arg_types", "opt_arg_types", "var_arg_type", "ret_type")
        }
        self.member = self._signature()

    def _annotated_types(self) -> tuple[list[Any], list[Any], Any]:
        """Those of the required parameters, of the optional ones and of `*args`."""
        required, optional, variadic = [], [], None
        for parameter, kind in self._parameters():
            if parameter.kind is parameter.VAR_POSITIONAL:
                variadic = kind
            elif parameter.default is _EMPTY:
                required.append(kind)
            else:
                optional.append(kind)
        return required, optional, variadic

    def _signature(self) -> Function:
        read = TypeReader()
        required = tuple(map(read.loose, self.arg_types))
        optional = tuple(map(read.loose, self.opt_arg_types))
        variadic = None if self.var_arg_type is None else read.loose(self.var_arg_type)
        bound = list(read.variables.values())
        result = read.loose(self.ret_type)
        if isinstance(result, int) or (isinstance(result, TypeVariable) and result not in bound):
            hint = "return one type, such as `pecten.i32` or `pecten.f32`, or a generic that an argument has too"
            raise self._bad(f"returns `{self.ret_type}`, which could be several types", hint)
        return Function(self.name, required, result, None, optional, variadic, self._caller(None))


class ForeignPredicate(Callback):
    """A Python generator as a predicate. `foreign_predicate` makes one, and describes the options."""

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
        *,
        batched: bool = False,
        pure: bool = False,
        workers: int = 1,
    ) -> None:
        super().__init__(func, name, suppress_warning=suppress_warning, batched=batched, pure=pure, workers=workers)
        if input_arg_types is None:
            input_arg_types = [kind for _, kind in self._parameters()]
        if output_arg_types is None or tag_type is None:
            facts = self._annotated().return_annotation
            if typing.get_origin(facts) is Facts and len(typing.get_args(facts)) == 2:
                tag, columns = typing.get_args(facts)
                output_arg_types = free_columns(columns) if output_arg_types is None else output_arg_types
                tag_type = tag if tag_type is None else tag_type
            elif output_arg_types is None:
                raise self._bad("does not say what it yields", _FACTS_FORM)
        self.type_params = list(map(column_type, type_params or ()))
        self.input_arg_types = list(map(column_type, input_arg_types))
        self.output_arg_types = list(map(column_type, output_arg_types))
        self.tag_type = markers.none if tag_type in (None, type(None)) else type_name(tag_type)
        if self.tag_type not in (markers.none, *TAG_KINDS):
            builtin_type(self.tag_type)
        if self.tag_type in markers.EXCLUSIVE_TAG_KINDS and not self.output_arg_types:
            hint = "rows exclude each other only within one call, so yield the alternatives in a free column"
            raise self._bad("has exclusive tags but no free column", hint)
        self._description |= {
            key: getattr(self, key) for key in ("type_params", "input_arg_types", "output_arg_types", "tag_type")
        }
        self.member = self._signature()

    def _signature(self) -> Predicate:
        read = TypeReader()
        chosen = [read.exact(each) for each in self.type_params]
        parameters = tuple(each if isinstance(each, TypeVariable) else TypeVariable(each.bit) for each in chosen)
        inputs, outputs = tuple(map(read.exact, self.input_arg_types)), tuple(map(read.exact, self.output_arg_types))
        if any(variable not in parameters for variable in read.variables.values()):
            raise self._bad("has a generic column", "list the generic in `type_params`, and write `name<Type>(…)`")
        numeric = t.BUILTIN_TYPES.get(self.tag_type)
        return Predicate(
            self.name,
            inputs,
            outputs,
            None,
            parameters,
            tagged=self.does_output_tag(),
            exclusive=self.tag_type in markers.EXCLUSIVE_TAG_KINDS,
            counts=self.tag_type == markers.natural or bool(numeric and numeric.bit & t.INTEGER),
            caller=self._caller(AnswerForm(self.name, len(outputs), self.tag_type)),
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The answers as a list of `(tag, row)`, with None for no tag. A batched one returns what its function does."""
        answers = self.func(*args, **kwargs)
        if self._description["batched"]:
            return answers
        if answers is None:
            return []
        return list(answers) if self.does_output_tag() else [(None, row) for row in answers]

    def arity(self) -> int:
        """The number of its columns, bound and free."""
        return len(self.all_argument_types())

    def num_bounded(self) -> int:
        """The number of its leading columns, which a rule must bind."""
        return len(self.input_arg_types)

    def pattern(self) -> str:
        """One letter for each column: `b` if it is bound and `f` if it is free."""
        return "b" * len(self.input_arg_types) + "f" * len(self.output_arg_types)

    def all_argument_types(self) -> list[Any]:
        """The type of each column."""
        return self.input_arg_types + self.output_arg_types

    def does_output_tag(self) -> bool:
        """Whether it yields `(tag, row)`, and not bare rows."""
        return self.tag_type != markers.none


def decorated(kind: Callable[..., Callback], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The callback if its function is given, and otherwise a decorator that passes the arguments after it."""
    if "func" in options or (args and callable(args[0])):
        return kind(*args, **options)
    return lambda func: kind(func, *args, **options)


def foreign_function(*args: Any, **options: Any) -> Any:
    """Make a Python function into `$name`, as `@foreign_function` or `@foreign_function(…)`.

    Args:
        name: Its name in programs, by default that of the function.
        arg_types, opt_arg_types, var_arg_type, ret_type: Its types, by default those of the annotations.
        suppress_warning: Do not warn when an exception or a value of the wrong type drops a derivation.
        batched: The function takes a list of argument tuples, and returns a list with a result for each.
        pure: The result depends on the arguments alone, so it is kept for later runs.
        workers: How many calls may be under way at once, in threads.
    """
    return decorated(ForeignFunction, args, options)


def foreign_predicate(*args: Any, **options: Any) -> Any:
    """Make a generator into a predicate, as `@foreign_predicate` or `@foreign_predicate(…)`.

    Its parameters are the leading columns, which a rule must bind. It yields the others, as rows or `(tag, row)`.

    Args:
        name: Its name in programs, by default that of the function.
        type_params: What a program writes in `name<…>(…)`: types or generics.
        input_arg_types, output_arg_types, tag_type: Its types, by default those of the annotations and of `Facts`.
        suppress_warning: Do not warn when an exception or a value of the wrong type drops rows.
        batched: The function takes a list of argument tuples, and returns a list with the rows for each.
        pure: The rows depend on the arguments alone, so they are kept for later runs.
        workers: How many calls may be under way at once, in threads.
    """
    return decorated(ForeignPredicate, args, options)
