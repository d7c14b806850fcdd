"""From an exception to an outcome."""

import ast
import errno
import functools
import traceback
import types
from collections.abc import Callable
from typing import Any

from .refusals import hint_for_author, refusal

PROGRAM = "<program>"  # the file name that generated code is compiled under


class Unfinished(Exception):
    """The tests did not all run, or the program lacks the function that they call."""

    def __init__(self, outcome: str, message: str) -> None:
        self.outcome, self.message = outcome, message


def compile_as(source: str | ast.Module, name: str, flags: int = 0) -> types.CodeType:
    return compile(source, name, "exec", flags, dont_inherit=True, optimize=0)


def compile_program(code: str, prompt: str, flags: int, given: tuple[type, ...] = (ast.ClassDef,)) -> types.CodeType:
    """Less its copies of the prompt's statements of the `given` kinds. A copied class would be new to the tests."""
    try:
        restated = {ast.dump(node) for node in ast.parse(prompt).body if isinstance(node, given)}
        if not restated:
            return compile_as(code, PROGRAM, flags)
        tree = ast.parse(code)
        tree.body = [node for node in tree.body if ast.dump(node) not in restated]
        return compile_as(tree, PROGRAM, flags)
    except (SyntaxError, ValueError) as error:  # in the grammar of this interpreter, which may not be the kit's
        raise Unfinished("syntax_error", describe(error)) from None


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


def explain(error: BaseException, job: dict[str, Any]) -> str:
    """As `describe`, but where the sandbox is the cause, with what to do about it."""
    refused = refusal(error) if job["walled"] else ""
    return refused or describe(error) + (hint_for_author(error) if job["trusted"] else "")


def classify(error: BaseException) -> str:
    """The outcome of an exception that the program raised."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.ENOMEM)):
        return "resource_limit"
    if isinstance(error, UnboundLocalError):  # the name exists, and was read too early
        return "runtime_error"
    if isinstance(error, AttributeError) and str(error).startswith("'NoneType' object"):
        return "runtime_error"
    return "undefined_name" if isinstance(error, NameError | ImportError | AttributeError) else "runtime_error"
