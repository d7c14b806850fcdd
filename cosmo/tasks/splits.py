"""Holding out the tasks that a user chooses, in place of a benchmark's own halves."""

from fractions import Fraction
from typing import Any

from cosmo.errors import require
from cosmo.tasks.finishing import parse_id


def check_split(run: Any) -> None:
    if run.hold_out is None and not run.hold_out_ids:
        return
    require(run.kind.has_folds, f"{run.kind.title} makes new tasks to score on: leave out hold_out and hold_out_ids")
    require(run.hold_out is None or not run.hold_out_ids, "give hold_out or hold_out_ids, not both")
    require(not run.fold or 0 < (run.hold_out or 0) <= 0.5, "fold 1 needs a hold_out above 0 and at most 0.5")


def chosen_split(run: Any, places: dict[str, int]) -> set[str]:
    """The ids to hold out. `places` has the place of each task's problem, so a problem's endings stay together."""
    if run.hold_out_ids:
        problems = {name: parse_id(name)[0] if run.finish else name for name in places}
        for name in run.hold_out_ids:
            example = next(iter(problems.values()))
            require(name in problems.values(), f"hold_out_ids names {name!r}, but the tasks look like {example!r}")
        return {name for name, problem in problems.items() if problem in run.hold_out_ids}
    # They are spread evenly, so that the first `task_count` problems have their share too. With finishing tasks each
    # seed has a split of its own.
    share, count, turn = Fraction(str(run.hold_out)), max(places.values()) + 1, run.seed if run.finish else 0
    return {name for name, place in places.items() if ((place - turn) % count - run.fold) * share % 1 < share}
