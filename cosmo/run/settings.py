"""The settings of grading, evaluating and training. Each field is a command-line flag and a key in a profile."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cosmo.arms import ARMS, Replay
from cosmo.errors import BadSettings
from cosmo.model.settings import Compute

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: Part of the name of every run and warm start. Raise it with any change to the code that alters their results.
REVISION = 1


@dataclass(kw_only=True)
class Tasks:
    benchmark: Literal["humaneval", "bigcodebench", "miniworld"] = "humaneval"
    """Where the tasks come from, unless --tasks is given."""
    tasks: Path | None = None
    """Your own tasks, in HumanEval's or BigCodeBench's fields."""
    subset: Literal["full", "hard"] = "full"
    """BigCodeBench: which subset."""
    engine: Literal["sail", "spark"] = "sail"
    """Mini-World: what runs the programs. Apache Spark needs Java."""
    python: str | None = None
    """The interpreter that runs Python programs, such as that of BigCodeBench's official environment."""

    def __post_init__(self) -> None:
        require(not (self.tasks and self.benchmark == "miniworld"), "Mini-World makes its own tasks: leave out `tasks`")
        require(self.subset == "full" or self.benchmark == "bigcodebench", "only BigCodeBench has a hard subset")


@dataclass(kw_only=True)
class Evaluation(Compute, Tasks):
    model: str | None = None
    """A causal model's Hub name or folder. By default SmolLM2-135M-Instruct; on Mini-World, the tiny policy."""
    start: Literal["undertrained", "misled", "pretrained"] | None = None
    """Mini-World: the starting policy. By default `undertrained`, or `pretrained` if a model is named."""
    prompt: Literal["complete", "instruct"] = "complete"
    """BigCodeBench: pose a task by its docstring, or by its short instruction."""
    prompt_style: Literal["auto", "chat", "completion"] = "auto"
    """`auto` is `chat` for a model that has a chat template."""
    max_new_tokens: int = 128
    """The longest completion."""
    task_count: int | None = None
    """How many gradable tasks to use: by default all. Mini-World: how many held-out tasks, by default 200."""
    shortest: bool = False
    """Take the shortest tasks, not a seeded choice."""
    split: Literal["test", "tune"] = "test"
    """Mini-World: the tasks to score on. Try settings on `tune` alone."""
    max_level: int = 3
    """Mini-World: the most steps in a pipeline."""
    samples: int = 2
    """Programs sampled for each scored task, at temperature 1."""
    seed: int = 0
    """Sets the samples, the order of prompts and the buffer's draws."""
    own_start: bool = False
    """Mini-World: warm a start up for this seed alone. By default all seeds share one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.start = self.start or (
            "undertrained" if self.benchmark == "miniworld" and not self.model else "pretrained"
        )
        if self.tiny:
            require(
                self.benchmark == "miniworld" and not self.model,
                f"the {self.start} start is Mini-World's tiny policy: it takes no other benchmark or model",
            )
        else:
            self.model = self.model or DEFAULT_MODEL
        require(self.max_level in (1, 2, 3), "max_level must be 1, 2 or 3")
        require(0 <= self.seed < 2**31, "seed must be between 0 and 2**31 - 1")
        at_least(self, max_new_tokens=1, task_count=1, samples=0, lora_rank=1)

    @property
    def tiny(self) -> bool:
        return self.start != "pretrained"


@dataclass(kw_only=True)
class Run(Evaluation):
    arm: str = "cosmocore"
    """An arm or an ablation (docs/method.md), or `untrained`."""
    steps: int = 20
    """Wake steps."""
    prompts_per_step: int = 4
    """For each process."""
    group_size: int = 4
    """Programs sampled for each prompt."""
    micro_batch: int = 4
    """Rows in one backward pass. Fewer take less memory, and give the same gradient."""
    learning_rate: float = 1e-4
    """For wake and night steps alike."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` takes the learning rate down to zero over the run."""
    ratings: Path | None = None
    """A file of your ratings of episodes. They become the tagger's valence targets."""
    repair_share: float = 0.2
    """The share of training prompts that show a failing program of the starting policy, with its error."""
    fold: Literal[0, 1] = 0
    """Which half of a benchmark's tasks is held out."""
    eval_every: int = 10
    """Wake steps between points of the learning curve."""
    save_every: int = 10
    """Wake steps between checkpoints."""
    repairs: int = 8
    """Failing programs of the starting policy that the trained one tries to fix."""
    replay: Replay = field(default_factory=Replay)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.arm in (*ARMS, "untrained"), f"unknown arm {self.arm!r}: choose one of {', '.join(ARMS)}, untrained"
        )
        at_least(
            self,
            steps=1,
            prompts_per_step=1,
            group_size=2,
            micro_batch=1,
            eval_every=1,
            save_every=1,
            samples=1,
            repairs=0,
        )
        require(self.learning_rate > 0, "learning_rate must be above 0")
        require(0 <= self.repair_share <= 1, "repair_share must be between 0 and 1")
        require(self.rows % self.micro_batch == 0, "micro_batch must divide prompts_per_step * group_size")

    @property
    def rows(self) -> int:
        return self.prompts_per_step * self.group_size


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BadSettings(problem)


def at_least(settings: object, **lowest: int) -> None:
    for name, low in lowest.items():
        value = getattr(settings, name)
        require(value is None or value >= low, f"{name} must be at least {low}, not {value}")
