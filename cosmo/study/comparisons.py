"""One arm against another, paired by seed or by task, and the questions that go beyond the paper's claims."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from cosmo.arms import ARMS, MAIN_ARMS, PARENT
from cosmo.study.results import GROUP, Results
from cosmo.study.stats import MIN_SEEDS, detectable, improvement
from cosmo.tasks.finishing import parse_id

METRICS = ("hallucination_rate", "failed_repairs")
PRACTISED_METRICS = ("practised_rate", "visits_to_fix")
CLEAR_GAIN = 0.1  # from a real error, over each control
EFFECT = ["estimate", "ci_low", "ci_high", "n", "unit", "detectable", "curve_estimate", "curve_ci_low", "curve_ci_high"]
COLUMNS = ["question", "experiment", "start", "variant", "metric", "arm", "baseline", *EFFECT, "finding", "setting"]


def effect(
    results: Results, runs: pd.DataFrame, arm: str, baseline: str, metric: str, higher_is_better: bool = False
) -> dict[str, Any]:
    """Within one group of runs. A pair shares its seed and its starting weights, or else its source problem."""
    about = results.records[runs["run"].iloc[0]].about
    sides = [runs[runs["arm"] == name] for name in (arm, baseline)]
    seeds = set(sides[0]["seed"]) & set(sides[1]["seed"])
    # With finishing tasks each seed draws its own split, so enough seeds cover the luck of the tasks too.
    by_seed = not about.has_folds or (about.setting == "finish" and len(seeds) >= MIN_SEEDS)

    def paired(measure: str) -> list[list[float]]:
        values = [
            side.groupby(["seed", "start_checksum"])[measure].mean() if by_seed else _by_task(results, side, measure)
            for side in sides
        ]
        return pd.concat(values, axis=1).dropna().to_numpy().T.tolist()

    ours, theirs = paired(metric)
    end = improvement(ours, theirs, higher_is_better)
    row: dict[str, Any] = {"estimate": end.estimate, "ci_low": end.low, "ci_high": end.high, "n": end.n}
    row |= {"unit": "seeds" if by_seed else "tasks", "detectable": detectable(ours, theirs)}
    if by_seed and metric == "hallucination_rate":
        ours, theirs = paired("hallucination_area")
        curve = improvement(ours, theirs)
        row |= {"curve_estimate": curve.estimate, "curve_ci_low": curve.low, "curve_ci_high": curve.high}
    return row


def feedback_helps(runs: pd.DataFrame) -> bool:
    """Whether these runs of one arm, on average, fail fewer tries with the real error than in each control."""
    means = runs[["failed_repairs", "failed_resamples", "failed_wrong_feedback"]].mean().dropna()
    return bool((means.iloc[1:] * (1 - CLEAR_GAIN) > means.iloc[0]).all())


def _by_task(results: Results, runs: pd.DataFrame, metric: str) -> pd.Series:
    """Each problem's score, averaged over seeds. Its endings are alike, so they count as one."""
    scores = [pd.Series(results.records[name].by_task.get(metric, {}), dtype=float) for name in runs["run"]]
    return pd.concat(scores, axis=1).mean(axis=1).groupby(lambda task: parse_id(task)[0]).mean()


def compare_arms(results: Results) -> pd.DataFrame:
    """comparisons.csv. The intervals are not widened for the number of comparisons."""
    table = pd.DataFrame(_rows(results), columns=COLUMNS)
    table["finding"] = "no clear difference"
    table.loc[table["ci_low"] > 0, "finding"] = "better"
    table.loc[table["ci_high"] < 0, "finding"] = "worse"
    table.loc[(table["unit"] == "seeds") & (table["n"] < MIN_SEEDS), "finding"] = "inconclusive"
    return table[table["n"] > 0]


def _rows(results: Results) -> Iterator[dict[str, Any]]:
    groups = results.groups()
    for question, pairs in _pairs(results).items():
        asked = results.questions.questions.get(question)
        metrics = METRICS + PRACTISED_METRICS if asked and asked.practised else METRICS
        for (key, runs), (arm, baseline), metric in product(groups, pairs, metrics):
            if {arm, baseline} <= set(runs["arm"]):
                names = {"question": question, "metric": metric, "arm": arm, "baseline": baseline}
                yield names | dict(zip(GROUP, key, strict=True)) | effect(results, runs, arm, baseline, metric)


def _pairs(results: Results) -> dict[str, list[tuple[str, str]]]:
    """The study's own questions; then each ablation against its parent, and a user's arm against every other."""
    pairs = {name: question.pairs for name, question in results.questions.questions.items()}
    own = [arm for arm in results.runs["arm"].unique() if arm not in ("untrained", *ARMS)]
    rivals = [(arm, rival) for place, arm in enumerate(own) for rival in (*MAIN_ARMS, *own[:place])]
    return pairs | {"ablation": list(PARENT.items()), "own arm": rivals}
