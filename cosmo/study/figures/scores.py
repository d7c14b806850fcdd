"""Each arm at the end of training."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cosmo.run.metrics import REPAIR_TRIES
from cosmo.study.figures.style import (
    OUTCOME_COLOURS,
    describe,
    finish,
    grid,
    look,
    new_figure,
    panels,
    percent,
    rows_of_panels,
)
from cosmo.study.results import Results
from cosmo.study.stats import margin


def main_results(results: Results) -> Figure:
    figure = new_figure(results, "Scores on new tasks: each seed (grey), the mean and, with 3+ seeds, its 95% interval")
    for (failing, greedy, repairs), runs in rows_of_panels(figure, results, 3):
        _dots(failing, runs, "hallucination_rate", "programs that fail (lower is better)", 1)
        _dots(greedy, runs, "pass_at_1", "greedy pass@1 (higher is better)", 1)
        _dots(repairs, runs, "failed_repairs", "failed repairs (lower is better)", REPAIR_TRIES)
        percent(failing.xaxis)
        percent(greedy.xaxis)
        for axes in (greedy, repairs):
            axes.tick_params(labelleft=False)
    return finish(figure)


def whole_functions(results: Results) -> Figure:
    figure = new_figure(results, "Whole functions for new problems: each seed (grey), the mean and its 95% interval")
    scored = [runs for _, runs in results.groups(ablations=False) if runs["whole_pass_at_1"].notna().any()]
    for axes, runs in zip(grid(figure, [describe(runs) for runs in scored], size=(4.4, 2.7)), scored, strict=True):
        axes.axvline(runs["start_whole_pass_at_1"].mean(), color="black", linestyle="--", label="before training")
        _dots(axes, runs, "whole_pass_at_1", "greedy pass@1 (higher is better)", None)
        percent(axes.xaxis)
    return finish(figure)


def cost(results: Results) -> Figure:
    figure = new_figure(results, "What a run costs: sampling, tagging and learning, without grading or evaluation")
    for axes, runs in panels(figure, results):
        _dots(axes, runs[runs["arm"] != "untrained"], "trainer_seconds", "processor seconds", None)
    return finish(figure)


def outcomes(results: Results) -> Figure:
    figure = new_figure(results, "What happens to programs for new tasks, sampled at temperature 1")
    for axes, runs in panels(figure, results):
        records = [results.records[name] for name in runs["run"]]
        rows = [{"arm": "untrained", **record.before.outcomes} for record in records]
        rows += [{"arm": r.settings.arm, **r.after.outcomes} for r in records if r.counts.executions]
        shares = pd.DataFrame(rows).groupby("arm", sort=False).mean()
        for outcome, left in (shares.cumsum(axis=1) - shares).items():
            axes.barh(shares.index, shares[outcome], left=left, color=OUTCOME_COLOURS[str(outcome)], label=outcome)
        axes.set(xlabel="share of programs", xlim=(0, 1))
        percent(axes.xaxis)
        axes.invert_yaxis()
        axes.grid(False)
    return finish(figure)


def _dots(axes: Any, runs: pd.DataFrame, measure: str, label: str, most: float | None) -> None:
    arms = list(runs["arm"].unique())
    for row, arm in enumerate(arms):
        values = runs[runs["arm"] == arm].groupby("seed")[measure].mean().dropna()
        axes.plot(values, [row] * len(values), "|", color="#AAAAAA", markersize=9)
        axes.errorbar(values.mean(), row, xerr=margin(values), **look(arm))
    axes.set_yticks(range(len(arms)), arms)
    axes.set(xlabel=label, ylim=(max(len(arms), 1) - 0.5, -0.5))
    axes.set_xlim(0, most and most * 1.03)
