"""Guessing a row's next tokens, so that one pass over the weights can give it several.

With few rows left, a pass spends its time reading the weights, and a few more tokens cost next to nothing. A guess
never changes what is written: each token is drawn as always, and the guess is used only for as long as it was right.
"""

from collections.abc import Sequence
from itertools import cycle, islice

import torch

from cosmo.model.forest import WIDE
from cosmo.model.network import Network

FREE_TOKENS = {torch.bfloat16: 16, torch.float32: 8}  # in a pass
LONGEST = 7


def room(network: Network, paths: int) -> int:
    """How many tokens to guess on each path. A narrow model's weights stay in the processor's cache."""
    free = FREE_TOKENS[network.dtype] if network.width >= WIDE else 0
    return max(0, min(free // paths - 1, LONGEST))


def guess(ids: Sequence[int], count: int) -> list[int]:
    """What followed when the last tokens last occurred. Code repeats its names, and a stuck model repeats all."""
    text = "".join(map(chr, ids))  # for the sake of `rfind`
    for length in (8, 4, 2, 1):
        found = text.rfind(text[-length:], 0, -1)
        if found >= 0:
            return list(islice(cycle(ids[found + length :]), count))
    return [ids[-1]] * count
