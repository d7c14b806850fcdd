"""The passages that the report and the notebooks share, as HTML."""

from collections.abc import Collection

import pandas as pd

from cosmo.study.claims import CLAIMS
from cosmo.study.comparisons import compare_arms
from cosmo.study.findings import answers
from cosmo.study.prose import markup, words
from cosmo.study.prose.observations import OBSERVATIONS
from cosmo.study.prose.words import WORDS
from cosmo.study.results import Results


def what_was_run(results: Results, arms: Collection[str]) -> str:
    if not results.records:
        return markup.bullets(f"{name}: not run. {reason}" for name, reason in results.not_run.items())
    return "\n".join(
        [
            markup.paragraph(f"The study `{results.label}` has {len(results.runs)} runs here, in these settings:"),
            markup.terms(words.settings(results.runs)),
            markup.paragraph("It compares these arms, or ways of choosing what to replay:"),
            markup.terms(words.arms(arms)),
        ]
    )


def verdicts(judged: pd.DataFrame, arm: str = "cosmocore") -> str:
    """A table for each claim, and then what the verdicts in them mean."""
    rows, parts = words.main_rows(judged, arm), []
    for name, own in rows.groupby("claim", sort=False):
        claim = CLAIMS[name]
        figure = f"The paper reports {claim['figure']:.0%}." if "figure" in claim else "The paper gives no figure."
        parts.append(f"<h4>{markup.text(WORDS['claims'][name]['title'])}</h4>")
        parts.append(markup.paragraph(f"{figure} We compare `{arm}` with `{claim['baselines'][0]}`."))
        parts.append(markup.table(words.claim_table(own)))
    used = {name.capitalize(): meaning for name, meaning in WORDS["verdicts"].items() if name in set(rows["verdict"])}
    return "\n".join([*parts, markup.terms(used)]) if used else "\n".join(parts)


def what_to_see(name: str, results: Results) -> str:
    return markup.bullets(OBSERVATIONS[name](results)) if name in OBSERVATIONS else ""


def questions(results: Results, about_own_arm: bool) -> str:
    """The study's own questions, either those about an arm of ours or the others."""
    asked, ours = results.questions.questions, results.questions.also_judged
    found = answers(compare_arms(results), results.questions)
    chosen = [name for name in found if any(arm in ours for arm, _ in asked[name].pairs) == about_own_arm]
    return "\n".join(markup.paragraph(found[name]) for name in chosen)
