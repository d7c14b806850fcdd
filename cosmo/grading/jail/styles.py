"""Finding a task's tests, in any mix of `check(candidate)`, unittest and pytest, and running each in its own way."""

import inspect
import unittest
from collections.abc import Sequence
from typing import Any

from . import with_pytest
from .failures import Unfinished, heeded, is_programs
from .guard import Guard
from .score import Score


def run(own: dict[str, Any], helpers: list[str], module: str, candidate: object, guard: Guard) -> None:
    """`own` is all that the tests define or import. Raises the first thing that goes wrong."""
    checks, cases, for_pytest = [], [], []
    for name, value in own.items():
        if not callable(value) or getattr(value, "__module__", None) != module:
            continue
        if isinstance(value, type):
            if issubclass(value, unittest.TestCase):
                cases.append(value)
            elif _is_test_class(name, value, helpers):
                for_pytest.append(name)
        elif name.startswith("test"):
            if name not in helpers and "Fixture" not in type(value).__name__:
                for_pytest.append(name)
        elif _is_check(name, value, helpers):
            checks.append(value)

    guard.check_values |= bool(checks or for_pytest)
    for check in checks:
        arguments = [candidate] if inspect.signature(check).parameters else []
        heeded(check)(*arguments)
    with guard.witness.score.runner():
        if cases:
            own.get("setUpModule", lambda: None)()  # unittest would look for it in the program
            _run_cases(cases, not (checks or for_pytest), guard.witness.score)
        if for_pytest:
            with_pytest.run(own, for_pytest, candidate, guard.witness)


def _is_test_class(name: str, value: type[object], helpers: list[str]) -> bool:
    """To pytest, a test class's parent is a test class too. To unittest it is only a mixin."""
    is_parent = any(not issubclass(child, unittest.TestCase) for child in value.__subclasses__())
    if "Test" not in name or (name in helpers and not is_parent):
        return False
    return any(member.startswith(("test", "Test")) and callable(getattr(value, member)) for member in dir(value))


def _is_check(name: str, function: object, helpers: list[str]) -> bool:
    if not inspect.isfunction(function):
        return False
    parameters = list(inspect.signature(function).parameters)
    if parameters == ["candidate"]:
        return name == "check" or name not in helpers
    if name in helpers:
        return False
    return name == "check" or (name.startswith("check") and len(parameters) <= 1)


class _Result(unittest.TestResult):
    """Keeps the first thing that went wrong."""

    def __init__(self, score: Score) -> None:
        super().__init__()
        self.score, self.failed = score, False  # whether the test under way has
        self.problem: BaseException | None = None

    def _note(self, problem: BaseException) -> None:
        self.failed = True
        if not self.score.counting:
            self.problem = self.problem or problem
            self.stop()

    def addError(self, test: object, err: Sequence[Any] | None) -> None:
        if err:
            self._note(err[1])

    addFailure = addError

    def addSubTest(self, test: object, subtest: object, err: Sequence[Any] | None) -> None:
        self.addError(test, err)

    def addSkip(self, test: object, reason: str) -> None:
        self._note(Unfinished("runtime_error", "a test was skipped"))

    def addUnexpectedSuccess(self, test: object) -> None:
        self._note(AssertionError("a test that should fail held"))

    def stopTest(self, test: object) -> None:
        if any(name.startswith(("assert", "fail")) and callable(value) for name, value in vars(test).items()):
            self._note(Unfinished("wrong_answer", "the program replaced an assert method"))
        self.score.note(not self.failed)
        self.failed = False


def _run_cases(cases: list[type[unittest.TestCase]], alone: bool, score: Score) -> None:
    loader = unittest.TestLoader()
    loader.testMethodPrefix = "test"  # whatever the program has done to the default
    tests: list[Any] = [test for case in cases for test in loader.loadTestsFromTestCase(case)]
    for test in tests:
        if not hasattr(test, "asyncSetUp"):  # such a case awaits its tests itself
            test._callTestMethod = lambda method: heeded(method)()
    expected, result = len(tests), _Result(score)
    before = [dict(vars(case)) for case in cases]
    unittest.TestSuite(tests).run(result)
    if result.problem:
        raise result.problem
    if (alone and not expected) or result.testsRun != expected:
        raise Unfinished("runtime_error", f"{result.testsRun} of {expected} tests ran")
    for case, saved in zip(cases, before, strict=True):
        changed = {name: value for name, value in vars(case).items() if saved.get(name) is not value}
        if any(_decides(name, value) for name, value in changed.items() if callable(value)):
            raise Unfinished("wrong_answer", "the program replaced a method of the tests")


def _decides(name: str, method: object) -> bool:
    """Whether a method that appeared on a test class could change the verdict. Tests may store other things there."""
    return name.startswith(("assert", "fail", "test")) or (hasattr(unittest.TestCase, name) and is_programs(method))
