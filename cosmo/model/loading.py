"""Loading a model, its tokenizer and its adapter."""

from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from cosmo.errors import CosmoError, require
from cosmo.model.activated import AT_THE_LAST_TOKEN
from cosmo.model.placement import place
from cosmo.model.settings import Compute


def load_tokenizer(folder: Path) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def load_model(folder: Path, compute: Compute | None = None) -> Any:
    device, dtype = place(compute or Compute())
    transformers.logging.disable_progress_bar()
    try:
        # On a GPU, transformers would otherwise download kernels from the Hub and run them, and fail offline.
        return AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype), use_kernels=False).to(device)
    except (ValueError, OSError) as error:
        raise CosmoError(f"{folder} does not load as a causal language model: {str(error)[:200]}") from None


def add_adapter(model: Any, compute: Compute, seed: int, name: str | None) -> Any:
    """A new adapter, which changes nothing until it is trained."""
    model.name_or_path = model.config.name_or_path = name  # the adapter then names its base as the user did
    torch.manual_seed(seed)
    rank = compute.lora_rank
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        exclude_modules=_lower_layers(model, compute.trained_layers),
        alora_invocation_tokens=AT_THE_LAST_TOKEN if compute.adapter == "activated" else None,
        task_type="CAUSAL_LM",
    )
    return get_peft_model(model, config)


def _lower_layers(model: Any, trained: int | None) -> str | None:
    """A pattern for the modules below the top `trained` layers. `layers_to_transform` cannot go with "all-linear"."""
    if trained is None:
        return None
    layers = model.config.get_text_config().num_hidden_layers
    require(trained <= layers, f"trained_layers is {trained}, but the model has only {layers} layers")
    numbers = "|".join(map(str, range(layers - trained)))
    return rf"\D*\.({numbers})\..*" if numbers else None


def load_adapter(model: Any, folder: Path, trainable: bool = False) -> Any:
    try:
        return PeftModel.from_pretrained(model, folder, is_trainable=trainable)
    except (ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CosmoError(
            f"The adapter in {folder} does not fit the model ({cause}). Give as --model the one that it was trained on."
        ) from None
