"""The tiny policy's warm starts, shipped and made here."""

import re

import pytest

from benchmarks.ship_starts import LEVELS
from cosmo.run import measures
from cosmo.run.settings import Evaluation
from cosmo.run.starts import READY_MADE, load_policy, warm_start
from cosmo.store.files import read_json
from cosmo.study.profile import load_profile
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import Recipe


@pytest.mark.parametrize(("start", "level"), LEVELS.items())
def test_a_shipped_start_still_fits_its_recipe_and_the_tasks(start, level, grader):
    """If this fails, run `python -m benchmarks.ship_starts`."""
    settings = Evaluation(
        benchmark="miniworld", start=start, max_level=level, max_new_tokens=64, split="tune", task_count=60
    )
    folder, policy, benchmark = warm_start(settings, grader), load_policy(settings, grader), Benchmark(settings)
    assert folder.parent == READY_MADE and policy.tokenizer.get_vocab() == benchmark.blank_tokenizer().get_vocab()
    failing = 1 - measures.pass_rate(policy.attempt(benchmark.select(settings, grader).tasks, grader, seed=0))
    assert failing == pytest.approx(read_json(folder / "warm_up.json")[-1]["failure_rate"], abs=0.15)


@pytest.mark.parametrize("profile", ["quick", "controlled"])
def test_the_studies_tiny_starts_are_shipped(profile):
    runs = [planned.run for planned in load_profile(profile).plans["miniworld"]]
    assert {(run.start, run.max_level) for run in runs if not run.model} <= set(LEVELS.items())


def test_an_own_start_is_made_here_even_where_one_is_shipped(grader, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path / "first"))
    monkeypatch.setitem(MiniWorld.recipes, "misled", Recipe(2e-3, 2, 1, 2, 50, 1.0))  # it stops at its first check
    monkeypatch.setattr("cosmo.run.warm_up.HOPELESS_LOSS", 99)
    settings = {"benchmark": "miniworld", "start": "misled", "max_level": 1}
    made = warm_start(Evaluation(**settings), grader)
    assert re.search(r"only once\): 100%.* 1/1 ", "".join(capsys.readouterr()))

    monkeypatch.setattr("cosmo.run.starts.READY_MADE", made.parent)
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path / "second"))
    assert warm_start(Evaluation(**settings), grader) == made
    assert warm_start(Evaluation(**settings, own_start=True), grader) == tmp_path / "second" / "starts" / made.name
