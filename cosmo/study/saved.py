"""`make notebooks`: saving the published study's results in the committed notebooks. It trains nothing."""

import tempfile
from pathlib import Path
from typing import Any

import nbformat

from cosmo.store.files import write_text
from cosmo.study.notebooks import NOTEBOOKS, execute
from cosmo.study.profile import EXPERIMENTS

#: Each notebook's parameters for showing the published study.
SAVED: dict[str, dict[str, bool]] = {"start_here": {}} | {
    name: {"published": True} for name in (*EXPERIMENTS, "report")
}


def with_outputs(name: str) -> Any:
    """The notebook, with fresh outputs and no trace of when or where they were made."""
    path = NOTEBOOKS / f"{name}.ipynb"
    with tempfile.TemporaryDirectory() as folder:
        execute(path, Path(folder, path.name), SAVED[name])
        done = {cell.id: cell for cell in nbformat.read(Path(folder, path.name), 4).cells}
    notebook = nbformat.read(path, 4)
    for number, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        cell.execution_count, cell.outputs = number, done[cell.id].outputs
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = number
    return notebook


if __name__ == "__main__":
    for _name in SAVED:
        write_text(NOTEBOOKS / f"{_name}.ipynb", nbformat.writes(with_outputs(_name)) + "\n")
        print(f"Saved the published results in {_name}.ipynb")
