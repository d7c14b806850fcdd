"""The model card that goes with saved weights."""

from importlib.metadata import version

from huggingface_hub import ModelCardData
from peft import PeftModel

from cosmo.host.hub import model_revision
from cosmo.model import activated
from cosmo.model.anatomy import Model
from cosmo.run.settings import Evaluation, Run

_CARD = """---
{metadata}
---

# {title}

Trained with the CosmoCore kit, a replication of [arXiv 2510.18895](https://arxiv.org/abs/2510.18895). It is made for
research, and the code that it writes is often wrong: run that only in a sandbox.

{facts}

A run's scores and all its settings are in its `run.json`, beside this folder.

## Use

```python
{loading}
batch = tokenizer(prompt, return_tensors="pt")
ids = model.generate(**batch, max_new_tokens={settings.max_new_tokens}{offsets})
print(tokenizer.decode(ids[0], skip_special_tokens=True))
```

`folder` is this folder. The command `cosmo prompt` prints a `prompt` in the form that it was trained on.
"""


def loading_code(is_adapter: bool) -> str:
    """Python that loads the weights in `folder` with stock libraries."""
    library, loader = ("peft", "AutoPeftModelForCausalLM") if is_adapter else ("transformers", "AutoModelForCausalLM")
    return f"""from {library} import {loader}
from transformers import AutoTokenizer

model = {loader}.from_pretrained(folder, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(folder)"""


def model_card(model: Model, settings: Evaluation) -> str:
    metadata = ModelCardData(library_name="transformers", pipeline_tag="text-generation", tags=["cosmocore", "code"])
    title, facts = "A tiny policy for PySpark pipelines", {}
    if isinstance(model, PeftModel):
        config = model.active_peft_config
        metadata.library_name = "peft"
        metadata.base_model = config.base_model_name_or_path if config.revision else None  # the Hub takes no folder
        title = f"A LoRA adapter of rank {config.r}"
        facts["Base model"] = config.base_model_name_or_path
        facts["Its revision" if config.revision else "Checksum of its files"] = model_revision(str(settings.model))
    facts |= {"Tasks": settings.tasks.name if settings.tasks else settings.benchmark, "Start": settings.start}
    if isinstance(settings, Run):
        steps = 0 if settings.arm == "untrained" else settings.steps
        facts |= {"Arm": settings.arm_name, "Steps": steps, "Learning rate": settings.learning_rate}
    facts |= {"Seed": settings.seed, "Number format in training": str(model.dtype).removeprefix("torch.")}
    facts["Libraries"] = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "trl", "peft"))
    return _CARD.format(
        metadata=metadata.to_yaml(),
        title=title,
        facts="\n".join(f"- {name}: `{value}`" for name, value in facts.items()),
        loading=loading_code(isinstance(model, PeftModel)),
        settings=settings,
        offsets=", alora_offsets=[1]" if activated.offsets(model, 1) else "",  # an old adapter, saved again untrained
    )
