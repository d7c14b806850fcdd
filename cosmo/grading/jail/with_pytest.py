"""Running tests that are already defined through pytest itself, for its fixtures, parameters and marks.

pytest is slow to import, so that waits until a task needs it.
"""

import os
import tempfile
import types
from typing import Any

from .failures import Unfinished, describe, heeded

_OPTIONS = [
    *("--exitfirst", "--noconftest", "--assert=plain", "--tb=no", "--capture=sys", "-o", "python_classes=*"),
    *("-p", "no:cacheprovider", "-p", "no:faulthandler"),
]


def run(own: dict[str, Any], names: list[str], candidate: Any) -> None:
    """`own` is all that the tests define, and `names` are the tests among it. Raises the first failure."""
    import pytest

    module = types.ModuleType("test_task")
    vars(module)["candidate"] = pytest.fixture(name="candidate")(lambda: candidate)
    for name, value in own.items():
        collectable = isinstance(value, type) or name.startswith("test")
        if name in names or not collectable or "Fixture" in type(value).__name__:
            setattr(module, name, value)
    plugin = _Plugin(module)

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    folder = tempfile.mkdtemp(prefix=".pytest-")
    path, settings = os.path.join(folder, "test_task.py"), os.path.join(folder, "pytest.ini")
    for empty in (path, settings):
        open(empty, "w").close()
    status = pytest.main([path, "-c", settings, f"--basetemp={folder}/tmp", *_OPTIONS], plugins=[plugin])

    if plugin.problem:
        raise plugin.problem
    missed = [name for name in names if name not in plugin.collected]
    if missed:
        raise Unfinished("runtime_error", f"pytest cannot collect {missed[0]}")
    if status != pytest.ExitCode.OK or plugin.waiting:
        raise Unfinished("runtime_error", "pytest stopped before its tests had all run")


class _Plugin:
    """Hands pytest the tests, and keeps the first thing that went wrong."""

    def __init__(self, module: types.ModuleType) -> None:
        self.module = module
        self.problem: BaseException | None = None
        self.collected: set[str] = set()  # the names of the tests' functions and classes
        self.waiting = 0

    def pytest_pycollect_makemodule(self, module_path: Any, parent: Any) -> Any:
        import pytest

        collector: Any = pytest.Module.from_parent(parent, path=module_path)
        collector._getobj = lambda: self.module  # in place of importing the file
        return collector

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        self.waiting = len(items)
        for item in items:
            self.collected.add(item.nodeid.split("::")[1].partition("[")[0])
            item.obj = heeded(item.obj)

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        import pytest

        if call.when == "call":
            self.waiting -= 1
        if not call.excinfo or self.problem:
            return
        error = call.excinfo.value
        if isinstance(error, pytest.skip.Exception):
            self.problem = Unfinished("runtime_error", "a test was skipped")
        elif item.get_closest_marker("xfail"):
            return  # pytest's own status says whether that was the failure that it expected
        elif isinstance(error, pytest.FixtureLookupError):
            self.problem = Unfinished("runtime_error", f"a test needs the fixture {error.argname}, which is missing")
        elif isinstance(error, pytest.fail.Exception):  # as when `pytest.raises` sees no error
            self.problem = AssertionError(describe(error))
        else:
            self.problem = error
