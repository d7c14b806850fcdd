"""Relative improvements, with their intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cosmo.arms import PARENT
from cosmo.study import claims as judging
from cosmo.study.comparisons import compare_arms
from cosmo.study.figures.style import finish, grid, look, new_figure, percent
from cosmo.study.prose import answer, words
from cosmo.study.results import Results


def headline(results: Results) -> Figure:
    """The README's table as a picture."""
    rows = answer.headline_rows(judging.judge(results))
    figure = new_figure(results, "The paper's method against replaying at random")
    names = list(dict.fromkeys(words.setting_and_tasks(row, rows) for row in rows.itertuples()))
    by_claim = list(rows.groupby("claim", sort=False))
    titles = [words.WORDS["claims"][claim]["title"] for claim, _ in by_claim]
    every = grid(figure, titles, size=(4.75, 0.5 + 0.27 * len(names)))
    for axes, (claim, own) in zip(every, by_claim, strict=True):
        for row in own.itertuples():
            line = names.index(words.setting_and_tasks(row, rows))
            if row.verdict not in words.SETTLED:
                axes.text(0.02, line, row.verdict, va="center", fontsize=8, color="#666666")
                continue
            _interval(axes, row, line, label="measured, with its 95% interval")
            if math.isfinite(row.oracle):
                axes.plot(row.oracle, line, linestyle="none", label="when shown the answers", **look("oracle"))
        axes.axvline(judging.CLAIMS[claim]["figure"], color="black", linestyle="--", label="the paper's figure")
        _label(axes, names, 1.0)
        axes.set(xlabel="worse ←   → better")
        axes.tick_params(labelleft=axes is every[0])
    return finish(figure)


def claims(results: Results) -> Figure:
    return _verdicts(results, ["cosmocore"], "The paper's method")


def own_arm(results: Results) -> Figure:
    return _verdicts(results, results.questions.also_judged, "Our own arm, which is not the paper's")


def _verdicts(results: Results, arms: list[str], title: str) -> Figure:
    table = judging.judge(results).query("verdict != 'not run' and arm in @arms")
    figure = new_figure(results, f"{title}: the relative improvement, with its 95% interval")
    if len(table):
        (axes,) = grid(figure, [""], size=(11, 0.6 + 0.36 * len(table)))
        labels = []
        for line, row in enumerate(table.itertuples()):
            grey = {"color": "#999999", "markerfacecolor": "#999999", "label": "not testable"}
            _interval(axes, row, line, **grey if row.verdict == "not testable" else {"label": row.arm})
            axes.plot(row.paper, line, "k*", markersize=10, label="the paper's figure")
            if math.isfinite(row.oracle):
                axes.plot(row.oracle, line, linestyle="none", label="oracle", **look("oracle"))
            _note(axes, line, f"{row.verdict} ({judging.count(row)})")
            claim = words.WORDS["claims"][row.claim]["title"]
            labels.append(f"{claim}, against {row.baseline}\n{words.setting_and_tasks(row, table)}")
        _label(axes, labels, _reach(table[["ci_low", "ci_high", "oracle", "paper"]]))
    return finish(figure)


def ablations(results: Results) -> Figure:
    figure = new_figure(results, "Each ablation against the arm that it changes, with its 95% interval")
    table = compare_arms(results).query("question == 'ablation'")
    metrics = {"hallucination_rate": "fewer failing programs", "failed_repairs": "fewer failed repairs"}
    if len(table):
        every = grid(figure, list(metrics.values()), size=(5.5, 0.8 + 0.2 * len(table)))
        usual = table[table["estimate"].abs() < 0.5]  # an ablation that wrecks its arm would squeeze the others
        reach = _reach(usual[["ci_low", "ci_high"]])
        for axes, metric in zip(every, metrics, strict=True):
            rows = list(table[table["metric"] == metric].itertuples())
            for line, row in enumerate(rows):
                _interval(axes, row, line, label=f"against {PARENT[row.arm]}")
            _label(axes, [f"{r.arm}\n{words.setting(r)}, {judging.count(r)}" for r in rows], reach)
        every[1].tick_params(labelleft=False)
    return finish(figure)


def _interval(axes: Any, row: Any, line: int, **changes: Any) -> None:
    style, bounded = look(row.arm) | changes, math.isfinite(row.ci_low + row.ci_high)
    axes.plot(np.clip([row.ci_low, row.ci_high], -9, 9), [line] * 2, "-" if bounded else ":", color=style["color"])
    axes.plot(row.estimate, line, linestyle="none", **style)


def _note(axes: Any, line: int, text: str) -> None:
    axes.text(1.01, line, text, va="center", fontsize=9, transform=axes.get_yaxis_transform())


def _reach(values: pd.DataFrame) -> float:
    """Half the width of an axis that fits these. No gain exceeds 100%, and a larger loss would squeeze the rest."""
    sizes = np.abs(values.to_numpy(dtype=float))
    return 1.05 * min(sizes[np.isfinite(sizes)].max(initial=0.1), 1.0)


def _label(axes: Any, labels: list[str], reach: float) -> None:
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
