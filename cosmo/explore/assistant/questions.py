"""What an assistant is asked for. A question makes its own prompts, and runs the answers in the sandbox."""

from dataclasses import dataclass
from typing import Any

from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure, Verdict
from cosmo.run.policy import Policy
from cosmo.tasks.miniworld.generator import PipelineTask
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import DEFAULT_MODEL
from cosmo.tasks.prompts import Prompter

NAME_A_MODEL = f'Name a model that can, as in Assistant("{DEFAULT_MODEL}") or %cosmo use {DEFAULT_MODEL}'


@dataclass(frozen=True)
class Ran:
    program: str
    verdict: Verdict
    columns: list[str]  # none, unless the program gave a table
    rows: list[list[Any]]
    cut: bool = False  # whether these are only the first rows


@dataclass(frozen=True)
class Question:
    request: str
    task: Any
    prompter: Prompter
    is_checked: bool  # whether the right result is known

    def prompt(self, failure: Failure | None = None) -> str:
        return self.prompter.prompt(self.task, failure)

    def completion(self, program: str) -> str:
        """What the policy would have to write after the prompt, to give this program."""
        return program

    def run(self, text: str, grader: Grader) -> Ran:
        verdict, reply = grader.inspect(self.task, text)
        table = reply.get("columns", []), reply.get("rows", []), reply.get("cut", False)
        return Ran(self.task.program(text), verdict, *table)


def about_miniworld(task: PipelineTask, policy: Policy) -> Question:
    return Question(task.pipeline.request, task, MiniWorld.prompter(policy.settings, policy.tokenizer), is_checked=True)
