"""Browsing a run's episodes, and rating them."""

from functools import partial
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from cosmo.errors import CosmoError
from cosmo.explore import markup
from cosmo.explore.log import EpisodeLog, logged_runs
from cosmo.explore.still import WithStill
from cosmo.outcomes import OUTCOMES
from cosmo.store import ratings
from cosmo.study.plots import FATE_NAMES
from cosmo.study.words import plural

MOST_LISTED = 200
_FAILURES = {*OUTCOMES, "failed"} - {"passed"}  # a reward function that names no outcome gives the last
_BUTTONS = {"Rate up": 1.0, "Rate down": -1.0, "Clear rating": None}
#: Which ratings each choice lets through. An episode that has none has NaN.
_RATED = {
    "rated": lambda rating: rating.notna(),
    "rated up": lambda rating: rating > 0,
    "rated down": lambda rating: rating < 0,
    "not rated": lambda rating: rating.isna(),
}


class EpisodeBrowser(WithStill):
    """`folder` is a results folder, a run in one or a trainer's `output_dir`, by default the published study.

    Ratings are saved at once.
    """

    def __init__(self, folder: str | Path | None = None, ratings_file: str | Path = "ratings.jsonl") -> None:
        self.ratings_file = Path(ratings_file).expanduser()
        self.ratings = ratings.read_ratings(self.ratings_file) if self.ratings_file.exists() else {}
        wide, span = {"width": "98%"}, {"step": 0.1, "readout_format": ".1f", "continuous_update": False}
        self.run = widgets.Dropdown(options=[(r.name, r) for r in logged_runs(folder)], description="run", layout=wide)
        self.steps = widgets.IntRangeSlider(min=1, description="steps", continuous_update=False)
        self.outcome = widgets.Dropdown(options=["any"], description="outcome")
        self.fate = widgets.Dropdown(options={"any": "any"} | {v: k for k, v in FATE_NAMES.items()}, description="fate")
        self.valence = widgets.FloatRangeSlider(value=(-1, 1), min=-1, max=1, description="valence", **span)
        self.arousal = widgets.FloatRangeSlider(value=(0, 1), min=0, max=1, description="arousal", **span)
        self.rated = widgets.Dropdown(options=["any", *_RATED], description="rating")
        self.listed = widgets.Select(rows=6, layout=wide)
        self.count, self.detail, self.saved = widgets.Label(), widgets.HTML(), widgets.HTML()
        self.buttons = [widgets.Button(description=label) for label in _BUTTONS]
        filters = [self.outcome, self.steps, self.fate, self.valence, self.rated, self.arousal]
        for control in filters:  # two to a line on a small screen
            control.layout.width = "215px" if isinstance(control, widgets.Dropdown) else "330px"
        super().__init__(
            [
                self.run,
                widgets.HBox(filters, layout={"flex_flow": "row wrap"}),
                *(self.count, self.listed),
                widgets.HBox(self.buttons),  # above the episode, so that they stay put whatever its length
                *(self.saved, self.detail),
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
        if self.outcome.value != "any":
            table = table[table["outcome"].isin(_FAILURES if self.outcome.value == "failed" else [self.outcome.value])]
        if self.fate.value != "any":
            table = table[table["fate"] == self.fate.value]
        if self.rated.value != "any":
            table = table[_RATED[self.rated.value](self._your_ratings[table.index])]
        return table.sort_values("replays", ascending=False, kind="stable")

    def _open(self, *_: object) -> None:
        self.episode_log = EpisodeLog(self.run.value)
        self._count_ratings()
        outcomes = set(self.episode_log.episodes["outcome"])
        self.outcome.options = ["any", *sorted(outcomes | {"failed"} if outcomes & _FAILURES else outcomes)]
        self.steps.max = int(self.episode_log.episodes["step"].max())
        self.steps.value = (1, self.steps.max)
        self._filter()

    def _count_ratings(self) -> None:
        """A rating is of a program for a task, so it covers every episode that repeats them."""
        episodes = self.episode_log.episodes
        keys = list(map(ratings.key, episodes["task_id"], episodes["text"]))
        self._your_ratings = pd.Series([self.ratings.get(key) for key in keys], episodes.index, dtype=float)
        values = self.ratings.values()
        up, down = sum(value > 0 for value in values), sum(value < 0 for value in values)
        counts = f"Ratings in {self.ratings_file.name}: {len(values)} ({up} up, {down} down)."
        self.saved.value = markup.text(f"{counts} Rated episodes in this run: {self._your_ratings.count()}.")

    def _filter(self, *_: object, place: int = 0) -> None:
        table = self.matching()
        cut = f"; the {MOST_LISTED} most replayed are listed" if len(table) > MOST_LISTED else ""
        self.count.value = f"{len(table):,} of {len(self.episode_log.episodes):,} episodes{cut}"
        self.listed.options = [(self._line(row), index) for index, row in table.head(MOST_LISTED).iterrows()]
        self.listed.index = min(place, len(self.listed.options) - 1) if len(table) else None
        self._show()

    def _line(self, row: pd.Series) -> str:
        rating = self._your_ratings[row.name]
        mark = "" if pd.isna(rating) else f"[rated {rating:+g}] "
        return f"{mark}step {row.step}, {row.outcome}, {plural(row.replays, 'replay')}: {row.text[:90]}"

    @property
    def _episode(self) -> pd.Series:
        return self.episode_log.episodes.loc[self.listed.value]

    def _show(self, *_: object) -> None:
        for button in self.buttons:
            button.disabled = self.listed.value is None
        if self.listed.value is None:
            self.detail.value = "No episode passes these filters."
            return
        episode = self._episode
        tags = f"valence {episode.valence:+.2f}, arousal {episode.arousal:.2f}, TD error {episode.td:+.2f}"
        branch = "; found by a search, and not sampled" if episode.branched else ""
        fields = {
            "Request": markup.code(self.episode_log.request(episode)),
            "Program": markup.code(episode.text),
            "Outcome": markup.text(": ".join(filter(None, (episode.outcome, episode.error)))),
            "Tags": markup.text(f"{tags}; {FATE_NAMES[episode.fate]}{branch}"),
            "Replayed": plural(episode.replays, "time"),
        }
        if episode.outcome in _FAILURES:
            source, fix = self.episode_log.fix(episode)
            fields["Fix"] = markup.diff(episode.text, fix) + markup.text(f"({source})") if fix else "None is known."
        rating = self.ratings.get(ratings.key(episode.task_id, episode.text))
        self.detail.value = markup.card(fields | {"Rating": "none" if rating is None else f"{rating:+g}"})

    def _rate(self, rating: float | None, button: object) -> None:
        try:
            self.ratings = ratings.rate(self.ratings_file, self._episode.task_id, self._episode.text, rating)
        except (CosmoError, OSError) as error:
            self.saved.value = markup.banner("Not saved", markup.text(error), good=False)
            return
        self._count_ratings()
        self._filter(place=self.listed.index)  # if the filter now drops this episode, the next takes its place
