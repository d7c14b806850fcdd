"""The positive control: an arm that is told the answers. Where it cannot reach a figure, no other is likely to."""

from typing import TYPE_CHECKING

from cosmo.arms import Arm, Replay, register
from cosmo.episode import Episode
from cosmo.errors import BadSettings

if TYPE_CHECKING:
    from numpy.random import Generator

    from cosmo.trainer import CosmoTrainer


def attach_references(episodes: list[Episode], trainer: "CosmoTrainer") -> None:
    references = trainer.rollout.column("reference")
    for row, episode in trainer.rollout.episodes.items():
        ids = references.get(row)
        if not ids:
            raise BadSettings("The arm oracle needs each task's reference. In a script: log_extra('reference', texts).")
        if isinstance(ids, str):
            tokenizer = trainer.processing_class
            ids = [*tokenizer(ids, add_special_tokens=False)["input_ids"], tokenizer.eos_token_id]
        # With an advantage of 1, GRPO's gradient is that of supervised learning.
        episode.partner = Episode(episode.prompt_ids, ids, [0.0] * len(ids), 1.0, 1.0, 0.0, number=episode.number)


def the_reference(episode: Episode, rules: Replay, rng: "Generator") -> list[Episode]:
    return [episode.partner or episode]  # one from another arm's checkpoint has none


register(Arm("oracle", review=attach_references, rows=the_reference))
