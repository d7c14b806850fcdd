"""What came of the ratings: which were left out and why, and how far each of the others moved its answer."""

import math
from collections import defaultdict
from dataclasses import asdict

import pandas as pd

from cosmo.feedback.spelling import log_probability
from cosmo.feedback.teacher import Teacher
from cosmo.store.damage import tell

COLUMNS = ["task_id", "prompt", "program", "rating", "before", "after", "log_ratio", "left_out"]
MOST_NAMED = 5


def warn_of_left_out(teacher: Teacher) -> None:
    by_reason = defaultdict(list)
    for rated in teacher.left_out:
        by_reason[rated.left_out].append(rated.task_id)
    total = len(teacher.given) + len(teacher.left_out)
    for reason, task_ids in by_reason.items():
        names = list(dict.fromkeys(task_ids))
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        shown = ", ".join(map(repr, names[:MOST_NAMED]))
        tell(f"{len(task_ids)} of {total} ratings will not be taught: {reason}", f"See {shown}{more}.")


def table(teacher: Teacher) -> pd.DataFrame:
    """Each given rating, with its answer's probability before training and now, or why it was left out."""
    rows = [asdict(rated) for rated in teacher.given.values()]
    if rows and teacher.at_start:  # training has begun
        for row, lesson in zip(rows, teacher.progress(), strict=True):
            before, after = log_probability(lesson.before), log_probability(lesson.now)
            # A long answer's probability can round to 0, and then only the logarithm tells.
            row |= {"before": math.exp(before), "after": math.exp(after), "log_ratio": after - before}
    return pd.DataFrame(rows + [asdict(rated) for rated in teacher.left_out], columns=COLUMNS)


def verdict(report: pd.DataFrame) -> str:
    """That table, in a sentence."""
    parts = []
    for sign, rated, became in ((-1, "down", "less"), (1, "up", "more")):
        moves = report.loc[report["rating"] * sign > 0, "log_ratio"].dropna()
        if len(moves):
            parts.append(f"{(moves * sign > 0).sum()} of {len(moves)} answers rated {rated} became {became} likely")
    left_out = (report["left_out"] != "").sum()
    if left_out:
        parts.append(f"{left_out} of {len(report)} ratings were left out")
    unmoved = (report["rating"] * report["log_ratio"] < 0).any()
    advice = " For the rest, train for longer or at a higher learning rate." if unmoved else ""
    return f"Ratings: {'; '.join(parts) or 'none was taught'}.{advice}" if len(report) else ""
