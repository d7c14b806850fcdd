"""What is worth keeping about a frozen base model. It outlives the model object, so a process's runs all share it."""

import hashlib
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from cosmo.host.machine import prompt_cache_gb
from cosmo.model.anatomy import Model, base_weights
from cosmo.model.linear import Packed

_SHAPING = ("model_type", "hidden_act", "rms_norm_eps", "num_attention_heads", "num_key_value_heads")
_MULTIPLIERS = ("embedding_multiplier", "attention_multiplier", "residual_multiplier")  # Granite's


class Shelf:
    """Tensors by key, up to a number of bytes. Those that have gone unused for longest make room."""

    def __init__(self, limit: int) -> None:
        self.limit, self.size = limit, 0
        self.tensors: OrderedDict[Hashable, Tensor] = OrderedDict()

    def get(self, key: Hashable) -> Tensor | None:
        if key in self.tensors:
            self.tensors.move_to_end(key)
        return self.tensors.get(key)

    def put(self, key: Hashable, tensor: Tensor) -> None:
        if self.get(key) is not None:
            return
        self.tensors[key] = tensor
        self.size += tensor.nbytes
        while self.size > self.limit:
            self.size -= self.tensors.popitem(last=False)[1].nbytes


@dataclass
class Kept:
    checksum: str
    prompts: Shelf  # keys, values and outputs, by the tokens that led to them
    weights: dict[Hashable, Packed] = field(default_factory=dict)  # by their place in the model


def kept_for(model: Model, dtype: torch.dtype) -> Kept | None:
    """None unless every base weight is frozen. `dtype` is that of the products."""
    weights = base_weights(model)
    if any(weight.requires_grad for weight in weights):
        return None
    return _kept(_checksum(model, [*weights, *model.buffers()]), dtype, weights[0].device)


def forget() -> None:
    """Give the memory back."""
    _kept.cache_clear()


@lru_cache(maxsize=1)  # only the latest base, so that memory is bounded
def _kept(checksum: str, dtype: torch.dtype, device: torch.device) -> Kept:
    return Kept(checksum, Shelf(round(prompt_cache_gb() * 1e9)))


_checksums: WeakKeyDictionary[Model, tuple[object, str]] = WeakKeyDictionary()


def _checksum(model: Model, tensors: list[Tensor]) -> str:
    """Of all that decides the base's outputs. It is worked out again only if a weight shows signs of a change."""
    # Merging an adapter writes through `.data`, which leaves `_version` as it was. So some values are looked at too.
    glimpse = torch.cat([tensor.detach().flatten()[:256].float() for tensor in tensors]).cpu().numpy().tobytes()
    signs = (glimpse, [(tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version) for tensor in tensors])
    if model not in _checksums or _checksums[model][0] != signs:
        shaping = [getattr(model.config, name) for name in _SHAPING]
        shaping += [getattr(model.config, name) for name in _MULTIPLIERS if hasattr(model.config, name)]
        total = hashlib.sha256(repr(shaping).encode())
        for tensor in tensors:
            total.update(repr((tensor.shape, tensor.dtype)).encode())
            total.update(tensor.detach().flatten().view(torch.uint8).cpu().numpy().data)
        _checksums[model] = (signs, total.hexdigest())
    return _checksums[model][1]
