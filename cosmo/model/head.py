"""From final hidden states to log-probabilities. With a large vocabulary, this is a third of an update."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from cosmo.model.linear import spare_rows
from cosmo.model.network import Network

HEAD_ROWS = 128  # whose logits are held at once
CACHED_ROWS = 4  # whose logits stay in a processor's cache while they are gone over several times
_BITS = math.log2(math.e)


def logits_of(network: Network, hidden: Tensor) -> Tensor:
    """With spare rows at the end, where the head is packed."""
    return network.head(pad(hidden, (0, 0, 0, spare_rows(len(hidden)))) if network.head.packed else hidden)


def to_logps(network: Network, logits: Tensor, temperature: float) -> Tensor:
    return logits.to(torch.float32, copy=True).div_(temperature * network.logits_scaling).log_softmax(dim=-1)


def probabilities(logps: Tensor) -> Tensor:
    """`exp` goes through MKL, which takes twice as long as this on AMD's processors."""
    return (logps * _BITS).exp2_()


def entropy(logps: Tensor) -> Tensor:
    parts = logps.split(CACHED_ROWS if logps.is_cpu and logps.shape[1] > 10_000 else HEAD_ROWS)
    return -torch.cat([probabilities(part).mul_(part).nansum(dim=-1) for part in parts])  # 0 * -inf counts as 0


def chosen_logps(
    network: Network, hidden: Tensor, rows: list[int], tokens: list[int], temperature: float
) -> tuple[Tensor, Tensor]:
    """For each token, its log-probability and the entropy at its row of `hidden`. Every row must have a token."""
    if network.head.packed and not network.head.adapter:
        return _through_frozen_head(network, hidden, rows, tokens, temperature)
    logps, at = to_logps(network, logits_of(network, hidden)[: len(hidden)], temperature), network.tensor(rows)
    return logps[at, network.tensor(tokens)], entropy(logps.detach())[at]


def _through_frozen_head(
    network: Network, hidden: Tensor, rows: list[int], tokens: list[int], temperature: float
) -> tuple[Tensor, Tensor]:
    """Keeps no logits for the backward pass: they are larger than all the layers' activations together.

    A log-probability's gradient is its token's vector in the head, less the mean of all the vectors under the policy.
    That mean is taken relative to an anchor, a token chosen at that row, or bfloat16 would lose it for a sure token.
    """
    head, temperature = network.head, temperature * network.logits_scaling
    assert head.packed
    token_at = dict(zip(rows, tokens, strict=True))
    anchors = network.tensor([token_at[row] for row in range(len(hidden))])
    at, chosen = network.tensor(rows), network.tensor(tokens)
    chosen_logits = hidden.new_empty(len(rows))
    summaries, means = [], []
    for start in range(0, len(hidden), HEAD_ROWS):
        end = min(start + HEAD_ROWS, len(hidden))
        logits = logits_of(network, hidden[start:end].detach())
        here = (at >= start) & (at < end)
        chosen_logits[here] = logits[at[here] - start, chosen[here]].float()
        parts = logits[: end - start].split(CACHED_ROWS)
        for few, their_anchors in zip(parts, anchors[start:end].split(CACHED_ROWS), strict=True):
            summaries.append(_normalise(few, their_anchors, temperature))
        if hidden.requires_grad:
            means.append(head.packed.backward(logits, head.layers)[: end - start])
    tops, log_totals, entropies = torch.cat(summaries)[at].unbind(dim=1)
    logps = (chosen_logits - tops) / temperature - log_totals
    if hidden.requires_grad:
        vectors = head.layers[0].weight
        slopes = (vectors[chosen].float() - vectors[anchors[at]].float() - torch.cat(means)[at]) / temperature
        logps = logps + ((hidden - hidden.detach())[at] * slopes).sum(dim=-1)  # adds zero, with that gradient
    return logps, entropies


def _normalise(logits: Tensor, anchors: Tensor, temperature: float) -> Tensor:
    """Overwrites the logits with probabilities, less 1 at each anchor.

    Returns three columns: the top logit, the log of the total odds relative to it, and the entropy.
    """
    bits = logits.float()
    top = bits.amax(dim=-1, keepdim=True)
    bits.sub_(top).mul_(_BITS / temperature)
    odds = bits.exp2()
    total = odds.sum(dim=-1, keepdim=True)
    odds.mul_(1 / total)
    doubt = total.log() - bits.mul_(odds).sum(dim=-1, keepdim=True) / _BITS
    logits.copy_(odds.scatter_add_(1, anchors[:, None], -torch.ones_like(top)))
    return torch.cat([top, total.log(), doubt], dim=1)
