"""Running a model's own layers with an attention of ours, through `transformers`' attention interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3")


def causal_lm(model: Any) -> Any:
    """The model under its data-parallel and PEFT wrappers. LoRA's layers stay in place."""
    model = model.module if isinstance(model, nn.parallel.DistributedDataParallel) else model
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def has_dropout(model: Any) -> bool:
    layers = any(isinstance(module, nn.Dropout) and module.p > 0 for module in model.modules())
    config = vars(causal_lm(model).config)
    return layers or any(value for name, value in config.items() if name.endswith(("dropout", "pdrop")))


def fits(model: Any) -> bool:
    config = causal_lm(model).config
    return (
        config.model_type in MODEL_TYPES
        and type(causal_lm(model)).__module__.startswith("transformers.models.")
        and not getattr(config, "sliding_window", None)
        and config.rope_parameters.get("rope_type", "default") in ("default", "llama3", "linear")
        and all(adapter.peft_type == "LORA" for adapter in getattr(model, "peft_config", {}).values())
        and all(p.device.type == "cpu" and p.dtype == torch.float32 for p in model.parameters())
    )


@contextmanager
def own_attention(model: Any) -> Iterator[None]:
    """Inside, a call with `attend=f` has f(layer, query, key, value, scale) do its attention."""
    config = causal_lm(model).config
    previous, config._attn_implementation = config._attn_implementation, "cosmo"
    try:
        yield
    finally:
        config._attn_implementation = previous


def _dispatch(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, **kwargs: Any) -> tuple[Tensor, None]:
    return kwargs["attend"](module.layer_idx, query, key, value, kwargs["scaling"]), None


AttentionInterface.register("cosmo", _dispatch)
