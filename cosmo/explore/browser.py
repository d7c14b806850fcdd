"""Browsing a run's episodes, and rating them."""

from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from cosmo.errors import CosmoError
from cosmo.explore import markup
from cosmo.explore.log import EpisodeLog, logged_runs
from cosmo.outcomes import OUTCOMES
from cosmo.store import ratings
from cosmo.study.figures.buffer import FATE_NAMES

MOST_LISTED = 200
_BUTTONS = {"Rate up": 1.0, "Rate down": -1.0, "Clear rating": None}


class EpisodeBrowser(widgets.VBox):
    """`folder` is a results folder, a run in one or a trainer's `output_dir`, by default the published study.

    Ratings are saved at once.
    """

    def __init__(self, folder: str | Path | None = None, ratings_file: str | Path = "ratings.jsonl") -> None:
        self.ratings_file = Path(ratings_file).expanduser()
        self.ratings = ratings.read_ratings(self.ratings_file) if self.ratings_file.exists() else {}
        wide, span = {"width": "98%"}, {"step": 0.1, "readout_format": ".1f", "continuous_update": False}
        self.run = widgets.Dropdown(options=[(r.name, r) for r in logged_runs(folder)], description="run", layout=wide)
        self.steps = widgets.IntRangeSlider(min=1, description="steps", continuous_update=False)
        self.outcome = widgets.Dropdown(options=["any", *OUTCOMES, "failed"], description="outcome")
        self.fate = widgets.Dropdown(options={"any": "any"} | {v: k for k, v in FATE_NAMES.items()}, description="fate")
        self.valence = widgets.FloatRangeSlider(value=(-1, 1), min=-1, max=1, description="valence", **span)
        self.arousal = widgets.FloatRangeSlider(value=(0, 1), min=0, max=1, description="arousal", **span)
        self.listed = widgets.Select(rows=6, layout=wide)
        self.count, self.detail, self.saved = widgets.Label(), widgets.HTML(), widgets.Label()
        self.buttons = [widgets.Button(description=label) for label in _BUTTONS]
        filters = [self.steps, self.outcome, self.fate, self.valence, self.arousal]
        super().__init__(
            [
                self.run,
                widgets.HBox(filters, layout={"flex_flow": "row wrap"}),
                *(self.count, self.listed, self.detail),
                widgets.HBox([*self.buttons, self.saved]),
            ]
        )
        self._open()
        self.run.observe(self._open, "value")
        self.listed.observe(self._show, "value")
        for control in filters:
            control.observe(self._filter, "value")
        for button, rating in zip(self.buttons, _BUTTONS.values(), strict=True):
            button.on_click(partial(self._rate, rating))

    def matching(self) -> pd.DataFrame:
        """The episodes that the filters let through, the most replayed first."""
        table = self.episode_log.episodes
        for column, control in (("step", self.steps), ("valence", self.valence), ("arousal", self.arousal)):
            table = table[table[column].between(*control.value)]
        for column, control in (("outcome", self.outcome), ("fate", self.fate)):
            table = table if control.value == "any" else table[table[column] == control.value]
        return table.sort_values("replays", ascending=False, kind="stable")

    def _open(self, *_: object) -> None:
        self.episode_log = EpisodeLog(self.run.value)
        self.steps.max = int(self.episode_log.episodes["step"].max())
        self.steps.value = (1, self.steps.max)
        self._filter()

    def _filter(self, *_: object) -> None:
        table = self.matching()
        cut = f"; the {MOST_LISTED} most replayed are listed" if len(table) > MOST_LISTED else ""
        self.count.value = f"{len(table)} of {len(self.episode_log.episodes)} episodes{cut}"
        self.listed.options = [
            (f"step {row.step}, {row.outcome}, replayed {row.replays} times: {row.text[:90]}", row.Index)
            for row in table.head(MOST_LISTED).itertuples()
        ]
        self.listed.index = 0 if len(table) else None
        self._show()

    @property
    def _episode(self) -> Any:
        return None if self.listed.value is None else self.episode_log.episodes.loc[self.listed.value]

    def _show(self, *_: object) -> None:
        episode = self._episode
        for button in self.buttons:
            button.disabled = episode is None
        if episode is None:
            self.detail.value = "No episode passes these filters."
            return
        tags = f"valence {episode.valence:+.2f}, arousal {episode.arousal:.2f}, TD {episode.td:+.2f}"
        branch = "; a branch" if episode.branched else ""
        fields = {
            "Request": markup.code(self.episode_log.request(episode)),
            "Program": markup.code(episode.text),
            "Outcome": markup.text(": ".join(filter(None, (episode.outcome, episode.error)))),
            "Tags": markup.text(f"{tags}; {FATE_NAMES[episode.fate]}{branch}"),
            "Replayed": markup.text(f"{episode.replays} times"),
        }
        if episode.outcome != "passed":
            source, fix = self.episode_log.fix(episode)
            fields["Fix"] = markup.diff(episode.text, fix) + markup.text(f"({source})") if fix else "None is known."
        rating = self.ratings.get(ratings.key(episode.task_id, episode.text))
        self.detail.value = markup.card(fields | {"Rating": "none" if rating is None else f"{rating:+g}"})

    def _rate(self, rating: float | None, button: object) -> None:
        try:
            self.ratings = ratings.rate(self.ratings_file, self._episode.task_id, self._episode.text, rating)
            self.saved.value = f"Ratings in {self.ratings_file.name}: {len(self.ratings)}"
        except (CosmoError, OSError) as error:
            self.saved.value = f"Not saved: {error}"
        self._show()
