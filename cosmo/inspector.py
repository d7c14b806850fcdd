"""Seeing inside a `CosmoTrainer`: its episodes as text, its log, and whether replay acts. It changes no result."""

import math
import sys
from collections import deque
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerState

from cosmo.arms import Replay
from cosmo.config import CosmoConfig
from cosmo.episode import Episode
from cosmo.errors import CosmoError, require
from cosmo.feedback import report
from cosmo.model.batches import unpad
from cosmo.model.rollout import Rollout
from cosmo.store import episode_log
from cosmo.store.ratings import task_id_of

if TYPE_CHECKING:
    from cosmo.trainer import CosmoTrainer

PATIENCE = 10  # wake steps with an empty queue before a warning
FEWEST, LATEST = 32, 256  # the outputs by which the token limit is judged
_TAGS = ("number", "step", "advantage", "td", "valence", "arousal", "entropy")


def describe(episode: Episode, fate: str) -> dict[str, Any]:
    """What every log says of an episode."""
    tags = {name: round(getattr(episode, name), 4) for name in _TAGS}
    plain = {name: getattr(episode, name) for name in ("raw_reward", "branched", "rating")}
    return episode.extra | tags | plain | {"fate": fate}


class Inspector(TrainerCallback):
    """A trainer's `inspect`. With several processes, all but the log is about this one's buffer."""

    def __init__(self, trainer: "CosmoTrainer") -> None:
        self.trainer = trainer
        self.log_id = ""
        self._cut_off: deque[bool] = deque(maxlen=LATEST)
        self._empty_steps = 0
        self._warned: set[str] = set()

    def dream_queue(self) -> pd.DataFrame:
        """The episodes that are in the Dream Queue now, the most replayed first."""
        buffer = self.trainer.buffer
        dreams = [episode for episode in buffer.episodes if buffer.fate(episode) == "dream"]
        dreams.sort(key=lambda episode: -episode.replays)
        return episode_log.table([self._row(episode) for episode in dreams])

    def pruned(self) -> pd.DataFrame:
        """Every episode that went to the Prune Bin."""
        episodes = self.episodes()
        return episodes[episodes["fate"] == "pruned"].reset_index(drop=True)

    def episodes(self) -> pd.DataFrame:
        """Every episode so far."""
        require(self.trainer.args.episode_log, "Only the log keeps every episode. Train with episode_log=True.")
        if not self.log_id:  # training has not begun
            return episode_log.table([])
        folder = episode_log.find(self._folder, self.log_id)
        if not folder:
            raise CosmoError(f"This trainer's log is no longer in {self._folder}, or is damaged.")
        return episode_log.read_episodes(folder)

    def ratings(self) -> pd.DataFrame:
        """Each of the trainer's `ratings`, with its answer's probability before training and now."""
        return report.table(self.trainer.teacher)

    def summary(self) -> str:
        """Whether replay has acted, and what stood in its way."""
        trainer, counts = self.trainer, self.trainer.buffer.counts
        ratio = trainer.buffer.metrics()["replay_ratio"]
        lines = [
            self._whether_replay_acted(),
            f"Of {trainer.buffer.offered} episodes, {counts['dream']} entered the Dream Queue, {counts['kept']} more "
            f"were kept and {counts['pruned']} were pruned.",
            "" if math.isnan(ratio) else f"Those in the queue were replayed {ratio:.1f} times as often as the rest.",
            self._queue_warning(),
            self._limit_warning(),
            report.verdict(self.ratings()),
        ]
        if trainer.args.episode_log:
            lines.append(f"To see the episodes: cosmo.explore.EpisodeBrowser({str(self._folder)!r})")
        return "\n".join(filter(None, lines))

    def _whether_replay_acted(self) -> str:
        trainer, counts = self.trainer, self.trainer.buffer.counts
        useful = counts["rows"] - counts["zero_rows"]
        if trainer.night_steps_taken:
            return (
                f"Replay acted: {trainer.night_steps_taken} night steps of the arm {trainer.arm.name} replayed "
                f"{counts['rows']} rows, and {useful} of them had an advantage to learn from."
            )
        if not (trainer.night_steps and trainer.state.global_step):
            return "Replay did not act: no night step was taken."
        if not counts["rows"]:
            return f"Replay did not act: the arm {trainer.arm.name} kept no episode."
        if useful:
            return "Replay did not act: the policy had already left every failure that was replayed."
        return f"Replay did not act: none of the {counts['rows']} replayed rows had an advantage to learn from."

    def _queue_warning(self) -> str:
        if not self._empty_steps:
            return ""
        episodes, rules = self.trainer.buffer.episodes, self.trainer.args
        queue = "Dream Queue" if self.trainer.arm.has_dream_queue else "replay buffer"
        if any(episode.td for episode in episodes):
            cause = (
                f"No episode was both bad enough (cringe_valence={rules.cringe_valence}) and surprising enough "
                f"(cringe_arousal={rules.cringe_arousal}). Loosen those."
            )
        else:
            cause = "No kept episode's reward differs from its group's. The tasks may be too hard or too easy."
        steps = "1 step" if self._empty_steps == 1 else f"{self._empty_steps} steps"
        return f"Warning: the {queue} has been empty for {steps}. {cause}"

    def _limit_warning(self) -> str:
        count, total = sum(self._cut_off), len(self._cut_off)
        if 2 * count <= total:
            return ""
        return (
            f"Warning: {count} of the latest {total} outputs hit the token limit, so they were graded unfinished. "
            f"Raise max_completion_length (now {self.trainer.args.max_completion_length}), or set stop_strings."
        )

    def _row(self, episode: Episode) -> dict[str, Any]:
        speller = self.trainer.teacher.speller
        return describe(episode, self.trainer.buffer.fate(episode)) | {
            "prompt": speller.decode(episode.prompt_ids),
            "text": speller.decode(episode.completion_ids),
            "outcome": self.trainer.scale.label(episode),
            "error": str(episode.extra.get("error") or ""),
            "reward": round(episode.reward, 4),
            "replays": episode.replays,
            "process": self.trainer.accelerator.process_index,
        }

    # While it trains

    def on_train_begin(self, args: CosmoConfig, state: TrainerState, control: object, **_: object) -> None:
        if state.is_world_process_zero:
            report.warn_of_left_out(self.trainer.teacher)
        if args.episode_log:
            room = state.is_world_process_zero and episode_log.make_room(self._folder, state.global_step, self.log_id)
            self.log_id, earlier = broadcast_object_list([room])[0]
            rules = {field.name: getattr(args, field.name) for field in fields(Replay)}
            settings = {"id": self.log_id, "arm": self.trainer.arm.name, "replay": rules, "processes": args.world_size}
            earlier = earlier and episode_log.path_of(earlier, args.process_index)
            episode_log.start(self._path, settings, state.global_step, earlier)

    def note(self, rollout: Rollout) -> None:
        """The trainer calls this itself, since TRL may sample several times in a step, or not at all."""
        args, batch = self.trainer.args, rollout.batch
        for ids in unpad(batch["completion_ids"], batch["completion_mask"]):
            at_limit = len(ids) == args.max_completion_length and not self.trainer.engine.ends(ids)
            self._cut_off.append(at_limit or not ids)  # `mask_truncated_completions` leaves such a row no tokens
        for row, episode in rollout.episodes.items():
            episode.extra["task_id"] = task_id_of(rollout.inputs[row])

    def on_step_end(self, args: CosmoConfig, state: TrainerState, control: object, **_: object) -> None:
        trainer = self.trainer
        if args.episode_log:
            rows = [self._row(episode) for episode in trainer.new_episodes if episode.step == state.global_step]
            episode_log.append(self._path, state.global_step, rows, [row.number for row in trainer.replayed])
        waiting = trainer.buffer.metrics()["dream_queue_size" if trainer.arm.has_dream_queue else "buffer_size"]
        self._empty_steps = self._empty_steps + 1 if trainer.night_steps and not waiting else 0
        if self._empty_steps >= PATIENCE:
            self._warn_once("queue", self._queue_warning())
        if len(self._cut_off) >= FEWEST:
            self._warn_once("limit", self._limit_warning())

    def on_train_end(self, args: CosmoConfig, state: TrainerState, control: object, **_: object) -> None:
        if self._speaks:
            print(f"\n{self.summary()}", file=sys.stderr)

    def _warn_once(self, about: str, warning: str) -> None:
        if warning and self._speaks and about not in self._warned:
            print(f"\n{warning}", file=sys.stderr)
            self._warned.add(about)

    @property
    def _speaks(self) -> bool:
        return self.trainer.args.verbose and self.trainer.accelerator.is_main_process

    @property
    def _folder(self) -> Path:
        return Path(self.trainer.args.output_dir)

    @property
    def _path(self) -> Path:
        return episode_log.path_of(self._folder, self.trainer.accelerator.process_index)
