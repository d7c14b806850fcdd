"""The controls that see the answers. Where they cannot reach a figure, an arm that does not is unlikely to.

`oracle` trains on the references. `best-choice` only looks at them, to choose among the policy's own episodes.
"""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from statistics import fmean
from typing import TYPE_CHECKING

from cosmo.arms import Arm, Replay, register
from cosmo.episode import Episode
from cosmo.errors import require

if TYPE_CHECKING:
    from numpy.random import Generator

    from cosmo.trainer import CosmoTrainer


def _with_references(trainer: "CosmoTrainer") -> Iterator[tuple[Episode, list[int]]]:
    references = trainer.rollout.column("reference")
    for row, episode in trainer.rollout.episodes.items():
        ids = references.get(row, [])
        require(ids, f"{trainer.arm.name} needs each task's reference. In a script: log_extra('reference', texts).")
        if isinstance(ids, str):
            tokenizer = trainer.processing_class
            ids = [*tokenizer(ids, add_special_tokens=False)["input_ids"], tokenizer.eos_token_id]
        yield episode, ids


def attach_references(episodes: list[Episode], trainer: "CosmoTrainer") -> None:
    for episode, ids in _with_references(trainer):
        # With an advantage of 1, GRPO's gradient is that of supervised learning.
        episode.partner = Episode(episode.prompt_ids, ids, [0.0] * len(ids), 1.0, 1.0, 0.0, number=episode.number)


def the_reference(episode: Episode, rules: Replay, rng: "Generator") -> list[Episode]:
    return [episode.partner or episode]  # one from another arm's checkpoint has none


def note_worth(episodes: list[Episode], trainer: "CosmoTrainer") -> None:
    """A replay is worth most if it favours a program that is nearer the reference than its group's, or the reverse."""
    groups = defaultdict(list)
    for episode, ids in _with_references(trainer):
        nearness = 1.0 if episode.succeeded else SequenceMatcher(None, episode.completion_ids, ids, False).ratio()
        groups[tuple(episode.prompt_ids)].append((episode, nearness))
    for group in groups.values():
        usual = fmean(nearness for _, nearness in group)
        for episode, nearness in group:
            episode.extra["worth"] = max(0.0, episode.replay_advantage * (nearness - usual))


def worth(episode: Episode, rules: Replay) -> float:
    return episode.extra.get("worth", 0.0)


register(Arm("oracle", review=attach_references, rows=the_reference))
register(Arm("best-choice", review=note_worth, priority=worth))
