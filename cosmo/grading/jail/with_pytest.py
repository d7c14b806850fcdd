"""Running tests through pytest itself, for its fixtures, parameters and marks.

pytest is slow to import, so that waits until a task needs it.
"""

from __future__ import annotations

import contextlib
import io
import os
import tempfile
import types
import unittest
from pathlib import Path
from typing import TYPE_CHECKING

from .failures import Unfinished, describe, heeded, raised_in_program
from .witness import Witness

if TYPE_CHECKING:
    import pytest

_OPTIONS = [
    *("--exitfirst", "--tb=no", "--capture=sys", "-o", "markers=visible"),
    *("-p", "no:cacheprovider", "-p", "no:faulthandler"),
]


def run(own: dict[str, object], names: list[str], candidate: object, witness: Witness) -> None:
    """`own` is all that the tests define, and `names` are the tests among it. Raises the first failure."""
    import pytest

    module = types.ModuleType("test_task")
    vars(module)["candidate"] = pytest.fixture(name="candidate")(lambda: candidate)
    for name, value in own.items():
        collectable = isinstance(value, type) or name.startswith("test")
        if name in names or not collectable or "Fixture" in type(value).__name__:
            setattr(module, name, value)
    plugin = _ForDefinedTests(witness, module)
    folder = tempfile.mkdtemp(prefix=".pytest-")
    path = os.path.join(folder, "test_task.py")
    open(path, "w").close()
    finished = _main([path, "--noconftest", "--assert=plain", "-o", "python_classes=*"], folder, plugin)
    missed = [name for name in names if name not in plugin.collected]
    if missed:
        raise Unfinished("runtime_error", f"pytest cannot collect {missed[0]}")
    if not finished:
        raise Unfinished("runtime_error", "pytest stopped before its tests had all run")


def run_files(tests: list[str], witness: Witness) -> None:
    """`tests` are pytest's names for them, from the working folder. Raises the first failure."""
    said = io.StringIO()
    with contextlib.redirect_stderr(said):  # the only word of an error in conftest.py
        options = ["--rootdir=.", "--confcutdir=."]
        finished = _main([*tests, *options], tempfile.mkdtemp(prefix=".pytest-"), _ForFiles(witness))
    if not finished:
        cause = said.getvalue().strip().rpartition("\n")[2].removeprefix("E ").strip()
        raise Unfinished("runtime_error", f"pytest stopped before its tests had all run. {cause[:200]}".rstrip(". "))


def _main(arguments: list[str], folder: str, plugin: _Plugin) -> bool:
    """Whether every test ran."""
    import pytest

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    settings = os.path.join(folder, "pytest.ini")
    open(settings, "w").close()
    status = pytest.main([*arguments, "-c", settings, f"--basetemp={folder}/tmp", *_OPTIONS], plugins=[plugin])
    if plugin.problem:
        raise plugin.problem
    return status == pytest.ExitCode.OK and not plugin.waiting


class _Plugin:
    """Keeps the first thing that went wrong."""

    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self.problem: BaseException | None = None
        self.collected: set[str] = set()  # the names of the tests' functions and classes
        self.waiting: set[pytest.Function] = set()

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

    def pytest_runtest_makereport(self, item: pytest.Function, call: pytest.CallInfo[None]) -> None:
        import pytest

        if call.when == "call":
            self.waiting.discard(item)
        if not call.excinfo or self.problem:
            return
        error = call.excinfo.value
        gave_up = isinstance(error, pytest.xfail.Exception)
        if isinstance(error, pytest.skip.Exception | unittest.SkipTest):
            self.skipped(item, call.when)
        elif item.get_closest_marker("xfail") or (gave_up and not raised_in_program(error)):
            return  # pytest's own status says whether that was the failure that it expected
        elif isinstance(error, pytest.FixtureLookupError):
            self.problem = Unfinished("runtime_error", f"a test needs the fixture {error.argname}, which is missing")
        elif isinstance(error, pytest.fail.Exception):  # as when `pytest.raises` sees no error
            self.problem = AssertionError(describe(error))
        else:
            self.problem = error

    def skipped(self, item: pytest.Function, when: str) -> None:
        self.problem = Unfinished("runtime_error", "a test was skipped")


class _ForDefinedTests(_Plugin):
    def __init__(self, witness: Witness, module: types.ModuleType) -> None:
        super().__init__(witness)
        self.module = module

    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.Module:
        import pytest

        collector = pytest.Module.from_parent(parent, path=module_path)
        collector._getobj = lambda: self.module  # type: ignore[method-assign]  # in place of importing the file
        return collector


class _ForFiles(_Plugin):
    def pytest_exception_interact(self, call: pytest.CallInfo[None]) -> None:
        if call.when == "collect" and call.excinfo and not self.problem:  # pytest wraps an error that an import raised
            self.problem = call.excinfo.value.__cause__ or call.excinfo.value

    def skipped(self, item: pytest.Function, when: str) -> None:
        """An ordinary suite has tests that its author switched off. No program has a say in those."""
        by_pytest = when == "setup" and (item.get_closest_marker("skip") or item.get_closest_marker("skipif"))
        if by_pytest or any(getattr(part, "__unittest_skip__", False) for part in (item.cls, item.function)):
            self.waiting.discard(item)
        else:
            super().skipped(item, when)
