"""How other rules would change the queue."""

from dataclasses import replace
from pathlib import Path

import ipywidgets as widgets
import pandas as pd
from matplotlib.figure import Figure

from cosmo.explore import markup
from cosmo.explore.log import EpisodeLog
from cosmo.explore.still import WithStill
from cosmo.study.page import as_png
from cosmo.study.plots import FATE_NAMES, draw_plane, percent, tidy
from cosmo.study.words import plural

#: Each setting's label, then its slider's ends and step.
_SLIDERS = {
    "cringe_valence": ("Dream of it if valence is below", -1, 0, 0.05),
    "cringe_arousal": ("...and arousal is above", 0, 1, 0.05),
    "prune_arousal": ("Drop a success if arousal is below", 0, 1, 0.05),
    "prune_entropy": ("...and its uncertainty is at most", 0, 1, 0.01),
    "replay_factor": ("Multiply a dream's priority by", 1, 20, 0.5),
    "priority_weight": ("Weight of the tags in a priority", 0, 3, 0.1),
    "priority_share": ("Share of replays by priority", 0, 1, 0.05),
}


class QueueSliders(WithStill):
    """Applies cosmocore's rules to a run's logged episodes, as if all were in the buffer. Nothing is trained."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.episode_log, self.sliders = EpisodeLog(folder), {}
        for name, (label, low, high, step) in _SLIDERS.items():
            value = getattr(self.episode_log.rules, name)
            self.sliders[name] = widgets.FloatSlider(
                value,
                min=min(low, value),
                max=max(high, value),
                step=step,
                description=label,
                tooltip=f"The setting {name}",
                continuous_update=False,
                style={"description_width": "225px"},
                layout={"width": "auto", "max_width": "560px", "margin": "0"},
            )
            self.sliders[name].observe(self._draw, "value")
        self.words, self.picture = widgets.HTML(), widgets.Image(layout={"width": "100%", "max_width": "750px"})
        super().__init__([*self.sliders.values(), self.picture, self.words])
        self._draw()

    def _draw(self, *_: object) -> None:
        rules = replace(self.episode_log.rules, **{name: slider.value for name, slider in self.sliders.items()})
        episodes = self.episode_log.under(rules)
        kinds = episodes["succeeded"].map({True: "other successes", False: "other failures"})
        kinds = kinds.mask(episodes["fate"] != "kept", episodes["fate"].map(FATE_NAMES))
        self.summary = pd.DataFrame({"episodes": kinds.value_counts(), "draws": episodes["share"].groupby(kinds).sum()})
        order = [FATE_NAMES["dream"], "other failures", "other successes", FATE_NAMES["pruned"]]
        self.summary = self.summary.reindex(order, fill_value=0)
        lines = {
            str(row.Index): f"{plural(row.episodes, 'episode')}, {row.draws:.0%} of the replays"
            for row in self.summary.itertuples()
        }
        self.words.value = markup.card(lines)

        figure = Figure(figsize=(7.5, 3.3), layout="constrained")
        plane, bars = figure.subplots(1, 2)
        draw_plane(plane, episodes, rules)
        for shift, column, colour in ((-0.2, "episodes", "#BBBBBB"), (0.2, "draws", "#332288")):
            label = f"share of {column.replace('draws', 'replays')}"
            shares = self.summary[column] / (self.summary[column].sum() or 1)
            bars.barh([row + shift for row in range(len(order))], shares, 0.4, color=colour, label=label)
        bars.set_yticks(range(len(order)), order)
        bars.set(xlabel="share of the whole", ylim=(len(order) - 0.5, -0.5))
        figure.legend(loc="outside lower center", ncols=5, frameon=False, markerscale=2, columnspacing=1)
        percent(bars.xaxis)
        for axes in figure.axes:
            tidy(axes)
        self.picture.value = as_png(figure)
