"""Rows as trees of tokens, so that whatever two rows have in common at their start is computed once."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import takewhile
from operator import eq

import torch
from torch import Tensor

from cosmo.model.attention import Band, Past
from cosmo.model.network import Network
from cosmo.model.past import past_of

Ids = Sequence[int]
MIN_BRANCHES = 512  # tokens that a tree's branches may always hold
WIDE = 256  # from this width of model, padding costs a processor more than a call for each tree does


class Forest:
    """A tree's trunk is a prompt, less its past. Its branches are what was written after it.

    All the trees lie in one line of tokens, and only attention sees them apart.
    """

    def __init__(
        self, network: Network, prompts: Sequence[Ids], written: Sequence[Ids], within: "Forest | None" = None
    ) -> None:
        """A forest of some of the rows of another, `within`, takes their pasts from it."""
        self.past_of: Callable[[Ids], Past] = within.past_of if within else cache(partial(past_of, network))
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.trunks = [range(0)] * len(prompts)  # each row's places in the line...
        self.branches: list[list[int]] = [[] for _ in prompts]  # ...and those of its written tokens
        self.pasts: list[Past] = []  # of each tree
        ends = []
        for rows in _trees(prompts, written):
            prompt = tuple(prompts[rows[0]])
            self.pasts.append(self.past_of(prompt))
            ends.append(self._plant(prompt, self.pasts[-1].length, {row: written[row] for row in rows}))
        if network.device.type == "cpu" and network.width >= WIDE:
            self.bands = [Band([tree], [past], network.device) for tree, past in zip(ends, self.pasts, strict=True)]
        else:
            self.bands = [Band(ends, self.pasts, network.device)]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if len(self.bands) == 1:
            return self.bands[0].attend(layer, query, key, value)
        sizes = [band.tokens for band in self.bands]
        parts = zip(self.bands, query.split(sizes), key.split(sizes), value.split(sizes), strict=True)
        return torch.cat([band.attend(layer, *heads) for band, *heads in parts])

    def _plant(self, prompt: Ids, cached: int, written: dict[int, Ids]) -> list[int]:
        """Add a tree, whose rows come sorted. Returns, for each of its tokens, where its descendants end."""
        root = len(self.tokens)
        self.tokens += prompt[cached:]
        self.positions += range(cached, len(prompt))
        trunk = range(root, len(self.tokens))
        ends: dict[int, int] = {}
        previous: Ids = []
        branch: list[int] = []
        for row, ids in written.items():
            shared = sum(takewhile(bool, map(eq, previous, ids)))  # tokens at the start
            branch = [*branch[:shared], *range(len(self.tokens), len(self.tokens) + len(ids) - shared)]
            self.tokens += ids[shared:]
            self.positions += range(len(prompt) + shared, len(prompt) + len(ids))
            ends |= dict.fromkeys(branch, len(self.tokens) - root)
            self.trunks[row], self.branches[row], previous = trunk, branch, ids
        return [len(self.tokens) - root] * len(trunk) + list(ends.values())


def _trees(prompts: Sequence[Ids], written: Sequence[Ids]) -> Iterator[list[int]]:
    """The rows of each tree. Attention costs the square of a tree's size, so long completions get several trees."""
    rows_by_prompt: dict[tuple[int, ...], list[int]] = {}
    for row, prompt in enumerate(prompts):
        rows_by_prompt.setdefault(tuple(prompt), []).append(row)
    for prompt, rows in rows_by_prompt.items():
        tree: list[int] = []
        size = 0
        for row in sorted(rows, key=lambda row: tuple(written[row])):
            if tree and size + len(written[row]) > max(MIN_BRANCHES, 2 * len(prompt)):
                yield tree
                tree, size = [], 0
            tree.append(row)
            size += len(written[row])
        yield tree
