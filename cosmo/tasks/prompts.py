"""The one builder of prompts and stop rules, for training and evaluation alike."""

import re
from typing import Any

from cosmo.errors import CosmoError
from cosmo.outcomes import Failure
from cosmo.run.settings import Evaluation
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.miniworld.corpus import tiny_prompt
from cosmo.tasks.miniworld.generator import Pipeline, PipelineTask

MAX_SHOWN_CHARS = 1500  # of a failed program, in a repair prompt
_AFTER_CODE = ("\n```", "\nif __name__", "\nprint", "\nassert", "\n#")
_NEXT_DEFINITION = ("\ndef ", "\nclass ", "\nif ")  # a base model writes on for ever; a chat model closes its fence


class Prompter:
    """Every prompt ends where the code goes on. A chat model's reply is begun for it, inside an open fence."""

    def __init__(self, settings: Evaluation, tokenizer: Any) -> None:
        self.settings, self.tokenizer = settings, tokenizer
        has_template = bool(tokenizer.chat_template)
        if settings.prompt_style == "chat" and not has_template:
            raise CosmoError("This model has no chat template, so prompt_style cannot be 'chat'.")
        self.chat = has_template and settings.prompt_style != "completion"
        if settings.benchmark == "miniworld":
            self.stop_strings: tuple[str, ...] = () if settings.tiny else ("\n",)
        else:
            self.stop_strings = _AFTER_CODE if self.chat else _AFTER_CODE + _NEXT_DEFINITION

    def prompt(self, task: CodeTask | PipelineTask, failure: Failure | None = None) -> str:
        if isinstance(task, PipelineTask):
            return self.pipeline_prompt(task.pipeline, failure)
        code = (task.preamble + task.stub).rstrip()  # a trailing newline would split the token that indents the body
        if not task.stub or self.settings.prompt == "instruct":
            request, code = task.instruction, (task.preamble + _signature(task.stub)).strip()
        else:
            request = "Complete the Python function." if self.chat else ""
        if failure:
            shown = failure.code.removeprefix(task.stub.rstrip())
            shown = _signature(task.stub) + shown if shown != failure.code else shown
            request = f"{request}\n{_feedback(shown, failure)}"
        return self._render(request, code)

    def pipeline_prompt(self, pipeline: Pipeline, failure: Failure | None = None) -> str:
        if self.settings.tiny:
            return tiny_prompt(pipeline.request, failure)
        tables = " ".join(f"{name}({', '.join(columns)})" for name, columns in pipeline.domain.schemas.items())
        feedback = f"\n{_feedback(failure.code, failure)}" if failure else ""
        return self._render(f"PySpark tables: {tables}\n{pipeline.request}{feedback}", "# one line that sets result\n")

    def text(self, ids: list[int]) -> str:
        """A completion's text, up to its first stop string."""
        text = self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return self.cut(text)

    def cut(self, text: str) -> str:
        return text[: min((text.index(stop) for stop in self.stop_strings if stop in text), default=len(text))]

    def _render(self, request: str, code: str) -> str:
        if not self.chat:
            return "".join(f"# {line}\n" for line in request.strip().splitlines()) + code
        messages = [{"role": "user", "content": request.strip()}]
        text = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        if self.tokenizer("a")["input_ids"][0] == self.tokenizer.bos_token_id:  # it will be added again
            text = text.removeprefix(self.tokenizer.bos_token)
        return f"{text}```python\n{code.lstrip()}"


def _signature(stub: str) -> str:
    return re.split(r"""(?<=:)[ \t]*\n\s*[rRuU]?(?:\"\"\"|''')""", stub, maxsplit=1)[0].rstrip()


def _feedback(code: str, failure: Failure) -> str:
    return f"This attempt failed ({failure.error}):\n{code[:MAX_SHOWN_CHARS].rstrip()}\nWrite a correct version."
