"""The assistant's dream: the kit's night steps, on answers that a person has rated.

The buffer, its rules and the truncated weight are the trainer's. One thing is added. A trainer's wake steps keep
its other skills in use, and an assistant has none. So each step also holds the policy to a few *anchors*, which are
its own answers to other requests from before its first dream, by the KL penalty that GRPO uses.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from annotated_types import Gt, Le
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cosmo.arms import COSMOCORE, Replay
from cosmo.correction import truncated_weight
from cosmo.dream_queue import ReplayBuffer
from cosmo.episode import Episode
from cosmo.host.ranges import Count, Positive, Weight, check_ranges
from cosmo.model import packed
from cosmo.model.anatomy import Model
from cosmo.model.batches import night_batch
from cosmo.tagger import targets

DRAWS_PER_NEW_RATING = 4
MOST_OVERTIME = 4  # a dream that has a correction to learn may last this many times its steps


@dataclass(frozen=True, kw_only=True)
class Night:
    """How a dream goes. The defaults are for a pretrained model's adapter."""

    steps: Positive = 6
    learning_rate: Annotated[float, Gt(0), Le(1)] = 3e-4
    anchors: Count = 8
    """How many stock requests it answers before its first dream."""
    anchors_per_step: Count = 2
    anchor_weight: Weight = 1.0
    rows_per_pass: Positive = 4
    """Fewer take less memory, and give the same gradient."""

    def __post_init__(self) -> None:
        check_ranges(self, Night)


#: Chosen on Mini-World's tuning tasks.
TINY_NIGHT = Night(steps=12, learning_rate=1e-4, anchors=512, anchors_per_step=24, anchor_weight=10, rows_per_pass=64)


def _with_correction(episode: Episode, rules: Replay, rng: np.random.Generator) -> list[Episode]:
    return [episode, episode.partner] if episode.partner else [episode]


def _newest_first(ages: np.ndarray, rules: Replay) -> np.ndarray:
    """Ages are in dreams. Older ratings still get the draws that are uniform."""
    return 0.1**ages


ARM = replace(COSMOCORE, name="assistant", rows=_with_correction, fading=_newest_first)


@torch.no_grad()
def rated(model: Model, prompt: list[int], completion: list[int], rating: float, step: int) -> Episode:
    """It has no outcome, so the rating counts whatever the tests said. And to be rated is always a surprise."""
    episode = Episode(prompt, completion, [], advantage=rating, reward=rating, td=rating, step=step, rating=rating)
    episode.set_tags(*targets(episode))
    episode.logps = token_logps(model, [episode])[0].tolist()  # today's, so that a second scolding pushes further
    return episode


def dream(model: Model, rated: Sequence[Episode], anchors: Sequence[Episode], night: Night, seed: list[int]) -> None:
    buffer = ReplayBuffer(ARM, Replay(buffer_capacity=len(rated)), seed)
    for episode in rated:
        buffer.offer(episode)
    newest = [episode for episode in rated if episode.step == rated[-1].step]
    corrections = {tuple(episode.prompt_ids): episode.partner for episode in newest if episode.partner}.values()
    disputed = {tuple(episode.prompt_ids) for episode in rated}
    anchors = [anchor for anchor in anchors if tuple(anchor.prompt_ids) not in disputed]
    weights = trainable(model)
    optimizer = torch.optim.Adam(weights, night.learning_rate)
    for step in range(night.steps * MOST_OVERTIME):
        # Half-way from a mistake to its correction lie programs that are neither. Past one half, it is the answer.
        if step >= night.steps and all(probability(model, correction) > 0.5 for correction in corrections):
            break
        optimizer.zero_grad()
        drawn = buffer.draw(DRAWS_PER_NEW_RATING * (len(newest) + 1))
        for rows in _passes(_merged(drawn), night):
            _replay_loss(model, rows).backward()
        held = [anchors[index] for index in buffer.rng.permutation(len(anchors))[: night.anchors_per_step]]
        for rows in _passes(held, night):
            (_drift(model, rows) * night.anchor_weight / len(held)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, error_if_nonfinite=True)
        optimizer.step()
    optimizer.zero_grad()


def _merged(drawn: list[Episode]) -> list[Episode]:
    """Each episode once, with its share of the draws as the size of its rating."""
    times = Counter(map(id, drawn))
    distinct = {id(episode): episode for episode in drawn}
    shares = {key: episode.advantage * times[key] / len(drawn) for key, episode in distinct.items()}
    return [replace(distinct[key], advantage=share, rating=share) for key, share in shares.items()]


def _passes(rows: list[Episode], night: Night) -> Iterator[list[Episode]]:
    for start in range(0, len(rows), night.rows_per_pass):
        yield rows[start : start + night.rows_per_pass]


def _replay_loss(model: Model, rows: list[Episode]) -> Tensor:
    batch, logps = night_batch(rows, pad_id=0), token_logps(model, rows)
    advantages = batch["advantages"] * truncated_weight(batch, logps)
    return -(advantages * logps.sum(dim=1)).sum()


def _drift(model: Model, rows: list[Episode]) -> Tensor:
    """GRPO's estimate of the KL divergence from the policy that wrote these rows. It is 0 until the policy moves."""
    gap = night_batch(rows, pad_id=0)["behaviour_logps"] - token_logps(model, rows)
    return (gap.expm1() - gap).sum()


def trainable(model: Model) -> list[Tensor]:
    return [weight for weight in model.parameters() if weight.requires_grad]


@torch.no_grad()
def probability(model: Model, episode: Episode) -> float:
    """That the policy would write just these tokens, at temperature 1."""
    return math.exp(token_logps(model, [episode]).sum())


def token_logps(model: Model, episodes: Sequence[Episode]) -> Tensor:
    """Each episode's log-probabilities under today's policy, as [episodes, tokens], padded with zeros."""
    prompts = [episode.prompt_ids for episode in episodes]
    completions = [episode.completion_ids for episode in episodes]
    end_to_end, _ = packed.token_logps(model, prompts, completions)
    return pad_sequence(list(end_to_end.split([len(ids) for ids in completions])), batch_first=True).cpu()
