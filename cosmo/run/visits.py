"""Whether a mistake comes back, from a run's training episodes. A visit is a wake step that poses a task plainly."""

from collections.abc import Iterable
from typing import Any

import pandas as pd


def visit_measures(episodes: Iterable[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """`visits_to_fix` and `repeated_failures`, by task. docs/metrics.md defines them."""
    table = pd.DataFrame(episodes, columns=["task_id", "step", "outcome", "text", "is_repair"])
    table = table[table["is_repair"].ne(True)].assign(passed=table["outcome"] == "passed")
    to_fix, repeated = {}, {}
    for task, own in table.groupby("task_id"):
        fixed = own.groupby("step")["passed"].any().tolist()
        if len(fixed) > 1 and not fixed[0]:
            to_fix[str(task)] = float([*fixed, True].index(True))  # one never fixed counts as fixed at its next visit
        failures = own[~own["passed"]]
        later = failures["step"] > failures["step"].min()
        if later.any():
            first_seen = failures.groupby(failures["text"].str.strip())["step"].transform("min")
            repeated[str(task)] = float((failures["step"] > first_seen)[later].mean())
    return {"visits_to_fix": to_fix, "repeated_failures": repeated}
