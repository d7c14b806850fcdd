import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from cosmo.grading.grader import Grader

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # tests run side by side, and threads that spin would starve each other
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
LONG_FILES = ("study", "course", "trainer", "saved_notebooks", "assistant", "varying", "experiment", "processes", "lab")


def pytest_collection_modifyitems(items):
    """The long files go first, so that the workers end together."""
    places = {f"test_{name}.py": place for place, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """The tests leave the user's cache alone, unless COSMO_CACHE_DIR names one."""
    os.environ.setdefault("COSMO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def grader(cache):
    with Grader(remember=False, rechecks=0) as shared:
        yield shared


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def cosmo():
    """Runs the real command."""

    def run(*args, env=None, flags=(), **options):
        command = [sys.executable, *flags, "-m", "cosmo", *map(str, args)]
        return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, **options)

    return run
