"""Answers in plain words, computed from the comparisons."""

from typing import Any

import pandas as pd

from cosmo.study.claims import CLAIMS, count, interval, signed
from cosmo.study.results import place


def findings(comparisons: pd.DataFrame) -> list[str]:
    tiny = comparisons[comparisons["start"] != "pretrained"]
    affect, target, ablation = (tiny[tiny["question"] == name] for name in ("affect", "target", "ablation"))
    return [text for text in (_affect(affect), _target(target), _parts(ablation)) if text]


def _affect(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    better = rows["finding"] == "better"
    answer = "Yes" if better.all() else "In part" if better.any() else "None that these runs show"
    tallies = [
        f"Against `{rival}`, `cosmocore` is clearly better in {(own == 'better').sum()} of {len(own)} comparisons, "
        f"and clearly worse in {(own == 'worse').sum()}."
        for rival, own in rows.groupby("baseline", sort=False)["finding"]
    ]
    return f"On the tiny starts, any fewer hallucinations or failed repairs from affect? {answer}. {' '.join(tallies)}"


def _target(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    figures = {claim["metric"]: claim["figure"] for claim in CLAIMS.values() if "figure" in claim}
    against_uniform, rivals = rows.query("baseline == 'uniform'"), rows.query("baseline != 'uniform'")
    reached = sum(row.estimate >= figures[row.metric] for row in against_uniform.itertuples())
    beaten = (rivals["finding"] == "better").sum()
    answer = "Yes" if len(rivals) and reached + beaten == len(rows) else "No"
    return (
        f"Does `cosmocore-plus` meet its target? {answer}. On the tiny starts it reaches the paper's figure against "
        f"`uniform` in {reached} of {len(against_uniform)} comparisons, and is clearly better than `success` or "
        f"`uniform-nonzero` in {beaten} of {len(rivals)}."
    )


def _parts(rows: pd.DataFrame) -> str:
    def named(own: pd.DataFrame, finding: str) -> str:
        clear = own[own["finding"] == finding]
        return ", ".join(f"`{row.arm}` ({signed(row.estimate)})" for row in clear.itertuples()) or "none"

    answers = [
        f"Of {len(own)} ablations of `{parent}`, clearly worse: {named(own, 'worse')}; "
        f"clearly better: {named(own, 'better')}."
        for parent, own in rows.query("metric == 'hallucination_rate'").groupby("baseline", sort=False)
    ]
    return f"Which part does the work on hallucinations? {' '.join(answers)}" if answers else ""


def readable(comparisons: pd.DataFrame) -> pd.DataFrame:
    def line(row: Any) -> dict[str, str]:
        return {
            "where": place(row.experiment, row.start, row.variant),
            "arm": row.arm,
            "against": row.baseline,
            "metric": row.metric,
            "improvement": signed(row.estimate),
            "95% interval": interval(row),
            "along the curve": signed(row.curve_estimate),
            "n": count(row),
            "finding": row.finding,
        }

    return pd.DataFrame(map(line, comparisons.itertuples()))
