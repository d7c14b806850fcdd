"""A study in a few plain sentences: what was run, what it found, and how that compares with the published one."""

import math
from typing import Any

import pandas as pd

from cosmo.study import claims
from cosmo.study.prose.words import change, counted
from cosmo.study.results import Results, published_beside

_MEANING = {
    "reproduced": "That reproduces the paper's figure.",
    "smaller effect": "That is a real gain, but smaller than the paper's.",
    "not reproduced": "That does not reproduce the paper's figure.",
    "inconclusive": "That is inconclusive.",
}


def summary(results: Results, judged: pd.DataFrame) -> list[str]:
    """A paragraph each. They are about the paper's main claim; the table has the others."""
    runs, paper = results.runs, claims.CLAIMS["hallucination"]
    if runs.empty:
        return ["Nothing was run."]
    places = "; ".join(dict.fromkeys(claims.where(row) for row in runs.itertuples()))
    paragraphs = [
        f"What was run: {len(runs)} training runs of {', '.join(runs['arm'].unique())}, on: {places}.",
        f"The paper reports {paper['figure']:.0%} fewer failing programs from its method (cosmocore). Here it is "
        "compared with replaying at random (uniform), on new tasks and, where measured, on those that it practised.",
        *dict.fromkeys(map(_found, _main_rows(judged).itertuples())),  # `not testable` is said once
    ]
    if (runs["setting"] == "finish").any():
        paragraphs.insert(1, '"Last lines" means that the model was given most of each solution, and wrote its end.')
    if (_main_rows(judged)["unit"] == "tasks").any():
        paragraphs.append(
            "An interval over tasks leaves out the luck of the seed, so another seed may fall outside it."
        )
    for published in published_beside(results):
        paragraphs += _published(published)
    return paragraphs


def _main_rows(judged: pd.DataFrame) -> pd.DataFrame:
    return judged.query("claim == 'hallucination' and arm == 'cosmocore' and baseline == 'uniform'")


def _found(row: Any) -> str:
    if row.verdict not in _MEANING:
        return f"- {claims.where(row)}: {row.verdict}. {row.reason}"
    text = f"- {claims.where(row)}, {row.tasks} tasks: {counted(row.estimate, 'failures')}"
    if math.isfinite(row.ci_low + row.ci_high):
        text += f" (95% interval, over {claims.count(row)}: {change(row.ci_low)} to {change(row.ci_high)})"
    text += f". {_MEANING[row.verdict]}"
    if row.verdict == "inconclusive":
        text += f" A study this small could have detected {claims.detected(row)}."
    if math.isfinite(row.oracle):
        reach = "within reach" if row.within_reach else "out of reach even so"
        text += f" Replaying the right answers (oracle) gave {change(row.oracle)}, so the paper's figure was {reach}."
    return text


def _published(published: Results) -> list[str]:
    rows = _main_rows(claims.judge(published))
    settled = rows[rows["verdict"].isin(list(_MEANING))]
    if settled.empty:
        return []
    found = "; ".join(
        f"{claims.where(row)}, {row.tasks} tasks, {change(row.estimate)} ({row.verdict})"
        for row in settled.itertuples()
    )
    text = f"The published study ({published.label}), of {len(published.runs)} runs, found: {found}."
    untested = ", ".join(claims.where(row) for row in rows.query("verdict == 'not testable'").itertuples())
    return [f"{text} It could not test: {untested}." if untested else text]
