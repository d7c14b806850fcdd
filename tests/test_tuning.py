"""How the published study's learning rates and primary learner are chosen."""

import math
from dataclasses import replace

import pandas as pd
import pytest

from benchmarks import tuning
from cosmo.arms import PARENT
from cosmo.study.profile import load_profile


def test_trials_share_no_seed_and_no_task_with_the_study():
    plans = load_profile(str(tuning.STUDY)).plans
    seeds = {planned.run.seed for plan in plans.values() for planned in plan}
    trials = tuning.missing(tuning.tuned_runs(), tuning.read(tuning.STUDY / "absent.csv"))
    assert trials and not seeds & {run.seed for run in trials}
    assert all(run.tasks == tuning.TUNING_TASKS if run.model else run.split == "tune" for run in trials)


@pytest.mark.parametrize("ideal", [0.5, 1, 2, 4])
def test_every_arm_gets_as_many_rates_and_the_grid_moves_towards_the_best(ideal):
    scores = {}
    while rates := tuning.next_rates(scores, tuning.Grid(first=1.0, size=4)):
        scores |= {rate: abs(math.log(rate / ideal)) for rate in rates}
    assert len(scores) == 4 and min(scores) < ideal < max(scores)


@pytest.mark.parametrize(("ideal", "tried"), [(0.1, [0.25, 0.5, 1, 2]), (2, [1, 2, 4]), (4, [1, 2, 4, 8])])
def test_a_spare_rate_goes_only_to_an_arm_whose_best_is_at_an_end(ideal, tried):
    scores = {}
    while rates := tuning.next_rates(scores, tuning.Grid(first=1.0, size=3, spare=1)):
        scores |= {rate: abs(math.log(rate / ideal)) for rate in rates}
    assert sorted(scores) == tried


def test_the_learners_are_compared_at_each_arms_best_rate_with_all_its_seeds():
    scores = {("value", "cosmocore"): 0.3, ("value", "uniform"): 0.4, ("group", "cosmocore"): 0.2}
    scores["group", "uniform"] = 0.2
    rows = [
        ("skills", learner, arm, rate, seed, 0.6, score * rate, score * rate, 0.5 if learner == "value" else 0.1, 0.5)
        for (learner, arm), score in scores.items()
        for rate, seeds in {0.5: [100], 1: tuning.SEEDS, 2: tuning.SEEDS}.items()
        for seed in seeds
    ]
    trials = pd.DataFrame(rows, columns=[*tuning.KEY, "learning_rate", "seed", *tuning.SCORES])
    chosen = tuning.best(trials)
    learners = tuning.by_learner(chosen)
    assert set(chosen["learning_rate"]) == {1} and learners["acted"].to_dict() == {"group": False, "value": True}
    assert learners["gain"].to_dict() == pytest.approx({"group": 0, "value": 0.25})
    assert tuning.at_one_rate(trials).loc["skills", "value"]["gain"].to_dict() == pytest.approx({1: 0.25, 2: 0.25})


def test_a_trial_is_made_once_and_kept_in_the_table(tmp_path):
    key, table = ("drift", "value", "cosmocore"), tmp_path / "tuning.csv"
    runs = {key: replace(tuning.tuned_runs()[key], steps=2, pool=8, task_count=4)}
    first, *rest = tuning.missing(runs, tuning.read(table))
    tuning.make([first], table, tmp_path)
    assert tuning.missing(runs, tuning.read(table)) == rest
    assert tuning.read(table)["queued_share"].item() > 0.25


def test_every_setting_is_tuned_and_each_run_has_the_rate_that_its_trials_chose():
    trials = tuning.read(tuning.STUDY / "tuning.csv")
    assert not tuning.missing(tuning.tuned_runs(), trials)
    best = tuning.best(trials)
    chosen = best.set_index(tuning.KEY)["learning_rate"]
    runs = [one.run for plan in load_profile(str(tuning.STUDY)).plans.values() for one in plan]
    for run in (run for run in runs if run.arm != "untrained"):
        arm = (PARENT | {"lucid-no-tags": "lucid"}).get(run.arm, run.arm)
        assert run.learning_rate == chosen[run.start, run.learner, arm]
    uniform = best.query("arm == 'uniform' and learner == 'value'")
    assert (uniform["practised_rate"] < 0.9 * uniform["start_rate"]).all()
    assert tuning.by_learner(best).query("acted").index.tolist() == ["value"]
