"""Prompts and stop rules, which are the same for training and evaluation."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cosmo.errors import CosmoError
from cosmo.grading.jail.in_folder import EXAMPLES
from cosmo.model import chat
from cosmo.outcomes import Failure
from cosmo.tasks.settings import Posing

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

ERROR_TOKENS = 100  # most errors are cut to 200 characters, which seldom come to more with the words around them
_SAYS_NOTHING = "a test failed"  # all that a program is told of a hidden test
_SAID_TWICE = re.compile(rf"^{EXAMPLES} (.*AssertionError: )?")  # an example's own message names the call again
_DOCSTRING_END = re.compile(r"""^([ \t]*).*(\"{3}|'{3})\Z""", re.MULTILINE)
_AFTER_CODE = ("\n```", "\nif __name__", "\nprint", "\nassert", "\n#")
_NEXT_DEFINITION = ("\ndef ", "\nclass ", "\nif ")  # a base model writes on for ever; a chat model closes its fence


class Prompter:
    """Poses a function to write. Every prompt ends where the code goes on: a chat model's reply is begun for it."""

    def __init__(self, settings: Posing, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.settings, self.tokenizer = settings, tokenizer
        if settings.prompt_style == "chat" and not tokenizer.chat_template:
            raise CosmoError("This model has no chat template, so prompt_style cannot be 'chat'.")
        self.chat = (
            chat.is_chat_model(tokenizer) if settings.prompt_style == "auto" else settings.prompt_style == "chat"
        )
        # A prompt must not end inside a token. Most tokenizers join a line break to the indent after it, so a prompt
        # ends before its last one. Qwen's joins it to the sign before it, so there the prompt keeps it.
        line = self._encode("f(x):")
        self.line_break = "" if self._encode("f(x):\n    x")[: len(line)] == line else "\n"

    @property
    def stop_strings(self) -> tuple[str, ...]:
        return _AFTER_CODE if self.chat else _AFTER_CODE + _NEXT_DEFINITION

    def prompt(self, task: Any, failure: Failure | None = None) -> str:
        code = (task.preamble + task.stub).rstrip()
        request = "Complete the Python function." if self.chat else ""
        if not task.stub or self.settings.prompt == "instruct":
            request, code = task.instruction, (task.preamble + signature(task.stub)).strip()
        return self.render(*with_error(request, code, task.stub, failure))

    def render(self, request: str, code: str) -> str:
        if code and not code.endswith("\n"):
            code += self.line_break
        if not self.chat:
            return "".join(f"# {line}\n" for line in request.strip().splitlines()) + code
        return f"{chat.opening(self.tokenizer, request.strip())}```python\n{code.lstrip()}"

    def answers(self, programs: list[str]) -> list[list[int]]:
        """Each program's tokens, as a policy would write and end it."""
        end = self._encode(self.stop_strings[0]) if self.stop_strings else [self.tokenizer.eos_token_id]
        answers = []
        for program in programs:
            text = program.lstrip("\n").rstrip()
            if text.startswith((" ", "\t")) and not self.line_break:  # a body, whose line break the prompt lacks
                text = f"\n{text}"
            answers.append(self._encode(text) + end)
        return answers

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False)["input_ids"]

    def text(self, ids: list[int]) -> str:
        """A completion's text, up to its first stop string."""
        text = self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return self.cut(text)

    def cut(self, text: str) -> str:
        return text[: min((text.index(stop) for stop in self.stop_strings if stop in text), default=len(text))]

    def check_fits(self, tasks: Sequence[Any], room: int, repairs: bool) -> None:
        """Refuse a task whose longest prompt and answer are over the model's `room`, in tokens."""
        answer = self.settings.max_new_tokens
        for task in tasks:
            kind, length = "prompt", len(self.tokenizer(self.prompt(task))["input_ids"])
            if repairs and length + answer <= room:
                kind, length = "repair prompt", length + ERROR_TOKENS
            if length + answer > room:
                raise CosmoError(
                    f"The {kind} of {task.task_id} can have {length} tokens. With max_new_tokens ({answer}) that is "
                    f"over the model's limit of {room}. Lower max_new_tokens, or take shorter tasks."
                )


class FolderPrompter(Prompter):
    """Shown the top of a real module, a small chat model too goes on to invent the rest of it."""

    stop_strings = (*_AFTER_CODE, *_NEXT_DEFINITION, "\nasync def ", "\n@", "\ntry:")


def signature(stub: str) -> str:
    return re.split(r"""(?<=:)[ \t]*\n\s*[rRuU]?(?:\"\"\"|''')""", stub, maxsplit=1)[0].rstrip()


def with_error(request: str, code: str, stub: str, failure: Failure | None) -> tuple[str, str]:
    """The request and the code of a repair prompt. The error ends the docstring or, with none, the request.

    The failed program is left out, since a small model copies it. `benchmarks/repairs.py` compares the ways.
    """
    if not failure or failure.error == _SAYS_NOTHING:
        return request, code
    note, stub = f"Avoid this bug: {_SAID_TWICE.sub('', failure.error)}", stub.rstrip()
    if not (stub in code and (end := _DOCSTRING_END.search(stub))):
        return f"{request}\n{note}", code
    indent, quotes = end.groups()
    noted = f"{stub.removesuffix(quotes).rstrip()}\n\n{indent}{note.replace(quotes, '')}\n{indent}{quotes}"
    return request, code.replace(stub, noted, 1)
