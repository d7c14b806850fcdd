"""Loading a model, its tokenizer and its adapter."""

from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from cosmo.errors import CosmoError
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
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
    return get_peft_model(model, config)


def load_adapter(model: Any, folder: Path, trainable: bool = False) -> Any:
    return PeftModel.from_pretrained(model, folder, is_trainable=trainable)
