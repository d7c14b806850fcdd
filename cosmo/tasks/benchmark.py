"""What a benchmark is. A new one needs only `load`: docs/architecture.md has an example."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from cosmo.errors import CosmoError, require
from cosmo.grading.grader import Grader
from cosmo.host.plugins import load_object
from cosmo.store.files import digest
from cosmo.tasks.policies import PRETRAINED, PolicyKind, Recipe
from cosmo.tasks.prompts import Prompter
from cosmo.tasks.settings import Posing, Source

AnyTask = Any  # what `cosmo.grading.grader.Task` describes, and the benchmark's prompter can pose
KINDS: dict[str, type["Benchmark"]] = {}  # the kit's own, by name


@dataclass(frozen=True)
class Selection:
    tasks: Sequence[AnyTask]
    left_out: dict[str, str]  # the reason, by task id
    folds: dict[str, int] = field(default_factory=dict)  # 0 or 1, by task id


class Benchmark:
    """A fixed set of tasks, split in two folds. `Benchmark(settings)` gives the subclass that the settings name."""

    name: ClassVar[str]  # in results; by default the class's own
    title: ClassVar[str]  # for people
    starts: ClassVar[dict[str, PolicyKind]] = {"pretrained": PRETRAINED}
    recipes: ClassVar[dict[str, Recipe]] = {}  # for the starts that need a warm-up
    subsets: ClassVar[tuple[str, ...]] = ("full",)
    has_folds = True
    must_all_work = False  # if so, a reference that fails shows a broken grader, and not a task to leave out
    shareable = False  # whether its text may be published with results
    engine: str | None = None  # what runs its programs, if not Python
    source = "own"

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        cls.title = vars(cls).get("title", cls.name)
        if cls.__module__.startswith("cosmo."):
            KINDS[cls.name] = cls

    def __new__(cls, settings: Source) -> "Benchmark":
        return super().__new__(kind_of(settings) if cls is Benchmark else cls)

    def __init__(self, settings: Source) -> None:
        self.settings = settings
        self._tasks = {task.task_id: task for task in self.load()}

    def load(self) -> Sequence[AnyTask]:
        raise CosmoError(f"The benchmark {self.name} needs a method `load` that returns its tasks.")

    @classmethod
    def check(cls, settings: Source) -> None:
        """Refuse settings that make no sense here. It must be quick, so it reads no data."""
        require(settings.subset in cls.subsets, "only BigCodeBench has a hard subset")

    @classmethod
    def prompter(cls, settings: Posing, tokenizer: Any) -> Prompter:
        return Prompter(settings, tokenizer)

    @classmethod
    def place(cls, start: str) -> str:
        """A group of runs on it, in words."""
        return f"{cls.title} {start}" if len(cls.starts) > 1 else cls.title

    @cached_property
    def checksum(self) -> str:
        """Of the tasks' content, so it does not depend on how their file was saved."""
        return digest([task.checksum for task in self._tasks.values()])

    @property
    def size(self) -> int | None:
        return len(self._tasks) or None

    @property
    def example_id(self) -> str:
        return next(iter(self._tasks))

    def find(self, task_id: str) -> AnyTask | None:
        return self._tasks.get(task_id)

    def get(self, task_id: str) -> AnyTask:
        task = self.find(task_id)
        require(task, f"Unknown task id {task_id!r}: this benchmark's look like {self.example_id!r}.")
        return task

    def request(self, task: AnyTask) -> str:
        """What a person should see of a task."""
        return task.stub or task.instruction

    def vet(self, tasks: Sequence[AnyTask], grader: Grader) -> dict[str, str]:
        """The tasks that cannot be graded here, with the reasons."""
        left_out = grader.references(tasks)
        if left_out and self.must_all_work:
            name, reason = next(iter(left_out.items()))
            raise CosmoError(
                f"The grader is broken here, so no score would be true. {name}: {reason}. Run `cosmo doctor`."
            )
        return left_out

    def select(self, settings: Posing, grader: Grader) -> Selection:
        """The tasks to use. References are run only until there are enough."""
        waiting = self._in_order(settings)
        # Folds are dealt before any reference runs, so a task is on the same side on every machine.
        folds = {task.task_id: place % 2 for place, task in enumerate(waiting)}
        wanted = settings.task_count or len(waiting)
        chosen: list[AnyTask] = []
        left_out: dict[str, str] = {}
        while waiting and len(chosen) < wanted:
            missing = wanted - len(chosen)
            batch, waiting = waiting[:missing], waiting[missing:]
            left_out |= self.vet(batch, grader)
            chosen += [task for task in batch if task.task_id not in left_out]
        if not chosen:
            raise nothing_gradable(left_out)
        return Selection(chosen, left_out, folds)

    def _in_order(self, settings: Posing) -> list[AnyTask]:
        if settings.task_ids:
            tasks = [self.get(task_id) for task_id in dict.fromkeys(settings.task_ids)]
        else:
            tasks = sorted(self._tasks.values(), key=lambda task: digest(task.task_id))
        if settings.shortest:  # the answer weighs more than the prompt, since it has to fit in max_new_tokens
            tasks.sort(key=lambda task: len(task.preamble + task.stub) + 4 * len(task.reference))
        for task in tasks:
            if settings.prompt == "instruct" and not task.instruction:
                raise CosmoError(f"The instruct prompt needs the field 'instruct_prompt', which {task.task_id} lacks.")
        return tasks

    def held_out(self, run: Any, selection: Selection) -> Sequence[AnyTask]:
        tasks = [task for task in selection.tasks if selection.folds[task.task_id] == run.fold]
        if len(tasks) in (0, len(selection.tasks)):
            raise CosmoError(
                "Training needs at least two gradable tasks, one in each fold, since a fold is held out. "
                "Add tasks, raise task_count, or name the gradable ones in task_ids."
            )
        return tasks

    def training(self, run: Any, selection: Selection, wanted: int) -> Sequence[AnyTask]:
        """The tasks for a run of `wanted` prompts."""
        return [task for task in selection.tasks if selection.folds[task.task_id] != run.fold]

    # Only a benchmark with `recipes` needs these.

    def blank_tokenizer(self) -> Any:
        """For a start that has no pretrained model."""
        raise NotImplementedError

    def examples(self, settings: Posing, prompter: Any) -> Iterator[tuple[str, str]]:
        """Endless prompts, each with the program to write."""
        raise NotImplementedError


def find_kind(name: str) -> type[Benchmark]:
    if name in KINDS:
        return KINDS[name]
    require(":" in name, f"unknown benchmark {name!r}: choose humaneval, bigcodebench or miniworld, or module:name")
    kind = load_object(name)
    require(isinstance(kind, type) and issubclass(kind, Benchmark), f"{name} must be a subclass of Benchmark")
    return kind


def kind_of(settings: Source) -> type[Benchmark]:
    named = find_kind(settings.benchmark)
    named.check(settings)
    return KINDS["own"] if settings.tasks else named


def place(experiment: str, start: str, variant: str) -> str:
    """A group of runs, in words. Results may be read where a user's benchmark cannot be imported."""
    title = KINDS[experiment].place(start) if experiment in KINDS else experiment
    return " ".join(f"{title} {variant}".split())


def nothing_gradable(left_out: dict[str, str]) -> CosmoError:
    name, reason = next(iter(left_out.items()))
    return CosmoError(f"None of these tasks can be graded here, so there is no score. {name}: {reason}")
