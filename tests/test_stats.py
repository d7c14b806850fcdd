import math
from dataclasses import astuple
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cosmo.errors import CosmoError
from cosmo.run.metrics import calibration_error, pass_at_k
from cosmo.study.stats import Effect, detectable, improvement, margin, verdict


def coverage(draw, truth):
    rng = np.random.default_rng(0)
    return np.mean([e.low <= truth <= e.high for e in (improvement(*draw(rng)) for _ in range(1500))])


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_coverage_over_seeds(seeds):
    def draw(rng):
        luck = rng.lognormal(0, 0.15, seeds)  # shared by a seed's arms
        return [rng.binomial(600, rate * luck * rng.lognormal(0, 0.1, seeds)) / 600 for rate in (0.2, 0.3)]

    assert 0.93 <= coverage(draw, 1 / 3) <= 0.97


@pytest.mark.parametrize("tasks", [8, 60, 164])
def test_coverage_over_tasks(tasks):
    def draw(rng):
        failing = rng.beta(3, 0.6, tasks)
        return [rng.binomial(2, failing * factor) / 2 for factor in (0.9, 1)]

    assert coverage(draw, 0.1) >= 0.93


def test_signs_and_too_little_data():
    assert improvement([1, 2], [4, 2]).estimate == 0.5
    assert improvement([1, 2], [4, 2], higher_is_better=True).estimate == -0.5
    for arm, baseline in (([1], [2]), ([1, 1, 1], [1, 1, 1]), ([0, 0], [0, 0]), ([], [])):
        assert verdict(improvement(arm, baseline), 0.48) == "inconclusive"


@pytest.mark.parametrize(
    ("arm", "baseline", "estimate", "why"),
    [
        ([0.1, 0.5, 0.3], [0.1, 0.5, 0.1 + 0.2], 0, "equal in every pair"),
        ([0, 0, 0], [0, 0, 0], 0, "equal in every pair"),
        ([1, 0, 0], [0, 0, 0], math.nan, "the baseline is 0"),
        ([1], [2], 0.5, "one pair"),
        ([1, 2, 3], [2, 4, 6], 0.5, "the same change in every pair"),
        ([1, 1, 1], [0, 0, 3], 0, "the baseline may be 0"),
        ([1, 1, 1], [1.9, 2, 2.1], 0.5, ""),
    ],
)
def test_an_effect_with_no_interval_says_why(arm, baseline, estimate, why):
    effect = improvement(arm, baseline)
    assert (effect.estimate, effect.why_unbounded) == (pytest.approx(estimate, nan_ok=True), why)
    assert math.isfinite(effect.low) == math.isfinite(effect.high) == (not why)


@pytest.mark.parametrize(
    ("estimate", "low", "high", "paper", "expected"),
    [
        (0.40, 0.30, 0.50, 0.48, "reproduced"),
        (0.70, 0.60, 0.80, 0.48, "reproduced"),
        (0.10, 0.01, 0.20, None, "reproduced"),
        (0.30, 0.05, 0.55, 0.48, "smaller effect"),
        (0.40, 0.35, 0.45, 0.48, "smaller effect"),
        (0.10, 0.00, 0.20, 0.48, "not reproduced"),
        (-0.2, -0.3, -0.1, None, "not reproduced"),
        (0.10, -0.1, 0.20, None, "inconclusive"),
        (0.30, -0.1, 0.60, 0.48, "inconclusive"),
        (0.50, -math.inf, math.inf, 0.48, "inconclusive"),
    ],
)
def test_verdicts(estimate, low, high, paper, expected):
    assert verdict(Effect(estimate, low, high, 3), paper) == expected


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.integers(1, 8))
def test_pass_at_k_is_the_share_of_subsets_with_a_pass(passes, k):
    if k > len(passes):
        with pytest.raises(CosmoError):
            pass_at_k(len(passes), sum(passes), k)
    else:
        assert pass_at_k(len(passes), sum(passes), k) == pytest.approx(np.mean([*map(any, combinations(passes, k))]))


def test_calibration():
    assert calibration_error([0.5, 0.5, 1.0, 0.0], [True, False, True, False]) == 0
    assert calibration_error([0.95, 0.95, 0.05, 0.05], [False, False, True, True]) == pytest.approx(0.95)


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_the_detectable_effect_has_its_power_even_with_few_seeds(seeds):
    """The pairs' spread is 0.02 of the baseline, in the sample that is measured and in the studies drawn after it."""
    noise = np.random.default_rng(0).normal(0, 0.02, (20_000, seeds))
    unit = (noise[0] - noise[0].mean()) / noise[0].std(ddof=1)
    size = detectable(1 + 0.02 * unit, np.ones(seeds))
    clear = stats.ttest_1samp(size + noise, 0, axis=1, alternative="greater").pvalue < 0.025
    assert clear.mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("seeds", [5, 10])
def test_the_detectable_effect_is_found_four_times_in_five(seeds):
    rng = np.random.default_rng(0)

    def draw(effect):
        return [0.5 * (1 - effect) + rng.normal(0, 0.02, seeds), 0.5 + rng.normal(0, 0.02, seeds)]

    size = np.mean([detectable(*draw(0)) for _ in range(300)])
    assert 0.72 < np.mean([improvement(*draw(size)).low > 0 for _ in range(800)]) < 0.88
    assert detectable([1] * 60, [1] * 60) == pytest.approx(8 / 60, abs=0.01)


PAIRS = st.lists(st.tuples(st.integers(0, 100), st.integers(1, 100)), min_size=2, max_size=10)


@given(PAIRS)
def test_a_bounded_intervals_ends_are_where_a_paired_t_test_turns(pairs):
    """Fieller's interval is the ratios r at which arm - r * baseline cannot be told from zero."""
    arm, baseline = np.array(pairs, float).T
    effect = improvement(arm, baseline)
    assert effect.low <= effect.estimate + 1e-9 and effect.estimate <= effect.high + 1e-9
    for end in (effect.low, effect.high):
        if math.isfinite(end) and end != 1:  # no improvement exceeds 100%, so it is cut there
            assert stats.ttest_1samp(arm - (1 - end) * baseline, 0).pvalue == pytest.approx(0.05, abs=1e-4)


@given(PAIRS, st.sampled_from([0.01, 7.0]))
def test_an_effect_does_not_depend_on_the_unit_or_the_order(pairs, unit):
    arm, baseline = np.array(pairs, float).T
    same = improvement(unit * arm[::-1], unit * baseline[::-1])
    *numbers, why_unbounded = astuple(improvement(arm, baseline))
    assert astuple(same) == (*(pytest.approx(number, rel=1e-5, abs=1e-6) for number in numbers), why_unbounded)


@pytest.mark.parametrize(("truth", "wrong"), [(0.0, ("reproduced", "smaller effect")), (0.48, ("not reproduced",))])
def test_a_wrong_verdict_is_rare_even_with_three_seeds(truth, wrong):
    rng = np.random.default_rng(0)
    draws = ((0.5 * (1 - truth) + rng.normal(0, 0.05, 3), 0.5 + rng.normal(0, 0.05, 3)) for _ in range(1500))
    assert np.mean([verdict(improvement(*draw), 0.48) in wrong for draw in draws]) < 0.035


@given(st.lists(st.integers(0, 100), min_size=3, max_size=12, unique=True))
def test_the_margin_is_students(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert margin(values) == pytest.approx((high - low) / 2) and math.isnan(margin(values[:2]))
