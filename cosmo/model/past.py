"""A prompt's keys and values. Those of the layers that no training can change are computed once in a process."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cosmo.model.attention import Band, Past
from cosmo.model.network import Attend, Network

FIRST_BLOCK = 32  # short, so that prompts with only a chat template in common share it
BLOCK, GPU_BLOCK = 64, 512


def past_of(network: Network, prompt: Sequence[int]) -> Past:
    """Prompts that begin alike share their first blocks.

    Each block is computed alone, and always between the same places. So it rounds the same way whatever was in the
    cache, and a run's results do not depend on the runs that its process made before.
    """
    length = network.past_length(prompt)
    if not length:
        return Past()
    assert network.kept
    shelf, size = network.kept.prompts, BLOCK if network.device.type == "cpu" else GPU_BLOCK
    past, outputs = Past(), []
    for end in [*range(FIRST_BLOCK, length, size), length]:
        name = (network.fixed_layers, tuple(prompt[:end]))
        block, output = shelf.get((name, "keys")), shelf.get((name, "output"))
        if block is None or output is None:
            block, output = _fixed_block(network, prompt[past.length : end], past)
            shelf.put((name, "keys"), block)
            shelf.put((name, "output"), output)
        past = Past(end, [*past.blocks, block])
        outputs.append(output)
    if network.fixed_layers < len(network.layers):
        past.trained = _trained_layers(network, torch.cat(outputs))
    return past


@torch.no_grad()
def _fixed_block(network: Network, tokens: Sequence[int], past: Past) -> tuple[Tensor, Tensor]:
    """These tokens' keys and values in the fixed layers, and their input to the layers above."""
    attend, found = _noting(network, len(tokens), past)
    positions = range(past.length, past.length + len(tokens))
    output = network.run(network.embed(tokens), positions, attend, slice(network.fixed_layers), adapted=False)
    return torch.stack(list(found.values())).to(network.dtype), output.clone()


def _trained_layers(network: Network, hidden: Tensor) -> dict[int, Tensor]:
    """With their gradient. Nothing reads a prompt's outputs in the last layer, which so stops at keys and values."""
    attend, found = _noting(network, len(hidden), Past())
    hidden = network.run(hidden, range(len(hidden)), attend, slice(network.fixed_layers, -1))
    return found | {
        len(network.layers) - 1: torch.stack(network.last_keys_and_values(hidden)).transpose(1, 2).contiguous()
    }


def _noting(network: Network, tokens: int, past: Past) -> tuple[Attend, dict[int, Tensor]]:
    """Attention for a plain run of tokens, and where it puts each layer's keys and values."""
    band = Band([[tokens] * tokens], [past], network.device)
    found: dict[int, Tensor] = {}

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        found[layer] = torch.stack([key.transpose(0, 1), value.transpose(0, 1)])
        return band.attend(layer, query, key, value)

    return attend, found
