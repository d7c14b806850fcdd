"""Judging the paper's claims from a study's results. Verdicts are computed, never typed."""

import math
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from cosmo.arms import PARENT
from cosmo.study.comparisons import CLEAR_GAIN, effect, feedback_helps
from cosmo.study.plan import ABLATED
from cosmo.study.profile import BENCHMARKS
from cosmo.study.results import GROUP, Results, place
from cosmo.study.stats import MIN_SEEDS, Effect, verdict

CLAIMS = tomllib.loads(Path(__file__).with_name("paper.toml").read_text(encoding="utf-8"))
COLUMNS = [
    *("claim", "experiment", "start", "arm", "baseline", "paper", "estimate", "ci_low", "ci_high", "n", "verdict"),
    *("variant", "unit", "detectable", "curve_estimate", "curve_ci_low", "curve_ci_high", "reason"),
    *("setting", "tasks", "oracle", "within_reach", "feedback_helps"),
]
# Below either of these the method never got to act, and the verdict is `not testable`.
MIN_DREAM_EPISODES = 20  # that entered the Dream Queue, in the arm's mean run
MIN_BASELINE_FALL = 0.05  # of the baseline's hallucination rate, relative to its start, on new or practised tasks


def judge(results: Results) -> pd.DataFrame:
    """claims.csv: a row for each claim, arm, group of runs and baseline."""
    rows, groups = [], results.groups()
    for name, claim in CLAIMS.items():
        main = claim["baselines"][0]
        pairs = [(claim["arm"], baseline) for baseline in claim["baselines"]]
        if "figure" in claim:
            pairs += [(arm, main) for arm in results.questions.also_judged]
        found = [
            dict(zip(GROUP, key, strict=True)) | _compare(results, runs, claim, arm, baseline, tasks)
            for arm, baseline in pairs
            for key, runs in groups
            if {arm, baseline} <= set(runs["arm"])
            for tasks in _tasks(claim, runs)
        ]
        judged = {row["experiment"] for row in found if (row["arm"], row["baseline"]) == pairs[0]}
        common = {"claim": name, "arm": claim["arm"], "baseline": main, "paper": claim.get("figure"), "n": 0}
        common["tasks"] = "new"
        rows += [common | row for row in [*found, *_not_run(results, claim, judged)]]
    return pd.DataFrame(rows, columns=COLUMNS)


def _not_run(results: Results, claim: dict[str, Any], judged: set[str]) -> Iterator[dict[str, Any]]:
    """A row for each place where the paper makes the claim and these results do not test it."""
    main = claim["baselines"][0]
    tables = {ABLATED: "ablations"} if main in PARENT else {name: name for name in BENCHMARKS}
    for experiment, table in tables.items():
        if experiment not in judged:
            reason = results.not_run.get(table, f"The profile does not run both {claim['arm']} and {main} there.")
            yield dict.fromkeys(GROUP, "") | {"experiment": experiment, "verdict": "not run", "reason": reason}


def _tasks(claim: dict[str, Any], runs: pd.DataFrame) -> list[str]:
    """New and practised tasks are judged apart, and never merged."""
    return ["new", "practised"] if "practised" in claim and runs[claim["practised"]].notna().any() else ["new"]


def _compare(
    results: Results, runs: pd.DataFrame, claim: dict[str, Any], arm: str, baseline: str, tasks: str
) -> dict[str, Any]:
    metric = claim["practised"] if tasks == "practised" else claim["metric"]
    row = effect(results, runs, arm, baseline, metric, claim.get("higher_is_better", False))
    row |= {"arm": arm, "baseline": baseline, "tasks": tasks}
    main = claim["baselines"][0]
    if "figure" in claim and {"oracle", main} <= set(runs["arm"]):
        reach = effect(results, runs, "oracle", main, metric)["estimate"]
        row |= {"oracle": reach, "within_reach": bool(reach >= claim["figure"])}
    if not row["n"]:
        return row | {"verdict": "not run", "reason": f"These runs do not measure {metric}."}
    if metric == "failed_repairs":
        row["feedback_helps"] = feedback_helps(runs[runs["arm"] == baseline])
    reason = _untestable(results, runs[runs["arm"] == arm], runs[runs["arm"] == baseline])
    if reason:
        return row | {"verdict": "not testable", "reason": reason}
    if row["unit"] == "seeds" and row["n"] < MIN_SEEDS:
        return row | {"verdict": "inconclusive", "reason": f"A verdict needs {MIN_SEEDS} seeds or more."}
    measured = Effect(row["estimate"], row["ci_low"], row["ci_high"], row["n"])
    return row | {"verdict": verdict(measured, claim.get("figure")), "reason": ""}


def _untestable(results: Results, ours: pd.DataFrame, theirs: pd.DataFrame) -> str:
    record, dreams = results.records[ours["run"].iloc[0]], ours["dream_episodes"].mean()
    if record.about.has_dream_queue and dreams < MIN_DREAM_EPISODES:
        arm = record.settings.arm
        return f"The Dream Queue of {arm} took {dreams:.1f} episodes in a mean run; {MIN_DREAM_EPISODES} are needed."
    before, after = theirs["start_hallucination_rate"].mean(), theirs["hallucination_rate"].mean()
    practised = theirs["practised_rate"].mean() <= theirs["start_practised_rate"].mean() * (1 - MIN_BASELINE_FALL)
    if after > before * (1 - MIN_BASELINE_FALL) and not practised:
        return f"The baseline did not learn: its hallucination rate went from {before:.3f} to {after:.3f}."
    return ""


def where(row: Any) -> str:
    return place(*(getattr(row, name) for name in GROUP))


def signed(value: float | None, sign: str = "+") -> str:
    return "-" if value is None or not math.isfinite(value) else f"{value:{sign}.0%}"


def count(row: Any) -> str:
    if row.n == 1:
        return f"1 {row.unit.removesuffix('s')}"
    return f"{row.n} {row.unit}" if row.n else "-"


def interval(row: Any) -> str:
    if not math.isfinite(row.ci_low + row.ci_high):
        return "unbounded" if row.n else "-"
    return f"{signed(row.ci_low)} to {signed(row.ci_high)}"


def readable(claims: pd.DataFrame) -> pd.DataFrame:
    """The claims table as people read it."""
    table = pd.DataFrame(
        {
            "claim": row.claim,
            "where": where(row),
            "tasks": row.tasks,
            "arm": row.arm,
            "against": row.baseline,
            "paper": signed(row.paper, ""),
            "ours": signed(row.estimate),
            "95% interval": interval(row),
            "n": count(row),
            "verdict": row.verdict,
            "oracle": signed(row.oracle),
        }
        for row in claims.itertuples()
    )
    unused = {"tasks": (claims["tasks"] == "new").all(), "oracle": claims["oracle"].isna().all()}
    return table.drop(columns=[name for name in unused if unused[name]], errors="ignore")


def detected(row: Any) -> str:
    return f"an effect of {row.detectable:.0%} or more" if row.detectable < 1 else "no effect, however large"


def notes(claims: pd.DataFrame) -> list[str]:
    lines = []
    for row in claims.itertuples():
        if row.reason:
            lines.append(f"{where(row)}: {row.verdict}. {row.reason}")
        main = (row.arm, row.baseline) == (CLAIMS[row.claim]["arm"], CLAIMS[row.claim]["baselines"][0])
        if row.n == 1:
            lines.append("With n = 1 there is no interval, and no effect could have been detected.")
        elif main and row.verdict in ("inconclusive", "not testable"):
            claim = f"{row.claim} on practised tasks" if row.tasks == "practised" else row.claim
            lines.append(f"{where(row)}, {claim}: with n = {row.n}, it could have detected {detected(row)}.")
    unaided = dict.fromkeys(map(where, claims[claims["feedback_helps"].eq(False)].itertuples()))
    if unaided:
        lines.append(
            f"On {'; '.join(unaided)}, the baseline does not fail even {CLEAR_GAIN:.0%} fewer tries with its real "
            "error than in each control. There self_correction on new tasks measures a better policy, not a use of "
            "feedback."
        )
    lines.append("`ours` is the arm's relative improvement on the baseline: above zero is better.")
    lines.append("Every figure here is of programs sampled at temperature 1. None is greedy.")
    if claims["oracle"].notna().any():
        lines.append("`oracle` is the improvement from replaying the right answers: it shows how much room there was.")
    if (claims["unit"] == "tasks").any():
        lines.append("Intervals over tasks leave out the variance between seeds.")
    return list(dict.fromkeys(lines))


def as_text(claims: pd.DataFrame) -> str:
    wrapped = [textwrap.fill(note, 118, subsequent_indent="  ") for note in notes(claims)]
    return "\n".join([readable(claims).to_markdown(index=False, tablefmt="plain", disable_numparse=True), "", *wrapped])
