"""The lessons and the commands that set a class up."""

import os
import re

import nbclient
import nbformat
import pytest
from jupyter_client import KernelManager
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from cosmo.explore.course import Classroom, LiveCurves
from cosmo.explore.lesson import colours
from cosmo.store.files import read_json, write_json
from cosmo.study.notebooks import NOTEBOOKS
from cosmo.study.results import PUBLISHED
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import Recipe
from cosmo.tools.lab import copy_notebooks, prefetch

SMALL = {"task_count": 4, "steps": 2}
LESSONS = {
    "1_bugs": SMALL,
    "2_dream_queue": {"draws": 500},
    "3_training": SMALL,
    "4_correction": SMALL,
    "5_replication": {"simulations": 20},
    "6_positive_control": SMALL | {"pool": 4},
    "7_readings": {},
}


PRESS = """
from cosmo.explore.assistant.panel import Buttons
pressed = Buttons({0}, {0}.last)
pressed.correction.value = {1!r}
for name in ("Scold", "Dream", "Ask again"):
    pressed.buttons[name].click()
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """As on a student's Mac in a room with no network. The lessons share it, since loading PyTorch takes longest."""
    folder, manager = tmp_path_factory.mktemp("class"), KernelManager()
    offline = {"COSMO_ISOLATION": "allow-list", "HF_HUB_OFFLINE": "1", "COSMO_CACHE_DIR": str(folder / "cache")}
    manager.start_kernel(env=os.environ | offline, cwd=folder)
    yield manager
    manager.shutdown_kernel()
    assert not list(folder.glob("cache/starts/*"))  # no lesson waits for a warm-up


def take(lesson, kernel, parameters, after=None):
    """Runs a lesson and then its solutions, and returns what it says. `after` adds code after cells, by their end."""
    notebook = parameterize_notebook(load_notebook_node(str(NOTEBOOKS / "course" / f"{lesson}.ipynb")), parameters)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f\nIn.clear()"))
    solutions = [cell for cell in notebook.cells if "solution" in cell.metadata.get("tags", [])]
    assert len(solutions) >= 2  # folded text, so that Run All neither shows nor runs one
    assert all(cell.cell_type == "markdown" and cell.source.startswith("<details>") for cell in solutions)
    pasted = [re.search("```python\n(.*)```", cell.source, re.DOTALL)[1] for cell in solutions]
    notebook.cells += map(nbformat.v4.new_code_cell, pasted)
    for end, code in (after or {}).items():
        (place,) = (place for place, cell in enumerate(notebook.cells) if cell.source.endswith(end))
        notebook.cells.insert(place + 1, nbformat.v4.new_code_cell(code))

    cells = nbclient.execute(notebook, km=kernel).cells
    assert not [output for cell in cells for output in cell.get("outputs", []) if output.get("name") == "stderr"]
    assert all(cell.outputs for cell in cells[-len(solutions) :])
    shown = [[output.get("data", {}) for output in cell.get("outputs", [])] for cell in cells]
    plots = [outputs for outputs in shown if any("image/png" in output for output in outputs)]
    assert plots and all(outputs[1]["text/plain"].startswith("**What to see.**") for outputs in plots)
    return "\n".join(output["text/plain"] for outputs in shown for output in outputs if "text/html" in output)


@pytest.mark.parametrize("lesson", sorted(path.stem for path in NOTEBOOKS.glob("course/[1-9]*.ipynb")))
def test_a_lesson_and_its_solutions_run(lesson, kernel):
    assert not re.search(r"\b(nan|inf)\b", take(lesson, kernel, LESSONS[lesson]))


def test_lesson_5_reads_any_results_folder(kernel, data, tmp_path):
    released, parameters = data / "released" / "05303a0" / "study", LESSONS["5_replication"]
    assert "One seed cannot show" in take("5_replication", kernel, parameters | {"folder": str(released)})
    (tmp_path / "runs").symlink_to(PUBLISHED / "runs")
    (tmp_path / "experiments").mkdir()
    manifest = read_json(PUBLISHED / "experiments" / "humaneval.json")
    for arm, words in (("", "The setting is: HumanEval"), ("-oracle-", "nothing to compare")):
        kept = {run: variant for run, variant in manifest["runs"].items() if arm in run}
        write_json(tmp_path / "experiments" / "humaneval.json", manifest | {"runs": kept})
        assert words in take("5_replication", kernel, parameters | {"folder": str(tmp_path)})


def test_a_mistyped_parameter_is_refused(kernel):
    with pytest.raises(nbclient.exceptions.CellExecutionError, match="Unknown parameter draw:"):
        take("2_dream_queue", kernel, {"draw": 5})


def test_the_opener_goes_as_it_says_with_its_buttons_pressed(kernel):
    mended = 'result = orders.filter(F.col("price") != 3)'
    prices = "sorted(cosmo_assistant.last.result['price'])"
    your_turn = f"assert {prices} != [2, 8]{PRESS.format('cosmo_assistant', mended)}assert {prices} == [2, 8]"
    said = take("0_scolding", kernel, {}, {"\nanswer": PRESS.format("assistant", ""), "price is not 3.": your_turn})
    (wrong, wrong_now), (right, right_now) = (map(float, pair) for pair in re.findall(r"from (.*?)% to (.*?)%", said))
    assert wrong > 10 > 1 > wrong_now > 0 and right_now > max(right, 50)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("course/*.ipynb")), ids=lambda path: path.stem)
def test_a_cell_that_draws_labels_its_axes(path):
    drawing = [cell.source for cell in nbformat.read(path, 4).cells if re.search(r"\.plot\b|subplots\(", cell.source)]
    assert drawing and all("label(" in source for source in drawing)


def test_a_function_is_an_arm_in_a_lesson():
    def by_entropy(episode, rules):
        return episode.entropy

    room, curves = Classroom(2), LiveCurves()
    with room.grader:
        room.train(by_entropy, 1, curves)
    assert list(curves.failures["by_entropy"]) == [0, 1] and curves.programs == 4
    assert len(set(colours(["by_entropy", "another", "uniform", "cosmocore"]))) == 4


def test_copying_the_notebooks_again_keeps_a_students_work(tmp_path):
    assert copy_notebooks(tmp_path) > len(LESSONS) and (tmp_path / "course" / "1_bugs.ipynb").exists()
    (tmp_path / "explore.ipynb").write_text("mine")
    (tmp_path / "report.ipynb").unlink()
    assert copy_notebooks(tmp_path) == 1 and (tmp_path / "explore.ipynb").read_text() == "mine"


def test_prefetch_says_what_is_ready_and_what_is_missing(monkeypatch, capsys):
    for start in ("undertrained", "misled"):  # the real recipes take minutes
        monkeypatch.setitem(MiniWorld.recipes, start, Recipe(2e-3, 2, 2, 2, 2, 0.6))
    monkeypatch.setenv("COSMO_DATA_DIR", "no such folder")
    prefetch(max_level=1)
    lines = capsys.readouterr().out.splitlines()  # a download's bar may leave empty ones
    status = {line[8:30].strip(): line[:8].strip() for line in lines}
    assert [status[name] for name in ("start: undertrained", "start: misled", "data: bigcodebench")] == [
        "ready",
        "ready",
        "missing",
    ]
