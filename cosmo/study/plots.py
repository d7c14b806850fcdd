"""One look for every figure, and the marks that several notebooks draw.

An arm has one colour and one marker throughout, from Okabe and Ito's and Tol's sets.
"""

import math
import re
import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cosmo.arms import PARENT, Replay
from cosmo.outcomes import OUTCOMES
from cosmo.study.claims import CLAIMS
from cosmo.study.stats import EQUAL, margin

ARM_STYLE = {
    "untrained": ("#999999", "X"),
    "grpo": ("#000000", "s"),
    "uniform": ("#0072B2", "o"),
    "uniform-nonzero": ("#56B4E9", "v"),
    "per": ("#E69F00", "P"),
    "success": ("#009E73", "^"),
    "cosmocore": ("#D55E00", "D"),
    "oracle": ("#332288", "h"),
    "best-choice": ("#997700", "p"),
    "lucid": ("#CC3377", "*"),
    "lucid-no-tags": ("#EE99AA", "d"),
}
_READING_MARKERS = {"valence-only": "s", "five-times": "^"}  # these ablations are also shown beside the main arms
_SPARE = zip(cycle(("#66CCAA", "#882255", "#44AA99", "#663300", "#999933")), cycle("<>d8Ho"))
OUTCOME_COLOURS = dict(
    zip(OUTCOMES, ("#44AA99", "#DDCC77", "#CC6677", "#882255", "#AA4499", "#88CCEE", "#332288", "#777777"), strict=True)
)
FATE_COLOURS = {"dream": "#882255", "kept": "#88CCEE", "pruned": "#117733", "ignored": "#BBBBBB"}
FATE_NAMES = {"dream": "Dream Queue", "kept": "kept", "pruned": "Prune Bin", "ignored": "ignored"}
BANDS = "Means over seeds and, with three or more, their 95% bands"
MOST_POINTS = 3000


def look(arm: str) -> dict[str, Any]:
    """An ablation takes its parent's colour, with a hollow marker."""
    main = PARENT.get(arm, arm)
    if main not in ARM_STYLE:  # a user's arm takes the next spare look, and keeps it from figure to figure
        ARM_STYLE[main] = next(_SPARE)
    colour, marker = ARM_STYLE[main]
    marker = _READING_MARKERS.get(arm, marker)
    return {"color": colour, "marker": marker, "markersize": 5, "markerfacecolor": "white" if arm in PARENT else colour}


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def percent(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1, decimals=0))


def panels(
    table: pd.DataFrame, by: Sequence[str], *title: str, columns: int = 2, height: float = 2.8, sharey: bool = False
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A figure with a panel for each value of the columns `by`, and each panel's rows. `title` is its lines."""
    first_seen = {name: {value: place for place, value in enumerate(table[name].unique())} for name in by}
    table = table.sort_values(list(by), key=lambda column: column.map(first_seen[column.name]), kind="stable")
    groups = list(table.groupby(list(by), sort=False))
    columns = min(columns, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = Figure(layout="constrained", figsize=(9.5, 1.1 + height * rows))
    figure.suptitle("\n".join(title), fontsize=11, parse_math=False)
    every = figure.subplots(rows, columns, squeeze=False, sharey=sharey).ravel()
    for axes in every[len(groups) :]:
        axes.remove()
    for axes, (values, _) in zip(every, groups, strict=False):
        names = (f"{value} tasks" if name == "tasks" else str(value) for name, value in zip(by, values, strict=True))
        lines = (textwrap.fill(part, 96 // columns) for name in names for part in re.split(r" (?=\()", name))
        axes.set_title("\n".join(lines), fontsize=10, parse_math=False)
        tidy(axes)
    return figure, [(axes, own) for axes, (_, own) in zip(every, groups, strict=False)]


def legend(figure: Figure) -> Figure:
    """Adds one legend for all the panels."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        across = 5 if max(map(len, entries)) < 30 or len(entries) < 6 else 3  # long names would overflow the figure
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=across, frameon=False, columnspacing=1.2
        )
    return figure


def band(axes: Axes, points: pd.DataFrame, x: str, y: str) -> None:
    """For each arm, the mean over seeds and, with three or more, its 95% interval."""
    for arm, own in points.dropna(subset=y).astype({y: float}).groupby("arm", sort=False):
        values = own.groupby([x, "seed"])[y].mean().groupby(x)
        mean, spread = values.mean(), values.agg(margin)
        dashes = "--" if arm in PARENT else "-"
        label = f"an ablation of {PARENT[arm]}" if arm in PARENT and arm not in _READING_MARKERS else arm
        axes.plot(mean, linestyle=dashes, label=label, markevery=max(1, len(mean) // 6), **look(arm))
        axes.fill_between(mean.index, mean - spread, mean + spread, color=look(arm)["color"], alpha=0.1, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))


def dots(axes: Axes, runs: pd.DataFrame, measure: str) -> None:
    """A line for each arm: each seed in grey, and their mean with its 95% interval."""
    arms = list(runs["arm"].unique())
    for line, arm in enumerate(arms):
        values = runs[runs["arm"] == arm].groupby("seed")[measure].mean().dropna()
        axes.plot(values, [line] * len(values), "|", color="#AAAAAA", markersize=9)
        axes.errorbar(values.mean(), line, xerr=margin(values), **look(arm))
    axes.set_yticks(range(len(arms)), arms, parse_math=False)
    axes.set(xlim=(0, None), ylim=(len(arms) - 0.5, -0.5))


def effects(axes: Axes, rows: pd.DataFrame, by: str, lines: Sequence[str] = (), reach: float = 1.05) -> None:
    """Relative improvements with their 95% intervals, on a line for each value of the column `by`.

    `lines` fixes those values and their order. The positive control and the paper's figure show where the rows have
    them. A loss beyond `reach` would squeeze the rest, so it is written at the edge.
    """
    lines, arms = list(lines) or list(rows[by].unique()), list(rows["arm"].unique())
    apart = min(0.25, 0.8 / len(arms)) if rows[by].duplicated().any() else 0  # arms that share a line
    for _, row in rows.iterrows():
        style, name = look(row["arm"]), row["arm"].replace("cosmocore", "cosmocore (the paper's method)")
        line = lines.index(row[by]) + apart * (arms.index(row["arm"]) - (len(arms) - 1) / 2)
        ends = [row["ci_low"], row["ci_high"]]
        dashes, label = ("-", None) if np.isfinite(ends).all() else (":", "no interval can be given")
        if row.get("why_unbounded") != EQUAL:  # two arms with the very same scores get a point and no bar
            axes.plot(np.clip(ends, -9, 9), [line] * 2, color=style["color"], linestyle=dashes, label=label)
        axes.plot(row["estimate"], line, linestyle="none", label=None if by == "arm" else name, **style)
        if abs(row["estimate"]) > reach:
            edge, side = math.copysign(0.98 * reach, row["estimate"]), "right" if row["estimate"] > 0 else "left"
            axes.text(edge, line, f"{row['estimate']:+.0%}", ha=side, va="bottom", fontsize=9, color=style["color"])
        if math.isfinite(row.get("oracle", math.nan)):
            axes.plot(row["oracle"], line, linestyle="none", label="oracle (shown the answers)", **look("oracle"))
    for figure in rows["paper"].dropna().unique() if "paper" in rows else ():
        axes.axvline(figure, color="black", linestyle="--", linewidth=1, label="the paper's figure")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(lines)), lines, parse_math=False)
    axes.set(xlim=(-reach, reach), ylim=(len(lines) - 0.5, -0.6), xlabel="improvement (right is better)")
    percent(axes.xaxis)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))  # these labels are long


def verdicts(claims: pd.DataFrame, *title: str) -> Figure:
    """Rows of `Results.claims` for one arm and baseline: a panel for each claim, and a line for each setting."""
    lines = claims["where"].map(lambda name: textwrap.fill(name, 44))
    if claims["tasks"].nunique() > 1:
        lines += "\n" + claims["tasks"] + " tasks"
    rows = claims.assign(line=lines, claim=[CLAIMS[name]["title"] for name in claims["claim"]])
    height = 0.5 + 0.17 * lines.nunique() * (1.8 + lines.str.count("\n").max())  # the lines are evenly spaced
    figure, every = panels(rows, ["claim"], *title, "Bars are 95% intervals", height=height, sharey=True)
    for axes, own in every:
        effects(axes, own, "line", lines.unique().tolist())
    return legend(figure)


def draw_plane(axes: Axes, episodes: pd.DataFrame, rules: Replay) -> None:
    """Episodes by their two tags. Those cluster on a few values, so each point is moved a little at random."""
    regions = {
        "dream": ((-1.06, rules.cringe_arousal), rules.cringe_valence + 1.06, 1.06 - rules.cringe_arousal),
        "pruned": ((0, -0.06), 1.06, rules.prune_arousal + 0.06),
    }
    for fate, shape in regions.items():
        axes.add_patch(Rectangle(*shape, color=FATE_COLOURS[fate], alpha=0.12, linewidth=0))
    shown, rng = episodes.sample(min(len(episodes), MOST_POINTS), random_state=0), np.random.default_rng(0)
    for fate, own in shown.groupby("fate"):
        x, y = own[["valence", "arousal"]].to_numpy().T + rng.uniform(-0.02, 0.02, (2, len(own)))
        size = 6 if len(shown) > 200 else 30
        axes.scatter(x, y, size, FATE_COLOURS[fate], alpha=0.6, linewidths=0, label=FATE_NAMES[fate])
    axes.set(xlabel="valence (points jittered by 0.02)", ylabel="arousal", xlim=(-1.06, 1.06), ylim=(-0.06, 1.06))
