"""Attention for rows that share a prompt, with one copy of the prompt's keys and values.

It is in float32, for which PyTorch never picks cuDNN. That would build and keep a graph for every new shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention


@dataclass
class Past:
    """The keys and values of a prompt's first `length` tokens."""

    length: int = 0
    blocks: list[Tensor] = field(default_factory=list)  # each [layers that no training changes, 2, heads, tokens, size]
    trained: dict[int, Tensor] = field(default_factory=dict)  # by layer, for those above

    def at(self, layer: int) -> Tensor:
        """[2, heads, length, size]"""
        if layer in self.trained:
            return self.trained[layer]
        return torch.cat([block[layer] for block in self.blocks], dim=2).float()


class Band:
    """Trees of tokens that attend in one call, padded to the largest. A token sees its tree's past and its ancestors.

    Each tree is in depth-first order, so a token's descendants are those from it up to its entry in `ends`.
    """

    def __init__(self, ends: Sequence[list[int]], pasts: Sequence[Past], device: torch.device) -> None:
        self.pasts, self.trees = pasts, len(ends)
        self.tokens, self.width = sum(map(len, ends)), max(map(len, ends))
        real = [number * self.width + place for number, tree in enumerate(ends) for place in range(len(tree))]
        self.real = torch.tensor(real, device=device)
        places = torch.arange(self.width, device=device)
        padded = torch.tensor([[*tree, *range(len(tree) + 1, self.width + 1)] for tree in ends], device=device)
        self.bias = _bias((places[:, None] >= places) & (places[:, None] < padded[:, None]))[:, None]
        self.longest_past = max(past.length for past in pasts)
        self.past_bias = length_bias([past.length for past in pasts], device)[:, None, None]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = map(self._spread, (query, key, value))
        if self.longest_past:
            mixed = self._attend_with_past(query, key, value, self._past(layer, key))
        else:
            groups = query.shape[1] // key.shape[1]
            if groups > 1:  # with a mask, a GPU's fused kernel needs a key head for each query head
                key, value = key.repeat_interleave(groups, dim=1), value.repeat_interleave(groups, dim=1)
            mixed = scaled_dot_product_attention(query, key, value, self.bias, scale=1.0)
        mixed = mixed.transpose(1, 2).flatten(0, 1)
        return mixed if self.trees == 1 else mixed.index_select(0, self.real)

    def _spread(self, tokens: Tensor) -> Tensor:
        """From [tokens, heads, size] to [trees, heads, width, size]."""
        if self.trees > 1:
            tokens = tokens.new_zeros(self.trees * self.width, *tokens.shape[1:]).index_copy(0, self.real, tokens)
        return tokens.unflatten(0, (self.trees, self.width)).transpose(1, 2)

    def _past(self, layer: int, key: Tensor) -> Tensor:
        """[2, trees, heads, longest past, size]"""
        if self.trees == 1:
            return self.pasts[0].at(layer)[:, None]
        nothing = key.new_zeros(2, key.shape[1], 0, key.shape[3])
        pasts = [past.at(layer) if past.length else nothing for past in self.pasts]
        return torch.stack([pad(past, (0, 0, 0, self.longest_past - past.shape[2])) for past in pasts], dim=1)

    def _attend_with_past(self, query: Tensor, key: Tensor, value: Tensor, past: Tensor) -> Tensor:
        """Written out, since the fused kernel would work out gradients even for a past that has none."""
        shape = query.shape
        # The query heads that share a key head act as more of its positions.
        query = query.reshape(self.trees, key.shape[1], -1, shape[-1])
        on_past = query @ past[0].mT
        if self.trees > 1:
            on_past = on_past + self.past_bias
        on_tree = (query @ key.mT).unflatten(2, (-1, self.width)) + self.bias[:, None]
        weights = torch.cat([on_past, on_tree.flatten(2, 3)], dim=-1).softmax(dim=-1)
        on_past, on_tree = weights.split_with_sizes([past.shape[3], self.width], dim=-1)
        return (on_past @ past[1] + on_tree @ value).view(shape)


def length_bias(lengths: Sequence[int], device: torch.device) -> Tensor:
    """[rows, longest], which hides the padding on the right."""
    return _bias(torch.arange(max(lengths), device=device) < torch.tensor(lengths, device=device)[:, None])


def _bias(visible: Tensor) -> Tensor:
    return torch.zeros_like(visible, dtype=torch.float32).masked_fill_(~visible, -torch.inf)
