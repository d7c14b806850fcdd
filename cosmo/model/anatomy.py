"""What a model is made of, and so whether the fast paths know how to run it."""

from typing import Any

import torch
from torch import Tensor, nn

MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3")


def causal_lm(model: Any) -> Any:
    """The model under its data-parallel and PEFT wrappers. LoRA's layers stay in place."""
    model = model.module if isinstance(model, nn.parallel.DistributedDataParallel) else model
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def adapter_configs(model: Any) -> list[Any]:
    """Those of the adapters that are in use."""
    model = causal_lm(model)
    configs = getattr(model, "peft_config", {})
    layer = next((module for module in model.modules() if hasattr(module, "lora_A")), None) if configs else None
    return [config for name, config in configs.items() if layer is None or name in layer.active_adapters]


def base_weights(model: Any) -> list[Tensor]:
    return [weight for name, weight in model.named_parameters() if "lora_" not in name]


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
        and {weight.dtype for weight in base_weights(model)} in ({torch.float32}, {torch.bfloat16})
        and len({weight.device for weight in model.parameters()}) == 1
        and _activation_fits(model)
    )


def _activation_fits(model: Any) -> bool:
    """An activated adapter must be all that is trained, or else a prompt's keys and values would change."""
    configs = adapter_configs(model)
    if not any(getattr(config, "alora_invocation_tokens", None) for config in configs):
        return True
    return (
        len(configs) == 1
        and not configs[0].lora_bias
        and not any(weight.requires_grad for weight in base_weights(model))
        and all(".layers." in name for name, _ in model.named_parameters() if "lora_" in name)
    )
