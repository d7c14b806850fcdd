"""From an exception to an outcome, and to words that name its cause."""

import ast
import errno
import functools
import re
import traceback
import types
from collections.abc import Callable

from . import Job

PROGRAM = "<program>"  # the file name that generated code is compiled under
REFUSED = "PermissionError: the sandbox refused"
_FILES = "Programs write only in their working folder, and read only what the task names in data_files or tables"
_NETWORK = "network access. Save what is needed to a file and name that in the task's data_files, or mock the call"
_PROCESS = "to start or signal a process. Use threads, or call the code directly"
_OTHER = "a system call. Programs get no network and no new processes: do without it, or mock the call"
_PROCESS_NAMES = {"subprocess", "multiprocessing", "fork", "execv", "execvp", "posix_spawn", "kill"}
_FOR_AUTHOR = {  # of a task, to whom the file or the module is plainly there
    ModuleNotFoundError: ". Install it beside the kit (not as editable), or name a Python that has it in --python",
    FileNotFoundError: ". The sandbox holds only the files that the task names in data_files or tables",
}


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


def heeded(test: Callable[..., object]) -> Callable[..., None]:
    """The same test, but what it returns counts. No test runner looks at that."""
    return functools.wraps(test)(lambda *args, **kwargs: _heed(test(*args, **kwargs)))


def _heed(result: object) -> None:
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
    said = re.sub(r"^Job aborted .*? executor driver\): ", "", str(error).strip())  # Spark's cause comes after this
    return f"{type(error).__name__}: {said}".split("\n")[0].rstrip(": ")[:200]


def explain(error: BaseException, job: Job) -> str:
    """As `describe`, but where the sandbox is the cause, with what to do about it."""
    cause: BaseException | None = error
    for _ in range(10):  # a library may have wrapped the walls' error in one of its own
        if cause and job["walled"] and (refused := _refused(cause)):
            return f"{REFUSED} {refused}"
        cause = cause and (cause.__cause__ or cause.__context__)
    hints = (hint for kind, hint in _FOR_AUTHOR.items() if job["trusted"] and isinstance(error, kind))
    return describe(error) + next(hints, "")


def classify(error: BaseException) -> str:
    """The outcome of an exception that the program raised."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.ENOMEM)):
        return "resource_limit"
    if isinstance(error, UnboundLocalError):  # the name exists, and was read too early
        return "runtime_error"
    if isinstance(error, AttributeError) and str(error).startswith("'NoneType' object"):
        return "runtime_error"
    return "undefined_name" if isinstance(error, NameError | ImportError | AttributeError) else "runtime_error"


def _refused(error: BaseException) -> str:
    """What the sandbox refused and what to do, where the system says only "Permission denied". Otherwise ''."""
    number = getattr(error, "errno", None)
    if type(error).__name__ == "gaierror":  # no name can be looked up
        return _NETWORK
    if number == errno.EPERM or (number == errno.EACCES and "multiprocessing" in _callers(error)):  # its first lock
        callers = _callers(error)
        return _PROCESS if callers & _PROCESS_NAMES else _NETWORK if "socket" in callers else _OTHER
    # The engines give no number, but quote the system.
    if number in (errno.EACCES, errno.EXDEV) or re.search(r"Permission denied(\)| \(os error)", str(error)):
        quoted = re.search(r"/[^\s'\":]+", str(error))
        path = getattr(error, "filename", None) or (quoted[0] if quoted else "a file")
        return f"access to {str(path)[-150:]}. {_FILES}"
    return ""


def _callers(error: BaseException) -> set[str]:
    """A refused call has no name in its error, but the code that made it shows what it was."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    names = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames}
    names.update(frames[-1].f_code.co_names if frames else ())
    return names
