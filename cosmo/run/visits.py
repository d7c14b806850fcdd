"""Whether a mistake comes back, from a run's training episodes. A visit is a wake step that poses a task plainly."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from cosmo.run.record import Visit

Turns = Mapping[str, int]  # how many visits the run's list of prompts gives each task


def visit_measures(
    episodes: Iterable[dict[str, Any]], start_rates: Mapping[str, float], turns: Turns | None = None
) -> dict[str, dict[str, float]]:
    """`visits_to_fix` and `repeated_failures`, by task. docs/results.md defines them.

    The start's failure rates say which tasks need a fix. They are the same for every arm, as first visits are not.
    """
    to_fix, repeated = {}, {}
    for task, own in _visits(episodes, turns).groupby("task_id"):
        fixed = own.groupby("visit")["passed"].any().tolist()
        due = turns[str(task)] if turns else len(fixed)  # an arm may skip the turns of a task that it has fixed
        if due > 1 and start_rates.get(str(task)) == 1:
            to_fix[str(task)] = float([*fixed, True].index(True))  # one never fixed counts as fixed at its next visit
        failures = own[~own["passed"]]
        later = failures[failures["visit"] > failures["visit"].min()]
        if len(later):
            repeated[str(task)] = float(later["repeats"].mean())
    return {"visits_to_fix": to_fix, "repeated_failures": repeated}


def by_visit(episodes: Iterable[dict[str, Any]], start_rates: Mapping[str, float], turns: Turns) -> list[Visit]:
    """What became of the tasks that the start always failed, as far as the visits that every task was due."""
    table = _visits(episodes, turns)
    fixed_at = table["visit"].where(table["passed"]).groupby(table["task_id"]).min()  # NaN for never
    fixed_at = fixed_at[fixed_at.index.map(start_rates) == 1]
    table = table[table["task_id"].isin(fixed_at.index) & (table["visit"] <= min(turns.values()))]
    return [
        Visit(visit=visit, tasks=len(fixed_at), unfixed=1 - (fixed_at <= visit).mean(), repeats=own["repeats"].mean())
        for visit, own in table.groupby("visit")
    ]


def _visits(episodes: Iterable[dict[str, Any]], turns: Turns | None) -> pd.DataFrame:
    """A row for each program, with the number of its visit, and whether it had failed at an earlier one.

    An arm may choose to come back to a task more often. Those visits past its turns are left out: a task that is
    never fixed would otherwise count against that arm for having been tried longer.
    """
    table = pd.DataFrame(episodes, columns=["task_id", "step", "outcome", "text", "is_repair"])
    table = table[table["is_repair"].ne(True)].astype({"step": int, "text": str})
    table["passed"] = table["outcome"] == "passed"
    table["visit"] = table.groupby("task_id")["step"].rank(method="dense").astype(int)
    first_seen = table.groupby(["task_id", table["text"].str.strip()])["visit"].transform("min")
    table["repeats"] = ~table["passed"] & (table["visit"] > first_seen)
    return table[table["visit"] <= table["task_id"].map(turns)] if turns else table
