"""Writing a task's likeliest programs one after another, and none twice.

The first is the greedy one. On its way, the runners-up at each token are noted as *forks*. Each later program takes the
likeliest fork that is left, and goes on greedily from there, noting more.
"""

import heapq
from collections.abc import Iterator, Sequence

from torch import Tensor

from cosmo.model.decode import Pick

RUNNERS_UP = 3  # at each token


class Forks:
    """Of one task. Its prompt may change between programs, as with a new error: the forks keep their old ranks."""

    def __init__(self, *left: tuple[float, list[int]]) -> None:
        self._left = list(left)  # a heap of beginnings, by minus their log-probability
        self._cost = 0.0
        self._ids: list[int] = []  # of the program that is being written

    def next_token(self, logps: Tensor, written: int) -> int:
        if not written:
            self._left = self._left or [(0.0, [])]  # at first, and if very short programs have used them all up
            self._cost, self._ids = heapq.heappop(self._left)
        if written == len(self._ids):
            values, tokens = (part.tolist() for part in logps.topk(min(1 + RUNNERS_UP, len(logps))))
            for logp, token in zip(values[1:], tokens[1:], strict=True):
                heapq.heappush(self._left, (self._cost - logp, [*self._ids, token]))
            self._cost -= values[0]
            self._ids.append(tokens[0])
        return self._ids[written]

    def untaken(self, programs: Sequence[list[int]]) -> Iterator["Forks"]:
        """Each fork that none of these programs took, likeliest first. They can be written side by side."""
        for cost, ids in sorted(self._left):
            if not any(program[: len(ids)] == ids for program in programs):
                yield Forks((cost, ids))


def following(forks: Sequence[Forks | None], usual: Pick) -> Pick:
    """A row with no forks gets its `usual` token."""

    def pick(logps: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
        tokens = usual(logps, rows, lengths)
        for place, (row, written) in enumerate(zip(rows.tolist(), lengths.tolist(), strict=True)):
            if own := forks[row]:
                tokens[place] = own.next_token(logps[place], written)
        return tokens

    return pick
