"""How the lessons speak and draw. A sentence that holds a number is computed, so it is true of the run above it."""

from typing import Any

import matplotlib.pyplot as plt
from IPython.display import Markdown, display

from cosmo.study.claims import CLAIMS
from cosmo.study.figures import style

#: How many fewer failing programs the paper reports.
PAPER = CLAIMS["hallucination"]["figure"]


def see(*sentences: str) -> None:
    """Shows the plot that has been drawn, if any, and under it what to see."""
    for number in plt.get_fignums():
        display(plt.figure(number))
        plt.close(number)
    display(Markdown(f"**What to see.** {' '.join(sentences)}"))


def chart(xlabel: str = "", ylabel: str = "", percent: str = "", height: float = 3.0) -> Any:
    """Empty axes that fit a small screen. `percent` is "x" or "y", for an axis of shares."""
    _, axes = plt.subplots(figsize=(7, height), dpi=90, layout="constrained")
    axes.set(xlabel=xlabel, ylabel=ylabel)
    style.tidy(axes)
    if percent:
        style.percent(getattr(axes, f"{percent}axis"))
    return axes


def legend(axes: Any) -> None:
    """Above the plot, where it covers nothing."""
    if axes.get_legend():
        axes.get_legend().remove()
    axes.figure.legend(loc="outside upper center", ncols=4, frameon=False)


def colours(arms: Any) -> list[str]:
    """Each arm's, as in the report."""
    return [style.look(arm)["color"] for arm in arms]
