"""Loading a model, its tokenizer and its adapter."""

import re
from pathlib import Path

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from cosmo.errors import CosmoError
from cosmo.model.anatomy import check_supported
from cosmo.model.placement import place
from cosmo.model.settings import Compute


def load_tokenizer(folder: Path, adapter: Path | None = None) -> PreTrainedTokenizerBase:
    """An adapter that was saved with a tokenizer gets that one, which may have more tokens or another template."""
    source = adapter if adapter and (adapter / "tokenizer_config.json").is_file() else folder
    tokenizer = AutoTokenizer.from_pretrained(source, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.name_or_path = str(folder)  # where the model's end tokens are declared
    return tokenizer


def load_model(folder: Path, compute: Compute | None = None) -> PreTrainedModel:
    device, dtype = place(compute or Compute())
    transformers.logging.disable_progress_bar()
    try:
        # On a GPU, transformers would otherwise download kernels from the Hub and run them, and fail offline.
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype), use_kernels=False)
    except (ValueError, OSError) as error:
        raise CosmoError(f"{folder} does not load as a causal language model: {str(error)[:200]}") from None
    check_supported(model)
    return model.to(device)


def add_adapter(model: PreTrainedModel, compute: Compute, seed: int) -> PeftModel:
    """A new adapter, which changes nothing until it is trained."""
    lower, trained = "", compute.trained_layers
    if trained:
        layers = model.config.get_text_config().num_hidden_layers
        lower = "|".join(map(str, range(layers - trained)))
    torch.manual_seed(seed)
    config = LoraConfig(
        r=compute.lora_rank,
        lora_alpha=2 * compute.lora_rank,
        target_modules="all-linear",
        exclude_modules=rf"\D*\.({lower})\..*" if lower else None,  # `layers_to_transform` cannot go with "all-linear"
        task_type="CAUSAL_LM",
    )
    return get_peft_model(model, config)


def load_adapter(model: PreTrainedModel, folder: Path, tokens: int, trainable: bool = False) -> PeftModel:
    """`tokens` is the size of its tokenizer."""
    rows = model.get_input_embeddings().weight.shape[0]
    wanted = _saved_vocabulary(model, folder) or max(rows, tokens)
    if wanted != rows:
        with torch.random.fork_rng():  # rows that the adapter does not hold are drawn, the same each time
            torch.manual_seed(0)
            model.resize_token_embeddings(wanted, mean_resizing=False)
    try:
        return PeftModel.from_pretrained(model, folder, is_trainable=trainable)
    except (ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CosmoError(
            f"The adapter in {folder} does not fit the model ({cause}). Give as --model the one that it was trained on."
        ) from None


def _saved_vocabulary(model: PreTrainedModel, adapter: Path) -> int | None:
    """The rows of the embedding or head that the adapter holds, if any. They may be padded past its tokenizer."""
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    names = "|".join(re.escape(name) for name, module in model.named_modules() if module in ends)
    with safe_open(adapter / "adapter_model.safetensors", "pt") as saved:
        for key in saved.keys():  # noqa: SIM118 (it is no dict)
            if re.search(rf"({names})(\.token_adapter)?(\.base_layer|\.lora_B)?\.weight$", key):
                return saved.get_slice(key).get_shape()[0]
            if re.search(rf"({names})\.lora_embedding_A$", key):
                return saved.get_slice(key).get_shape()[1]
    return None
