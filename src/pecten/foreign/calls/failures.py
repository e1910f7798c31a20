"""Which exceptions from a user's callback mean "no result for these arguments", and which stop the run."""

import dis
import traceback
from collections.abc import Callable

_TENSOR_LIBRARIES = ("torch", "jax", "jaxlib")


def is_failure(error: Exception) -> bool:
    """As in Scallop, an exception drops the derivation, unless the machine, a typo or a tensor library caused it."""
    if isinstance(error, MemoryError | ImportError) or type(error) is NameError:
        return False
    innermost = error.__traceback__
    assert innermost is not None
    while innermost.tb_next:
        innermost = innermost.tb_next
    modules = (type(error).__module__, innermost.tb_frame.f_globals.get("__name__", ""))
    if any(module.partition(".")[0] in _TENSOR_LIBRARIES for module in modules):
        return False
    if type(error) is RuntimeError:
        # PyTorch's compiled code raises these without a frame of its own, so see whether the callback said `raise`.
        instruction = innermost.tb_frame.f_code.co_code[innermost.tb_lasti]
        return dis.opname[instruction] == "RAISE_VARARGS"
    return True


def is_about_arguments(error: Exception) -> bool:
    """The stricter rule for a pure callback, whose failures are kept: a lost connection must not be one of them."""
    return isinstance(error, ValueError | ArithmeticError | LookupError) and is_failure(error)


def never(error: Exception) -> bool:
    """The rule for a batched callback, whose exception does not say which of the arguments failed."""
    return False


def failure_rule(batched: bool, pure: bool) -> Callable[[Exception], bool]:
    """The test for the exceptions that only drop a derivation."""
    if batched:
        return never
    return is_about_arguments if pure else is_failure


def described(error: Exception) -> str:
    """An exception and the line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {frame.filename}:{frame.lineno}"
