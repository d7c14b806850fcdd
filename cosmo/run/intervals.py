"""95% intervals over tasks, for one file of samples or the difference between two. A study's are in study/stats.py.

Each is Student's interval for a mean, after a few made-up tasks with extreme scores are added. Without them, ten tasks
that all fail would give an interval of no width. The counts are those of Agresti and Coull, and of Bonett and Price.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean, stdev

from cosmo.tasks.finishing import parse_id

MADE_UP_PAIRS = ((1.0, 0.0), (0.0, 1.0))  # two scores of one task


def rate_interval(scores: Mapping[str, float]) -> tuple[float, float]:
    """For the mean of each task's score, from 0 to 1."""
    return _interval(scores, made_up=[0, 0, 1, 1])


def difference_interval(differences: Mapping[str, float]) -> tuple[float, float]:
    """For the mean of each task's difference between two such scores."""
    return _interval(differences, made_up=[second - first for first, second in MADE_UP_PAIRS])


def _interval(scores: Mapping[str, float], made_up: list[float]) -> tuple[float, float]:
    from scipy.special import stdtrit  # scipy.stats takes longer to import than a small file takes to grade

    values = by_problem(scores) + made_up
    margin = float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / math.sqrt(len(values))
    return max(min(made_up), fmean(values) - margin), min(max(made_up), fmean(values) + margin)


def by_problem(scores: Mapping[str, float]) -> list[float]:
    """A problem's endings are alike, so they give one value. It is weighted so that the mean stays that of tasks."""
    mean = fmean(scores.values())
    excess: dict[str, float] = defaultdict(float)
    for task_id, score in scores.items():
        excess[parse_id(task_id)[0]] += score - mean
    tasks_per_problem = len(scores) / len(excess)
    return [mean + own / tasks_per_problem for own in excess.values()]
