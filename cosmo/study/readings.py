"""readings.csv: the effect under each way of reading "less hallucinated code", which the abstract leaves open."""

from itertools import product

import pandas as pd

from cosmo.arms import PARENT
from cosmo.study.comparisons import effect
from cosmo.study.results import GROUP, Results

BASELINES = ("uniform", "grpo", "uniform-nonzero", "per")
OTHER_READING = "five-times"  # of "five-fold". No other ablation is a reading of the paper.
#: Each measure's column in runs.csv, on new tasks and on practised ones.
MEASURES = {
    "any failure": {"new": "hallucination_rate", "practised": "practised_rate"},
    "does not run": {"new": "broken_rate", "practised": "practised_broken_rate"},
    "unparsable or invented": {"new": "invented_rate", "practised": "practised_invented_rate"},
}
COLUMNS = ["experiment", "setting", "arm", "baseline", "measure", "tasks", "estimate", "ci_low", "ci_high", "n"]


def readings(results: Results) -> pd.DataFrame:
    rows = []
    for key, runs in results.groups():
        arms = [arm for arm in runs["arm"].unique() if arm not in ("untrained", *PARENT) or arm == OTHER_READING]
        for arm, baseline, measure in product(arms, BASELINES, MEASURES):
            if baseline == arm or baseline not in arms:
                continue
            for tasks, column in MEASURES[measure].items():
                if runs[column].notna().any():
                    names = {"arm": arm, "baseline": baseline, "measure": measure, "tasks": tasks}
                    rows.append(
                        dict(zip(GROUP, key, strict=True)) | names | effect(results, runs, arm, baseline, column)
                    )
    return pd.DataFrame(rows, columns=[*COLUMNS, "unit", "variant", "start"]).query("n > 0")
