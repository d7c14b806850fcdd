"""One arm against another, paired by seed or by task."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import pandas as pd

from cosmo.run.record import Record
from cosmo.study.stats import EQUAL, MIN_SEEDS, detectable, improvement
from cosmo.tasks.finishing import parse_id

GROUP = ["experiment", "start", "variant", "setting", "learner", "where"]  # runs that agree in these are compared
NEW_METRICS = ("hallucination_rate", "failed_repairs")
PRACTISED_METRICS = ("practised_rate", "visits_to_fix")
COLUMNS = [
    *("question", "experiment", "start", "variant", "metric", "arm", "baseline", "estimate", "ci_low", "ci_high", "n"),
    *("unit", "detectable", "curve_estimate", "curve_ci_low", "curve_ci_high", "finding", "setting", "where"),
    "why_unbounded",
]

# The abstract names no baseline and no exact measure. A reading is one choice of both.
BASELINES = ("uniform", "grpo", "uniform-nonzero", "per", "untrained")
MEASURES = {
    "any failure": {"new": "hallucination_rate", "practised": "practised_rate"},
    "does not run": {"new": "broken_rate", "practised": "practised_broken_rate"},
    "unparsable or invented": {"new": "invented_rate", "practised": "practised_invented_rate"},
}
READING_COLUMNS = [
    *("experiment", "setting", "arm", "baseline", "measure", "tasks", "estimate", "ci_low", "ci_high", "n", "unit"),
    *("variant", "start", "learner", "where", "why_unbounded"),
]


@dataclass(frozen=True)
class Group:
    """Runs that had the same tasks, model and budget."""

    runs: pd.DataFrame
    records: dict[str, Record]  # by the name of the run

    @cached_property
    def names(self) -> dict[str, str]:
        return self.runs[GROUP].iloc[0].to_dict()

    @cached_property
    def by_arm(self) -> dict[str, pd.DataFrame]:
        return dict(list(self.runs.groupby("arm", sort=False)))

    def has(self, *arms: str) -> bool:
        return set(arms) <= self.by_arm.keys()

    def record(self, arm: str) -> Record:
        return self.records[self.by_arm[arm]["run"].iloc[0]]

    def effect(self, arm: str, baseline: str, metric: str, higher_is_better: bool = False) -> dict[str, Any]:
        """The arm's relative improvement on the baseline. A pair shares its seed and its start, or else its problem."""
        record = self.record(arm)
        seeds = set(self.by_arm[arm]["seed"]) & set(self.by_arm[baseline]["seed"])
        # Where each seed draws its own split, enough seeds cover the luck of the tasks too.
        own_splits = record.about.setting == "finish" or record.settings.split_by_seed
        by_seed = not record.about.has_folds or (own_splits and len(seeds) >= MIN_SEEDS)

        def paired(measure: str) -> list[list[float]]:
            sides = [self._by_seed[one][measure] if by_seed else self._by_task(one, measure) for one in (arm, baseline)]
            return pd.concat(sides, axis=1).dropna().to_numpy().T.tolist()

        ours, theirs = paired(metric)
        end = improvement(ours, theirs, higher_is_better)
        row: dict[str, Any] = self.names | {"arm": arm, "baseline": baseline, "metric": metric}
        row |= {"estimate": end.estimate, "ci_low": end.low, "ci_high": end.high, "n": end.n}
        row["why_unbounded"] = end.why_unbounded
        row |= {"unit": "seeds" if by_seed else "tasks", "detectable": detectable(ours, theirs)}
        if by_seed and metric == "hallucination_rate":
            areas, baseline_areas = paired("hallucination_area")
            curve = improvement(areas, baseline_areas)
            row |= {"curve_estimate": curve.estimate, "curve_ci_low": curve.low, "curve_ci_high": curve.high}
        return row

    @cached_property
    def _by_seed(self) -> dict[str, pd.DataFrame]:
        pair = ["seed", "start_checksum"]
        return {arm: runs.groupby(pair).mean(numeric_only=True) for arm, runs in self.by_arm.items()}

    def _by_task(self, arm: str, metric: str) -> pd.Series:
        """Each problem's score, averaged over seeds. Its endings are alike, so they count as one."""
        scores = [pd.Series(self.records[run].by_task.get(metric, {}), dtype=float) for run in self.by_arm[arm]["run"]]
        return pd.concat(scores, axis=1).mean(axis=1).groupby(lambda task: parse_id(task)[0]).mean()


def compare(groups: list[Group], asked: Iterable[tuple[str, list[tuple[str, str]], bool]]) -> pd.DataFrame:
    """Each of `asked` is a question's name, its pairs of an arm and a baseline, and whether practised tasks count.

    The intervals are not widened for the number of comparisons.
    """
    rows = [
        group.effect(arm, baseline, metric) | {"question": question}
        for question, pairs, practised in asked
        for group, (arm, baseline) in product(groups, pairs)
        if group.has(arm, baseline)
        for metric in (NEW_METRICS + PRACTISED_METRICS if practised else NEW_METRICS)
    ]
    table = pd.DataFrame(rows, columns=COLUMNS).assign(finding="no clear difference")
    table.loc[table["ci_low"] > 0, "finding"] = "better"
    table.loc[table["ci_high"] < 0, "finding"] = "worse"
    table.loc[(table["unit"] == "seeds") & (table["n"] < MIN_SEEDS), "finding"] = "inconclusive"
    table.loc[table["why_unbounded"] == EQUAL, "finding"] = "same scores"
    return table[table["n"] > 0].reset_index(drop=True)


def readings(groups: list[Group], arms: Iterable[str]) -> pd.DataFrame:
    """Each of these arms' effects under every reading of "less hallucinated code"."""
    rows = [
        group.effect(arm, baseline, column) | {"measure": measure, "tasks": tasks}
        for group, arm, baseline, measure in product(groups, arms, BASELINES, MEASURES)
        if arm != baseline and group.has(arm, baseline)
        for tasks, column in MEASURES[measure].items()
    ]
    return pd.DataFrame(rows, columns=READING_COLUMNS).query("n > 0").reset_index(drop=True)
