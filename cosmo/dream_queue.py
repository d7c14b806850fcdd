"""The replay buffer. An arm's rules say what it keeps and how likely each episode is to be drawn.

The Dream Queue is no second list: it is the kept episodes that the arm dreams of, whose odds are multiplied.
"""

import math
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from cosmo.arms import ArmLike, Replay, equal, find_arm
from cosmo.episode import Episode

FATES = ("dream", "kept", "pruned", "ignored")
_SLOT = np.dtype([("priority", float), ("step", float), ("dream", bool), ("passed", bool), ("spent", bool)])


class ReplayBuffer:
    """A ring of episodes: when it is full, the oldest goes, whatever its priority."""

    def __init__(self, arm: ArmLike, settings: Replay, seed: int | list[int] = 0) -> None:
        self.arm, self.settings = find_arm(arm), settings
        self.rng = np.random.default_rng(seed)  # its own, so that every arm's policy gets the same random numbers
        self.episodes: list[Episode] = []
        self.counts: Counter[str] = Counter()
        # What a draw needs of each episode, in an array so that a large buffer is no slower.
        self._slots = np.zeros(settings.buffer_capacity, _SLOT)
        self._drawn: list[int] = []  # the slots of the latest batch

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def offered(self) -> int:
        return sum(self.counts[fate] for fate in FATES)

    def fate(self, episode: Episode) -> str:
        if self.arm.prunes(episode, self.settings) and not episode.scolded:
            return "pruned"
        if not self.arm.keeps(episode, self.settings):
            return "ignored"
        return "dream" if self.arm.dreams(episode, self.settings) else "kept"

    def priority(self, episode: Episode) -> float:
        priority = self.arm.priority(episode, self.settings)
        if priority is None or not 0 <= priority < math.inf:
            raise ValueError(f"The arm {self.arm.name} gave the priority {priority}. It must be finite and at least 0.")
        if self.arm.dreams(episode, self.settings):  # the paper's five-fold replay
            return priority * self.arm.setting("replay_factor", self.settings)
        return priority

    def offer(self, episode: Episode) -> None:
        fate = self.fate(episode)
        if fate in ("kept", "dream"):
            stored = self.counts["kept"] + self.counts["dream"]
            self._put(stored % len(self._slots), episode)
        self.counts[fate] += 1
        if not episode.succeeded:
            self.counts.update(failures=1, queued_failures=fate == "dream")

    def odds(self) -> np.ndarray:
        """Each episode's priority today."""
        slots = self._slots[: len(self)]
        if self.arm.fading and len(self):
            return slots["priority"] * self.arm.fading(slots["step"].max() - slots["step"], self.settings)
        return slots["priority"]

    def draw(self, count: int) -> list[Episode]:
        """A night batch of `count` rows, drawn with replacement. It is empty if no episode is left to draw."""
        for slot in self._drawn:  # the trainer has found out since
            self._slots["spent"][slot] = self.episodes[slot].spent
        live = np.flatnonzero(~self._slots["spent"][: len(self)])
        if not len(live):
            return []
        batch: list[Episode] = []
        self._drawn = live[self._choose(count, self.odds()[live])].tolist()
        for slot in self._drawn:
            if len(batch) >= count:  # a draw may give more than one row
                break
            episode = self.episodes[slot]
            batch += self.arm.rows(episode, self.settings, self.rng)
            episode.replays += 1
            self.counts["dream_draws" if self._slots["dream"][slot] else "other_draws"] += 1
        if len(batch) < count:
            raise ValueError(f"The arm {self.arm.name} must give at least one row for each draw.")
        batch = batch[:count]
        waiting = int(self._slots["dream"][live].sum())
        flat = sum(episode.replay_advantage == 0 for episode in batch)
        self.counts.update(dream_chances=waiting, other_chances=len(live) - waiting, rows=count, zero_rows=flat)
        return batch

    def _choose(self, count: int, odds: np.ndarray) -> np.ndarray:
        """Most by priority, and the rest uniformly, so that no episode is out of reach."""
        slots = self.rng.integers(len(odds), size=count)
        totals = np.cumsum(odds)
        is_uniform = self.arm.priority is equal and not self.arm.has_dream_queue and not self.arm.fading
        if not is_uniform and totals[-1] > 0:
            by_priority = self.arm.setting("priority_share", self.settings)
            share = int(count * by_priority + self.rng.random())  # rounded without bias
            marks = self.rng.random(share) * totals[-1]
            slots[:share] = np.searchsorted(totals, marks, side="right").clip(max=len(odds) - 1)
        return self.rng.permutation(slots)

    def _put(self, slot: int, episode: Episode) -> None:
        if slot == len(self):
            self.episodes.append(episode)
        self.episodes[slot] = episode
        episode.queued = self.fate(episode) == "dream"
        self._slots[slot] = self.priority(episode), episode.step, episode.queued, episode.succeeded, episode.spent

    def metrics(self) -> dict[str, float]:
        """The sizes are today's. The totals and ratios cover the run so far."""
        counts = self.counts
        dream_rate = _ratio(counts["dream_draws"], counts["dream_chances"])
        other_rate = _ratio(counts["other_draws"], counts["other_chances"])
        return {
            "buffer_size": len(self),
            "dream_queue_size": int(self._slots["dream"].sum()),
            "success_count": int(self._slots["passed"].sum()),
            "dream_total": counts["dream"],
            "pruned_total": counts["pruned"],
            "replay_ratio": _ratio(dream_rate, other_rate),  # how many times as often a dream is replayed as the rest
            "zero_gradient_share": _ratio(counts["zero_rows"], counts["rows"]),
            "queued_share": _ratio(counts["queued_failures"], counts["failures"]),
            # Of the sizes of all replayed advantages, after the correction. The trainer counts these.
            "dream_weight_share": _ratio(counts["dream_weight"], counts["night_weight"]),
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "capacity": len(self._slots),
            "episodes": [asdict(episode) for episode in self.episodes],
            "counts": dict(self.counts),
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["capacity"] != len(self._slots):
            raise ValueError(f"The checkpoint was made with buffer_capacity={state['capacity']}; resume with that.")
        self.episodes, self.counts = [], Counter(state["counts"])
        self._slots[:], self._drawn = 0, []
        for slot, fields in enumerate(state["episodes"]):
            self._put(slot, Episode.from_dict(fields))
        self.rng.bit_generator.state = state["rng"]


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
