"""Attention for rows that share a prompt, with one copy of the prompt's keys and values.

It is in float32, for which PyTorch never picks cuDNN. That would build and keep a graph for every new shape.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from cosmo.model.anatomy import causal_lm as causal_lm  # where release 0.1 had it
from cosmo.model.anatomy import fits as fits

#: Keys and values that were computed earlier, in blocks of [layers, 2, heads, tokens, size]
Past = Sequence[Tensor]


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
        self.past_lengths = [sum(block.shape[3] for block in past) for past in pasts]
        self.past_bias = length_bias(self.past_lengths, device)[:, None, None]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = map(self._spread, (query, key, value))
        if any(self.past_lengths):
            mixed = self._attend_with_past(query, key, value, self._past(layer))
        else:
            groups = query.shape[1] // key.shape[1]
            if groups > 1:  # with a mask, a GPU's fused kernel needs a key head for each query head
                key, value = key.repeat_interleave(groups, dim=1), value.repeat_interleave(groups, dim=1)
            mixed = scaled_dot_product_attention(query, key, value, self.bias)
        mixed = mixed.transpose(1, 2).flatten(0, 1)
        return mixed if self.trees == 1 else mixed.index_select(0, self.real)

    def _spread(self, tokens: Tensor) -> Tensor:
        """From [tokens, heads, size] to [trees, heads, width, size]."""
        if self.trees > 1:
            tokens = tokens.new_zeros(self.trees * self.width, *tokens.shape[1:]).index_copy(0, self.real, tokens)
        return tokens.unflatten(0, (self.trees, self.width)).transpose(1, 2)

    def _past(self, layer: int) -> Tensor:
        """[2, trees, heads, longest past, size]"""
        if self.trees == 1:
            return torch.cat([block[layer] for block in self.pasts[0]], dim=2).float()[:, None]
        nothing = next(past[0] for past in self.pasts if past)[layer, :, :, :0]
        joined = [torch.cat([nothing, *(block[layer] for block in past)], dim=2) for past in self.pasts]
        longest = max(self.past_lengths)
        return torch.stack([pad(past, (0, 0, 0, longest - past.shape[2])) for past in joined], dim=1).float()

    def _attend_with_past(self, query: Tensor, key: Tensor, value: Tensor, past: Tensor) -> Tensor:
        """Written out, since the fused kernel would also work out gradients for the past, which is most of it."""
        shape = query.shape
        # The query heads that share a key head act as more of its positions.
        query = (query * shape[-1] ** -0.5).reshape(self.trees, key.shape[1], -1, shape[-1])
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
