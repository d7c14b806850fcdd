"""The lessons and the commands that set a class up. The studies' notebooks are run in test_study.py."""

import re
from pathlib import Path

import nbformat
import pytest

from cosmo.explore.ready_made import FOLDER, STARTS, load_start
from cosmo.run import measures
from cosmo.run.settings import Evaluation
from cosmo.store.files import read_json
from cosmo.study.notebooks import NOTEBOOKS, execute
from cosmo.study.prose.glossary import glossary
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.miniworld.generator import make_tasks
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import Recipe
from cosmo.tools.lab import copy_notebooks, prefetch

SMALL = {"task_count": 4, "steps": 2}
LESSONS = {
    "0_scolding": {},
    "1_bugs": SMALL,
    "2_dream_queue": {"draws": 500},
    "3_training": SMALL,
    "4_correction": SMALL,
    "5_replication": {"simulations": 20},
    "6_positive_control": SMALL | {"pool": 4},
    "7_readings": {},
}


@pytest.mark.parametrize("lesson", sorted(path.stem for path in NOTEBOOKS.glob("course/*.ipynb")))
def test_a_lesson_and_its_solutions_run_with_no_network_isolation_or_warm_up(lesson, tmp_path, monkeypatch):
    monkeypatch.setenv("COSMO_ISOLATION", "allow-list")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path / "cache"))
    notebook = nbformat.read(NOTEBOOKS / "course" / f"{lesson}.ipynb", 4)
    solutions = [cell for cell in notebook.cells if "solution" in cell.metadata.get("tags", [])]
    assert len(solutions) >= 2  # folded text, so that Run All neither shows nor runs one
    assert all(cell.cell_type == "markdown" and cell.source.startswith("<details>") for cell in solutions)
    pasted = [re.search("```python\n(.*)```", cell.source, re.DOTALL)[1] for cell in solutions]
    notebook.cells += map(nbformat.v4.new_code_cell, pasted)
    nbformat.write(notebook, tmp_path / "solved.ipynb")

    execute(tmp_path / "solved.ipynb", tmp_path / "done.ipynb", LESSONS[lesson])
    cells = nbformat.read(tmp_path / "done.ipynb", 4).cells
    assert all(cell.outputs for cell in cells[-len(solutions) :])
    shown = [[output.get("data", {}) for output in cell.get("outputs", [])] for cell in cells[: -len(solutions)]]
    plots = [outputs for outputs in shown if any("image/png" in output for output in outputs)]
    assert plots and all(outputs[-1]["text/markdown"].startswith("**What to see.**") for outputs in plots)
    assert not list(tmp_path.glob("cache/starts/*"))


@pytest.mark.parametrize("start", STARTS)
def test_a_shipped_start_still_fits_the_tasks(start, grader):
    """If this fails, run `python -m cosmo.explore.ready_made`."""
    settings = Evaluation(benchmark="miniworld", start=start, max_new_tokens=64)
    policy = load_start(settings, grader)
    assert policy.tokenizer.get_vocab() == Benchmark(settings).blank_tokenizer().get_vocab()
    failing = 1 - measures.pass_rate(policy.attempt(make_tasks("tune", 60), grader, seed=0))
    assert failing == pytest.approx(read_json(FOLDER / start / "warm_up.json")[-1]["failure_rate"], abs=0.15)


def test_any_other_start_announces_its_wait_and_finishes_its_bar(grader, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(MiniWorld.recipes, "misled", Recipe(2e-3, 2, 1, 2, 50, 1.0))  # it stops at its first check
    monkeypatch.setattr("cosmo.run.warm_up.HOPELESS_LOSS", 99)
    load_start(Evaluation(benchmark="miniworld", start="misled", max_level=1), grader)
    said = capsys.readouterr()
    assert re.search(r"a few minutes\): 100%.* 1/1 ", said.out) and not said.err


def test_the_glossary_is_in_step_with_the_report():
    """If this fails, run `make notebooks`."""
    assert (Path(__file__).parents[1] / "docs" / "glossary.md").read_text() == glossary()


def test_copying_the_notebooks_again_keeps_a_students_work(tmp_path):
    assert copy_notebooks(tmp_path) > len(LESSONS) and (tmp_path / "course" / "1_bugs.ipynb").exists()
    (tmp_path / "explore.ipynb").write_text("mine")
    (tmp_path / "report.ipynb").unlink()
    assert copy_notebooks(tmp_path) == 1 and (tmp_path / "explore.ipynb").read_text() == "mine"


def test_prefetch_says_what_is_ready_and_what_is_missing(monkeypatch, capsys):
    monkeypatch.setitem(MiniWorld.recipes, "misled", Recipe(2e-3, 2, 2, 2, 2, 0.6))  # the real one takes minutes
    monkeypatch.setenv("COSMO_DATA_DIR", "no such folder")
    prefetch(max_level=1)
    status = {line[8:30].strip(): line.split()[0] for line in capsys.readouterr().out.splitlines()[:-1]}
    assert [status[name] for name in ("start: undertrained", "start: misled", "data: bigcodebench")] == [
        "ready",
        "ready",
        "missing",
    ]
