"""An ablation is the paper's method with one thing changed, which shows what that thing is worth."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cosmo.arms import COSMOCORE, Replay, equal, never, register, surprise
from cosmo.correction import Batch
from cosmo.episode import Episode

if TYPE_CHECKING:
    from torch import Tensor
    from trl import GRPOConfig

    from cosmo.trainer import CosmoTrainer


def is_negative(episode: Episode, rules: Replay) -> bool:
    return episode.valence < rules.cringe_valence


def without_arousal(episode: Episode, rules: Replay) -> float:
    return abs(episode.td) + rules.priority_weight * abs(episode.valence)


def shuffle_tags(episodes: list[Episode], trainer: "CosmoTrainer") -> None:
    """As many episodes are dreamt of and pruned as before, but they are chosen at random."""
    import torch  # here, so that listing the arms stays quick

    tags = [(episode.valence, episode.arousal) for episode in episodes]
    order = torch.randperm(len(tags), generator=trainer.tagger.generator).tolist()
    for episode, other in zip(episodes, order, strict=True):
        episode.set_tags(*tags[other])


def use_targets(episodes: list[Episode], trainer: "CosmoTrainer") -> None:
    from cosmo.tagger import targets

    for episode in episodes:
        episode.set_tags(*targets(episode))


def ppo_clip(batch: Batch, logps: "Tensor", args: "GRPOConfig") -> Batch:
    """Told the old log-probabilities, TRL clips each token's ratio by itself."""
    return {"old_per_token_logps": batch["behaviour_logps"]}


def uncorrected(batch: Batch, logps: "Tensor", args: "GRPOConfig") -> Batch:
    return {}


_CHANGES: dict[str, dict[str, Any]] = {
    "no-valence": {"dreams": never, "priority": surprise},
    "no-arousal": {"dreams": is_negative, "priority": without_arousal, "prunes": never},
    "valence-only": {"dreams": is_negative},  # as the abstract reads
    "no-pruning": {"prunes": never},
    "shuffled-tags": {"review": shuffle_tags},
    "direct-tags": {"review": use_targets},
    **{f"replay-{factor}": {"replay_factor": factor} for factor in (1, 2, 10)},
    "five-times": {"priority": equal, "priority_share": 1.0},  # five times as often, not five times the priority
    "ppo-clip": {"correction": ppo_clip},
    "no-correction": {"correction": uncorrected},
}
for _name, _changes in _CHANGES.items():
    register(replace(COSMOCORE, name=_name, **_changes), parent=COSMOCORE.name)
