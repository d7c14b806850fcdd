"""Sampling with each prompt computed once, a preallocated KV cache, and finished rows dropped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from cosmo.model.attention import causal_lm, own_attention
from cosmo.model.linear import frozen_layers
from cosmo.model.packed import Forest, Ids, entropy

#: (log-probabilities of the unfinished rows, those rows' numbers, the step) -> a token for each
Pick = Callable[[Tensor, Tensor, int], Tensor]


@dataclass
class Completion:
    ids: list[int] = field(default_factory=list)
    logps: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)


class Cache:
    """Keys and values for the unfinished rows, which are kept at the front."""

    def __init__(self, forest: Forest, new_tokens: int) -> None:
        self.forest, self.new_tokens = forest, new_tokens
        self.tree_of = torch.tensor(forest.tree_of)
        real = forest.real[self.tree_of]
        self.filled = real.shape[1]
        bias = torch.zeros(real.shape).masked_fill_(~real, -torch.inf)
        self.bias = nn.functional.pad(bias, (0, new_tokens))[:, None, None]
        self.layers: list[Tensor] = []  # each [rows, 2, heads, length, size]

    def prefill(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        prompts = torch.stack([self.forest.spread(key), self.forest.spread(value)], dim=1)
        store = prompts.new_empty(len(self.tree_of), *prompts.shape[1:3], self.filled + self.new_tokens, key.shape[-1])
        store[..., : self.filled, :] = prompts[self.tree_of]
        self.layers.append(store)
        return self.forest.attend(layer, query, key, value, scale)

    def step(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        rows, heads, _, size = key.shape
        keys, values = self.layers[layer][:rows, :, :, : self.filled].unbind(1)
        keys[:, :, -1:], values[:, :, -1:] = key, value
        query = query.reshape(rows, heads, -1, size)  # the query heads that share a key head act as its positions
        mixed = scaled_dot_product_attention(query, keys, values, self.bias[:rows, ..., : self.filled], scale=scale)
        return mixed.reshape(rows, 1, -1, size)

    def keep(self, going: list[bool]) -> Tensor:
        """Fill the finished rows' places from the back, and return the old place of each row that is left."""
        order = torch.arange(sum(going))
        holes = [place for place in range(len(order)) if not going[place]]
        movers = [place for place in range(len(order), len(going)) if going[place]]
        for hole, mover in zip(holes, movers, strict=True):
            order[hole], self.bias[hole] = mover, self.bias[mover]
            for store in self.layers:
                store[hole, ..., : self.filled, :] = store[mover, ..., : self.filled, :]
        return order


@torch.no_grad()
def decode(
    model: Any,
    prompts: Sequence[Ids],
    new_tokens: int,
    temperature: float,
    pick: Pick,
    ends: Callable[[list[int]], bool],
) -> tuple[list[Completion], Tensor]:
    """A completion for each prompt, and the mean of the final hidden states that predicted its tokens."""
    model = causal_lm(model)
    forest = Forest(prompts, [[0]] * len(prompts))
    cache, completions = Cache(forest, new_tokens), [Completion() for _ in prompts]
    rows, positions = torch.arange(len(prompts)), torch.tensor([len(prompt) for prompt in prompts])
    with own_attention(model):
        hidden = model.base_model(**forest.inputs, attend=cache.prefill).last_hidden_state[0]
        hidden = hidden[[places[0] for places in forest.predictors]]
        pooled = torch.zeros_like(hidden)
        with frozen_layers(model):
            for step in range(new_tokens):
                pooled.index_add_(0, rows, hidden)
                logps = (model.lm_head(hidden) / temperature).log_softmax(dim=-1)
                tokens = pick(logps, rows, step)
                going = [not ends(completions[row].ids) for row in record(completions, rows, tokens, logps)]
                if step == new_tokens - 1 or not any(going):
                    break
                if not all(going):
                    order = cache.keep(going)
                    rows, tokens = rows[order], tokens[order]
                cache.filled += 1
                inputs = {"input_ids": tokens[:, None], "position_ids": positions[rows, None] + step}
                hidden = model.base_model(**inputs, use_cache=False, attend=cache.step).last_hidden_state[:, 0]
    return completions, pooled / torch.tensor([[len(completion.ids)] for completion in completions])


def record(completions: list[Completion], rows: Tensor, tokens: Tensor, logps: Tensor) -> list[int]:
    """Add a token to each of these rows, and return their numbers."""
    numbers, chosen = rows.tolist(), logps.gather(1, tokens[:, None])[:, 0]
    for row, token, logp, doubt in zip(numbers, tokens.tolist(), chosen.tolist(), entropy(logps).tolist(), strict=True):
        completions[row].ids.append(token)
        completions[row].logps.append(logp)
        completions[row].entropies.append(doubt)
    return numbers
