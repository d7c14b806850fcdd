"""The kit's reward function, and the checks that it is worth training on."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cosmo.errors import BadSettings, GraderFault
from cosmo.grading.grader import Graded, Grader
from cosmo.outcomes import Failure
from cosmo.run.metrics import Tally
from cosmo.run.own import Own, OwnLike, reward_inputs
from cosmo.store.ratings import Ratings, key
from cosmo.tasks.benchmark import AnyTask
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.prompts import Prompter

PATIENCE = 10  # wake steps with no signal before a warning
_PROBE = CodeTask(
    "probe", "", "def one():\n", "", "one", "def check(f):\n    assert f() == 1\n", "check", "    return 1\n"
)


def passed(passed: list[bool]) -> list[bool]:
    return passed


def partial(share_passed: list[float]) -> list[float]:
    return share_passed


class Reward:
    """Grades each program, and lets one of the functions above, or a user's, turn the findings into its reward.

    The trainer is told each outcome through `log_extra`, so what counts as a pass never depends on the reward.
    """

    def __init__(
        self,
        tasks: Sequence[AnyTask],
        grader: Grader,
        prompter: Prompter,
        ratings: Ratings | None = None,
        function: OwnLike = "passed",
    ) -> None:
        built_in: dict[object, Callable[..., Any]] = {"passed": passed, "partial": partial}
        self.function = function.load() if isinstance(function, Own) else built_in[function]
        self.__name__ = function.name if isinstance(function, Own) else str(function)  # for TRL's log
        self.tasks: dict[str, AnyTask] = {task.task_id: task for task in (_PROBE, *tasks)}
        self.grader, self.prompter, self.ratings = grader, prompter, ratings or {}
        self.flat_steps, self.tally, self.warned = 0, Tally(), False

    def __call__(
        self,
        task_id: list[str],
        completion_ids: list[list[int]],
        log_extra: Callable[[str, list[Any]], None],
        is_repair: list[bool] | None = None,
        **from_trl: object,
    ) -> list[float | None]:
        texts = [self.prompter.text(ids) for ids in completion_ids]
        tasks = [self.tasks[name] for name in task_id]
        graded = self.grader.grade(tasks, texts)
        columns = self._columns(tasks, texts, graded)
        columns["is_repair"] = is_repair or [False] * len(texts)
        columns["reference"] = [self._reference(name) for name in task_id]
        for name, values in columns.items():
            log_extra(name, values)
        inputs = from_trl | columns | {"completions": texts, "completion_ids": completion_ids, "log_extra": log_extra}
        rewards = self._rewards(tasks, graded, inputs)
        self.tally.cut_off += sum(len(ids) >= self.prompter.settings.max_new_tokens for ids in completion_ids)
        self._watch([row for row in zip(task_id, columns["outcome"], rewards, strict=True) if row[1] != "unscored"])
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

    def _rewards(self, tasks: list[AnyTask], graded: list[Graded], inputs: dict[str, Any]) -> list[float | None]:
        """A program that no engine here can run gets none, whatever the function says."""
        wanted = reward_inputs(self.function)
        inputs |= {"passed": [one.verdict.passed for one in graded], "code": [one.code for one in graded]}
        if "share_passed" in wanted:
            inputs["share_passed"] = self.grader.shares_passed(tasks, graded)
        given = self.function(**{name: inputs.get(name) for name in wanted})
        try:
            rewards = [None if reward is None else float(reward) for reward in given]
            if len(rewards) != len(graded) or not all(math.isfinite(reward or 0) for reward in rewards):
                raise ValueError
        except (TypeError, ValueError):
            wrong = f"a finite number or None for each of {len(graded)} programs, not {given!r:.80}"
            raise BadSettings(f"The reward {self.__name__} must return a list with {wrong}") from None
        return [reward if one.verdict.scored else None for reward, one in zip(rewards, graded, strict=True)]

    def _columns(self, tasks: list[AnyTask], texts: list[str], graded: list[Graded]) -> dict[str, list[Any]]:
        task_ids, verdicts = [task.task_id for task in tasks], [one.verdict for one in graded]
        failures = [Failure("", one.code, one.verdict.outcome, one.verdict.error) for one in graded]
        return {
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

    def _watch(self, scored: list[tuple[str, str, float | None]]) -> None:
        """From the task, the outcome and the reward of each of a step's programs."""
        endings = {(name, reward) for name, _, reward in scored}
        self.flat_steps = self.flat_steps + 1 if len(endings) == len(dict(endings)) else 0
        if self.flat_steps == PATIENCE:
            print(
                f"\nWarning: for {PATIENCE} steps every group has had equal rewards, so no try stands out. "
                "The tasks are too hard or too easy for this model, or max_new_tokens is too small.",
                file=sys.stderr,
            )
        self.tally.outcomes.update(outcome for _, outcome, _ in scored)
        warning = self.tally.warning() or self.tally.limit_warning(share=0.5)  # early steps have few outputs
        if warning and not self.warned:
            print(f"\n{warning}", file=sys.stderr)
            self.warned = True
