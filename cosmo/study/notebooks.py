"""Executing the kit's notebooks with papermill, on this interpreter."""

import ast
import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cosmo import errors
from cosmo.errors import CosmoError
from cosmo.store.files import shipped, write_json, write_text

NOTEBOOKS = shipped("notebooks")


def execute(notebook: Path, output: Path, parameters: dict[str, Any]) -> None:
    """`output` exists afterwards only if every cell ran. What a failure leaves is named <name>.failed.ipynb."""
    import papermill

    failed = output.with_suffix(".failed.ipynb")
    output.unlink(missing_ok=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    _refuse_unknown(set(parameters), set(papermill.inspect_notebook(str(notebook))))
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        with _own_kernel() as kernel:
            streams = {"stdout_file": sys.stdout, "stderr_file": sys.stderr}
            done = papermill.execute_notebook(
                str(notebook), str(failed), parameters, kernel_name=kernel, progress_bar=False, **streams
            )
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if hasattr(errors, error.ename) else f"{error.ename}: {error.evalue}"
        raise CosmoError(f"{cause}\n{notebook.name} did not finish: see {failed}") from None
    except RuntimeError as error:  # the kernel died
        raise CosmoError(f"{notebook.name} did not finish ({error}): see {failed}") from None
    code = [cell for cell in done.cells if cell.cell_type == "code" and cell.source.strip()]
    if any(cell.execution_count is None or any(o.output_type == "error" for o in cell.outputs) for cell in code):
        if any(output.get("ename") == "KeyboardInterrupt" for cell in code for output in cell.outputs):
            raise KeyboardInterrupt
        raise CosmoError(f"{notebook.name} did not finish: see {failed}")  # papermill takes sys.exit(0) for success
    for cell in code:  # the progress bars have been seen
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    done.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    write_text(output, json.dumps(done, indent=1))
    failed.unlink()


def check_parameters(cells: list[str]) -> None:
    """For a notebook's first working cell, given IPython's `In`. Run by hand, papermill only warns of a misspelling."""
    for index, cell in enumerate(cells):
        if cell.startswith("# Parameters\n"):  # papermill's cell, right after the notebook's own
            _refuse_unknown(_assigned(cell), _assigned(cells[index - 1]))


def _assigned(cell: str) -> set[str]:
    return {
        node.id for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def _refuse_unknown(given: set[str], declared: set[str]) -> None:
    unknown = given - declared
    if unknown:
        raise CosmoError(
            f"Unknown parameter {', '.join(sorted(unknown))}: this notebook takes {', '.join(sorted(declared))}."
        )


@contextmanager
def _own_kernel() -> Iterator[str]:
    """A kernel for this interpreter, since the user's `python3` kernel may be another."""
    previous = os.environ.get("JUPYTER_PATH", "")
    with tempfile.TemporaryDirectory() as folder:
        # At a lower level, a kernel that Ctrl-C shuts down logs tracebacks of its own.
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
        write_json(
            Path(folder, "kernels", "cosmo", "kernel.json"),
            {"argv": command, "display_name": "cosmo", "language": "python"},
        )
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, (folder, previous)))
        try:
            yield "cosmo"
        finally:
            os.environ["JUPYTER_PATH"] = previous
