"""Executing notebooks with papermill, on this interpreter, and checking their parameters from inside."""

import ast
import logging
import os
import sys
import tempfile
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from traitlets.config import Config

from cosmo import errors
from cosmo.errors import CosmoError, require
from cosmo.store.files import shipped, write_json, write_text

if TYPE_CHECKING:
    from nbformat import NotebookNode

NOTEBOOKS = shipped("notebooks")
LIVE = "live"  # the tag of cells for someone who runs the notebook. Redrawing skips them, and so does report.html
AT_ONCE = 2  # one trains, while the other gets ready or draws


@dataclass(frozen=True)
class Job:
    notebook: Path
    output: Path  # exists afterwards only if every cell ran. What a failure leaves is named <name>.failed.ipynb
    parameters: Mapping[str, object]
    live: bool = True


def execute(jobs: Sequence[Job]) -> "list[NotebookNode]":
    """The executed notebooks. One that fails is raised once the others have finished."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    earlier = set(psutil.Process().children(recursive=True))
    with _own_kernel() as kernel, ThreadPoolExecutor(AT_ONCE) as pool:
        started = [pool.submit(_execute, job, kernel) for job in jobs]
        try:
            for future in started:
                future.exception()
        except KeyboardInterrupt:  # a kernel has a session of its own, so Ctrl-C does not reach it
            logging.disable()
            pool.shutdown(wait=False, cancel_futures=True)
            while any(future.running() for future in started):
                for process in set(psutil.Process().children(recursive=True)) - earlier:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            raise
    return [future.result() for future in started]


def _execute(job: Job, kernel: str) -> "NotebookNode":
    import nbformat  # here, since it takes seconds, and every notebook imports this file
    import papermill

    name, failed = job.notebook.name, job.output.with_suffix(".failed.ipynb")
    job.output.unlink(missing_ok=True)
    job.output.parent.mkdir(parents=True, exist_ok=True)
    notebook = nbformat.read(job.notebook, 4)
    if job.live:
        print(f"Running {name}", flush=True)
    else:
        notebook.cells = [cell for cell in notebook.cells if LIVE not in cell.metadata.get("tags", ())]
    shown = {"stdout_file": sys.stdout, "stderr_file": sys.stderr, "progress_bar": False}
    try:
        done = papermill.execute_notebook(
            notebook, str(failed), job.parameters, kernel_name=kernel, config=_own_sockets(), **shown
        )
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if hasattr(errors, error.ename) else f"{error.ename}: {error.evalue}"
        raise CosmoError(f"{cause}\n{name} did not finish: see {failed}") from None
    except RuntimeError as error:  # the kernel died
        raise CosmoError(f"{name} did not finish ({error}): see {failed}") from None
    for cell in (cell for cell in done.cells if cell.cell_type == "code" and cell.source.strip()):
        if cell.execution_count is None or any(output.output_type == "error" for output in cell.outputs):
            raise CosmoError(f"{name} did not finish: see {failed}")  # papermill takes sys.exit(0) for success
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]  # the progress bars
    done.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    write_text(job.output, nbformat.writes(done))
    failed.unlink()
    return done


def _own_sockets() -> Config:
    """Jupyter picks a kernel's TCP ports before it starts, and it dies if another process takes one in between.

    Linux has sockets that go by a name alone. A socket file would fail where the temporary folder's path is long.
    """
    named = {"transport": "ipc", "ip": f"@cosmo-{uuid.uuid4().hex}"}
    return Config(KernelManager=named if sys.platform == "linux" else {})


@contextmanager
def _own_kernel() -> Iterator[str]:
    """A kernel for this interpreter, since the user's `python3` kernel may be another."""
    previous = os.environ.get("JUPYTER_PATH", "")
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
        one_thread = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}  # the other notebook's runs are using the cores
        kernel = {"argv": command, "display_name": "cosmo", "language": "python", "env": one_thread}
        write_json(Path(folder, "kernels", "cosmo", "kernel.json"), kernel)
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, (folder, previous)))
        try:
            yield "cosmo"
        finally:
            os.environ["JUPYTER_PATH"] = previous


def check_parameters(cells: list[str], known: Collection[str]) -> None:
    """Refuse a name that was set in the parameters cell, or by papermill, and that the notebook would never read.

    `cells` is IPython's `In`. Both those cells begin "# Parameters", and papermill's has no more on that line.
    """
    setting = [cell for cell in cells if cell.startswith("# Parameters")]
    latest = setting[-2:] if setting and setting[-1].startswith("# Parameters\n") else setting[-1:]
    assignments = [line for cell in latest for line in ast.parse(cell).body if isinstance(line, ast.Assign)]
    given = {target.id for line in assignments for target in line.targets if isinstance(target, ast.Name)}
    unknown = ", ".join(sorted(given - set(known)))
    require(not unknown, f"Unknown parameter {unknown}: this notebook takes {', '.join(known)}.")
