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

    def __init__(self, forest: Forest, layers: int, rows: int, new_tokens: int, dtype: torch.dtype) -> None:
        self.forest, self.layers, self.rows, self.new_tokens, self.dtype = forest, layers, rows, new_tokens, dtype
        self.lengths = [forest.positions[trunk[-1]] + 1 for trunk in forest.trunks]  # of each prompt
        self.prompt_of = list(range(len(self.lengths)))  # of each path
        self.filled = [0] * len(self.lengths)  # written tokens in each path
        self.reach = 0  # up to here, the store holds numbers and not whatever was in memory
        self._trunks: list[Tensor] = []

    def read(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention for the pass over the prompts."""
        self._trunks.append(torch.stack([key, value]).to(self.dtype))
        if layer == self.layers - 1:
            self._allocate(torch.stack(self._trunks).transpose(2, 3))
            self._trunks.clear()
        return self.forest.attend(layer, query, key, value)

    def advance(self, moves: list[tuple[int, int, int]]) -> list[int]:
        """Each row's new path, from its old one, the count of its written tokens, and the last of those."""
        distinct = list(dict.fromkeys(moves))
        placed = [distinct[index] for index in _settle([path for path, _, _ in distinct])]
        sources = [path for path, _, _ in placed]
        _move(self.written[..., : self.reach, :], sources)
        prompt_of = [self.prompt_of[source] for source in sources]
        needed = sorted(set(prompt_of))
        needed = [needed[index] for index in _settle(needed)]
        _move(self.prompts, needed)
        self.lengths = [self.lengths[prompt] for prompt in needed]
        place_of = {prompt: place for place, prompt in enumerate(needed)}
        self.prompt_of = [place_of[prompt] for prompt in prompt_of]
        self.filled = [count - 1 for _, count, _ in placed]  # the last token has yet to go through the model
        path_of = {move: path for path, move in enumerate(placed)}
        return [path_of[move] for move in moves]

    def lay_out(self, width: int) -> list[int]:
        """Get ready for a pass with this many new tokens on each path. Returns their positions."""
        device, heads, paths = self.prompts.device, self.prompts.shape[3], len(self.prompt_of)
        longest = max(self.filled) + width
        self.written[:, :, :paths, :, self.reach : longest] = 0
        self.reach = max(self.reach, longest)
        self._prompts = self.prompts[:, :, : len(self.lengths), :, : max(self.lengths)].flatten(2, 3).unbind()
        self._written = self.written[:, :, :paths, :, :longest].flatten(2, 3).unbind()
        self._bias = length_bias(self.lengths, device).repeat_interleave(heads, dim=0)[:, None]
        slots = [filled + ahead for filled in self.filled for ahead in range(width)]
        self._slots = torch.tensor(slots, device=device).view(paths, width, 1).repeat_interleave(heads, dim=0)
        seen = length_bias([slot + 1 for slot in slots], device)
        self._written_bias = seen.view(paths, width, 1, longest).repeat_interleave(heads, dim=0)
        self._seat()
        return [self.lengths[self.prompt_of[number // width]] + slot for number, slot in enumerate(slots)]

    def write(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention for the new tokens on each path. Paths that share a prompt meet its keys in one product."""
        (tokens, heads, size), width = key.shape, self._slots.shape[1]

        def by_head(part: Tensor) -> Tensor:
            """[paths * heads, n, size]. The query heads that share a key head act as more of its positions."""
            part = part.to(self.dtype).view(tokens // width, width, heads, -1)
            return part.transpose(1, 2).reshape(len(self._slots), -1, size)

        (keys, values), slots = self._written[layer], self._slots.expand(-1, -1, size)
        keys.scatter_(1, slots, by_head(key))
        values.scatter_(1, slots, by_head(value))
        prompt_keys, prompt_values = self._prompts[layer]
        query = by_head(query)
        # The keys come first, since the second factor of a product is laid out anew.
        on_prompt = torch.bmm(prompt_keys, self._by_prompt(query).mT).mT + self._bias
        on_written = (torch.bmm(keys, query.mT).mT.unflatten(1, (width, -1)) + self._written_bias).flatten(1, 2)
        weights = torch.cat([on_prompt, self._by_prompt(on_written)], dim=-1).softmax(dim=-1).to(self.dtype)
        on_prompt, on_written = weights.split_with_sizes([on_prompt.shape[-1], keys.shape[1]], dim=-1)
        mixed = self._by_path(torch.bmm(on_prompt, prompt_values)).baddbmm_(self._by_path(on_written), values)
        return mixed.view(tokens // width, heads, width, -1).transpose(1, 2).reshape(tokens, -1, size)

    def _allocate(self, trunks: Tensor) -> None:
        """`trunks` is [layers, 2, heads, the forest's tokens, size]."""
        layers, _, heads, _, size = trunks.shape
        self.prompts = trunks.new_zeros(layers, 2, len(self.lengths), heads, max(self.lengths), size)
        self.written = trunks.new_empty(layers, 2, self.rows, heads, self.new_tokens, size)
        for store, past, trunk in zip(self.prompts.unbind(2), self.forest.pasts, self.forest.trunks, strict=True):
            for layer in range(layers if past.length else 0):
                store[layer, ..., : past.length, :] = past.at(layer)
            store[..., past.length : past.length + len(trunk), :] = trunks[..., trunk.start : trunk.stop, :]

    def _seat(self) -> None:
        """Give each path a seat at its prompt."""
        device, heads = self.prompts.device, self.prompts.shape[3]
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


def _settle(places: Sequence[int]) -> list[int]:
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
    """After `_settle`, no place is both copied from and written to."""
    for place, source in enumerate(sources):
        if place != source:
            store[:, :, place] = store[:, :, source]
