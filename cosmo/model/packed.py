"""Scoring completions with each prompt computed once, no padding, and the LM head on completion tokens alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from cosmo.model.attention import own_attention

Ids = Sequence[int]


class Forest:
    """Rows packed into one line of tokens: a tree for each distinct prompt, whose branches are its completions.

    Only attention sees the trees apart. There a token attends to its trunk, and to what precedes it in its branch.
    """

    def __init__(self, prompts: Sequence[Ids], completions: Sequence[Ids]) -> None:
        trees: dict[tuple[int, ...], list[int]] = {}
        for row, prompt in enumerate(prompts):
            trees.setdefault(tuple(prompt), []).append(row)
        tokens: list[int] = []
        positions: list[int] = []
        self.tree_of = [0] * len(prompts)
        self.predictors: list[list[int]] = [[] for _ in prompts]  # where each completion token is predicted
        branches = []
        for tree, (trunk, rows) in enumerate(trees.items()):
            tokens += trunk
            positions += range(len(trunk))
            fork, branch = len(tokens) - 1, [0] * len(trunk)
            for row in rows:
                fed = completions[row][:-1]
                self.tree_of[row], self.predictors[row] = tree, [fork, *range(len(tokens), len(tokens) + len(fed))]
                tokens += fed
                positions += range(len(trunk), len(trunk) + len(fed))
                branch += [row + 1] * len(fed)
            branches.append(torch.tensor(branch))
        self.inputs = {
            "input_ids": torch.tensor([tokens]),
            "position_ids": torch.tensor([positions]),
            "use_cache": False,
        }
        grid = pad_sequence(branches, batch_first=True, padding_value=-1)
        self.real = grid >= 0
        self._places = self.real.flatten().nonzero()[:, 0]
        visible = ((grid[:, None, :] == 0) | (grid[:, None, :] == grid[:, :, None])).tril()
        self._bias = torch.zeros(visible.shape).masked_fill_(~visible, -torch.inf)[:, None]

    def spread(self, packed: Tensor) -> Tensor:
        """From [1, heads, tokens, size] to [trees, heads, longest tree, size]."""
        tokens = packed[0].transpose(0, 1)
        grid = tokens.new_zeros(self.real.numel(), *tokens.shape[1:]).index_copy(0, self._places, tokens)
        return grid.unflatten(0, self.real.shape).transpose(1, 2)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        query, key, value = map(self.spread, (query, key, value))
        mixed = scaled_dot_product_attention(query, key, value, self._bias, scale=scale, enable_gqa=True)
        return mixed.transpose(1, 2).flatten(0, 1).index_select(0, self._places)[None]


def token_logps(
    model: Any, prompts: Sequence[Ids], completions: Sequence[Ids], temperature: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The log-probability and the entropy at each completion token, all rows end to end. No row may be empty."""
    forest = Forest(prompts, completions)
    keep = torch.tensor([place for row in forest.predictors for place in row])
    with own_attention(model):
        logits = model(**forest.inputs, logits_to_keep=keep, attend=forest.attend).logits[0]
    logps = (logits if temperature == 1 else logits / temperature).log_softmax(dim=-1)
    chosen = torch.tensor([token for completion in completions for token in completion])
    return logps.gather(1, chosen[:, None])[:, 0], torch.cat([entropy(part) for part in logps.detach().split(32)])


def entropy(logps: Tensor) -> Tensor:
    return -torch.linalg.vecdot(logps.exp(), logps.clamp(min=-1e4))
