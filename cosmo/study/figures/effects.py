"""Relative improvements, with their intervals."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cosmo.arms import PARENT
from cosmo.study import claims as judging
from cosmo.study.comparisons import compare_arms
from cosmo.study.figures.curves import draw_learning
from cosmo.study.figures.style import describe, finish, grid, look, new_figure, percent
from cosmo.study.results import Results


def headline(results: Results) -> Figure:
    """For the README: the first two groups' learning curves, with the level that the paper's figure would give."""
    figure, groups = new_figure(results, "Held-out hallucination rate"), results.groups(ablations=False)[:2]
    titles, paper = [describe(*group) for group in groups], judging.CLAIMS["hallucination"]["figure"]
    for axes, (_, runs) in zip(grid(figure, titles, size=(5, 2.7)), groups, strict=True):
        draw_learning(axes, results, runs)
        uniform = runs[runs["arm"] == "uniform"]
        if len(uniform):
            mark = uniform["executions"].mean(), uniform["hallucination_rate"].mean() * (1 - paper)
            axes.plot(*mark, "k*", markersize=11, label=f"the paper: {paper:.0%} below uniform")
            axes.set_ylim(bottom=0)
    return finish(figure)


def claims(results: Results) -> Figure:
    table = judging.judge(results).query("verdict != 'not run'")
    figure = new_figure(results, "The paper's claims: the relative improvement, with its 95% interval")
    if len(table):
        (axes,) = grid(figure, [""], size=(11, 0.6 + 0.36 * len(table)))
        texts = list(judging.readable(table).itertuples())
        for line, (row, text) in enumerate(zip(table.itertuples(), texts, strict=True)):
            grey = {"color": "#999999", "markerfacecolor": "#999999", "label": "not testable"}
            _interval(axes, row, line, **grey if row.verdict == "not testable" else {"label": row.arm})
            axes.plot(row.paper, line, "k*", markersize=10, label="the paper's figure")
            if math.isfinite(row.oracle):
                axes.plot(row.oracle, line, linestyle="none", label="oracle", **look("oracle"))
            _note(axes, line, f"{text.verdict} ({text.n})")
        names = [f"{row.claim}, {judging.where(row)}" for row in table.itertuples()]
        if (table["tasks"] == "practised").any():
            names = [f"{name}, {tasks}" for name, tasks in zip(names, table["tasks"], strict=True)]
        _label(axes, [f"{name}\n{text.arm} against {text.against}" for name, text in zip(names, texts, strict=True)])
    return finish(figure)


def ablations(results: Results) -> Figure:
    figure = new_figure(results, "Each ablation against the arm that it changes, with its 95% interval")
    table = compare_arms(results).query("question == 'ablation'")
    metrics = {"hallucination_rate": "fewer hallucinations", "failed_repairs": "fewer failed repairs"}
    if len(table):
        every = grid(figure, list(metrics.values()), size=(5.5, 0.8 + 0.2 * len(table)))
        for axes, metric in zip(every, metrics, strict=True):
            rows = list(table[table["metric"] == metric].itertuples())
            for line, row in enumerate(rows):
                _interval(axes, row, line, label=f"against {PARENT[row.arm]}")
            _label(axes, [f"{r.arm}\n{judging.where(r)}, {judging.count(r)}" for r in rows], 0.2)
        every[1].tick_params(labelleft=False)
    return finish(figure)


def _interval(axes: Any, row: Any, line: int, **changes: Any) -> None:
    style, bounded = look(row.arm) | changes, math.isfinite(row.ci_low + row.ci_high)
    axes.plot(np.clip([row.ci_low, row.ci_high], -9, 9), [line] * 2, "-" if bounded else ":", color=style["color"])
    axes.plot(row.estimate, line, linestyle="none", **style)


def _note(axes: Any, line: int, text: str) -> None:
    axes.text(1.01, line, text, va="center", fontsize=9, transform=axes.get_yaxis_transform())


def _label(axes: Any, labels: list[str], reach: float = 0.8) -> None:
    """An estimate beyond the reach of the axis is written at its edge."""
    for mark in [drawn for drawn in axes.lines if len(drawn.get_xdata()) == 1]:
        value = mark.get_xdata()[0] or 0
        if abs(value) > reach:
            side = "left" if value < 0 else "right"
            edge = math.copysign(reach * 0.98, value)
            axes.text(edge, mark.get_ydata()[0], f"{value:+.0%}", ha=side, va="bottom", fontsize=8)
    axes.set_yticks(range(len(labels)), labels, fontsize=8, parse_math=False)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlim=(-reach, reach), ylim=(max(len(labels), 1) - 0.5, -0.8))
    axes.set_xlabel("relative improvement (dotted where unbounded)")
    percent(axes.xaxis)
