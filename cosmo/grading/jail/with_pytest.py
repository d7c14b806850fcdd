"""Running tests through pytest itself, for its fixtures, parameters and marks.

pytest is slow to import, so that waits until a task needs it.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tempfile
import types
import unittest
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .failures import Unfinished, describe, heeded, raised_in_program
from .witness import Witness

if TYPE_CHECKING:
    import pytest

_OPTIONS = [
    *("--tb=no", "--capture=sys", "-o", "markers=visible"),
    *("-p", "no:cacheprovider", "-p", "no:faulthandler"),
]


def run(own: dict[str, object], names: list[str], candidate: object, witness: Witness) -> None:
    """`own` is all that the tests define, and `names` are the tests among it. Raises the first failure."""
    import pytest

    module = sys.modules["test_task"] = types.ModuleType("test_task")  # pytest finds it here, and reads no file
    folder = tempfile.mkdtemp(prefix=".pytest-")
    module.__file__ = f"{folder}/test_task.py"
    open(module.__file__, "w").close()
    vars(module)["candidate"] = pytest.fixture(name="candidate")(lambda: candidate)
    for name, value in own.items():
        collectable = isinstance(value, type) or name.startswith("test")
        if name in names or not collectable or "Fixture" in type(value).__name__:
            setattr(module, name, value)
    options = ["--noconftest", "--assert=plain", "-o", "python_classes=*", f"--rootdir={folder}"]
    run_files([module.__file__, *options], witness, names)


def run_files(arguments: list[str], witness: Witness, names: Sequence[str] = ()) -> None:
    """Raises the first failure. Without the `names` of the tests that must run, this is a user's ordinary suite."""
    import pytest

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    folder, plugin = tempfile.mkdtemp(prefix=".pytest-"), _Plugin(witness, is_ordinary=not names)
    open(f"{folder}/pytest.ini", "w").close()
    own_files = ["-c", f"{folder}/pytest.ini", f"--basetemp={folder}/tmp"]
    until = [] if witness.score.counting else ["--exitfirst"]
    with contextlib.redirect_stderr(io.StringIO()) as said:  # the only word of an error in conftest.py
        status = pytest.main([*arguments, *own_files, *until, *_OPTIONS], plugins=[plugin])
    if witness.score.counting:
        return
    if plugin.problem:
        raise plugin.problem
    if missed := [name for name in names if name not in plugin.collected]:
        raise Unfinished("runtime_error", f"pytest cannot collect {missed[0]}")
    if status != pytest.ExitCode.OK or plugin.waiting:
        cause = said.getvalue().strip().rpartition("\n")[2].removeprefix("E ").strip() if plugin.is_ordinary else ""
        raise Unfinished("runtime_error", f"pytest stopped before its tests had all run. {cause[:200]}".rstrip(". "))


class _Plugin:
    """Keeps the first thing that went wrong."""

    def __init__(self, witness: Witness, is_ordinary: bool) -> None:
        self.witness, self.is_ordinary = witness, is_ordinary
        self.problem: BaseException | None = None
        self.collected: set[str] = set()  # the names of the tests' functions and classes
        self.waiting: set[pytest.Function] = set()

    def pytest_exception_interact(self, call: pytest.CallInfo[None]) -> None:
        if self.is_ordinary and call.when == "collect" and call.excinfo and not self.problem:
            self.problem = call.excinfo.value.__cause__ or call.excinfo.value  # pytest wraps the error of an import

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        items.sort(key=lambda item: not item.get_closest_marker("visible"))  # so that no hidden failure masks one
        self.waiting = set(items)
        for item in items:
            self.collected.add(item.nodeid.split("::")[1].partition("[")[0])
            if not (item.cls and issubclass(item.cls, unittest.TestCase)):
                item.obj = heeded(item.obj)

    def pytest_runtest_protocol(self, item: pytest.Function) -> None:
        if not self.problem:
            self.witness.begin(item.name, bool(item.get_closest_marker("visible")))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_last = report.when == "call" or (report.when == "setup" and report.failed)
        if is_last and not hasattr(report, "context"):  # a subtest's report has one
            self.witness.score.note(report.passed or hasattr(report, "wasxfail"))

    def pytest_runtest_makereport(self, item: pytest.Function, call: pytest.CallInfo[None]) -> None:
        import pytest

        if call.when == "call":
            self.waiting.discard(item)
        if not call.excinfo or self.problem:
            return
        error = call.excinfo.value
        gave_up = isinstance(error, pytest.xfail.Exception)
        if isinstance(error, pytest.skip.Exception | unittest.SkipTest):
            self._skipped(item, call.when)
        elif item.get_closest_marker("xfail") or (gave_up and not raised_in_program(error)):
            return  # pytest's own status says whether that was the failure that it expected
        elif isinstance(error, pytest.FixtureLookupError):
            self.problem = Unfinished("runtime_error", f"a test needs the fixture {error.argname}, which is missing")
        elif isinstance(error, pytest.fail.Exception):  # as when `pytest.raises` sees no error
            self.problem = AssertionError(describe(error))
        else:
            self.problem = error

    def _skipped(self, item: pytest.Function, when: str) -> None:
        """An ordinary suite has tests that its author switched off. No program has a say in those."""
        by_pytest = when == "setup" and (item.get_closest_marker("skip") or item.get_closest_marker("skipif"))
        by_unittest = any(getattr(part, "__unittest_skip__", False) for part in (item.cls, item.function))
        if self.is_ordinary and (by_pytest or by_unittest):
            self.waiting.discard(item)
        else:
            self.problem = Unfinished("runtime_error", "a test was skipped")
