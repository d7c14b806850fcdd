"""Judging the paper's claims from a study's results. Verdicts are computed, never typed."""

import math
import textwrap
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from cosmo.arms import PARENT
from cosmo.study.comparisons import effect
from cosmo.study.profile import BENCHMARKS
from cosmo.study.results import GROUP, Results, place
from cosmo.study.stats import Effect, verdict

CLAIMS = tomllib.loads(Path(__file__).with_name("paper.toml").read_text(encoding="utf-8"))
COLUMNS = [
    *("claim", "experiment", "start", "arm", "baseline", "paper", "estimate", "ci_low", "ci_high", "n", "verdict"),
    *("variant", "unit", "detectable", "curve_estimate", "curve_ci_low", "curve_ci_high", "reason"),
]
# Below either of these the method never got to act, and the verdict is `not testable`.
MIN_DREAM_EPISODES = 20  # that entered the Dream Queue, in the arm's mean run
MIN_BASELINE_FALL = 0.05  # of the baseline's hallucination rate, relative to its start


def judge(results: Results) -> pd.DataFrame:
    """claims.csv: a row for each claim, arm, group of runs and baseline."""
    rows = []
    for name, claim in CLAIMS.items():
        main, of_ablation = claim["baselines"][0], claim["baselines"][0] in PARENT
        common = {"claim": name, "arm": claim["arm"], "baseline": main, "paper": claim.get("figure"), "n": 0}
        pairs = [(claim["arm"], other) for other in claim["baselines"]] + [(a, main) for a in claim.get("also", ())]
        found = [
            common | dict(zip(GROUP, key, strict=True)) | _compare(results, runs, claim, arm, baseline)
            for arm, baseline in pairs
            for key, runs in results.groups()
            if {arm, baseline} <= set(runs["arm"])
        ]
        rows += found
        judged = {row["experiment"] for row in found if (row["arm"], row["baseline"]) == pairs[0]}
        for experiment in ("miniworld",) if of_ablation else BENCHMARKS:
            if experiment not in judged:
                lacking = f"The profile does not run both {claim['arm']} and {main} there."
                reason = results.not_run.get("ablations" if of_ablation else experiment, lacking)
                where = {"experiment": experiment, "start": "", "variant": ""}
                rows.append(common | where | {"verdict": "not run", "reason": reason})
    return pd.DataFrame(rows, columns=COLUMNS)


def _compare(results: Results, runs: pd.DataFrame, claim: dict[str, Any], arm: str, baseline: str) -> dict[str, Any]:
    row = effect(results, runs, arm, baseline, claim["metric"], claim.get("higher_is_better", False))
    row |= {"arm": arm, "baseline": baseline}
    if not row["n"]:
        return row | {"verdict": "not run", "reason": f"These runs do not measure {claim['metric']}."}
    if reason := _untestable(runs[runs["arm"] == arm], runs[runs["arm"] == baseline]):
        return row | {"verdict": "not testable", "reason": reason}
    measured = Effect(row["estimate"], row["ci_low"], row["ci_high"], row["n"])
    return row | {"verdict": verdict(measured, claim.get("figure")), "reason": ""}


def _untestable(ours: pd.DataFrame, theirs: pd.DataFrame) -> str:
    if (dreams := ours["dream_episodes"].mean()) < MIN_DREAM_EPISODES:
        arm = ours["arm"].iloc[0]
        return f"The Dream Queue of {arm} took {dreams:.1f} episodes in a mean run; {MIN_DREAM_EPISODES} are needed."
    before, after = theirs["start_hallucination_rate"].mean(), theirs["hallucination_rate"].mean()
    if after > before * (1 - MIN_BASELINE_FALL):
        return f"The baseline did not learn: its hallucination rate went from {before:.3f} to {after:.3f}."
    return ""


def signed(value: float | None, sign: str = "+") -> str:
    return "-" if value is None or not math.isfinite(value) else f"{value:{sign}.0%}"


def count(row: Any) -> str:
    return f"{row.n} {row.unit.removesuffix('s' * (row.n == 1))}" if row.n else "-"


def interval(row: Any) -> str:
    if not math.isfinite(row.ci_low + row.ci_high):
        return "unbounded" if row.n else "-"
    return f"{signed(row.ci_low)} to {signed(row.ci_high)}"


def readable(claims: pd.DataFrame) -> pd.DataFrame:
    """The claims table as people read it."""
    return pd.DataFrame(
        {
            "claim": row.claim,
            "where": place(row.experiment, row.start, row.variant),
            "arm": row.arm,
            "against": row.baseline,
            "paper": signed(row.paper, ""),
            "ours": signed(row.estimate),
            "95% interval": interval(row),
            "n": count(row),
            "verdict": row.verdict,
        }
        for row in claims.itertuples()
    )


def notes(claims: pd.DataFrame) -> list[str]:
    lines = []
    for row in claims.itertuples():
        where = place(row.experiment, row.start, row.variant)
        if row.reason:
            lines.append(f"{where}: {row.verdict}. {row.reason}")
        main = (row.arm, row.baseline) == (CLAIMS[row.claim]["arm"], CLAIMS[row.claim]["baselines"][0])
        if row.n == 1:
            lines.append("With n = 1 there is no interval, and no effect could have been detected.")
        elif main and row.verdict in ("inconclusive", "not testable"):
            size = f"an effect of {row.detectable:.0%} or more" if row.detectable < 1 else "no effect, however large"
            lines.append(f"{where}, {row.claim}: with n = {row.n}, it could have detected {size}.")
    lines.append("`ours` is the arm's relative improvement on the baseline: above zero is better.")
    if (claims["unit"] == "tasks").any():
        lines.append("Intervals over tasks leave out the variance between seeds.")
    return list(dict.fromkeys(lines))


def as_text(claims: pd.DataFrame) -> str:
    table = readable(claims)
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", *(textwrap.fill(note, 118, subsequent_indent="  ") for note in notes(claims))])
