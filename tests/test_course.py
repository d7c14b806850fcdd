"""The lessons and the commands that set a class up. The studies' notebooks are run in test_study.py."""

import nbformat
import pytest

from cosmo.study.notebooks import NOTEBOOKS, execute
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import Recipe
from cosmo.tools.lab import copy_notebooks, prefetch

SMALL = {"task_count": 8, "max_level": 1}
LESSONS = {
    "1_bugs": SMALL,
    "2_dream_queue": {"draws": 500},
    "3_training": SMALL | {"steps": 3, "start": "undertrained"},
    "4_correction": SMALL | {"steps": 3},
    "5_replication": {"simulations": 50},
}


@pytest.mark.parametrize("lesson", sorted(path.stem for path in NOTEBOOKS.glob("course/*.ipynb")))
def test_a_lesson_runs_with_no_network_and_no_isolation(lesson, tmp_path, monkeypatch):
    monkeypatch.setenv("COSMO_ISOLATION", "allow-list")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    execute(NOTEBOOKS / "course" / f"{lesson}.ipynb", tmp_path / "done.ipynb", LESSONS[lesson])
    cells = nbformat.read(tmp_path / "done.ipynb", 4).cells
    assert any("image/png" in output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
    solutions = [cell for cell in cells if "solution" in cell.metadata.tags]
    assert len(solutions) >= 2 and all(cell.outputs for cell in solutions)


def test_copying_the_notebooks_again_keeps_a_students_work(tmp_path):
    assert copy_notebooks(tmp_path) > len(LESSONS) and (tmp_path / "pictures" / "browser.png").exists()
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
