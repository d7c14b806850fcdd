"""Judging the paper's claims. Verdicts are computed, never typed: docs/results.md gives the rules."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from cosmo.arms import PARENT
from cosmo.study import words
from cosmo.study.comparisons import Group
from cosmo.study.plan import ABLATED
from cosmo.study.profile import BENCHMARKS
from cosmo.study.stats import MIN_SEEDS, Effect, verdict

CLAIMS = tomllib.loads(Path(__file__).with_name("paper.toml").read_text(encoding="utf-8"))
COLUMNS = [
    *("claim", "experiment", "start", "arm", "baseline", "paper", "estimate", "ci_low", "ci_high", "n", "verdict"),
    *("variant", "unit", "detectable", "curve_estimate", "curve_ci_low", "curve_ci_high", "reason"),
    *("setting", "tasks", "oracle", "within_reach", "feedback_helps", "learner"),
    *("queued_share", "dream_weight_share", "acted", "where", "why_unbounded"),
]
# Below either of these the method never got to act, and the verdict is `not testable`.
MIN_DREAM_EPISODES = 20  # that entered the Dream Queue, in the arm's mean run
MIN_BASELINE_FALL = 0.05  # of the baseline's hallucination rate, relative to its start, on new or practised tasks
# The method acted if its Dream Queue took at least this share of the failures, and had this share of the night's push.
ACTED_SHARE = 0.25
CLEAR_GAIN = 0.1  # from a real error, over each control


def judge(groups: list[Group], also_judged: list[str], not_run: dict[str, str]) -> pd.DataFrame:
    """A row for each claim, arm, baseline, group of runs and kind of task. `not_run` has reasons, by experiment."""
    rows = []
    for name, claim in CLAIMS.items():
        main = claim["baselines"][0]
        pairs = [(claim["arm"], baseline) for baseline in claim["baselines"]]
        pairs += [(arm, main) for arm in also_judged if "figure" in claim]
        found = [
            _judged(group, claim, arm, baseline, tasks)
            for arm, baseline in pairs
            for group in groups
            if group.has(arm, baseline)
            for tasks in _tasks(claim, group)
        ]
        tested = {row["experiment"] for row in found if (row["arm"], row["baseline"]) == pairs[0]}
        common = {"claim": name, "arm": claim["arm"], "baseline": main, "paper": claim.get("figure")}
        rows += [common | row for row in [*found, *_untested(claim, tested, not_run)]]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"paper": float, "oracle": float})


def main_rows(claims: pd.DataFrame, arm: str = "cosmocore") -> pd.DataFrame:
    """An arm against each claim's first baseline, which the verdicts rest on."""
    first = claims["claim"].map(lambda name: CLAIMS[name]["baselines"][0])
    return claims[(claims["arm"] == arm) & (claims["baseline"] == first)]


def measure(claim: dict[str, Any], tasks: str) -> str:
    """The column of `runs.csv` that a claim is judged by, on new or on practised tasks."""
    return claim["practised" if tasks == "practised" else "metric"]


def feedback_helps(runs: pd.DataFrame) -> bool:
    """Whether these runs of one arm, on average, fail fewer tries with the real error than in each control."""
    means = runs[["failed_repairs", "failed_resamples", "failed_wrong_feedback"]].mean().dropna()
    return bool((means.iloc[1:] * (1 - CLEAR_GAIN) > means.iloc[0]).all())


def starved_queue(group: Group, arm: str) -> str:
    """Why an arm that rests on its Dream Queue never got to act, or ''."""
    dreams = group.by_arm[arm]["dream_episodes"].mean()
    # `lucid` has a queue too, but it rehearses every task's pass whether or not that is empty.
    if group.record(arm).about.has_dream_queue and PARENT.get(arm, arm) != "lucid" and dreams < MIN_DREAM_EPISODES:
        return f"The Dream Queue of {arm} took {dreams:.1f} episodes in a mean run; {MIN_DREAM_EPISODES} are needed."
    return ""


def queue_at_work(runs: pd.DataFrame) -> dict[str, Any]:
    """The two mean shares of these runs of one arm, and whether it `acted`. Older runs did not record them."""
    shares = runs[["queued_share", "dream_weight_share"]].mean()
    if pd.isna(shares["queued_share"]):
        return {}
    return {**shares, "acted": bool((shares >= ACTED_SHARE).all())}


def _untested(claim: dict[str, Any], tested: set[str], not_run: dict[str, str]) -> Iterator[dict[str, Any]]:
    """A row for each place where the paper makes the claim and these results do not test it."""
    main = claim["baselines"][0]
    tables = {ABLATED: "ablations"} if main in PARENT else {name: name for name in BENCHMARKS}
    for experiment, table in tables.items():
        if experiment not in tested:
            reason = not_run.get(table, f"The profile does not run both {claim['arm']} and {main} there.")
            place = {"experiment": experiment, "start": "", "variant": "", "setting": "", "tasks": "new"}
            yield place | {"where": words.setting(experiment), "n": 0, "verdict": "not run", "reason": reason}


def _tasks(claim: dict[str, Any], group: Group) -> list[str]:
    """New and practised tasks are judged apart, and never merged."""
    return ["new", "practised"] if "practised" in claim and group.runs[claim["practised"]].notna().any() else ["new"]


def _judged(group: Group, claim: dict[str, Any], arm: str, baseline: str, tasks: str) -> dict[str, Any]:
    metric, main = measure(claim, tasks), claim["baselines"][0]
    row = group.effect(arm, baseline, metric, claim.get("higher_is_better", False))
    row["tasks"] = tasks
    if "figure" in claim and group.has("oracle", main):
        reach = group.effect("oracle", main, metric)["estimate"]
        row |= {"oracle": reach, "within_reach": bool(reach >= claim["figure"])}
    if not row["n"]:
        return row | {"verdict": "not run", "reason": f"These runs do not measure {metric}."}
    if arm == claim["arm"]:
        row |= queue_at_work(group.by_arm[arm])
    if metric == "failed_repairs":
        row["feedback_helps"] = feedback_helps(group.by_arm[baseline])
    reason = (
        starved_queue(group, arm) or _idle_prune_bin(group, arm, baseline) or _flat_baseline(group.by_arm[baseline])
    )
    if reason:
        return row | {"verdict": "not testable", "reason": reason}
    if row["unit"] == "seeds" and row["n"] < MIN_SEEDS:
        return row | {"verdict": "inconclusive", "reason": f"A verdict needs {MIN_SEEDS} seeds or more."}
    measured = Effect(row["estimate"], row["ci_low"], row["ci_high"], row["n"])
    return row | {"verdict": verdict(measured, claim.get("figure")), "reason": ""}


def _idle_prune_bin(group: Group, arm: str, baseline: str) -> str:
    if baseline == "no-pruning" and not group.by_arm[arm]["pruned_episodes"].any():
        return f"The Prune Bin of {arm} took nothing, so doing without it changes nothing."
    return ""


def _flat_baseline(runs: pd.DataFrame) -> str:
    before, after = runs["start_hallucination_rate"].mean(), runs["hallucination_rate"].mean()
    practised = runs["practised_rate"].mean() <= runs["start_practised_rate"].mean() * (1 - MIN_BASELINE_FALL)
    if after > before * (1 - MIN_BASELINE_FALL) and not practised:
        return f"The baseline did not learn: its hallucination rate went from {before:.3f} to {after:.3f}."
    return ""
