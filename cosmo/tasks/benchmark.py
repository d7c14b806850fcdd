"""What a benchmark is. A new one needs only `load`: docs/tasks.md has an example."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from cosmo.errors import BadSettings, CosmoError, require
from cosmo.grading.grader import Grader, Task
from cosmo.host.plugins import load_object
from cosmo.store.files import digest
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.finishing import Ending, FinishingPrompter, ending, parse_id
from cosmo.tasks.leaderboards import EVALPLUS, Leaderboard
from cosmo.tasks.policies import PRETRAINED, PolicyKind, Recipe
from cosmo.tasks.prompts import Prompter
from cosmo.tasks.settings import Posing, Source, Splitting

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

KINDS: dict[str, type["Benchmark"]] = {}  # the kit's own, by name
FEWEST_NEW_TOKENS, WITHOUT_REFERENCE = 128, 384
# On HumanEval and BigCodeBench, SmolLM2's and Granite's tokenizers make 0.4 to 0.96 tokens of each such piece.
_PIECE = re.compile(rb"(?s) ?[A-Za-z]{1,4}|\s{1,8}|.")


class AnyTask(Task, Protocol):
    """A task that can be posed, as well as graded."""

    @property
    def preamble(self) -> str:
        """The imports and helpers that its prompt begins with."""

    @property
    def stub(self) -> str:
        """The function to finish, with its docstring, or ''."""

    @property
    def instruction(self) -> str:
        """The task in words, or ''."""


@dataclass(frozen=True)
class Selection:
    tasks: Sequence[AnyTask]
    left_out: dict[str, str]  # the reason, by task id
    # Of each task's problem among all, gradable here or not, so that a split is the same on any machine.
    places: dict[str, int] = field(default_factory=dict)


class Benchmark:
    """A fixed set of tasks, split in two folds. `Benchmark(settings)` gives the subclass that the settings name."""

    name: ClassVar[str]  # in results; by default the class's own
    title: ClassVar[str]  # for people
    starts: ClassVar[dict[str, PolicyKind]] = {"pretrained": PRETRAINED}
    recipes: ClassVar[dict[str, Recipe]] = {}  # for the starts that need a warm-up
    subsets: ClassVar[tuple[str, ...]] = ("full",)
    leaderboard: ClassVar[Leaderboard | None] = EVALPLUS  # whose limits its scores are measured under
    longest_answer: ClassVar[int | None] = None  # in tokens, with room to spare; by default read off the references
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
        tasks, limits = self.load(), find_kind(settings.benchmark).leaderboard
        if limits and limits is not EVALPLUS:  # a file takes those of the benchmark named with it, or else its format's
            tasks = [replace(task, leaderboard=limits) if isinstance(task, CodeTask) else task for task in tasks]
        self._tasks = {task.task_id: task for task in tasks}

    def load(self) -> Sequence[AnyTask]:
        raise CosmoError(f"The benchmark {self.name} needs a method `load` that returns its tasks.")

    @classmethod
    def check(cls, settings: Source) -> None:
        """Refuse settings that make no sense here. It must be quick, so it reads no data."""
        require(settings.subset in cls.subsets, "only BigCodeBench has a hard subset")

    @classmethod
    def prompter(cls, settings: Posing, tokenizer: "PreTrainedTokenizerBase") -> Prompter:
        return FinishingPrompter(settings, tokenizer) if settings.finish else Prompter(settings, tokenizer)

    @classmethod
    def new_tokens(cls, settings: Posing) -> int:
        """The default of `max_new_tokens`, within which every reference fits."""
        if cls.longest_answer:  # their three last lines take under 100 tokens
            return FEWEST_NEW_TOKENS if 0 < settings.finish <= 3 else cls.longest_answer
        references = [task.reference.encode(errors="replace") for task in cls(settings).listed]
        lengths = [len(_PIECE.findall(reference)) or WITHOUT_REFERENCE for reference in references]
        return 64 * math.ceil(max([FEWEST_NEW_TOKENS, *lengths]) / 64)

    @classmethod
    def setting(cls, start: str, finish: int) -> str:
        """Which of its forms a run is on, as results name it."""
        if len(cls.starts) > 1:
            return start
        return "finish" if finish else "whole"

    @cached_property
    def checksum(self) -> str:
        """Of the tasks' content, so it does not depend on how their file was saved."""
        return digest([task.checksum for task in self._tasks.values()])

    @property
    def size(self) -> int | None:
        return len(self._tasks) or None

    @property
    def listed(self) -> Sequence[AnyTask]:
        """Its tasks in the order of their file. A benchmark that makes them on demand has none."""
        return list(self._tasks.values())

    @property
    def inputs(self) -> Sequence[Path]:
        """The user's files that its tasks are made from, which no output may replace."""
        return ()

    @property
    def omitted(self) -> dict[str, str]:
        """What in those files did not become a task, with the reasons."""
        return {}

    @property
    def example_id(self) -> str:
        return next(iter(self._tasks))

    def find(self, task_id: str) -> AnyTask | None:
        if task_id in self._tasks:
            return self._tasks[task_id]
        problem, lines = parse_id(task_id)
        return ending(self._tasks[problem], lines) if problem in self._tasks else None

    def get(self, task_id: str) -> AnyTask:
        task = self.find(task_id)
        if not task:
            raise BadSettings(f"Unknown task id {task_id!r}: this benchmark's look like {self.example_id!r}.")
        return task

    def request(self, task: AnyTask) -> str:
        """What a person should see of a task."""
        return task.given if isinstance(task, Ending) else task.stub or task.instruction

    def vet(self, tasks: Sequence[AnyTask], grader: Grader) -> dict[str, str]:
        """The tasks that cannot be graded here, with the reasons."""
        left_out = grader.references(tasks)
        failed = [task for task in tasks if isinstance(task, Ending) and task.task_id in left_out]
        if failed:  # either the problem cannot be graded, or the given lines are enough
            problems = self.vet([task.whole for task in failed], grader)
            reasons = {task.task_id: problems.get(task.whole.task_id, "its given lines pass alone") for task in failed}
            return left_out | reasons
        if left_out and self.must_all_work:
            name, reason = next(iter(left_out.items()))
            raise CosmoError(
                f"The grader is broken here, so no score would be true. {name}: {reason}. Run `cosmo doctor`."
            )
        return left_out

    def select(self, settings: Posing, grader: Grader) -> Selection:
        """The tasks to use. References are run only until there are enough problems."""
        posed = [self.posed(problem, settings) for problem in self._in_order(settings)]
        waiting = [tasks for tasks in posed if tasks]
        require(
            waiting, "`finish` needs references that end in a function of two lines or more, and these tasks have none."
        )
        wanted = settings.task_count or len(waiting)
        chosen: list[list[AnyTask]] = []  # by problem
        left_out: dict[str, str] = {}
        while waiting and len(chosen) < wanted:
            missing = wanted - len(chosen)
            batch, waiting = waiting[:missing], waiting[missing:]
            left_out |= self.vet([task for tasks in batch for task in tasks], grader)
            gradable = ([task for task in tasks if task.task_id not in left_out] for tasks in batch)
            chosen += [tasks for tasks in gradable if tasks]
        if not chosen:
            raise nothing_gradable(left_out)
        places = {task.task_id: place for place, tasks in enumerate(posed) for task in tasks}
        return Selection([task for tasks in chosen for task in tasks], left_out | self.omitted, places)

    def posed(self, problem: AnyTask, settings: Posing) -> list[AnyTask]:
        """The tasks that a problem gives: itself, or its endings."""
        if not settings.finish:
            return [problem]
        endings = (ending(problem, lines) for lines in range(1, settings.finish + 1))
        return [task for task in endings if task]

    def _in_order(self, settings: Posing) -> list[AnyTask]:
        if settings.task_ids:
            tasks = [self.get(task_id) for task_id in dict.fromkeys(settings.task_ids)]
        else:
            tasks = sorted(self._tasks.values(), key=lambda task: digest(task.task_id))
        if settings.finish and not settings.task_ids:
            tasks = [task for task in tasks if self.is_for_tuning(task) == (settings.split == "tune")]
            require(tasks, f"{self.title} keeps no problems apart for tuning. BigCodeBench does.")
        if settings.shortest:  # the answer weighs more than the prompt, since it has to fit in max_new_tokens
            tasks.sort(key=lambda task: len(task.preamble + task.stub) + 4 * len(task.reference))
        for task in tasks:
            if settings.prompt == "instruct" and not task.instruction:
                raise CosmoError(f"The instruct prompt needs the field 'instruct_prompt', which {task.task_id} lacks.")
        return tasks

    def is_for_tuning(self, problem: AnyTask) -> bool:
        """Whether its last lines are kept apart, for trying settings on."""
        return False

    def is_never_held_out(self, task: AnyTask) -> bool:
        """Whether any run may be taught a rating of it, even one that does not meet it in training."""
        return False

    def held_out(self, run: Splitting, selection: Selection) -> Sequence[AnyTask]:
        """The tasks that a run is scored on. Where none is to be held out, those are the ones that it trains on."""
        if run.hold_out == 0:
            return selection.tasks[: run.pool]
        kept = _kept_from_training(run, selection)
        tasks = [task for task in selection.tasks if task.task_id in kept]
        if len(tasks) in (0, len(selection.tasks)):
            raise CosmoError(
                "Training needs at least two gradable tasks, one to train on and one to hold out, but this split "
                f"holds out {len(tasks)} of {len(selection.tasks)}. Add tasks, raise task_count, choose the split with "
                "hold_out_ids, or train on all with hold_out = 0."
                + "".join(f"\n  {name} is left out: {why}" for name, why in list(selection.left_out.items())[:5])
            )
        return tasks

    def training(self, run: Splitting, selection: Selection, wanted: int) -> Sequence[AnyTask]:
        """The tasks for a run of `wanted` prompts."""
        kept = _kept_from_training(run, selection)
        return [task for task in selection.tasks if task.task_id not in kept][: run.pool]

    # Only a benchmark with `recipes` needs these.

    def blank_tokenizer(self) -> "PreTrainedTokenizerBase":
        """For a start that has no pretrained model."""
        raise NotImplementedError

    def examples(self, settings: Posing, prompter: Prompter) -> Iterator[tuple[str, str]]:
        """Endless prompts, each with the program to write."""
        raise NotImplementedError


def _kept_from_training(run: Splitting, selection: Selection) -> set[str]:
    """The ids to hold out. A problem's endings stay together."""
    places = selection.places
    if run.hold_out_ids:
        problems = {name: parse_id(name)[0] if run.finish else name for name in places}
        for name in run.hold_out_ids:
            example = next(iter(problems.values()))
            require(name in problems.values(), f"hold_out_ids names {name!r}, but the tasks look like {example!r}")
        return {name for name, problem in problems.items() if problem in run.hold_out_ids}
    by_seed = run.split_by_seed or run.finish
    if run.hold_out is None:
        # A seed tosses its own coin for which of two neighbours goes where.
        tosses = {place: int(digest([run.seed, place // 2]), 16) if by_seed else 0 for place in places.values()}
        return {name for name, place in places.items() if (place + tosses[place]) % 2 == run.fold}
    # They are spread evenly, so that the first `task_count` problems have their share too.
    share, count, turn = Fraction(str(run.hold_out)), max(places.values()) + 1, run.seed if by_seed else 0
    return {name for name, place in places.items() if ((place - turn) % count - run.fold) * share % 1 < share}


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


def place(experiment: str, start: str, variant: str, setting: str = "") -> str:
    """A group of runs, in words. Results may be read where a user's benchmark cannot be imported."""
    kind = KINDS.get(experiment)
    title = f"{kind.title} {start if len(kind.starts) > 1 else ''}".strip() if kind else experiment
    if setting == "finish":  # its rates must never pass for the benchmark's own
        title += ", last lines"
    return " ".join(f"{title} {variant}".split())


def nothing_gradable(left_out: dict[str, str]) -> CosmoError:
    name, reason = next(iter(left_out.items()))
    return CosmoError(f"None of these tasks can be graded here, so there is no score. {name}: {reason}")
