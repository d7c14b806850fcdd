"""The kit's reward function, and the checks that it is worth training on."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from cosmo.errors import GraderFault
from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure
from cosmo.run.metrics import Tally
from cosmo.store.ratings import Ratings, key
from cosmo.tasks.benchmark import AnyTask
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.prompts import Prompter

PATIENCE = 10  # wake steps with no signal before a warning
_PROBE = CodeTask(
    "probe", "", "def one():\n", "", "one", "def check(f):\n    assert f() == 1\n", "check", "    return 1\n"
)


class Reward:
    """1 for a program that passes and 0 for one that fails. It tells the trainer each outcome through `log_extra`."""

    __name__ = "passed"

    def __init__(
        self, tasks: Sequence[AnyTask], grader: Grader, prompter: Prompter, ratings: Ratings | None = None
    ) -> None:
        self.tasks: dict[str, AnyTask] = {task.task_id: task for task in (_PROBE, *tasks)}
        self.grader, self.prompter, self.ratings = grader, prompter, ratings or {}
        self.flat_steps, self.tally, self.warned = 0, Tally(), False

    def __call__(
        self,
        task_id: list[str],
        completion_ids: list[list[int]],
        log_extra: Callable[[str, list[Any]], None],
        is_repair: list[bool] | None = None,
        **_: object,
    ) -> list[float | None]:
        texts = [self.prompter.text(ids) for ids in completion_ids]
        rewards, columns = self._score(task_id, texts)
        columns["is_repair"] = is_repair or [False] * len(texts)
        columns["reference"] = [self._reference(name) for name in task_id]
        for name, values in columns.items():
            log_extra(name, values)
        self.tally.cut_off += sum(len(ids) >= self.prompter.settings.max_new_tokens for ids in completion_ids)
        self._watch([row for row in zip(task_id, columns["outcome"], strict=True) if row[1] != "unscored"])
        return rewards

    def check(self) -> None:
        """Send a known-good and a known-bad program the way that the policy's go: tokens, stop rules and grader."""
        usable = [t for t in self.tasks.values() if t.reference and self.prompter.cut(t.reference) == t.reference]
        task = usable[1] if len(usable) > 1 else _PROBE
        ids = self.prompter.tokenizer([task.reference, task.known_bad], add_special_tokens=False)["input_ids"]
        good, bad = (one.verdict for one in self.grader.grade([task] * 2, [self.prompter.text(row) for row in ids]))
        if not good.passed or bad.passed:
            raise GraderFault(
                f"The reward is broken, so nothing was trained. On {task.task_id} a correct program got "
                f"{good.outcome} ({good.error}) and a wrong one {bad.outcome}. Check that "
                "the model's tokenizer keeps code intact, and run `cosmo doctor`."
            )

    def _reference(self, task_id: str) -> list[int] | None:
        """For the arm `oracle`."""
        reference = self.tasks[task_id].reference
        return self.prompter.answers([reference])[0] if reference else None

    def _score(self, task_ids: list[str], texts: list[str]) -> tuple[list[float | None], dict[str, list[Any]]]:
        tasks = [self.tasks[name] for name in task_ids]
        graded = self.grader.grade(tasks, texts)
        verdicts = [one.verdict for one in graded]
        failures = [Failure("", one.code, one.verdict.outcome, one.verdict.error) for one in graded]
        columns: dict[str, list[Any]] = {
            "task_id": task_ids,
            "text": texts,
            "outcome": [v.outcome for v in verdicts],
            "error": [v.error for v in verdicts],
            "rating": [self.ratings.get(key(name, text)) for name, text in zip(task_ids, texts, strict=True)],
            "repair_prompt": [
                "" if failure.outcome in ("passed", "unscored") else self.prompter.prompt(task, failure)
                for task, failure in zip(tasks, failures, strict=True)
            ],
        }
        return [float(verdict.passed) if verdict.scored else None for verdict in verdicts], columns

    def _watch(self, scored: list[tuple[str, str]]) -> None:
        """From the task and the outcome of each of a step's programs."""
        endings = {(name, outcome == "passed") for name, outcome in scored}
        self.flat_steps = self.flat_steps + 1 if len(endings) == len(dict(scored)) else 0
        if self.flat_steps == PATIENCE:
            print(
                f"\nWarning: for {PATIENCE} steps every group has had equal rewards, so GRPO cannot learn. "
                "The tasks are too hard or too easy for this model, or max_new_tokens is too small.",
                file=sys.stderr,
            )
        self.tally.outcomes.update(outcome for _, outcome in scored)
        warning = self.tally.warning() or self.tally.limit_warning(share=0.5)  # early steps have few outputs
        if warning and not self.warned:
            print(f"\n{warning}", file=sys.stderr)
            self.warned = True
