"""`make notebooks`: saving the published study's results in the committed notebooks. It trains nothing."""

import re
import tempfile
from pathlib import Path
from typing import Any

import nbformat

from cosmo.store.files import write_text
from cosmo.study.notebooks import NOTEBOOKS, execute
from cosmo.study.profile import EXPERIMENTS

_WIDGET = "application/vnd.jupyter.widget-view+json"
#: Each notebook's parameters for showing the published study.
SAVED: dict[str, dict[str, bool]] = {"start_here": {}, "explore": {}} | {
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
        cell.execution_count, cell.outputs = number, _without_widgets(done[cell.id].outputs)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = number
    return notebook


def _without_widgets(outputs: list[Any]) -> list[Any]:
    """A widget dies with its kernel. The picture of it stays, less the random name that tied the two together."""
    kept = [output for output in outputs if _WIDGET not in output.get("data", {})]
    for output in kept:
        if "text/html" in output.get("data", {}):
            output.data["text/html"] = re.sub(" cosmo-[0-9a-f]{32}", "", output.data["text/html"])
    return kept


if __name__ == "__main__":
    for _name in SAVED:
        write_text(NOTEBOOKS / f"{_name}.ipynb", nbformat.writes(with_outputs(_name)) + "\n")
        print(f"Saved the published results in {_name}.ipynb")
