"""What a model is made of, and so whether the fast paths know how to run it."""

import inspect
from typing import TypeAlias

import torch
from peft import PeftConfig, PeftModel
from torch import Tensor, nn
from transformers import PreTrainedModel

from cosmo.errors import require

Model: TypeAlias = PreTrainedModel | PeftModel
MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "granitemoehybrid")


def causal_lm(model: Model) -> PreTrainedModel:
    """The model under its data-parallel and PEFT wrappers. LoRA's layers stay in place."""
    model = model.module if isinstance(model, nn.parallel.DistributedDataParallel) else model
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def adapter_configs(model: Model) -> list[PeftConfig]:
    """Those of the adapters that are in use."""
    model = causal_lm(model)
    configs = getattr(model, "peft_config", {})
    layer = next((module for module in model.modules() if hasattr(module, "lora_A")), None) if configs else None
    return [config for name, config in configs.items() if layer is None or name in layer.active_adapters]


def base_weights(model: Model) -> list[Tensor]:
    return [weight for name, weight in model.named_parameters() if "lora_" not in name]


def has_dropout(model: Model) -> bool:
    layers = any(isinstance(module, nn.Dropout) and module.p > 0 for module in model.modules())
    config = vars(causal_lm(model).config)
    return layers or any(value for name, value in config.items() if name.endswith(("dropout", "pdrop")))


def has_experts(model: Model) -> bool:
    """Granite's dense models are of a mixture of experts' class, with none."""
    config = causal_lm(model).config.get_text_config()
    return hasattr(config, "output_router_logits") and getattr(config, "num_local_experts", None) != 0


def has_relative_positions(model: Model) -> bool:
    """Whether only the distance between tokens counts. Other kinds of rotation change with a row's length."""
    rotation = getattr(causal_lm(model).config, "rope_parameters", None) or {}
    return rotation.get("rope_type") in ("default", "llama3", "linear")


def takes_positions(model: Model) -> bool:
    return "position_ids" in inspect.signature(causal_lm(model).base_model.forward).parameters


def check_supported(model: Model) -> None:
    """Refuse a model whose scores would not be the probabilities with which it wrote."""
    config = causal_lm(model).config.get_text_config()
    require(
        getattr(config, "is_causal", True),
        "The model's config has is_causal=False, so a token would be scored with itself and later tokens in sight.",
    )
    require(
        takes_positions(model) or not any(name.endswith("embed_positions") for name, _ in model.named_modules()),
        f"A {config.model_type} model has absolute positions and takes no position_ids, so padding would change what "
        "it writes. Use a decoder-only model.",
    )


def fits(model: Model) -> bool:
    config = causal_lm(model).config
    return (
        config.model_type in MODEL_TYPES
        and type(causal_lm(model)).__module__.startswith("transformers.models.")
        and getattr(config, "is_causal", True)
        and not getattr(config, "sliding_window", None)
        and has_relative_positions(model)
        and not (has_experts(model) or any(getattr(layer, "mamba", None) for layer in causal_lm(model).model.layers))
        and getattr(config, "position_embedding_type", "rope") == "rope"
        and all(adapter.peft_type == "LORA" for adapter in getattr(model, "peft_config", {}).values())
        and {weight.dtype for weight in base_weights(model)} in ({torch.float32}, {torch.bfloat16})
        and len({weight.device for weight in model.parameters()}) == 1
        and _activation_fits(model)
    )


def _activation_fits(model: Model) -> bool:
    """An activated adapter must be all that is trained, or else a prompt's keys and values would change."""
    configs = adapter_configs(model)
    if not any(config.alora_invocation_tokens for config in configs):
        return True
    return (
        len(configs) == 1
        and not configs[0].lora_bias
        and not any(weight.requires_grad for weight in base_weights(model))
        and all(".layers." in name for name, _ in model.named_parameters() if "lora_" in name)
    )
