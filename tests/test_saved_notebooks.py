"""The committed notebooks, which a reader may never run."""

import base64
import io
import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from examples import ROOT
from PIL import Image

from benchmarks.save_notebooks import with_outputs
from cosmo.study.notebooks import LIVE, NOTEBOOKS
from cosmo.study.profile import EXPERIMENTS

EVERY = sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("course/*.ipynb")])


def shown(notebook, kind):
    """What the cells show that train nothing."""
    cells = [cell for cell in notebook.cells if LIVE not in cell.metadata.get("tags", ())]
    return [out.data[kind] for cell in cells for out in cell.get("outputs", []) if kind in out.get("data", {})]


def pixels(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))).convert("L"), dtype=float)


def test_saved_outputs_and_paper_figures_are_those_of_the_published_runs(tmp_path):
    """If this fails, run `make figures` and `make notebooks`."""
    paths = [NOTEBOOKS / f"{name}.ipynb" for name in ("report", *EXPERIMENTS, "start_here")]
    for path, fresh in zip(paths, with_outputs(paths, tmp_path, live=False), strict=True):
        saved = nbformat.read(path, 4)
        assert shown(saved, "text/html") == shown(fresh, "text/html") != [], path
        for old, new in zip(shown(saved, "image/png"), shown(fresh, "image/png"), strict=True):
            assert np.mean(np.abs(pixels(old) - pixels(new)) > 64) < 1e-4, path  # processors round edges differently
    drawn, committed = tmp_path / "paper_figures", ROOT / "paper_figures"
    assert {path.name for path in drawn.iterdir()} == {path.name for path in committed.glob("*.*")} - {"README.md"}
    for table in [*drawn.glob("*.md"), *drawn.glob("*.tex")]:
        assert table.read_text() == (committed / table.name).read_text()


@pytest.mark.parametrize("path", EVERY, ids=lambda path: path.stem)
def test_a_notebook_can_be_read_as_it_is(path):
    cells, text = nbformat.read(path, 4).cells, path.read_text()
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert outputs and not any(one.output_type == "error" or one.get("name") == "stderr" for one in outputs)
    assert len(text) < 1e6 and not re.search(r"""[\s"'(=>]/(home|root|tmp|Users|work)/|site-packages""", text)
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\((?!http|#|attachment)([^)#]+)", prose):
        assert (path.parent / target).exists(), target


def test_what_every_notebook_imports_leaves_out_the_slow_libraries():
    modules = "cosmo.explore.lesson, cosmo.study.experiment, cosmo.study.notebooks, cosmo.study.page"
    code = f"import sys, {modules}; print(*{{'nbformat', 'torch'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
