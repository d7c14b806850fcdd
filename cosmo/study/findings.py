"""A study's questions, answered in plain words from its comparisons."""

from typing import Any

import pandas as pd

from cosmo.study.claims import CLAIMS, count, interval, signed, where
from cosmo.study.questions import Question, Questions, usual_questions
from cosmo.study.results import GROUP

_TASKS = ("metric", "practised")  # a claim's measures, on new tasks and on practised ones


def findings(comparisons: pd.DataFrame, asked: Questions | None = None) -> list[str]:
    found = list(answers(comparisons, asked or usual_questions()).values())
    ablations = comparisons.query("question == 'ablation' and metric == 'hallucination_rate'")
    return [*found, _parts(ablations)] if len(ablations) else found


def answers(comparisons: pd.DataFrame, asked: Questions) -> dict[str, str]:
    """By the name of the question."""
    found = {}
    for name, question in asked.questions.items():
        rows = comparisons[comparisons["question"] == name]
        rows = rows[rows["start"].isin(question.starts)] if question.starts else rows
        if question.asks and len(rows) and question.reach_paper_against:
            found[name] = _reaches(question, rows, comparisons[comparisons["arm"] == "oracle"])
        elif question.asks and len(rows):
            found[name] = _is_better(question, rows)
    return found


def _is_better(question: Question, rows: pd.DataFrame) -> str:
    better = rows["finding"] == "better"
    answer = "Not in these runs"
    if better.any():
        answer = "Yes" if better.all() else "In part"
    tallies = [
        f"Against `{rival}`, `{arm}` is clearly better in {(own == 'better').sum()} of {len(own)} comparisons, "
        f"and clearly worse in {(own == 'worse').sum()}."
        for (arm, rival), own in rows.groupby(["arm", "baseline"], sort=False)["finding"]
    ]
    return f"{question.asks} {answer}. {' '.join(tallies)}"


def _reaches(question: Question, rows: pd.DataFrame, oracle: pd.DataFrame) -> str:
    """Where the study compares `oracle` with the same baseline, a figure that it misses is asked of no arm."""
    figures = {claim[tasks]: claim["figure"] for claim in CLAIMS.values() if "figure" in claim for tasks in _TASKS}
    baseline = question.reach_paper_against
    main, rivals = rows[rows["baseline"] == baseline], rows[rows["baseline"] != baseline]
    keys = [*GROUP, "metric", "baseline"]
    missed = oracle[oracle["estimate"] < oracle["metric"].map(figures)].set_index(keys).index
    out_of_reach = main.set_index(keys).index.isin(missed)
    main = main[~out_of_reach]
    reached = sum(row.estimate >= figures[row.metric] for row in main.itertuples())
    beaten = (rivals["finding"] == "better").sum()
    others = [f"`{rival}`" for _, rival in question.pairs if rival != baseline]
    is_met = 0 < len(main) == reached and beaten == len(rivals) and (len(rivals) or not others)
    answer = f"It reaches the paper's figure against `{baseline}` in {reached} of {len(main)} comparisons"
    if others:
        answer += f", and is clearly better than {' or '.join(others)} in {beaten} of {len(rivals)}"
    if out_of_reach.any():
        answer += f". In {out_of_reach.sum()} more, the positive control misses that figure too, and they do not count"
    return f"{question.asks} {'Yes' if is_met else 'No'}. {answer}."


def _parts(rows: pd.DataFrame) -> str:
    def named(own: pd.DataFrame, finding: str) -> str:
        clear = own[own["finding"] == finding]
        return ", ".join(f"`{row.arm}` ({signed(row.estimate)})" for row in clear.itertuples()) or "none"

    answers = [
        f"Of {len(own)} ablations of `{parent}`, clearly worse: {named(own, 'worse')}; "
        f"clearly better: {named(own, 'better')}."
        for parent, own in rows.groupby("baseline", sort=False)
    ]
    return f"Which part does the work on hallucinations? {' '.join(answers)}"


def readable(comparisons: pd.DataFrame) -> pd.DataFrame:
    def line(row: Any) -> dict[str, str]:
        return {
            "where": where(row),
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
