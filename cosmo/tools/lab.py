"""`cosmo lab` and `cosmo prefetch`: getting a machine ready for a class."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from cosmo.errors import Unavailable
from cosmo.grading.grader import Grader
from cosmo.host.hub import model_folder
from cosmo.run.settings import Evaluation, Tasks
from cosmo.store.files import atomic, cache_dir, shipped
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.policies import DEFAULT_MODEL, SMALL_MODEL

FRONT_PAGE = "start_here.ipynb"


def copy_notebooks(out: Path) -> int:
    """Returns how many files were new. One that is already there is left alone: it may hold someone's work."""
    source = shipped("notebooks")
    files = [path.relative_to(source) for path in source.rglob("*") if path.suffix in (".ipynb", ".png")]
    new = [name for name in files if not (out / name).exists() and ".ipynb_checkpoints" not in name.parts]
    for name in new:
        with atomic(out / name) as draft:
            shutil.copyfile(source / name, draft)
    return len(new)


def lab(jupyter: Positional[tuple[str, ...]] = (), out: Path = Path("cosmocore-notebooks")) -> None:
    """Copy the notebooks out, and open them in JupyterLab.

    Args:
        jupyter: After `--`, options for JupyterLab, such as --no-browser.
        out: Gets the notebooks. A file that is already there is left as it is.
    """
    print(f"The notebooks are in {out}; {copy_notebooks(out)} files are new. Begin with {FRONT_PAGE}.", flush=True)
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []  # as in a container
    command = [sys.executable, "-m", "jupyterlab", *as_root, f"--notebook-dir={out.resolve()}"]
    if not any("default_url" in option for option in jupyter):
        command.append(f"--LabApp.default_url=/lab/tree/{FRONT_PAGE}")
    command += jupyter
    if os.name == "posix":
        os.execv(sys.executable, command)  # so that Ctrl-C reaches Jupyter alone
    sys.exit(subprocess.run(command).returncode)


def prefetch(max_level: int = 3) -> None:
    """Fetch the models and the data, and make any start that the kit lacks, for a class with no network.

    Args:
        max_level: That of the warm starts. The course's is 3.
    """
    wanted: dict[str, Callable[[], object]] = {
        "start: undertrained": lambda: _warm_start("undertrained", max_level),
        "start: misled": lambda: _warm_start("misled", max_level),
        "model: default": lambda: model_folder(DEFAULT_MODEL),
        "model: small": lambda: model_folder(SMALL_MODEL),
        "data: humaneval": lambda: Benchmark(Tasks()).source,
        "data: bigcodebench": lambda: Benchmark(Tasks(benchmark="bigcodebench")).source,
    }
    for name, fetch in wanted.items():
        try:
            status, detail = "ready", fetch()
        except Unavailable as error:
            status, detail = "missing", f"{error} The course does not need it."
        print(f"{status:<8}{name:<22}{detail}", flush=True)
    print(f"To give another machine these, copy {cache_dir()} (COSMO_CACHE_DIR) and Hugging Face's cache (HF_HOME).")


def _warm_start(start: Literal["undertrained", "misled"], max_level: int) -> Path:
    from cosmo.run.starts import warm_start

    with Grader(allow_list=True) as grader:
        return warm_start(Evaluation(benchmark="miniworld", start=start, max_level=max_level), grader)
