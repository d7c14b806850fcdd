"""Where a chat template lets a reply begin, and whether a model was trained to use its template."""

import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from cosmo.store.files import read_json

if TYPE_CHECKING:  # settings import this module, and must not wait for transformers
    from transformers import PreTrainedTokenizerBase

_DAY = datetime(2024, 7, 26)  # which Llama 3.1's template has, and 3.2's falls back on
_CODES = {f"%{code}": _DAY.strftime(f"%{code}") for code in "aAbBcdefFHIjmMpSTwxXyYzZ"} | {"%-d": "26", "%-m": "7"}
_FILLED_IN = "".join(f" | replace('{code}', '{text}')" for code, text in _CODES.items())
# This function is a template's only clock. `transformers` lets no caller pass another, so a macro hides it.
_FIXED_CLOCK = "{% macro strftime_now(format) %}{{ format" + _FILLED_IN + " }}{% endmacro %}"
_REPLY, _NEXT = "\ue000reply", "\ue000next"  # marks that no request holds
_OPEN_THOUGHT = re.compile(r"<([\w:]*(?:think|thought|reason)\w*)>\s*\Z")
_GEMMAS_END = "<end_of_turn>"  # its base models have no template, and some of its chat models do not declare this end


def on_a_fixed_day(tokenizer: "PreTrainedTokenizerBase", template: str | None = None) -> str | None:
    """The `chat_template` to give in place of `template`, so that no prompt depends on when it is made."""
    if not (template or tokenizer.chat_template):
        return None
    text = tokenizer.get_chat_template(template)
    return _FIXED_CLOCK + text if "strftime_now" in text else template


def opening(tokenizer: "PreTrainedTokenizerBase", request: str) -> str:
    """All that comes before the first character of the answer itself. A thinking model has then finished thinking."""
    text = _render(tokenizer, request, add_generation_prompt=True)
    # A finished reply shows what else the template puts first, such as an empty thought or the name of a channel.
    before, reply, _ = _render(tokenizer, request, _REPLY).partition(_REPLY)
    if reply and before.startswith(text):
        text = before
    thought = _OPEN_THOUGHT.search(text)
    if thought:
        text += f"\n</{thought[1]}>\n\n"
    if tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id:  # it will be added again
        text = text.removeprefix(tokenizer.bos_token)
    return text


def is_chat_model(tokenizer: "PreTrainedTokenizerBase") -> bool:
    """Base models may ship a template too, as Qwen's do. But they do not stop at the token that ends its replies."""
    if not tokenizer.chat_template:
        return False
    last, earlier = (_render(tokenizer, "?", *turns).partition(_REPLY)[2] for turns in ([_REPLY], [_REPLY, _NEXT]))
    after = tokenizer(last + earlier.partition(_NEXT)[0], add_special_tokens=False)["input_ids"]
    marks = tokenizer.added_tokens_decoder.keys() & set(after)
    return not marks or _GEMMAS_END in last or bool(marks & {tokenizer.eos_token_id, *_declared_ends(tokenizer)})


def _declared_ends(tokenizer: "PreTrainedTokenizerBase") -> list[int]:
    """Those of the model that the tokenizer came with."""
    ends = []
    for name in ("config.json", "generation_config.json"):
        path = Path(tokenizer.name_or_path, name)
        declared = read_json(path).get("eos_token_id") if tokenizer.name_or_path and path.is_file() else []
        ends += declared if isinstance(declared, list) else [declared]
    return ends


def _render(tokenizer: "PreTrainedTokenizerBase", *turns: str, add_generation_prompt: bool = False) -> str:
    messages = [{"role": ("user", "assistant")[number % 2], "content": turn} for number, turn in enumerate(turns)]
    options = {"chat_template": on_a_fixed_day(tokenizer), "add_generation_prompt": add_generation_prompt}
    return tokenizer.apply_chat_template(messages, tokenize=False, enable_thinking=False, **options)
