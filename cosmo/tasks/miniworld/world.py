"""Mini-World as a benchmark: it has no end of tasks, so it needs no folds, and it makes its own starting policies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from cosmo.errors import require
from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure
from cosmo.store.files import digest
from cosmo.tasks.benchmark import AnyTask, Benchmark, Selection
from cosmo.tasks.miniworld import corpus, drift
from cosmo.tasks.miniworld.generator import Pipeline, PipelineTask, find_task, make_task, make_tasks
from cosmo.tasks.policies import PRETRAINED, TINY, PolicyKind, Recipe
from cosmo.tasks.prompts import Prompter
from cosmo.tasks.settings import Posing, Source, Splitting

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

HELD_OUT_TASKS = 200


@dataclass(frozen=True)
class GapRecipe(Recipe):
    """A warm-up that leaves the policy fluent, but for something that it has hardly seen."""

    habit_rate: float = 0.0  # how often a step that has a systematic bug is taught with it
    drift_share: float = 0.0  # of all examples, how many repair a renamed column


class PipelinePrompter(Prompter):
    """For a pretrained model, which has to be told the tables. Its warm-up teaches it to mend a program it sees."""

    stop_strings: tuple[str, ...] = ("\n",)

    def prompt(self, task: PipelineTask, failure: Failure | None = None) -> str:
        return self.pipeline_prompt(task.pipeline, failure)

    def pipeline_prompt(self, pipeline: Pipeline, failure: Failure | None = None) -> str:
        tables = " ".join(f"{name}({', '.join(columns)})" for name, columns in pipeline.domain.schemas.items())
        shown = f"\nThis attempt failed ({failure.error}):\n{failure.code}\nWrite a correct version." if failure else ""
        return self.render(f"PySpark tables: {tables}\n{pipeline.request}{shown}", "# one line that sets result\n")


class TinyPrompter(PipelinePrompter):
    stop_strings = ()

    def pipeline_prompt(self, pipeline: Pipeline, failure: Failure | None = None) -> str:
        return corpus.tiny_prompt(pipeline.request, failure, names_columns=self.settings.start == "drift")

    def check_fits(self, tasks: Sequence[PipelineTask], room: int, repairs: bool) -> None:
        """Its positions are rotary, and so have no hard end."""


class MiniWorld(Benchmark):
    name, title = "miniworld", "Mini-World"
    starts: ClassVar[dict[str, PolicyKind]] = {
        **dict.fromkeys(("undertrained", "misled", "skills", "drift"), TINY),
        "pretrained": PRETRAINED,
    }
    recipes: ClassVar[dict[str, Recipe]] = {
        "undertrained": Recipe(2e-3, 32, 50, 240, 2000, 0.62),
        "misled": Recipe(2e-3, 32, 50, 240, 2000, 0.62),
        "skills": GapRecipe(3e-3, 32, 1200, 120, 2400, 0, anneals=True, habit_rate=0.995),
        "drift": GapRecipe(3e-3, 32, 1200, 120, 2400, 0, anneals=True, habit_rate=0.5, drift_share=0.06),
        "pretrained": Recipe(1e-3, 8, 15, 48, 150, 0.70),
    }
    has_folds, must_all_work, shareable = False, True, True
    leaderboard, longest_answer = None, 128
    source, example_id = "generated", "miniworld/test/0"

    def __init__(self, settings: Source) -> None:
        super().__init__(settings)
        self.engine = settings.engine
        self.drifts = getattr(settings, "start", None) == "drift"

    def load(self) -> list[PipelineTask]:
        return []  # each is made when it is asked for

    @classmethod
    def check(cls, settings: Source) -> None:
        super().check(settings)
        require(not getattr(settings, "finish", 0), "Mini-World's programs are one line long: leave out `finish`")
        require(not settings.tasks, "Mini-World makes its own tasks: leave out `tasks`")

    @classmethod
    def prompter(cls, settings: Posing, tokenizer: "PreTrainedTokenizerBase") -> Prompter:
        return PipelinePrompter(settings, tokenizer) if settings.model else TinyPrompter(settings, tokenizer)

    @cached_property
    def checksum(self) -> str:
        return digest([make_task("train", index).checksum for index in range(30)])

    def find(self, task_id: str) -> PipelineTask | None:
        task = find_task(task_id.removesuffix(drift.SUFFIX))
        return drift.drifted(task) if task and task_id.endswith(drift.SUFFIX) else task

    def _make(self, split: str, count: int, max_level: int) -> Sequence[PipelineTask]:
        tasks = make_tasks(split, count, max_level)
        return [drift.drifted(task) for task in tasks] if self.drifts else tasks

    def select(self, settings: Posing, grader: Grader) -> Selection:
        named = [self.get(task_id) for task_id in settings.task_ids]
        tasks = named or self._make(settings.split, settings.task_count or HELD_OUT_TASKS, settings.max_level)
        return Selection(tasks, self.vet(tasks, grader))

    def held_out(self, run: Splitting, selection: Selection) -> Sequence[AnyTask]:
        for task in selection.tasks:
            require(not self.is_never_held_out(task), f"{task.task_id} is a training task, so it cannot be held out")
        return selection.tasks

    def training(self, run: Splitting, selection: Selection, wanted: int) -> Sequence[PipelineTask]:
        most = 500 * run.max_level**2  # short pipelines run out
        return self._make("train", min(run.pool or wanted, wanted, most), run.max_level)

    def is_never_held_out(self, task: AnyTask) -> bool:
        return isinstance(task, PipelineTask) and task.pipeline.split == "train"

    def blank_tokenizer(self) -> "PreTrainedTokenizerBase":
        return corpus.make_tokenizer(self.drifts)

    def examples(self, settings: Posing, prompter: Prompter) -> Iterator[tuple[str, str]]:
        assert isinstance(prompter, PipelinePrompter)
        recipe, seed = self.recipes[str(settings.start)], settings.seed + 1
        if isinstance(recipe, GapRecipe):
            drawn = corpus.examples(seed, settings.max_level, bool(recipe.habit_rate), recipe.habit_rate)
            drawn = corpus.with_drift(drawn, recipe.drift_share, settings.seed)
        else:
            drawn = corpus.examples(seed, settings.max_level, misled=settings.start == "misled")
        return ((prompter.pipeline_prompt(pipeline, bug), program) for pipeline, bug, program in drawn)
