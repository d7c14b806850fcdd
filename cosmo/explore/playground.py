"""Trying a Mini-World task by hand."""

import math
import random
from typing import Any

import ipywidgets as widgets

from cosmo.errors import CosmoError
from cosmo.explore import hints, markup, mismatch
from cosmo.explore.markup import Table
from cosmo.explore.still import WithStill
from cosmo.grading.grader import Grader
from cosmo.outcomes import Verdict
from cosmo.tasks.miniworld.generator import PipelineTask, make_task

TASKS = 1_000_000
_LINE_WIDTH, _FEWEST_LINES, _MOST_LINES = 64, 3, 40  # of the box, on a small screen
_AS_CODE = "<style>.cosmo-program textarea { font-family: monospace }</style>"
_HEADINGS = {
    "passed": "Your program passed",
    "wrong_answer": "Wrong answer",
    "undefined_name": "Unknown name",
    "syntax_error": "Syntax error",
    "runtime_error": "Error",
    "timeout": "Too slow",
    "resource_limit": "Too large",
    "no_code": "Nothing to run",
    "unscored": "Cannot be run here",
}


class _AsTyped(PipelineTask):
    """A model's output is searched for its program, and lines that are no part of it are dropped. A person's is not."""

    def program(self, text: str) -> str:
        return text if text.strip() else ""


class Playground(WithStill):
    """Your program is run exactly as you typed it, in the policy's sandbox. The tasks are training tasks."""

    def __init__(self, task: int = 1) -> None:
        self.grader = Grader(workers=1, allow_list=True)
        self.drafts: dict[int, str] = {}  # by task, so that a look at another loses nothing
        self.number = widgets.BoundedIntText(task, min=0, max=TASKS, description="task", layout={"width": "190px"})
        self.another, self.solve = (widgets.Button(description=label) for label in ("Draw a task", "Show a solution"))
        self.go = widgets.Button(description="Run", button_style="primary")
        half = {"flex": "1 1 0", "min_width": "0", "width": "auto"}
        self.program, self.solution = widgets.Textarea(layout=half), widgets.HTML(layout=half)
        self.program.add_class("cosmo-program")
        self.request, self.verdict, self.main, self.lookup, self.expected, self.actual = (
            widgets.HTML(layout={"max_width": "99%"}) for _ in range(6)
        )
        wrapping = {"flex_flow": "row wrap"}
        super().__init__(
            [
                widgets.HBox([self.number, self.another, widgets.HTML(_AS_CODE)]),
                self.request,
                widgets.HBox([self.main, self.lookup], layout=wrapping),
                widgets.HBox([self.program, self.solution]),
                widgets.HBox([self.go, self.solve]),
                self.verdict,
                widgets.HBox([self.actual, self.expected], layout=wrapping),
            ]
        )
        self.number.observe(self._open, "value")
        self.program.observe(self._edited, "value")
        self.another.on_click(lambda _: setattr(self.number, "value", random.randrange(TASKS)))
        self.solve.on_click(lambda _: self._offer_solution(shown=not self.solution.value))
        self.go.on_click(self._run)
        self._open()

    def _open(self, *_: object) -> None:
        task = make_task("train", self.number.value)
        self.task = _AsTyped(task.task_id, task.pipeline, task.tables, task.expected)
        domain = self.task.pipeline.domain
        self.request.value = markup.card({"Request": markup.text(self.task.pipeline.request)})
        for box, name in ((self.main, domain.table), (self.lookup, domain.lookup)):
            box.value = Table.of(self.task.tables[name]).html(name, height=160)
        self.program.value = self.drafts.get(self.number.value, f"result = {domain.table}")
        self._offer_solution(shown=False)
        self._edited()

    def _edited(self, *_: object) -> None:
        """A verdict is about the text that was run, so it goes when that changes."""
        self.drafts[self.number.value] = self.program.value
        self._fit_the_box()
        self.verdict.value, self.actual.value = "", ""
        self.expected.value = Table.of(self.task.expected).html("Expected")

    def _fit_the_box(self) -> None:
        width = _LINE_WIDTH / 2 if self.solution.value else _LINE_WIDTH
        lines = sum(math.ceil(len(line) / width) or 1 for line in self.program.value.split("\n"))
        self.program.rows = min(max(lines + 1, _FEWEST_LINES), _MOST_LINES)

    def _offer_solution(self, shown: bool) -> None:
        self.solution.layout.display = None if shown else "none"
        self.solve.description = "Hide the solution" if shown else "Show a solution"
        self.solution.value = f"<b>One solution</b>{markup.code(self.task.reference)}" if shown else ""
        self._fit_the_box()

    def _run(self, *_: object) -> None:
        self._edited()
        self.verdict.value = "Running... The first run starts the engine, which takes a few seconds."
        try:
            verdict, reply = self.grader.inspect(self.task, self.program.value)
        except CosmoError as error:
            self.verdict.value = markup.code(str(error))
            return
        words = self._show_rows(verdict, reply) if "rows" in reply else self._explain(verdict, reply)
        self.verdict.value = markup.banner(_HEADINGS[verdict.outcome], words, good=verdict.passed)

    def _show_rows(self, verdict: Verdict, reply: dict[str, Any]) -> str:
        ordered = self.task.pipeline.steps[-1].ordered
        words, wanted, given = mismatch.compare(Table(reply["columns"], reply["rows"]), self.task.expected, ordered)
        self.expected.value, self.actual.value = wanted.html("Expected"), given.html("Yours")
        if verdict.passed:
            return "It gives the expected rows."
        return markup.text(f"It has the {verdict.error}, marked below. {words}")

    def _explain(self, verdict: Verdict, reply: dict[str, Any]) -> str:
        if verdict.outcome == "no_code":
            return "Type a program in the box."
        if verdict.outcome == "syntax_error":
            return hints.syntax_error(self.program.value) or markup.text(verdict.error)
        if "held" in reply:
            return hints.no_result(reply["held"])
        words = hints.failure(self.program.value, verdict, reply.get("at", []), self.task.schemas)
        if verdict.error.startswith("not run") and verdict.outcome != "undefined_name":
            words += "This machine has no sandbox, so only plain DataFrame code is run: see docs/grading.md."
        return words
