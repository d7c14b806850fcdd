"""Chooses the published study's learning rates, and its primary learner: `python -m benchmarks.tuning`.

The trials are that study's own runs, moved to tuning tasks and seeds. docs/protocol.md gives the rules.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import tyro

from cosmo.arms import PARENT
from cosmo.errors import CosmoError, require
from cosmo.run.record import Record, is_finished
from cosmo.run.settings import Run
from cosmo.study.claims import queue_at_work
from cosmo.study.plan import Planned
from cosmo.study.profile import STUDIES, load_profile
from cosmo.study.runner import Study
from cosmo.study.tables import write_csv

STUDY = STUDIES / "controlled"
TUNING_TASKS = Path(__file__).with_name("tuning_tasks")  # they stand in for every setting of the pretrained model
SEEDS = (100, 101, 102)
KEY = ["setting", "learner", "arm"]
SCORES = ["start_rate", "new_rate", "practised_rate", "queued_share", "dream_weight_share"]
Key = tuple[str, str, str]


class Grid(NamedTuple):
    """Of learning rates. The arms that are compared share one, and each tries at least `size` rates."""

    first: float
    size: int
    spare: int = 0  # further rates, for an arm whose best is still at an end


TINY_GRIDS = {"value": Grid(1.5e-4, 4), "group": Grid(3e-4, 4)}
PRETRAINED_GRID = Grid(5e-5, 3, spare=1)


def tuned_runs() -> dict[Key, Run]:
    """A run of each arm that gets a rate of its own. HumanEval's stands for all of the pretrained model's."""
    plans = load_profile(str(STUDY)).plans
    runs: dict[Key, Run] = {}
    for planned in [*(one for one in plans["miniworld"] if not one.run.model), *plans["humaneval"]]:
        run = planned.run
        if run.arm_name not in ("untrained", *PARENT):
            runs[key_of(run)] = run
    return runs


def key_of(run: Run) -> Key:
    return str(run.start), run.learner, run.arm_name


def as_trial(run: Run, rate: float, seed: int) -> Run:
    """It is scored only at its end, and repairs nothing."""
    trial = replace(run, learning_rate=rate, seed=seed, repairs=0, eval_every=run.steps)
    if not run.model:
        return replace(trial, split="tune")
    # Half the tasks and half the prompts take half the time, for as many steps and as many visits to each task.
    return replace(trial, tasks=TUNING_TASKS, task_count=80, prompts_per_step=run.prompts_per_step // 2)


def means(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm and rate that has all its seeds. The lowest `score` is best."""
    by_rate = trials.groupby([*KEY, "learning_rate"])
    table = by_rate[SCORES].mean()[by_rate.size() == len(SEEDS)].reset_index()
    return table.assign(score=(table["new_rate"] + table["practised_rate"]) / 2)


def next_rates(scores: dict[float, float], grid: Grid) -> list[float]:
    """An arm begins with two rates. Its grid then grows by a factor of two, at the end that scored better."""
    if len(scores) < 2:
        return [grid.first, 2 * grid.first]
    low, high = min(scores), max(scores)
    best_is_at_an_end = min(scores.values()) in (scores[low], scores[high])
    if len(scores) >= grid.size + (grid.spare if best_is_at_an_end else 0):
        return []
    return [low / 2 if scores[low] <= scores[high] else 2 * high]


def missing(runs: dict[Key, Run], trials: pd.DataFrame) -> list[Run]:
    """The trials that can be made now."""
    done, table = set(trials[[*KEY, "learning_rate", "seed"]].itertuples(index=False, name=None)), means(trials)
    todo = []
    for key, run in runs.items():
        scores = table[(table[KEY] == key).all(axis=1)].set_index("learning_rate")["score"].to_dict()
        for rate in next_rates(scores, PRETRAINED_GRID if run.model else TINY_GRIDS[run.learner]):
            todo += [as_trial(run, rate, seed) for seed in SEEDS if (*key, rate, seed) not in done]
    return todo


def row(run: Run, record: Record) -> dict[str, object]:
    shares = {name: record.trace[-1].get(name) for name in ("queued_share", "dream_weight_share")}
    names = dict(zip(KEY, key_of(run), strict=True))
    return names | {
        "learning_rate": run.learning_rate,
        "seed": run.seed,
        "start_rate": record.practised[0].hallucination_rate,
        "new_rate": record.after.hallucination_rate,
        "practised_rate": record.practised[-1].hallucination_rate,
        **shares,
        "commit": record.provenance.commit,
    }


def best(trials: pd.DataFrame) -> pd.DataFrame:
    """Each arm's best rate so far, and how many it has tried."""
    table = means(trials)
    by_arm = table.groupby(KEY)
    table = table.assign(rates_tried=by_arm["score"].transform("size"))
    return table.loc[by_arm["score"].idxmin()]


def by_learner(chosen: pd.DataFrame) -> pd.DataFrame:
    """Over the settings that have both learners: whether the method acted, and its gain on `uniform`."""
    ours, theirs = (chosen[chosen["arm"] == arm].set_index(["setting", "learner"]) for arm in ("cosmocore", "uniform"))
    table = ours[["queued_share", "dream_weight_share"]].assign(gain=1 - ours["score"] / theirs["score"])
    table = table.dropna(subset="gain").groupby("setting").filter(lambda learners: len(learners) == 2)
    rows = {learner: queue_at_work(own) | {"gain": own["gain"].mean()} for learner, own in table.groupby("learner")}
    return pd.DataFrame.from_dict(rows, orient="index")


def at_one_rate(trials: pd.DataFrame) -> pd.DataFrame:
    """The gain of `cosmocore` on `uniform` at each rate that both tried."""
    scores = means(trials).pivot(index=["setting", "learner", "learning_rate"], columns="arm", values="score")
    both = scores.reindex(columns=["cosmocore", "uniform"]).dropna()
    return both.assign(gain=1 - both["cosmocore"] / both["uniform"])


def read(path: Path) -> pd.DataFrame:
    if path.exists():
        return pd.read_csv(path, float_precision="round_trip")
    return pd.DataFrame(columns=[*KEY, "learning_rate", "seed", *SCORES, "commit"])


def make(todo: list[Run], table: Path, out: Path) -> None:
    """Each trial is added to the table as it ends, so that another machine can go on from there."""
    profile = load_profile(str(STUDY))
    study = Study(replace(profile, plans={"trials": [Planned(run, "") for run in todo]}), out)
    waiting = {name: planned.run for name, planned in study.named("trials").items()}

    def keep_finished() -> None:
        names = [name for name in waiting if is_finished(out / "runs" / name)]
        rows = [row(waiting.pop(name), Record.read(out / "runs" / name)) for name in names]
        trials = pd.DataFrame([*read(table).to_dict("records"), *rows], columns=read(table).columns)
        write_csv(table, trials.sort_values([*KEY, "learning_rate", "seed"]))

    study.make(dict(waiting), "tuning", keep_finished)
    keep_finished()


def tune(
    settings: tuple[str, ...] = (),
    arms: tuple[str, ...] = (),
    train: bool = True,
    table: Path = STUDY / "tuning.csv",
    out: Path = Path("results/tuning"),
) -> None:
    """Make the trials that the table lacks, and say what they choose.

    Args:
        settings: Some of skills, drift and pretrained. By default all.
        arms: By default all.
        train: With --no-train, it only reads the table.
        table: A row for each trial.
        out: Gets the trials' runs.
    """
    runs = {
        (setting, learner, arm): run
        for (setting, learner, arm), run in tuned_runs().items()
        if (setting in settings or not settings) and (arm in arms or not arms)
    }
    require(runs, "the study tunes none of those arms in those settings")
    while train and (todo := missing(runs, read(table))):
        make(todo, table, out)
    require(len(means(read(table))), f"{table} has no rate with all its seeds yet")
    chosen = best(read(table))
    for shown in (chosen.set_index(KEY), by_learner(chosen), at_one_rate(read(table))):
        print(shown.to_string(), end="\n\n")


if __name__ == "__main__":
    try:
        tyro.cli(tune, prog="python -m benchmarks.tuning")
    except CosmoError as error:
        sys.exit(f"tuning: {error}")
