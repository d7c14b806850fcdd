"""A study's tables, and how each is written so that text stays text."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from cosmo.arms import PARENT
from cosmo.store.files import write_text
from cosmo.study import claims, findings
from cosmo.study.results import Results, place
from cosmo.study.stats import margin

NAMES = ("claims", "main_results", "comparisons", "ablations", "learning", "method", "spark")
_SCORES = ["hallucination_rate", "pass_at_1", "pass_at_k", "failed_repairs", "failed_resamples"]
_NEWER_SCORES = ["failed_wrong_feedback", "practised_rate", "visits_to_fix", "repeated_failures"]
_NEWER_SCORES += ["start_whole_pass_at_1", "whole_pass_at_1"]
_LEARNING = ["hallucination_area", "executions_to_halve", "entropy", "distinct_unsolved", "calibration_error"]
_METHOD = ["buffer_size", "zero_gradient_share", "replay_ratio", "replay_weight", "tagger_accuracy"]
_METHOD += ["blind_tagger_accuracy", "trainer_seconds"]


def tables(results: Results, judged: pd.DataFrame, compared: pd.DataFrame) -> dict[str, tuple[str, pd.DataFrame]]:
    """A caption and a table for each of NAMES."""
    spread = "Means over seeds, ± the 95% margin where there are three or more"
    sampled = "sampled at temperature 1"
    greedy = f"pass_at_1 is greedy, and the rest are {sampled}"
    ablation = compared["question"] == "ablation"
    scores = _SCORES + [name for name in _NEWER_SCORES if results.runs[name].notna().any()]
    made = [
        ("The paper's claims", claims.readable(judged)),
        (f"Scores on new tasks, and on practised ones where named. {greedy}. {spread}", _means(results, scores)),
        (f"Other comparisons, of programs {sampled}", findings.readable(compared[~ablation])),
        (f"Each ablation against the arm that it changes, {sampled}", findings.readable(compared[ablation])),
        (f"Learning speed, exploration and calibration, {sampled}. {spread}", _means(results, _LEARNING)),
        (f"The buffer, the tagger and the cost. {spread}", _means(results, _METHOD)),
        ("One seed's final samples, graded on Sail and again on Apache Spark", results.spark()),
    ]
    return dict(zip(NAMES, made, strict=True))


def _means(results: Results, measures: list[str]) -> pd.DataFrame:
    rows = []
    for where, runs in _comparable(results):
        for arm, own in runs.groupby("arm", sort=False):
            by_seed = own.groupby("seed")[measures].mean()
            cells = {measure: _mean(by_seed[measure]) for measure in measures}
            rows.append({"where": where, "arm": arm, "seeds": len(by_seed), **cells})
    return pd.DataFrame(rows)


def _comparable(results: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    """Seeds differ more than most arms do, so ablations stand apart, beside their parents' runs of the same seeds."""
    for key, runs in results.groups(ablations=False):
        yield place(*key), runs
    for key, runs in results.groups():
        ablations = runs[runs["arm"].isin(list(PARENT))]
        arms = [*ablations["arm"], *ablations["arm"].map(PARENT)]
        yield f"{place(*key)}, ablations' seeds", runs[runs["arm"].isin(arms) & runs["seed"].isin(ablations["seed"])]


def _mean(values: pd.Series) -> str:
    known = values.dropna()
    if known.empty:
        return "-"
    digits = 2 if known.mean() > 1 else 3
    if known.mean() >= 30:  # a count, or seconds
        digits = 0
    text = f"{known.mean():.{digits}f}" + (f" ± {margin(known):.{digits}f}" if len(known) > 2 else "")
    return text if len(known) == len(values) else f"{text} (in {len(known)})"


def _markdown_text(cell: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(cell).split()))


def markdown(table: pd.DataFrame) -> str:
    escaped = table.map(_markdown_text).rename(columns=_markdown_text)
    return escaped.to_markdown(index=False, tablefmt="github", disable_numparse=True) + "\n"


def latex(table: pd.DataFrame) -> str:
    """A `tabular` that needs no package."""
    style = table.style.hide().format(_latex_text).format_index(_latex_text, axis="columns")
    rules = [{"selector": rule, "props": ":hline;"} for rule in ("toprule", "midrule", "bottomrule")]
    return style.set_table_styles(rules).to_latex(column_format="l" * table.shape[1])


def _latex_text(cell: object) -> str:
    """In braces, lest a row that starts with [ or * be read as an option of the line break before it."""
    return "{" + unicode_to_latex(" ".join(str(cell).split()), unknown_char_warning=False) + "}"


def write_table(stem: Path, caption: str, table: pd.DataFrame, notes: Sequence[str] = ()) -> None:
    below = "".join(f"\n{_markdown_text(note.replace('`', ''))}\n" for note in notes)
    comments = "".join(f"% {' '.join(line.split())}\n" for line in (caption, *notes))
    write_text(stem.with_suffix(".md"), f"{_markdown_text(caption)}\n\n{markdown(table)}{below}")
    write_text(stem.with_suffix(".tex"), comments + latex(table))


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets a leading apostrophe."""
    safe = table.map(lambda cell: f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell)
    write_text(path, safe.to_csv(index=False, float_format="%.6g", lineterminator="\n"))
