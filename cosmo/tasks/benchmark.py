"""One interface to HumanEval, BigCodeBench, Mini-World and a user's own file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.run.settings import Evaluation, Run, Tasks
from cosmo.store.files import digest
from cosmo.tasks import sources
from cosmo.tasks.code_task import CodeTask, read_tasks
from cosmo.tasks.miniworld.generator import PipelineTask, find_task, make_task, make_tasks

AnyTask = CodeTask | PipelineTask
MINIWORLD_TASKS = 200


@dataclass(frozen=True)
class Selection:
    tasks: Sequence[AnyTask]
    left_out: dict[str, str]  # the reason, by task id


class Benchmark:
    def __init__(self, settings: Tasks) -> None:
        self.generated = settings.benchmark == "miniworld"
        self.must_all_work = settings.benchmark == "humaneval" and not settings.tasks
        self._tasks: dict[str, CodeTask] = {}
        if self.generated:
            self.source = "generated"
            return
        if settings.tasks:
            path, self.source = settings.tasks, f"file:{settings.tasks.name}"
        else:
            name = "HumanEval" if settings.benchmark == "humaneval" else "BigCodeBench"
            path, self.source = sources.locate(name + "-Hard" * (settings.subset == "hard"))
        self._tasks = {task.task_id: task for task in read_tasks(path)}

    @cached_property
    def checksum(self) -> str:
        """Of the tasks' content, so it does not depend on how their file was saved."""
        tasks = [make_task("train", index) for index in range(30)] if self.generated else self._tasks.values()
        return digest([task.checksum for task in tasks])

    def find(self, task_id: str) -> AnyTask | None:
        return find_task(task_id) if self.generated else self._tasks.get(task_id)

    @property
    def size(self) -> int | None:
        return len(self._tasks) or None

    @property
    def example_id(self) -> str:
        return next(iter(self._tasks), "miniworld/test/0")

    def vet(self, tasks: Sequence[AnyTask], grader: Grader) -> dict[str, str]:
        """The tasks that cannot be graded here, with the reasons. Where none should fail, one that does is an error."""
        left_out = grader.references(tasks)
        if left_out and (self.must_all_work or self.generated):
            name, reason = next(iter(left_out.items()))
            raise CosmoError(
                f"The grader is broken here, so no score would be true. {name}: {reason}. Run `cosmo doctor`."
            )
        return left_out

    def select(self, settings: Evaluation, grader: Grader) -> Selection:
        """The tasks to use. References are run only until there are enough."""
        if self.generated:
            tasks = make_tasks(settings.split, settings.task_count or MINIWORLD_TASKS, settings.max_level)
            return Selection(tasks, self.vet(tasks, grader))
        waiting = sorted(
            self._tasks.values(),
            key=lambda task: (_length(task) if settings.shortest else 0, digest(task.task_id)),
        )
        if settings.prompt == "instruct" and (mute := [task.task_id for task in waiting if not task.instruction]):
            raise CosmoError(f"The instruct prompt needs the field 'instruct_prompt', which {mute[0]} lacks.")
        chosen: list[CodeTask] = []
        left_out: dict[str, str] = {}
        while waiting and (missing := (settings.task_count or len(self._tasks)) - len(chosen)):
            batch, waiting = waiting[:missing], waiting[missing:]
            left_out |= self.vet(batch, grader)
            chosen += [task for task in batch if task.task_id not in left_out]
        if not chosen:
            raise nothing_gradable(left_out)
        return Selection(chosen, left_out)

    def held_out(self, run: Run, selection: Selection) -> Sequence[AnyTask]:
        if self.generated:
            return selection.tasks
        if len(selection.tasks) < 2:
            raise CosmoError("Training needs at least two gradable tasks, since half of them are held out.")
        return selection.tasks[run.fold :: 2]

    def training(self, run: Run, selection: Selection, wanted: int) -> Sequence[AnyTask]:
        """The other fold. Mini-World makes about `wanted` tasks."""
        if self.generated:
            return make_tasks("train", min(wanted, 500 * run.max_level**2), run.max_level)
        return selection.tasks[1 - run.fold :: 2]


def _length(task: CodeTask) -> int:
    """The answer weighs more than the prompt, since it has to fit in max_new_tokens."""
    return len(task.preamble + task.stub) + 4 * len(task.reference)


def nothing_gradable(left_out: dict[str, str]) -> CosmoError:
    name, reason = next(iter(left_out.items()))
    return CosmoError(f"None of these tasks can be graded here, so there is no score. {name}: {reason}")
