"""Measures along the course of training, or of a repair."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cosmo.arms import PARENT
from cosmo.study.figures.style import (
    BANDS,
    band,
    describe,
    finish,
    grid,
    look,
    name_of,
    new_figure,
    panels,
    percent,
    rows_of_panels,
)
from cosmo.study.results import Results

SPENT = "programs graded in training"


def learning_curves(results: Results) -> Figure:
    figure = new_figure(results, f"Failing programs on new tasks: {BANDS}")
    for axes, runs in panels(figure, results):
        draw_learning(axes, results, runs)
    return finish(figure)


def practised_curves(results: Results) -> Figure:
    figure = new_figure(results, f"Failing programs on practised tasks: {BANDS}")
    groups = [group for group in results.groups(ablations=False) if group[1]["practised_rate"].notna().any()]
    titles = [f"{name_of(runs)}\nseeds: {runs['seed'].nunique()}" for _, runs in groups]
    for axes, (_, runs) in zip(grid(figure, titles), groups, strict=True):
        for arm, own in runs[runs["arm"] != "untrained"].groupby("arm", sort=False):
            band(axes, results.points(own, "practised"), "executions", "hallucination_rate", str(arm))
        _draw_untrained(axes, runs, "practised_rate")
        axes.set(xlabel=SPENT, ylabel="programs that fail", ylim=(0, 1.03))
        percent(axes.yaxis)
    return finish(figure)


def draw_learning(axes: Any, results: Results, runs: pd.DataFrame) -> None:
    _draw(axes, results, runs, "hallucination_rate", "programs that fail")
    _draw_untrained(axes, runs, "hallucination_rate")
    percent(axes.yaxis)
    low, high = axes.get_ylim()
    zoomed = runs["fold"].isna().all() and high - low > 0.05  # with the few tasks of a fold, noise would look large
    axes.set_ylim(max(low, 0) if zoomed else 0, min(high, 1.03) if zoomed else 1.03)


def ablation_curves(results: Results) -> Figure:
    figure = new_figure(results, f"Each ablation (dashed) beside the arm that it changes: {BANDS}")
    pairs = [
        (arm, runs[runs["arm"].isin([arm, PARENT[arm]]) & runs["seed"].isin(runs[runs["arm"] == arm]["seed"])])
        for _, runs in results.groups()
        for arm in runs["arm"].unique()
        if arm in PARENT
    ]
    titles = [f"{arm}\n{describe(runs)}" for arm, runs in pairs]
    for axes, (_, runs) in zip(grid(figure, titles, 4, (3.3, 2.6)), pairs, strict=True):
        draw_learning(axes, results, runs)
    return finish(figure)


def exploration(results: Results) -> Figure:
    figure = new_figure(results, f"Exploration and calibration on new tasks: {BANDS}")
    for row, runs in rows_of_panels(figure, results, 4):
        measures = {
            "entropy": "entropy, nats a token",
            "distinct_unsolved": "distinct programs, unsolved tasks",
            "pass_at_k": f"pass@{runs['samples'].iloc[0]}",
            "calibration_error": "calibration error",
        }
        for axes, (measure, label) in zip(row, measures.items(), strict=True):
            _draw(axes, results, runs, measure, label)
    return finish(figure)


def _draw_untrained(axes: Any, runs: pd.DataFrame, measure: str) -> None:
    """With the oracle's curve, this line marks off the room that there was to learn."""
    if {"untrained", "oracle"} <= set(runs["arm"]):
        level = runs[runs["arm"] == "untrained"][measure].mean()
        axes.axhline(level, color=look("untrained")["color"], linestyle="--", label="untrained")


def _draw(axes: Any, results: Results, runs: pd.DataFrame, measure: str, label: str) -> None:
    for arm, own in runs[runs["arm"] != "untrained"].groupby("arm", sort=False):
        dashed = {"linestyle": "--", "label": f"an ablation of {PARENT[str(arm)]}"} if arm in PARENT else {}
        band(axes, results.points(own, "curve").astype({measure: float}), "executions", measure, str(arm), **dashed)
    axes.set(xlabel=SPENT, ylabel=label)
