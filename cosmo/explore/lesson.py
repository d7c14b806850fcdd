"""How the lessons speak and draw. A sentence that holds a number is computed, so it is true of the run above it."""

from collections.abc import Iterable

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from cosmo.study import plots
from cosmo.study.claims import CLAIMS
from cosmo.study.page import say, show

#: How many fewer failing programs the paper reports.
PAPER = CLAIMS["hallucination"]["figure"]
FONT_SIZE = 12


def see(*sentences: str) -> None:
    """Shows the plot that has been drawn, if any, and under it what to see."""
    for number in plt.get_fignums():
        show(plt.figure(number))
        plt.close(number)
    say("**What to see.**", *sentences)


def label(axes: Axes, x: str, y: str, percent: str = "", height: float = 3.2) -> None:
    """Makes a plot fit a small screen, and readable on a projector. `percent` names an axis of shares: x or y.

    It comes after the drawing, since pandas overwrites the labels of the axes that it draws on.
    """
    figure = axes.get_figure(root=True)
    assert figure
    figure.set(size_inches=(7.5, height), layout_engine="constrained")
    axes.set_xlabel(x, fontsize=FONT_SIZE)
    axes.set_ylabel(y, fontsize=FONT_SIZE)
    axes.tick_params(labelsize=FONT_SIZE)
    plots.tidy(axes)
    if percent:
        plots.percent(getattr(axes, f"{percent}axis"))
    if axes.get_legend_handles_labels()[0]:
        axes.legend().remove()  # above the plot it covers nothing
        figure.legend(
            loc="outside upper center", ncols=5, frameon=False, handlelength=1.8, columnspacing=1, fontsize=FONT_SIZE
        )


def colours(arms: Iterable[str]) -> list[str]:
    """Each arm's, as in the report."""
    return [plots.look(arm)["color"] for arm in arms]
