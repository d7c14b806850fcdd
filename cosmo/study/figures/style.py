"""One look for every figure. An arm has one colour and one marker throughout, from Okabe and Ito's and Tol's sets."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cosmo.arms import PARENT
from cosmo.outcomes import OUTCOMES
from cosmo.study.prose import words
from cosmo.study.results import Results
from cosmo.study.stats import margin

ARM_STYLE = {
    "untrained": ("#999999", "X"),
    "grpo": ("#000000", "s"),
    "uniform": ("#0072B2", "o"),
    "uniform-nonzero": ("#56B4E9", "v"),
    "per": ("#E69F00", "P"),
    "success": ("#009E73", "^"),
    "cosmocore": ("#D55E00", "D"),
    "oracle": ("#332288", "h"),
    "cosmocore-plus": ("#AA4499", "p"),
    "lucid": ("#CC3377", "*"),
    "lucid-no-tags": ("#EE99AA", "d"),
}
BANDS = "means and, with 3+ seeds, 95% bands"
_SPARE = zip(cycle(("#997700", "#66CCAA", "#882255", "#44AA99", "#663300")), cycle("<>d8Ho"))
OUTCOME_COLOURS = dict(
    zip(OUTCOMES, ("#44AA99", "#DDCC77", "#CC6677", "#882255", "#AA4499", "#88CCEE", "#332288", "#777777"), strict=True)
)
FATE_COLOURS = {"dream": "#882255", "kept": "#88CCEE", "pruned": "#117733", "ignored": "#BBBBBB"}


def look(arm: str) -> dict[str, Any]:
    """An ablation takes its parent's colour, with a hollow marker."""
    main = PARENT.get(arm, arm)
    if main not in ARM_STYLE:  # a user's arm takes the next spare look, and keeps it from figure to figure
        ARM_STYLE[main] = next(_SPARE)
    colour, marker = ARM_STYLE[main]
    return {"color": colour, "marker": marker, "markersize": 5, "markerfacecolor": "white" if arm in PARENT else colour}


def new_figure(results: Results, title: str) -> Figure:
    figure = Figure(layout="constrained", figsize=(8, 1.4))
    figure.suptitle(f"{title}\nstudy: {results.label}", fontsize=11, parse_math=False)
    return figure


def name_of(runs: pd.DataFrame) -> str:
    return words.setting(next(runs.itertuples()))


def describe(runs: pd.DataFrame) -> str:
    counts = runs.groupby("arm")["seed"].nunique()
    seeds = "-".join(map(str, sorted({counts.min(), counts.max()})))
    return f"{name_of(runs)}\nseeds: {seeds}, new tasks: {runs.drop_duplicates('fold')['held_out_tasks'].sum()}"


def grid(figure: Figure, titles: Sequence[str], columns: int = 3, size: tuple[float, float] = (4.4, 3.3)) -> list[Any]:
    columns = max(1, min(columns, len(titles)))
    rows = math.ceil(len(titles) / columns)
    figure.set_size_inches(max(8, size[0] * columns), 1.3 + size[1] * rows)
    every = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for axes, title in zip(every, titles, strict=True):
        axes.set_title(title, fontsize=9, parse_math=False)
        tidy(axes)
    return every


def panels(figure: Figure, results: Results) -> Iterator[tuple[Any, pd.DataFrame]]:
    """A panel for each group of runs, with its main arms."""
    groups = results.groups(ablations=False)
    return zip(grid(figure, [describe(runs) for _, runs in groups]), (runs for _, runs in groups), strict=True)


def rows_of_panels(figure: Figure, results: Results, columns: int) -> Iterator[tuple[list[Any], pd.DataFrame]]:
    """A row of panels for each group of runs, with its main arms."""
    groups = results.groups(ablations=False)
    every = grid(figure, [describe(runs) for _, runs in groups for _ in range(columns)], columns, (3.5, 2.7))
    return ((every[row * columns : (row + 1) * columns], runs) for row, (_, runs) in enumerate(groups))


def band(axes: Any, points: pd.DataFrame, x: str, y: str, arm: str, **changes: Any) -> None:
    """The mean over seeds and, with three or more, its 95% interval."""
    values = points.dropna(subset=y).groupby([x, "seed"])[y].mean().groupby(x)
    mean, spread = values.mean(), values.agg(margin)
    axes.plot(mean, **look(arm) | {"label": arm} | changes)
    axes.fill_between(mean.index, mean - spread, mean + spread, color=look(arm)["color"], alpha=0.1, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1, decimals=0))


def tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def finish(figure: Figure) -> Figure:
    """Adds one legend for all the panels."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)
    if not figure.axes:
        figure.text(0.5, 0.25, "These results have no runs for this figure.", ha="center")
    return figure
