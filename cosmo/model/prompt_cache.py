"""The keys and values of the part of a prompt that no adapter acts on, computed once in a process."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cosmo.model.attention import Band, Past
from cosmo.model.network import Network

FIRST_BLOCK = 32  # short, so that prompts with only a chat template in common share it
BLOCK, GPU_BLOCK = 64, 512


def past_of(network: Network, prompt: Sequence[int]) -> Past:
    """Prompts that begin alike share their first blocks.

    Each block is computed alone, and always between the same places. So it rounds the same way whatever was in the
    cache, and a run's results do not depend on the runs that its process made before.
    """
    length = network.fixed_length(prompt)
    if not length:
        return []
    assert network.kept
    size = BLOCK if network.device.type == "cpu" else GPU_BLOCK
    blocks: list[Tensor] = []
    start = 0
    for end in [*range(FIRST_BLOCK, length, size), length]:
        key = tuple(prompt[:end])
        block = network.kept.prompts.get(key)
        if block is None:
            block = _compute(network, prompt[start:end], start, blocks)
            network.kept.prompts.put(key, block)
        blocks.append(block)
        start = end
    return blocks


@torch.no_grad()
def _compute(network: Network, tokens: Sequence[int], start: int, past: Past) -> Tensor:
    band = Band([[len(tokens)] * len(tokens)], [past], network.device)
    layers = []

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        layers.append(torch.stack([key.transpose(0, 1), value.transpose(0, 1)]).to(network.dtype))
        return band.attend(layer, query, key, value)

    network.run(network.embed(tokens), range(start, start + len(tokens)), attend, adapted=False)
    return torch.stack(layers)
