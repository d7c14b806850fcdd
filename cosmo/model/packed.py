"""Scoring completions with no padding, shared tokens computed once, and the LM head on completion tokens alone."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cosmo.model.forest import Forest, Ids
from cosmo.model.lower import LowerOutputs
from cosmo.model.network import Network

HEAD_ROWS = 64  # whose logits are held at once, where the head is frozen


def token_logps(
    model: Any, prompts: Sequence[Ids], completions: Sequence[Ids], temperature: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The log-probability and the entropy at each completion token, all rows end to end. No row may be empty."""
    return score(Network(model), prompts, completions, temperature)


def score(
    network: Network,
    prompts: Sequence[Ids],
    completions: Sequence[Ids],
    temperature: float,
    lower: LowerOutputs | None = None,
    recompute: bool = False,
) -> tuple[Tensor, Tensor]:
    written = [completion[:-1] for completion in completions]  # the last token predicts nothing
    forest = Forest(network, prompts, written)
    if lower and network.frozen_layers:
        hidden, layers = lower.of(network, forest, prompts, written), slice(network.frozen_layers, None)
    else:
        hidden, layers = network.embed(forest.tokens), slice(None)
    hidden = network.run(hidden, forest.positions, forest.attend, layers, recompute=recompute)

    # Where each completion token is predicted. Rows that have been alike so far have it in common.
    places = [
        place for trunk, branch in zip(forest.trunks, forest.branches, strict=True) for place in (trunk[-1], *branch)
    ]
    tokens = [token for completion in completions for token in completion]
    token_at = dict(zip(places, tokens, strict=True))
    number = {place: index for index, place in enumerate(token_at)}
    hidden = network.norm(hidden[network.tensor(list(token_at))])
    rows, chosen = network.tensor([number[place] for place in places]), network.tensor(tokens)
    if network.head.packed and not network.head.adapter:
        return _through_frozen_head(network, hidden, rows, chosen, network.tensor(list(token_at.values())), temperature)
    logps = all_logps(network, hidden, temperature)
    return logps[rows, chosen], torch.cat([entropy(part) for part in logps.detach().split(HEAD_ROWS)])[rows]


def all_logps(network: Network, hidden: Tensor, temperature: float) -> Tensor:
    logits = network.head(hidden).float()
    return (logits if temperature == 1 else logits / temperature).log_softmax(dim=-1)


def probabilities(logps: Tensor) -> Tensor:
    """`exp` goes through MKL, which takes twice as long as this on AMD's processors."""
    return (logps * math.log2(math.e)).exp2_()


def entropy(logps: Tensor) -> Tensor:
    return -torch.linalg.vecdot(probabilities(logps), logps.clamp(min=-1e4))


def _through_frozen_head(
    network: Network, hidden: Tensor, rows: Tensor, chosen: Tensor, anchors: Tensor, temperature: float
) -> tuple[Tensor, Tensor]:
    """Keeps no logits for the backward pass: they are larger than all the layers' activations together.

    A log-probability's gradient is its token's vector in the head, less the mean of all the vectors under the policy.
    That mean is taken relative to an anchor, a token chosen at that place, or bfloat16 would lose it for a sure token.
    """
    head = network.head
    assert head.packed
    values = hidden.new_empty(len(rows))
    entropies, means = [], []
    with torch.no_grad():
        for start in range(0, len(hidden), HEAD_ROWS):
            part = slice(start, start + HEAD_ROWS)
            logps = all_logps(network, hidden[part].detach(), temperature)
            here = (rows >= part.start) & (rows < part.stop)
            values[here] = logps[rows[here] - start, chosen[here]]
            odds = probabilities(logps)
            entropies.append(-logps.mul_(odds).sum(dim=-1))
            if hidden.requires_grad:
                odds[torch.arange(len(odds), device=odds.device), anchors[part]] -= 1
                means.append(head.packed.backward(odds.to(network.dtype), head.layers))
    if hidden.requires_grad:
        vectors = head.layers[0].weight
        slopes = (vectors[chosen].float() - vectors[anchors[rows]].float() - torch.cat(means)[rows]) / temperature
        values = values + ((hidden - hidden.detach())[rows] * slopes).sum(dim=-1)  # adds zero, with that gradient
    return values, torch.cat(entropies)[rows]
