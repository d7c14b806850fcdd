"""What `cosmo.experiment` returns: the table, the intervals and the curves, for a notebook or a terminal."""

import base64
import html
import io
import math
import textwrap
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cosmo.errors import require
from cosmo.store.files import atomic, digest
from cosmo.study import claims
from cosmo.study.comparisons import effect
from cosmo.study.figures.style import band, finish, grid, percent
from cosmo.study.results import GROUP, Results, place
from cosmo.study.stats import MIN_SEEDS, margin

#: The columns of runs.csv on which arms are compared. All are of sampled programs, and lower is better.
MEASURES = {
    "hallucination_rate": "failing, new",
    "practised_rate": "failing, practised",
    "failed_repairs": "failed repairs",
    "visits_to_fix": "visits to fix",
}
CURVES = {"curve": "new", "practised": "practised"}  # the tasks that each of a record's curves is on
MOST_POINTS = 9  # of a curve in a terminal


class Experiment:
    """Print it, or leave it last in a notebook's cell."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.runs = results.runs  # a row for each run, with the columns of runs.csv
        self.arms: list[str] = list(self.runs["arm"].unique())
        self._groups = self.runs.groupby(GROUP, sort=False)  # a sweep gives several

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each arm's means over seeds, as text, with their 95% margins."""
        columns = {name: f"{label} (sampled)" for name, label in MEASURES.items() if self.runs[name].notna().any()}
        columns["pass_at_1"] = "pass@1, new (greedy)"
        rows = []
        for key, runs in self._groups:
            for arm, own in [("before training", self._before_training(runs)), *runs.groupby("arm", sort=False)]:
                by_seed = own.reindex(columns=["seed", *columns]).groupby("seed").mean()
                cells = {label: _mean_with_margin(by_seed[name].dropna()) for name, label in columns.items()}
                rows.append({"where": place(*key), "arm": arm, **cells})
        return pd.DataFrame(rows)

    def _before_training(self, runs: pd.DataFrame) -> pd.DataFrame:
        starts = {name: runs[f"start_{name}"] for name in ("hallucination_rate", "practised_rate")}
        greedy = [self.results.records[name].before.pass_at_1 for name in runs["run"]]
        return pd.DataFrame({"seed": runs["seed"], "pass_at_1": greedy, **starts})

    @cached_property
    def intervals(self) -> pd.DataFrame:
        return self.against(self.arms[0])

    def against(self, baseline: str) -> pd.DataFrame:
        """Each other arm's relative improvement on this one, as a fraction, with its 95% interval."""
        require(baseline in self.arms, f"{baseline!r} was not run: choose one of {', '.join(self.arms)}")
        others, rows = [arm for arm in self.arms if arm != baseline], []
        for (key, runs), arm, measure in product(self._groups, others, MEASURES):
            found = effect(self.results, runs, arm, baseline, measure)
            if found["n"]:
                names = {"where": place(*key), "arm": arm, "baseline": baseline, "measure": measure}
                rows.append(names | found | {"finding": _finding(found)})
        columns = ["where", "arm", "baseline", "measure", "estimate", "ci_low", "ci_high", "n", "unit", "finding"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def points(self) -> pd.DataFrame:
        """The curves as numbers: a row for each run and each time that it was scored."""
        names, values = ["where", "tasks", "arm"], ["seed", "step", "executions", "hallucination_rate"]
        rows = [
            {"where": place(*key), "tasks": tasks, "arm": arm, **point}
            for key, runs in self._groups
            for series, tasks in CURVES.items()
            for arm, own in runs.groupby("arm", sort=False)
            for point in self.results.points(own, series).to_dict("records")
        ]
        return pd.DataFrame(rows, columns=names + values)

    def curves(self) -> Figure:
        figure = Figure(layout="constrained")
        figure.suptitle("Failing programs, sampled at temperature 1: means and, with 3+ seeds, 95% bands", fontsize=11)
        panels = list(self.points.groupby(["where", "tasks"], sort=False))
        titles = [f"{where}: {tasks} tasks" for (where, tasks), _ in panels]
        for axes, (_, points) in zip(grid(figure, titles, columns=2), panels, strict=True):
            for arm, own in points.groupby("arm", sort=False):
                band(axes, own, "step", "hallucination_rate", str(arm))
            axes.set(xlabel="wake step", ylabel="failing programs", ylim=(0, 1.03))
            percent(axes.yaxis)
        return finish(figure)

    def __repr__(self) -> str:
        blocks = []
        for title, table in (self._sections() | {"Failing programs (sampled), by wake step": self._curves()}).items():
            lines = table.rename(columns=lambda name: str(name).replace(" (", "\n("))
            blocks.append(f"{title}\n{lines.to_markdown(index=False, tablefmt='simple', disable_numparse=True)}")
        notes = [*self._notes(), f"The curves are drawn in {self._picture_file()}"]
        wrapped = (textwrap.fill(note, 118, break_long_words=False, break_on_hyphens=False) for note in notes)
        return "\n\n".join([self._heading(), *blocks, "\n".join(wrapped)])

    def _repr_html_(self) -> str:
        parts = [f"<h4>{html.escape(self._heading())}</h4>"]
        for title, table in self._sections().items():
            parts += [f"<p>{html.escape(title)}</p>", table.to_html(index=False, border=0, escape=True)]
        picture = base64.b64encode(self._png).decode()
        parts.append(f'<img alt="Each arm\'s failing programs during training" src="data:image/png;base64,{picture}">')
        return "\n".join(parts + [f"<p>{html.escape(note)}</p>" for note in self._notes()])

    def _heading(self) -> str:
        where = "; ".join(self.table["where"].unique())
        return f"{where}: {len(self.runs)} runs, with seeds {', '.join(map(str, self.runs['seed'].unique()))}"

    def _sections(self) -> dict[str, pd.DataFrame]:
        sections = {"Means over seeds, ± the 95% margin where there are three or more": self.table}
        if len(self.intervals):
            sections[f"Improvement on {self.arms[0]} (sampled): above zero is better"] = pd.DataFrame(
                {
                    "where": row.where,
                    "arm": row.arm,
                    "measure": MEASURES[row.measure],
                    "improvement": claims.signed(row.estimate),
                    "95% interval": claims.interval(row),
                    "n": claims.count(row),
                    "finding": row.finding,
                }
                for row in self.intervals.itertuples()
            )
        return {title: self._shorter(table) for title, table in sections.items()}

    def _curves(self) -> pd.DataFrame:
        steps = sorted(self.points["step"].astype(int).unique())
        shown = [*steps[:-1][:: math.ceil(len(steps) / (MOST_POINTS - 1))], steps[-1]]
        means = self.points.pivot_table("hallucination_rate", ["where", "tasks", "arm"], "step", sort=False)[shown]
        return self._shorter(means.map("{:.3f}".format, na_action="ignore").fillna("-").reset_index())

    def _shorter(self, table: pd.DataFrame) -> pd.DataFrame:
        """With one group of runs, the heading says where."""
        return table if len(self._groups) > 1 else table.drop(columns="where")

    def _notes(self) -> list[str]:
        notes = ["New tasks were never trained on. Sampled programs are drawn at temperature 1."]
        if (self.intervals["unit"] == "tasks").any():
            notes.append("An interval over tasks leaves out the luck of the seed.")
        if (self.intervals["finding"] == "inconclusive").any():
            notes.append(f"With fewer than {MIN_SEEDS} seeds, an interval over seeds is inconclusive.")
        for arm, own in self.runs.groupby("arm", sort=False):
            dreams = own["dream_episodes"].mean()
            if self.results.records[own["run"].iloc[0]].about.has_dream_queue and dreams < claims.MIN_DREAM_EPISODES:
                notes.append(f"Warning: the Dream Queue of {arm} took only {dreams:.1f} episodes in a mean run.")
        if len(self.results.left_out()):
            notes.append(f"{len(self.results.left_out())} tasks cannot be graded here: see results.left_out().")
        return [*notes, f"The runs are in {self.results.out / 'runs'}"]

    @cached_property
    def _png(self) -> bytes:
        picture = io.BytesIO()
        self.curves().savefig(picture, format="png", dpi=100)
        return picture.getvalue()

    def _picture_file(self) -> Path:
        """Named after its runs, since experiments share a folder."""
        path = self.results.out / "figures" / f"curves-{digest(list(self.runs['run']))[:8]}.png"
        with atomic(path) as draft:
            draft.write_bytes(self._png)
        return path


def _mean_with_margin(values: pd.Series) -> str:
    if values.empty:
        return "-"
    spread = margin(values)
    return f"{values.mean():.3f}" if math.isnan(spread) else f"{values.mean():.3f} ± {spread:.3f}"


def _finding(found: dict[str, Any]) -> str:
    if found["unit"] == "seeds" and found["n"] < MIN_SEEDS:
        return "inconclusive"
    if found["ci_low"] > 0:
        return "better"
    return "worse" if found["ci_high"] < 0 else "no clear difference"
