"""The settings that a benchmark reads. Each field is a command-line flag and a key in a profile."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le, Lt

from cosmo.host.ranges import Count, Positive


@dataclass(kw_only=True)
class Source:
    """Where tasks come from, and what grades them."""

    benchmark: str = "humaneval"
    """humaneval, bigcodebench, miniworld, or a class of your own as module:name."""
    tasks: Path | None = None
    """Your own tasks: a folder of .py files or jobs (docs/tasks.md), or a JSON, CSV or Parquet file of tasks."""
    subset: Literal["full", "hard"] = "full"
    """BigCodeBench: which subset."""
    engine: Literal["sail", "spark"] = "sail"
    """What runs PySpark programs. Apache Spark needs Java."""
    python: str | None = None
    """The interpreter that runs Python programs, such as that of BigCodeBench's official environment."""
    leaderboard_limits: bool = False
    """Allow at least as many new tokens as the leaderboards do: 768 in EvalPlus, and 1,280 in BigCodeBench."""


@dataclass(kw_only=True)
class Posing(Source):
    """Which of the tasks are used, and how they are put to which policy."""

    model: str | None = None
    """A causal model's Hub name or folder. By default Granite 4.0 350M; on Mini-World, the tiny policy."""
    start: Literal["undertrained", "misled", "skills", "drift", "pretrained"] | None = None
    """Mini-World: the starting policy. By default `undertrained`, or `pretrained` if a model is named."""
    prompt: Literal["complete", "instruct"] = "complete"
    """BigCodeBench: pose a task by its docstring, or by its short instruction."""
    prompt_style: Literal["auto", "chat", "completion"] = "auto"
    """`auto` is `chat` for a model that has a chat template."""
    finish: Annotated[int, Ge(0), Le(20)] = 0
    """Give the model all but the last lines of each reference: one task for each count of lines from 1 to this."""
    max_new_tokens: Count = 0
    """The longest completion. By default (0) it is set so that every reference fits, and is at least 128."""
    task_count: Annotated[int, Ge(1), Le(100_000)] | None = None
    """How many gradable problems to use: by default all. Mini-World: how many held-out tasks, by default 200."""
    task_ids: tuple[str, ...] = ()
    """Only these tasks. In training they go to the two folds in turn."""
    shortest: bool = False
    """Take the shortest tasks, not a seeded choice."""
    split: Literal["test", "tune"] = "test"
    """Mini-World, and BigCodeBench with `finish`: the tasks to use. Try settings on `tune` alone."""
    max_level: Annotated[int, Ge(1), Le(3)] = 3
    """Mini-World: the most steps in a pipeline."""
    seed: Annotated[int, Ge(0), Le(2**31 - 1)] = 0
    """Sets the samples, the order of prompts and the buffer's draws."""


@dataclass(kw_only=True)
class Splitting(Posing):
    """Which of those tasks a run trains on, and which are held out to score it."""

    fold: Literal[0, 1] = 0
    """Which half of a benchmark's tasks is held out."""
    split_by_seed: bool = False
    """Let each seed choose its own tasks to hold out, as it always does with `finish`."""
    hold_out: Annotated[float, Ge(0), Lt(1)] | None = None
    """The share of the tasks to hold out, in place of half. With 0 it trains on all, and is scored on those."""
    hold_out_ids: tuple[str, ...] = ()
    """Hold out just these tasks."""
    pool: Positive | None = None
    """Train on only this many tasks, again and again, and score the policy on them too."""
