"""Keys and values while sampling. A prompt's are held once, and so are those of rows that have been alike so far."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cosmo.model.attention import length_bias
from cosmo.model.forest import Forest


class Cache:
    """A path is a prompt and the tokens written after it. The unfinished paths, and their prompts, lie at the front.

    `forest` holds distinct prompts, each of which starts one path. `rows` is the most paths that there can be.
    """

    def __init__(self, forest: Forest, layers: int, rows: int, new_tokens: int) -> None:
        self.forest, self.layers, self.rows, self.new_tokens = forest, layers, rows, new_tokens
        self.lengths = [forest.positions[trunk[-1]] + 1 for trunk in forest.trunks]  # of each prompt
        self.prompt_of = list(range(len(self.lengths)))  # of each path
        self.filled = 0  # written tokens in each path
        self._trunks: list[Tensor] = []

    def read(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention for the pass over the prompts."""
        self._trunks.append(torch.stack([key, value]))
        if layer == self.layers - 1:
            self._allocate(torch.stack(self._trunks).transpose(2, 3))
            self._trunks.clear()
        return self.forest.attend(layer, query, key, value)

    def advance(self, moves: list[tuple[int, int]]) -> tuple[list[int], list[int]]:
        """From each row's path and new token, the token on each new path and the new path of each row."""
        distinct = list(dict.fromkeys(moves))
        placed = [distinct[index] for index in settle([path for path, _ in distinct])]
        sources = [path for path, _ in placed]
        _move(self.written[..., : self.filled, :], sources)
        prompt_of = [self.prompt_of[source] for source in sources]
        needed = sorted(set(prompt_of))
        needed = [needed[index] for index in settle(needed)]
        _move(self.prompts, needed)
        self.lengths = [self.lengths[prompt] for prompt in needed]
        place_of = {prompt: place for place, prompt in enumerate(needed)}
        self.prompt_of = [place_of[prompt] for prompt in prompt_of]
        self.filled += 1
        self._lay_out()
        path_of = {move: path for path, move in enumerate(placed)}
        return [token for _, token in placed], [path_of[move] for move in moves]

    def positions(self) -> list[int]:
        return [self.lengths[prompt] + self.filled - 1 for prompt in self.prompt_of]

    def write(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention for one new token on each path. Paths that share a prompt meet its keys in one product."""
        paths, heads, size = key.shape
        keys, values = self._written[layer]
        keys[:, -1], values[:, -1] = key.reshape(-1, size), value.reshape(-1, size)
        prompt_keys, prompt_values = self._prompts[layer]
        # The query heads that share a key head act as its positions.
        query = query.reshape(paths * heads, -1, size)
        on_prompt = torch.baddbmm(self._bias, self._by_prompt(query), prompt_keys.mT)
        on_written = self._by_prompt(torch.bmm(query, keys.mT))
        weights = torch.cat([on_prompt, on_written], dim=-1).softmax(dim=-1)
        on_prompt, on_written = weights.split_with_sizes([on_prompt.shape[-1], self.filled], dim=-1)
        mixed = self._by_path(torch.bmm(on_prompt, prompt_values))
        return mixed.baddbmm_(self._by_path(on_written), values).view(paths, -1, size)

    def _allocate(self, trunks: Tensor) -> None:
        """`trunks` is [layers, 2, heads, the forest's tokens, size]."""
        layers, _, heads, _, size = trunks.shape
        self.prompts = trunks.new_zeros(layers, 2, len(self.lengths), heads, max(self.lengths), size)
        self.written = trunks.new_empty(layers, 2, self.rows, heads, self.new_tokens, size)
        for store, past, trunk in zip(self.prompts.unbind(2), self.forest.pasts, self.forest.trunks, strict=True):
            for layer in range(layers if past.length else 0):
                store[layer, ..., : past.length, :] = past.at(layer)
            store[..., past.length : past.length + len(trunk), :] = trunks[..., trunk.start : trunk.stop, :]

    def _lay_out(self) -> None:
        """What every layer of a step needs: the stores' live parts, and a seat for each path at its prompt."""
        device, heads = self.prompts.device, self.prompts.shape[3]
        prompts, longest = len(self.lengths), max(self.lengths)
        self._prompts = self.prompts[:, :, :prompts, :, :longest].flatten(2, 3).unbind()
        self._written = self.written[:, :, : len(self.prompt_of), :, : self.filled].flatten(2, 3).unbind()
        self._bias = length_bias(self.lengths, device).repeat_interleave(heads, dim=0)[:, None]
        taken = [0] * len(self.lengths)
        seats = []
        for prompt in self.prompt_of:
            seats.append(taken[prompt])
            taken[prompt] += 1
        self._seats_each = max(taken)
        prompt_and_seat = torch.tensor([self.prompt_of, seats], device=device)[..., None]
        prompt_head = prompt_and_seat[0] * heads + torch.arange(heads, device=device)
        self._seats = (prompt_head * self._seats_each + prompt_and_seat[1]).flatten()
        # An empty seat repeats the first path, and what it gets is never read.
        self._sitters = self._seats.new_zeros(len(self._bias) * self._seats_each)
        self._sitters[self._seats] = torch.arange(len(self._seats), device=device)

    def _by_prompt(self, by_path: Tensor) -> Tensor:
        """From [paths * heads, group, n] to [prompts * heads, seats * group, n]."""
        return by_path.index_select(0, self._sitters).view(len(self._bias), -1, by_path.shape[-1])

    def _by_path(self, by_prompt: Tensor) -> Tensor:
        seats = by_prompt.view(len(self._sitters), -1, by_prompt.shape[-1])
        return seats.index_select(0, self._seats)


def settle(places: Sequence[int]) -> list[int]:
    """Put these at the front with the fewest moves. Returns, for each new place, an index into `places`."""
    staying: dict[int, int] = {}
    moving = []
    for index, place in enumerate(places):
        if place < len(places) and place not in staying:
            staying[place] = index
        else:
            moving.append(index)
    movers = iter(moving)
    return [staying[place] if place in staying else next(movers) for place in range(len(places))]


def _move(store: Tensor, sources: Sequence[int]) -> None:
    """After `settle`, no place is both copied from and written to."""
    for place, source in enumerate(sources):
        if place != source:
            store[:, :, place] = store[:, :, source]
