"""The committed notebooks, which a reader may never run."""

import base64
import io
import re

import nbformat
import numpy as np
import pytest
from PIL import Image

from cosmo.study.notebooks import NOTEBOOKS
from cosmo.study.results import PUBLISHED
from cosmo.study.saved import SAVED, with_outputs

INLINE_PICTURE = 'data:image/png;base64,([^"]*)'


def shown(notebook, kind):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert all(output.output_type == "display_data" for output in outputs)  # no warning, progress bar or error
    return [output.data[kind] for output in outputs if kind in output.data]


def words(notebook):
    return [re.sub(INLINE_PICTURE, "", html) for html in shown(notebook, "text/html")]


def pictures(notebook):
    return shown(notebook, "image/png") + re.findall(INLINE_PICTURE, "".join(shown(notebook, "text/html")))


def pixels(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))).convert("L"), dtype=float)


@pytest.mark.parametrize("name", SAVED)
def test_saved_outputs_are_those_of_the_published_runs(name):
    """If this fails, run `make notebooks`."""
    saved, fresh = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4), with_outputs(name)
    assert words(saved) == words(fresh) != [] and pictures(saved)
    for old, new in zip(pictures(saved), pictures(fresh), strict=True):  # processors round edges differently
        assert np.mean(np.abs(pixels(old) - pixels(new)) > 64) < 1e-4


def test_they_are_small_and_name_no_path_of_any_machine():
    for path in [*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("course/*.ipynb")]:
        assert path.stat().st_size < 1e6, path
        assert not re.search(r"""[\s"'(=>]/(home|root|tmp|Users|work)/|site-packages""", path.read_text()), path


def test_their_links_lead_to_files():
    for path in [*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("course/*.ipynb")]:
        prose = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
        for target in set(re.findall(r"\]\((?!http|#|attachment)([^)#]+)", prose)):
            study = target.removesuffix("-report.html")  # `cosmo lab` puts those reports beside them
            assert (path.parent / target).exists() or (PUBLISHED.parent / study / "report.html").exists(), path
