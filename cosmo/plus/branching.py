"""Where a new program leaves a failed one, and the choice of tokens that makes it do so."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cosmo.model.decode import Completion, Pick
from cosmo.model.sampler import draw_tokens

SLIP = math.log(0.4)  # a token that was less likely than this is taken for a slip


def forks(failures: Sequence[Completion], count: int) -> list[list[int] | None]:
    """`count` different forks, from the failures in turn. A fork is a failure's tokens up to the one to leave.

    The first slip is tried first, since all that follows it is suspect. With no slip, the least likely token is.
    """
    chosen: list[list[int] | None] = []
    for index in range(count):
        failure = failures[index % len(failures)]
        places = sorted(range(len(failure.ids)), key=lambda place: (max(failure.logps[place], SLIP), place))
        chosen.append(next((fork for place in places if (fork := failure.ids[: place + 1]) not in chosen), None))
    return chosen


def pick(row_forks: Sequence[list[int] | None]) -> Pick:
    """A row with a fork follows it, may not take its last token, and goes on greedily. Any other row is sampled."""

    def choose(logps: Tensor, rows: Tensor, step: int) -> Tensor:
        tokens = draw_tokens(logps, torch.rand(len(rows), 1)).tolist()
        likeliest = logps.topk(2).indices.tolist()
        for place, row in enumerate(rows.tolist()):
            if fork := row_forks[row]:
                best, second = likeliest[place]
                if step < len(fork) - 1:
                    tokens[place] = fork[step]
                else:
                    tokens[place] = second if fork[step:] == [best] else best
        return torch.tensor(tokens, device=logps.device)

    return choose
