"""Last lines: the model gets a prompt and all but the last lines of its reference, and writes the rest.

A small model passes whole functions too seldom to be surprised by a failure. It passes about a third of these.
"""

import ast
import re
import string
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cosmo.grading.extract import parse
from cosmo.grading.grader import Task
from cosmo.outcomes import Failure
from cosmo.store.files import digest
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.prompts import Prompter, signature, with_error

NOT_THE_BENCHMARKS = "{}: the model was given most of each function, so these are not the benchmark's own scores."
_ID = re.compile(r"(.+)/last([1-9][0-9]?)", re.DOTALL)


@dataclass(frozen=True)
class Ending:
    """The problem's own tests grade the whole function, so any ending that passes counts."""

    whole: CodeTask
    lines: int
    given: str  # the function so far, with no line break at its end
    reference: str  # the rest, from its line break
    times_calls = True  # last lines are the kit's own tasks, so an endless loop is stopped after one slow call

    def __getattr__(self, name: str) -> Any:
        """All else is the problem's."""
        if name == "whole":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.whole, name)

    @property
    def task_id(self) -> str:
        return f"{self.whole.task_id}/last{self.lines}"

    @property
    def known_bad(self) -> str:
        """An ending that adds nothing. If it passes, the given lines are enough and the task asks nothing."""
        indent = self.reference[: -len(self.reference.lstrip())]
        return f"{indent}pass"

    @cached_property
    def checksum(self) -> str:
        return digest([self.whole.checksum, self.given])

    def program(self, text: str) -> str:
        """The text goes on from the prompt's last character, so nothing needs to be looked for in it."""
        ending = text.replace("\r\n", "\n").partition("\n```")[0].rstrip()
        if not ending:
            return ""
        line_break = "\n" if ending.startswith(("  ", "\t")) else ""  # with some tokenizers, the prompt has it
        return f"{self.given}{line_break}{ending}\n"


def ending(task: Task, lines: int) -> Ending | None:
    """None if the reference does not end in a function with more lines of code than that. Comments do not count."""
    if not (isinstance(task, CodeTask) and task.reference):
        return None
    program = task.program(task.reference).rstrip()
    tree = parse(program)
    if not (tree and tree.body and isinstance(tree.body[-1], ast.FunctionDef)):
        return None
    function, source = tree.body[-1], program.split("\n")
    body = function.body[1:] if ast.get_docstring(function) is not None else function.body
    if not body or body[0].lineno == function.lineno:
        return None
    places = [
        place
        for place in range(body[0].lineno - 1, function.end_lineno or 0)
        if source[place].strip() and not source[place].lstrip().startswith("#")
    ]
    if len(places) <= lines or not all(source[place][0].isspace() for place in places[-lines:]):
        return None
    given = "\n".join(source[: places[-lines]]).rstrip()
    return Ending(task, lines, given, "\n" + "\n".join(source[places[-lines] : places[-1] + 1]))


def parse_id(task_id: str) -> tuple[str, int]:
    """The source problem's id, and how many lines are left to write: 0 for a whole function."""
    found = _ID.fullmatch(task_id)
    return (found[1], int(found[2])) if found else (task_id, 0)


class FinishingPrompter(Prompter):
    # The function's end is the answer's: any line that is not indented.
    stop_strings = tuple(f"\n{start}" for start in ("```", *string.ascii_letters, *"_@#"))

    def prompt(self, task: Ending, failure: Failure | None = None) -> str:
        request, given = "Complete the Python function." if self.chat else "", task.given
        if not task.stub or self.settings.prompt == "instruct":
            request, given = task.instruction, given.replace(task.stub.rstrip(), signature(task.stub), 1)
        return self.render(*with_error(request, task.preamble + given, task.stub, failure))
