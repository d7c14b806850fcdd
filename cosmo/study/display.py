"""What `cosmo.experiment` returns: results that show themselves, in a notebook or a terminal."""

import base64
import math
from functools import cached_property

import pandas as pd
from matplotlib.figure import Figure

from cosmo.store.files import atomic, digest
from cosmo.study import page, plots, summary, words
from cosmo.study.results import Results

SCORES = {
    "hallucination_rate": "failing, new (sampled)",
    "practised_rate": "failing, practised (sampled)",
    "failed_repairs": "failed repairs (sampled)",
    "visits_to_fix": "visits to fix (sampled)",
    "pass_at_1": "pass@1, new (greedy)",
}
MOST_POINTS = 9  # of a curve in a terminal


class Experiment(Results):
    """Print it, or leave it last in a notebook's cell."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each arm's means over seeds, as text, under those before training."""
        starts = {name: self.runs.get(f"start_{name}", math.nan) for name in SCORES}
        return summary.mean_table(pd.concat([self.runs.assign(arm="before training", **starts), self.runs]), SCORES)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        return self.against(self.arms[0])

    def curves(self) -> Figure:
        figure, panels = plots.panels(self.points, ["where", "tasks"], "Failing programs during training", plots.BANDS)
        for axes, points in panels:
            plots.band(axes, points, "step", "hallucination_rate")
            axes.set(xlabel="wake step", ylabel="programs that fail", ylim=(0, 1.03))
            plots.percent(axes.yaxis)
        return plots.legend(figure)

    def _parts(self) -> list[summary.Part]:
        if self.runs.empty:
            return [f"{name}: not run. {reason}" for name, reason in self.not_run.items()]
        places, seeds = "; ".join(self.runs["where"].unique()), words.listed(self.runs["seed"].unique())
        parts: list[summary.Part] = [f"{places}: {words.plural(len(self.runs), 'run')}. Seeds: {seeds}."]
        parts += ["Means over seeds, ± the 95% margin where there are three or more:", self._shorter(self.table)]
        if len(self.intervals):
            effects = summary.effect_table(self.intervals).drop(columns="baseline")
            effects["metric"] = effects["metric"].map(SCORES)
            parts += [f"Improvement on {self.arms[0]}. Above zero is better:", self._shorter(effects)]
        return [*parts, [*summary.notes(self, self.intervals), f"The runs are in {self.out / 'runs'}"]]

    def _shorter(self, table: pd.DataFrame) -> pd.DataFrame:
        """With one group of runs, the heading says where."""
        return table if len(self.groups) > 1 else table.drop(columns="where")

    def __repr__(self) -> str:
        if self.runs.empty:
            return summary.as_text(*self._parts())
        steps = sorted(self.points["step"].unique())
        shown = [*steps[:-1][:: math.ceil(len(steps) / (MOST_POINTS - 1))], steps[-1]]
        means = self.points.pivot_table("hallucination_rate", ["where", "tasks", "arm"], "step", sort=False)[shown]
        curves = self._shorter(means.map("{:.3f}".format, na_action="ignore").fillna("-").reset_index())
        picture = self.out / "figures" / f"curves-{digest(list(self.records))[:8]}.png"  # experiments share a folder
        with atomic(picture) as draft:
            draft.write_bytes(self._png)
        drawn = f"Failing programs by wake step, which are drawn in {picture}"
        return summary.as_text(*self._parts(), drawn, curves)

    def _repr_html_(self) -> str:
        parts = [page.as_html(part) for part in self._parts()]
        if len(self.runs):
            picture = base64.b64encode(self._png).decode()
            parts.append(f'<img alt="Failing programs during training" src="data:image/png;base64,{picture}">')
        return "\n".join(parts)

    @cached_property
    def _png(self) -> bytes:
        return page.as_png(self.curves())
