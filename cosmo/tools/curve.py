"""One run's learning curve."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cosmo.run.record import Point, Record
from cosmo.study import plots

PRACTISED, NEW, TRIES = "#D55E00", "#0072B2", "#555555"
STRETCHES = 8  # the pass rate of tries is a mean over the latest of this many parts of the run


def learning_curve(record: Record, tries: pd.DataFrame) -> Figure:
    """`tries` has a row for each program written in training, with its `step`, its `task_id` and `passed`."""
    figure = Figure(layout="constrained", figsize=(10, 4.4))
    scored, training = figure.subplots(1, 2, sharex=True, sharey=True)
    figure.suptitle(f"Learning curve of the arm {record.settings.arm}, seed {record.settings.seed}", parse_math=False)
    if record.settings.hold_out == 0:
        _scores(scored, record.curve, "practised tasks", PRACTISED)
    else:
        _scores(scored, record.practised, "practised tasks", PRACTISED)
        _scores(scored, record.curve, "new tasks", NEW)
    scored.set_title("Sampled programs that pass, each time that it was scored", fontsize=10)
    _training(training, tries, record.settings.steps)
    training.set_title("While training. The arm chooses these tries, so they are no score", fontsize=10)
    for axes in (scored, training):
        axes.set(xlabel="step", ylim=(-0.03, 1.08))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.16))
        plots.percent(axes.yaxis)
        plots.tidy(axes)
    return figure


def _scores(axes: Axes, points: list[Point], name: str, colour: str) -> None:
    """The line is dotted, since nothing was measured between its points."""
    if points:
        steps, rates = [point.step for point in points], [1 - point.hallucination_rate for point in points]
        axes.plot(steps, rates, "o:", color=colour, label=name)


def _training(axes: Axes, tries: pd.DataFrame, steps: int) -> None:
    every_step, window = pd.RangeIndex(1, steps + 1), max(1, steps // STRETCHES)
    first_pass = tries[tries["passed"]].groupby("task_id")["step"].min()
    solved = first_pass.value_counts().reindex(every_step, fill_value=0).cumsum() / tries["task_id"].nunique()
    by_step = tries.groupby("step")["passed"].agg(["sum", "count"]).reindex(every_step, fill_value=0)
    recent = by_step.rolling(window, min_periods=1).sum()
    over = f"in the last {window} steps" if window > 1 else "at that step"
    axes.plot(solved, ".-", color=PRACTISED, label="practised tasks that it has passed at least once")
    axes.plot(recent["sum"] / recent["count"], ".-", color=TRIES, label=f"tries that passed {over}")
