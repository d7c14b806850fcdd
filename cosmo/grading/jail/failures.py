"""From an exception to an outcome."""

import errno
import functools
import traceback
import types
from collections.abc import Callable
from typing import Any

PROGRAM = "<program>"  # the file name that generated code is compiled under


class Unfinished(Exception):
    """The tests did not all run, or the program lacks the function that they call."""

    def __init__(self, outcome: str, message: str) -> None:
        self.outcome, self.message = outcome, message


def heeded(test: Callable[..., Any]) -> Callable[..., None]:
    """The same test, but what it returns counts. No test runner looks at that."""

    @functools.wraps(test)
    def run(*args: Any, **kwargs: Any) -> None:
        _heed(test(*args, **kwargs))

    return run


def _heed(result: Any) -> None:
    if isinstance(result, types.CoroutineType):  # its body has not run yet
        import asyncio

        _heed(asyncio.run(result))
    elif isinstance(result, list | tuple | types.GeneratorType):
        for item in result:
            _heed(item)
    elif type(result).__name__ in ("bool", "bool_") and not result:  # Python's or numpy's
        raise AssertionError("a test returned False")


def is_programs(function: object) -> bool:
    return getattr(getattr(function, "__code__", None), "co_filename", None) == PROGRAM


def raised_in_program(error: BaseException) -> bool:
    return any(frame.f_code.co_filename == PROGRAM for frame, _ in traceback.walk_tb(error.__traceback__))


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".split("\n")[0].rstrip(": ")[:200]


def classify(error: BaseException) -> str:
    """The outcome of an exception that the program raised."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.ENOMEM)):
        return "resource_limit"
    if isinstance(error, UnboundLocalError):  # the name exists, and was read too early
        return "runtime_error"
    if isinstance(error, AttributeError) and str(error).startswith("'NoneType' object"):
        return "runtime_error"
    return "undefined_name" if isinstance(error, NameError | ImportError | AttributeError) else "runtime_error"
