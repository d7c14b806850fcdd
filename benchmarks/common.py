"""What the benchmarks share."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.run.settings import Evaluation
from cosmo.tasks.benchmark import Benchmark


@dataclass(frozen=True)
class Race:
    """A row of bench.csv."""

    name: str
    ours: float
    peer: float
    unit: str


@dataclass(frozen=True)
class Detail:
    """A row of bench-details.csv."""

    name: str
    value: float
    unit: str


def humaneval(grader: Grader, count: int | None = None) -> list[Any]:
    settings = Evaluation(task_count=count)
    return list(Benchmark(settings).select(settings, grader).tasks)


def alone(function: Callable[..., Any], *args: Any) -> Any:
    """In a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def must(condition: object, failure: str) -> None:
    if not condition:
        raise CosmoError(f"The two sides did not do the same work, so their speeds say nothing: {failure}.")
