"""Linear layers for decoding, where the weights stand still and each product has only a few rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

from cosmo.host.machine import memory_gb

MIN_WEIGHTS = 100_000  # a smaller layer gains nothing
TYPICAL_ROWS = 16


@contextmanager
def frozen_layers(model: Any) -> Iterator[None]:
    """Inside, each large layer uses a copy of its weight with LoRA merged in, laid out in advance for oneDNN."""
    layers = list(_layers(model)) if torch.backends.mkldnn.is_available() else []
    if layers and sum(layer.weight.nbytes for layer in layers) > memory_gb() * 2**30 / 4:
        layers = []
    try:
        for layer in layers:
            weight = torch.ops.mkldnn._reorder_linear_weight(_merged(layer), TYPICAL_ROWS)
            vars(layer)["forward"] = partial(_forward, weight, layer.bias)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _layers(module: Any) -> Iterator[Any]:
    plain_lora = type(module) is lora.Linear and not (
        module.lora_variant or module.merged or module.disable_adapters or any(module.lora_bias.values())
    )
    if not (plain_lora or type(module) is nn.Linear):
        for child in module.children():
            yield from _layers(child)
    elif module.weight.numel() > MIN_WEIGHTS and "forward" not in vars(module):
        yield module


def _merged(layer: Any) -> Tensor:
    weight = layer.weight
    for name in getattr(layer, "active_adapters", ()):
        if name in layer.lora_A:
            weight = torch.addmm(
                weight, layer.lora_B[name].weight, layer.lora_A[name].weight, alpha=layer.scaling[name]
            )
    return weight


def _forward(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
