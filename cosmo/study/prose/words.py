"""Names and single measurements, as a newcomer would read them."""

import math
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from cosmo.study import claims

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
SETTLED = ("reproduced", "smaller effect", "not reproduced", "inconclusive")  # the method was put to the test


def setting(row: Any) -> str:
    known = WORDS["settings"].get(f"{row.experiment}/{row.setting}")
    return f"{known['name']} {row.variant}".strip() if known else claims.where(row)


def setting_and_tasks(row: Any, table: pd.DataFrame) -> str:
    """The kind of task is named only where `table` has both."""
    return f"{setting(row)}, {row.tasks} tasks" if (table["tasks"] == "practised").any() else setting(row)


def settings(runs: pd.DataFrame) -> dict[str, str]:
    """What each setting of these runs is, and its size."""
    described = {}
    for _, own in runs.groupby(["experiment", "setting", "variant"], sort=False):
        row = next(own.itertuples())
        about = WORDS["settings"].get(f"{row.experiment}/{row.setting}", {}).get("about", "")
        seeds, programs = own["seed"].nunique(), own["executions"].max()
        described[setting(row)] = f"{about} Seeds: {seeds}. Programs graded in a run's training: {programs:,}.".strip()
    return described


def arms(names: Any) -> dict[str, str]:
    return {f"`{name}`": about for name, about in WORDS["arms"].items() if name in set(names)}


def change(improvement: float, better: str = "fewer", worse: str = "more") -> str:
    if not math.isfinite(improvement):
        return "no measurable change"
    size = f"{abs(improvement):.0%}"
    return size if size == "0%" else f"{size} {better if improvement > 0 else worse}"


def counted(improvement: float, things: str) -> str:
    """Such as '3% fewer failures'."""
    said = change(improvement)
    return f"{said} {things}" if said.endswith(("fewer", "more")) else f"{said.replace('0%', 'no change')} in {things}"


def _fall(claim: str, improvement: float) -> float:
    """For some claims it is a rise that is better."""
    return -improvement if claims.CLAIMS[claim].get("higher_is_better") else improvement


def interval(row: Any) -> str:
    if not math.isfinite(row.ci_low + row.ci_high):
        return "no interval can be given"
    return f"{change(_fall(row.claim, row.ci_low))} to {change(_fall(row.claim, row.ci_high))}"


def caveat(row: Any) -> str:
    """What to keep in mind beside a claim's verdict."""
    said = [row.reason] if row.reason else []
    if row.verdict not in SETTLED:
        return " ".join(said)
    if row.verdict == "inconclusive":
        said.append(f"These runs could have detected {claims.detected(row)}.")
    if math.isfinite(row.oracle):
        reach = "within reach" if row.within_reach else "out of reach even for that"
        said.append(f"Being shown the answers gave {change(row.oracle)}, so the paper's figure was {reach}.")
    elif math.isfinite(row.paper):
        said.append("These runs do not show that any method could reach the paper's figure.")
    elif row.verdict == "reproduced":
        said.append("With no figure to reach, any clear gain counts, even one that makes no program pass.")
    if row.feedback_helps is False:
        said.append("Seeing its error does not help this model, so fewer failed tries mean only a better model.")
    if row.unit == "tasks":
        said.append("The interval is over tasks, and leaves out the luck of the seed.")
    return " ".join(said)


def claim_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of claims.csv, each with its caveat."""
    return pd.DataFrame(
        {
            "Setting": setting_and_tasks(row, rows),
            "Measured": counted(_fall(row.claim, row.estimate), WORDS["claims"][row.claim][row.tasks]),
            "95% interval": f"{interval(row)} ({claims.count(row)})",
            "Verdict": row.verdict,
            "Keep in mind": caveat(row),
        }
        if row.n
        else {"Setting": setting(row), "Verdict": row.verdict, "Keep in mind": row.reason}
        for row in rows.itertuples()
    )


def main_rows(judged: pd.DataFrame, arm: str = "cosmocore") -> pd.DataFrame:
    """Each claim against its first baseline, which the verdicts rest on."""
    first = judged["claim"].map(lambda name: claims.CLAIMS[name]["baselines"][0])
    return judged[(judged["arm"] == arm) & (judged["baseline"] == first)].astype({"paper": float, "oracle": float})
