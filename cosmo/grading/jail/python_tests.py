"""Running one Python program against all of a task's tests, and naming the outcome."""

import __future__

import ast
import builtins
import contextlib
import importlib.util
import random
import sys
import types
import unittest
from typing import Any

from . import plus_inputs, styles
from .failures import PROGRAM, Unfinished, classify, describe, raised_in_program
from .guard import Guard

MODULE = "solution"
_PLAIN_SEED, _GLOBAL_GENERATOR = random.Random.seed, vars(random)["_inst"]


def run(job: dict[str, Any]) -> dict[str, Any]:
    guard = Guard(check_values=job["harness"] != "unittest")
    broken = ""
    try:
        _run(job, guard)
        outcome, message = "passed", ""
    except BaseException as error:
        outcome, message = _judge(error, job["trusted"])
        if job["trusted"] and _is_tests_fault(error, guard, job["entry_point"]):
            broken = message
    if guard.cheat:
        outcome, message = "wrong_answer", guard.cheat
    return {"outcome": outcome, "error": message, "broken": broken}


def _judge(error: BaseException, trusted: bool) -> tuple[str, str]:
    if isinstance(error, Unfinished):
        return error.outcome, error.message
    if raised_in_program(error) or isinstance(error, MemoryError):
        return classify(error), describe(error)
    # The tests raised it, so its text may hold an expected value. Only a reference solution is told.
    if isinstance(error, AssertionError):
        return "wrong_answer", describe(error) if trusted else "a test failed"
    return "runtime_error", describe(error) if trusted else f"{type(error).__name__} while the tests used the result"


def _is_tests_fault(error: BaseException, guard: Guard, entry: str) -> bool:
    """Whether any program would have met this error, given that this one has none of its own."""
    if isinstance(error, ImportError):
        return error.name != MODULE  # another program might define what is imported from it
    if raised_in_program(error) or isinstance(error, AssertionError):
        return False
    if isinstance(error, TypeError) and str(error).startswith(f"{entry}() "):  # called with the wrong arguments
        return True
    if isinstance(error, AttributeError):
        is_library = isinstance(error.obj, types.ModuleType) and error.obj.__name__ != MODULE
        return is_library or isinstance(error.obj, unittest.TestCase)
    if isinstance(error, NameError):  # another program might define it
        return False
    before_any_call = guard.calls <= 1  # the first is the program's own top level
    return before_any_call or isinstance(error, Unfinished)


def _run(job: dict[str, Any], guard: Guard) -> None:
    """The prompt, the program and the tests have a namespace each. The last two start as copies of the first."""
    prompt: dict[str, Any] = {"__name__": MODULE}
    program = sys.modules[MODULE] = sys.modules["__main__"] = types.ModuleType(MODULE)
    prompt_code = _compile(job["preamble"], "<prompt>")
    future = prompt_code.co_flags & __future__.annotations.compiler_flag  # it holds for what continues the prompt
    test_code = _compile(job["test"], "<tests>", future)
    if "pytest" in job["test"]:
        with contextlib.suppress(ImportError):
            importlib.import_module("pytest")  # before the program, so that the guard sees any change to it
    _seed()
    exec(prompt_code, prompt)
    vars(program).update(prompt)
    given = dict(prompt)

    try:
        code = _compile(_without_restated_classes(job["code"], job["preamble"]), PROGRAM, future)
    except (SyntaxError, ValueError) as error:  # in the grammar of this interpreter, which may not be the kit's
        raise Unfinished("syntax_error", describe(error)) from None
    guard.watch(lambda: exec(code, vars(program)))()
    entry = job["entry_point"]
    if not callable(vars(program).get(entry)):
        raise Unfinished("undefined_name", f"NameError: the program does not define {entry}")
    candidate = vars(program)[entry]
    candidate = candidate if isinstance(candidate, type) else guard.watch(candidate)

    # The tests may use a name that only the program defines, but never lose one of their own to it.
    borrowed = {name: value for name, value in vars(program).items() if not hasattr(builtins, name)}
    inherited = {**borrowed, **given, entry: candidate}
    prompt[entry] = candidate
    if job["modules"]:
        _offer(program, job["modules"], entry, candidate, list(borrowed))
    tests = dict(inherited)
    _seed()
    _define_tests(test_code, tests, job["last_line"])
    _seed()
    found = styles.find(tests, inherited, job["helpers"], MODULE)
    guard.check_values |= bool(found.checks or found.for_pytest or job["plus"])
    styles.run(found, candidate)

    if job["plus"]:
        reference = dict(given)
        exec(_compile(job["reference"], "<reference>", future), reference)
        plus_inputs.run(job["plus"], entry, candidate, reference[entry])


def _compile(source: str | ast.Module, name: str, flags: int = 0) -> types.CodeType:
    return compile(source, name, "exec", flags, dont_inherit=True, optimize=0)


def _offer(program: types.ModuleType, names: list[str], entry: str, candidate: Any, public: list[str]) -> None:
    """Let the tests import the program. They get the watched function, while its own calls stay direct."""
    program.__class__ = type("module", (types.ModuleType,), {entry: property(lambda _: candidate)})
    vars(program)["__all__"] = public  # so that `import *` cannot replace a built-in
    for name in names:
        package = name.partition(".")[0]
        if package not in sys.modules and not importlib.util.find_spec(package):
            sys.modules[name] = program


def _define_tests(code: types.CodeType, tests: dict[str, Any], last_line: int) -> None:
    """Run the tests' top level, whose last statement may give its verdict as an exit status."""
    try:
        exec(code, tests)
    except SystemExit as stop:
        assert stop.__traceback__ and stop.__traceback__.tb_next
        if raised_in_program(stop) or stop.__traceback__.tb_next.tb_lineno < last_line:
            raise
        if stop.code:
            raise AssertionError(f"the tests exited with {stop.code}") from None


def _without_restated_classes(code: str, preamble: str) -> str | ast.Module:
    """A copy of one of the prompt's classes would make objects that the tests do not recognise."""
    if "class " not in preamble:
        return code
    given = {ast.dump(node) for node in ast.parse(preamble).body if isinstance(node, ast.ClassDef)}
    tree = ast.parse(code)
    tree.body = [node for node in tree.body if ast.dump(node) not in given]
    return tree


def _seed() -> None:
    """Seed the global generators, and the source that new unseeded ones start from."""
    source = random.Random(0)

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        _PLAIN_SEED(self, source.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = types.MethodType(seed, _GLOBAL_GENERATOR)
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)
        vars(sys.modules["numpy.random.bit_generator"])["randbits"] = source.getrandbits
    if "faker" in sys.modules:
        sys.modules["faker"].Faker.seed(0)
