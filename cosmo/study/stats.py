"""Effects, intervals and verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, stats

LEVEL, POWER = 0.95, 0.8
MIN_SEEDS = 3  # two that happen to agree give a narrow interval, which nobody should trust
EQUAL = "equal in every pair"


@dataclass(frozen=True)
class Effect:
    """A relative improvement. An end of the interval is infinite where the data do not bound it."""

    estimate: float
    low: float
    high: float
    n: int
    why_unbounded: str = ""


def improvement(arm: Sequence[float], baseline: Sequence[float], higher_is_better: bool = False) -> Effect:
    """1 - mean(arm) / mean(baseline) for paired values, or its negative, with Fieller's interval for a ratio.

    A bootstrap of three to ten pairs covers far less often than it says. This one is exact for normal pairs.
    """
    x, y, n = np.asarray(arm, float), np.asarray(baseline, float), len(arm)
    if n and np.abs(x - y).max() < 1e-12:
        return Effect(0.0, -math.inf, math.inf, n, EQUAL)
    if not n or y.mean() == 0:
        return Effect(math.nan, -math.inf, math.inf, n, "the baseline is 0" if n else "no pairs")
    ratio, low, high = x.mean() / y.mean(), -math.inf, math.inf
    why = "one pair" if n == 1 else "the same change in every pair"
    if n > 1 and np.ptp(x - ratio * y) > 1e-12:  # pairs that all agree say nothing about their spread
        (xx, xy), (_, yy) = np.cov(x, y) * _t(n - 1) ** 2 / n
        a, b, c = y.mean() ** 2 - yy, x.mean() * y.mean() - xy, x.mean() ** 2 - xx
        why = "" if a > 0 else "the baseline may be 0"
        if a > 0:
            root = math.sqrt(max(0.0, b * b - a * c))
            low, high = max(0.0, (b - root) / a), (b + root) / a  # no metric is negative
    gains = (ratio - 1, low - 1, high - 1) if higher_is_better else (1 - ratio, 1 - high, 1 - low)
    return Effect(*gains, n, why)


def detectable(arm: Sequence[float], baseline: Sequence[float]) -> float:
    """The least relative improvement whose interval would clear zero four times in five, at this n and spread."""
    x, y, n = np.asarray(arm, float), np.asarray(baseline, float), len(arm)
    if n < 2 or y.mean() == 0:
        return math.nan
    reach = _reach(n - 1)
    spread = np.std(x - y * x.mean() / y.mean(), ddof=1) / y.mean()
    # Where every pair agrees, as when all tasks fail: solving k of them would give a t of about the root of k.
    return reach * spread / math.sqrt(n) if spread > 1e-12 else reach**2 / n


def margin(values: Sequence[float]) -> float:
    """Half the width of the 95% interval of a mean. With two values it is too wide to be worth drawing."""
    n = len(values)
    return _t(n - 1) * np.std(values, ddof=1) / math.sqrt(n) if n > 2 else math.nan


@cache
def _t(degrees: int) -> float:
    return stats.t.ppf((1 + LEVEL) / 2, degrees)


@cache
def _reach(degrees: int) -> float:
    """How many standard errors an effect must span. With a true effect, the t statistic is noncentral."""
    return optimize.brentq(lambda shift: stats.nct.sf(_t(degrees), degrees, shift) - POWER, 0, 2 * _t(degrees))


def verdict(effect: Effect, paper: float | None) -> str:
    if effect.low > 0:
        reaches = paper is None or (effect.high >= paper and effect.estimate >= 0.75 * paper)
        return "reproduced" if reaches else "smaller effect"
    return "not reproduced" if effect.high < (paper or 0.0) else "inconclusive"
