"""Whether a policy gets over its mistakes: by seeing the error, and from one visit of a task to the next."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cosmo.run.metrics import REPAIR_TRIES
from cosmo.study.figures.style import BANDS, band, finish, grid, name_of, new_figure, percent, rows_of_panels
from cosmo.study.results import Results

_SHOWN = {
    "failed_repairs": "with the error shown",
    "failed_resamples": "by blind resampling",
    "failed_wrong_feedback": "with another's error",
}


def repairs(results: Results) -> Figure:
    figure = new_figure(results, f"The starting policy's failing programs, fixed by each try: {BANDS}")
    # Runs of release 0.1 lack the second control.
    measured = list(_SHOWN) if results.runs["failed_wrong_feedback"].notna().any() else list(_SHOWN)[:2]
    for row, runs in rows_of_panels(figure, results, len(measured)):
        for axes, measure in zip(row, measured, strict=True):
            for arm, own in runs[runs[measure].notna()].groupby("arm", sort=False):
                points = [
                    {"seed": seed, "try": number, "fixed": np.mean([failed < number for failed in tries.values()])}
                    for name, seed in zip(own["run"], own["seed"], strict=True)
                    for tries in [results.records[name].by_task[measure]]
                    for number in range(1, REPAIR_TRIES + 1)
                ]
                band(axes, pd.DataFrame(points), "try", "fixed", str(arm))
            label = f"try ({runs['repairs'].max()} programs a run)"
            axes.set(xlabel=label, ylabel=f"fixed {_SHOWN[measure]}", ylim=(0, 1.03))
            percent(axes.yaxis)
    return finish(figure)


def puppy(results: Results) -> Figure:
    """The paper's picture is a puppy that stops after one scolding. That would be zero from the second visit on."""
    figure = new_figure(results, f"Does a mistake come back? Practised tasks that failed at their first visit\n{BANDS}")
    measures = {"unfixed": "tasks with no pass yet", "repeats": "programs that repeat a failure"}
    groups = [group for group in results.groups(ablations=False) if len(results.points(group[1], "visits"))]
    titles = [f"{name_of(runs)}\nseeds: {runs['seed'].nunique()}" for _, runs in groups for _ in measures]
    every = iter(grid(figure, titles, len(measures), (4.2, 2.7)))
    for _, runs in groups:
        for (measure, label), axes in zip(measures.items(), every, strict=False):
            for arm, own in runs.groupby("arm", sort=False):
                points = results.points(own, "visits")
                if len(points):
                    band(axes, points, "visit", measure, str(arm))
            axes.set(xlabel="visit to the task in training", ylabel=label, ylim=(-0.02, 1.03))
            percent(axes.yaxis)
    return finish(figure)
