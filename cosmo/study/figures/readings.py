"""The paper's headline figure under every reading of its abstract."""

from itertools import product
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cosmo.study import readings as table_of
from cosmo.study.claims import CLAIMS
from cosmo.study.figures.style import finish, grid, look, name_of, new_figure, percent
from cosmo.study.results import Results

#: The paper's method, its other reading of "five-fold", and replay with no affect. Each has its place in a row.
OFFSETS = {"cosmocore": -0.24, "five-times": 0.0, "uniform-nonzero": 0.24}
REACH = 1.0


def readings(results: Results) -> Figure:
    title = "Fewer failing programs, under every reading of the abstract, with 95% intervals"
    figure = new_figure(
        results, f"{title}\nThe first row is the primary reading. uniform-nonzero uses no emotional tags"
    )
    table = table_of.readings(results)
    table = table[table["arm"].isin(list(OFFSETS))]
    rows = [row for row in product(table_of.BASELINES, table_of.MEASURES) if row[0] in set(table["baseline"])]
    places = list(table.groupby(["experiment", "start", "variant", "setting"], sort=False))
    kinds = [tasks for tasks in ("new", "practised") if tasks in set(table["tasks"])]
    panels = [(name_of(own), own[own["tasks"] == tasks], tasks) for tasks in kinds for _, own in places]
    titles = [f"{fill(name, 26)}\n{tasks} tasks" for name, _, tasks in panels]
    every = grid(figure, titles, len(places), (3.2, 1.0 + 0.3 * len(rows)))
    for number, (axes, (_, own, _)) in enumerate(zip(every, panels, strict=True)):
        _draw(axes, own, rows)
        axes.tick_params(labelleft=number % len(places) == 0)
    return finish(figure)


def _draw(axes: Any, table: pd.DataFrame, rows: list[tuple[str, str]]) -> None:
    for row in table.itertuples():
        line, style = rows.index((row.baseline, row.measure)) + OFFSETS[row.arm], look(row.arm)
        dotted = {} if np.isfinite(row.ci_low + row.ci_high) else {"linestyle": ":", "label": "unbounded interval"}
        axes.plot(np.clip([row.ci_low, row.ci_high], -9, 9), [line] * 2, color=style["color"], **dotted)
        if row.estimate < -REACH:
            axes.plot(-0.97 * REACH, line, linestyle="none", **style | {"marker": "<"})
        else:
            axes.plot(row.estimate, line, linestyle="none", label=row.arm, **style)
    paper = CLAIMS["hallucination"]["figure"]
    axes.axvline(paper, color="black", linestyle="--", linewidth=1, label=f"the paper's {paper:.0%}")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [f"{measure}, against {baseline}" for baseline, measure in rows], fontsize=8)
    axes.set(xlim=(-REACH, REACH), ylim=(len(rows) - 0.5, -0.5), xlabel="fewer than the baseline")
    percent(axes.xaxis)
    axes.set_xticks([-0.5, 0, 0.5])
