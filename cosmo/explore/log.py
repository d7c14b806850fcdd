"""A run's training episodes, with the requests that they answered and the fixes for their bugs."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from cosmo.arms import ARMS, Replay
from cosmo.dream_queue import ReplayBuffer
from cosmo.episode import Episode
from cosmo.errors import CosmoError
from cosmo.run.record import Record, is_finished
from cosmo.run.settings import Tasks
from cosmo.store import episode_log
from cosmo.study.results import PUBLISHED, read_episodes
from cosmo.tasks.benchmark import Benchmark


def logged_runs(folder: str | Path | None = None) -> list[Path]:
    """The runs with a log of episodes in a results folder, by default the published one. `cosmocore` comes first."""
    root = Path(folder).expanduser() if folder else PUBLISHED
    if episode_log.path_of(root).is_file():  # a trainer's `output_dir`
        return [root]
    logs = [*root.glob("episodes.jsonl.gz"), *root.glob("runs/*/episodes.jsonl.gz")]
    made = {log.parent: Record.read(log.parent).settings for log in logs if is_finished(log.parent)}
    runs = [run for run in made if made[run].arm != "untrained"]
    if not runs:
        raise CosmoError(
            f"{root} holds no finished run with a log of episodes. "
            "Name a results folder, a run in it, or a CosmoTrainer's output_dir."
        )

    def first_look(run: Path) -> tuple[bool, bool, bool, str]:
        """The plainest start, under the learner that sends most to the Dream Queue."""
        own = made[run]
        return own.arm != "cosmocore", own.start not in ("undertrained", "skills"), own.learner != "value", run.name

    return sorted(runs, key=first_look)


class EpisodeLog:
    """`folder` is a run's, a trainer's `output_dir`, or a results folder, whose first logged run is taken.

    The log is held in memory.
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = logged_runs(folder)[0]
        self._run = None if episode_log.path_of(self.folder).is_file() else Record.read(self.folder).settings
        self.rules = Replay(**(self._run.replay if self._run else episode_log.read_settings(self.folder)["replay"]))
        self.episodes = read_episodes(self.folder) if self._run else episode_log.read_episodes(self.folder)
        if self.episodes.empty:
            raise CosmoError(f"The log in {self.folder} holds no episodes yet.")

    @cached_property
    def _benchmark(self) -> Benchmark | None:
        if not self._run:
            return None
        try:
            return Benchmark(Tasks(**self._run.model_dump(include={"benchmark", "tasks", "subset"})))
        except CosmoError:
            return None

    def request(self, episode: pd.Series) -> str:
        if not self._run:  # a trainer's own log has the prompts
            return episode.prompt
        task = self._benchmark and self._benchmark.find(episode.task_id)
        if self._benchmark and task:
            return self._benchmark.request(task)
        return "(The run's tasks cannot be reached from this machine.)"

    def fix(self, episode: pd.Series) -> tuple[str, str]:
        """Where a correct program came from, and that program: the policy's nearest in time, or the reference."""
        same_task = self.episodes[self.episodes["task_id"] == episode.task_id]
        passed = same_task[same_task["outcome"] == "passed"]
        if len(passed):
            nearest = passed.iloc[(passed["step"] - episode.step).abs().argmin()]
            return f"the policy's own, at step {nearest.step}", nearest.text
        task = self._benchmark and self._benchmark.find(episode.task_id)
        return "the reference", task.reference if task else ""

    def under(self, rules: Replay) -> pd.DataFrame:
        """The episodes, with the fate that cosmocore would give each by these rules, and its share of the draws."""
        buffer, logged = ReplayBuffer(ARMS["cosmocore"], rules), self._as_episodes
        fates = np.array([buffer.fate(episode) for episode in logged])
        kept = fates != "pruned"
        odds = np.array([buffer.priority(episode) for episode in logged]) * kept
        by_priority = rules.priority_share if odds.sum() else 0.0
        share = by_priority * odds / (odds.sum() or 1) + (1 - by_priority) * kept / (kept.sum() or 1)
        return self.episodes.assign(fate=fates, share=share, succeeded=[episode.succeeded for episode in logged])

    @cached_property
    def _as_episodes(self) -> list[Episode]:
        """A run's log has no rewards. There the outcome tells a success."""
        columns = ["advantage", "reward", "td", "entropy", "outcome", "valence", "arousal", "rating"]
        rows = self.episodes.reindex(columns=columns, fill_value=0.0).to_dict("records")
        return [Episode([], [], [], **{str(name): value for name, value in row.items()}) for row in rows]
