"""Activated LoRA (arXiv 2504.12397): an adapter that acts only from some point of its input onwards.

`peft` finds that point by the adapter's invocation tokens, or is told it as `alora_offsets`. Such an adapter cannot be
merged, so the kit makes none. Users may bring their own, or one that an earlier release stored, which starts at the
prompt's last token.
"""

from collections.abc import Sequence

from cosmo.model.anatomy import Model, adapter_configs
from cosmo.store.damage import tell

AT_THE_LAST_TOKEN = [-1]  # as invocation tokens. No text holds them, so `peft` has to be given the offsets.


def invocation(model: Model) -> list[int] | None:
    """The invocation tokens, if the model's adapter is an activated one."""
    found = (getattr(config, "alora_invocation_tokens", None) for config in adapter_configs(model))
    return next((list(tokens) for tokens in found if tokens), None)


def make_plain(model: Model) -> None:
    """Before it is trained on, so that what is saved afterwards works in stock tools."""
    if not invocation(model):
        return
    tell("This is an activated adapter", "It is trained on as plain LoRA, which also acts on the prompt.")
    for config in adapter_configs(model):
        config.alora_invocation_tokens = None
    for module in model.modules():
        getattr(module, "lora_variant", {}).clear()


def first_adapted(prompt: Sequence[int], tokens: list[int]) -> int:
    """The place in the prompt from which the adapter acts."""
    if tokens == AT_THE_LAST_TOKEN or len(prompt) == 1:  # a one-token prompt stands in for an empty batch
        return len(prompt) - 1
    for place in range(len(prompt) - len(tokens), -1, -1):
        if list(prompt[place : place + len(tokens)]) == tokens:
            return place
    raise ValueError(
        f"A prompt lacks the adapter's alora_invocation_tokens {tokens}, so the adapter would neither act nor learn "
        "there. End every prompt with them, or set fast_paths=False to let such prompts pass."
    )


def offsets(model: Model, rows: int, written: int = 0) -> dict[str, list[int]]:
    """What stock `peft` needs beside `rows` left-padded prompts, each followed by `written` places."""
    if invocation(model) != AT_THE_LAST_TOKEN:
        return {}
    return {"alora_offsets": [written + 1] * rows}
