"""`make notebooks`: run the notebooks, and save their outputs in the committed ones. It takes names, or does all."""

import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from cosmo.store.files import write_text
from cosmo.study.notebooks import NOTEBOOKS, Job, execute

_WIDGET = "application/vnd.jupyter.widget-view+json"


def with_outputs(paths: list[Path], folder: Path, live: bool = True) -> list[NotebookNode]:
    """The notebooks on the published study, with fresh outputs and no trace of when or where they were made."""
    notebooks = [nbformat.read(path, 4) for path in paths]
    with chdir(folder):  # which gets all that they write
        jobs = [
            Job(path, folder / path.name, {"published": True} if _shows_a_study(notebook) else {}, live)
            for path, notebook in zip(paths, notebooks, strict=True)
        ]
        executed = execute(jobs)
    for notebook, done in zip(notebooks, executed, strict=True):
        outputs = {cell.id: cell.get("outputs", []) for cell in done.cells}
        for number, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
            cell.execution_count, cell.outputs = number, _without_widgets(outputs.get(cell.id, []))
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = number
    return notebooks


def _shows_a_study(notebook: NotebookNode) -> bool:
    return any("\npublished = " in cell.source for cell in notebook.cells)


def _without_widgets(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """A widget dies with its kernel. The picture of it stays, less the random name that tied the two together."""
    kept = [output for output in outputs if _WIDGET not in output.get("data", {})]
    for output in kept:
        if "text/html" in output.get("data", {}):
            output.data["text/html"] = re.sub(" cosmo-[0-9a-f]{32}", "", output.data["text/html"])
    return kept


if __name__ == "__main__":
    every = sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("course/*.ipynb")])
    chosen = [path for path in every if path.stem in sys.argv[1:] or not sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        for path, saved in zip(chosen, with_outputs(chosen, Path(scratch)), strict=True):
            write_text(path, nbformat.writes(saved) + "\n")
