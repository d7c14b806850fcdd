"""Composing steps into tasks."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cosmo.errors import CosmoError
from cosmo.grading.extract import extract
from cosmo.grading.jail import Job, Reply
from cosmo.outcomes import Verdict
from cosmo.store.files import digest
from cosmo.tasks.miniworld.compare import difference
from cosmo.tasks.miniworld.families import FAMILIES, Shape, Step
from cosmo.tasks.miniworld.operations import Operation
from cosmo.tasks.miniworld.tables import DOMAINS, Domain, Row, Tables, draw_tables

SPLITS = ("train",) * 8 + ("tune", "test")
LEVELS = (1, 2, 3)  # a task's level is its number of steps


@dataclass(frozen=True)
class Pipeline:
    domain: Domain
    families: tuple[str, ...]
    steps: tuple[Step, ...]

    @property
    def request(self) -> str:
        return f"From {self.domain.table}, " + ", then ".join(step.words for step in self.steps) + "."

    @property
    def operations(self) -> list[Operation]:
        return [step.operation for step in self.steps]

    @cached_property
    def content(self) -> str:
        """What it computes, whatever its wording, the order of its steps and the names of its new columns."""
        steps = (re.sub("|".join(Shape.names), "_", operation.code) for operation in self.operations)
        return digest([self.domain.table, sorted(steps)])

    @property
    def split(self) -> str:
        return SPLITS[int(self.content, 16) % len(SPLITS)]

    @property
    def reference(self) -> str:
        return self.source([operation.code for operation in self.operations])

    def source(self, steps: list[str]) -> str:
        return f"result = {self.domain.table}{''.join(steps)}"

    def near_misses(self) -> Iterator[list[Operation]]:
        """The pipeline with one step left out, or swapped for one of its near misses."""
        operations = self.operations
        for index, step in enumerate(self.steps):
            for swap in ([], *([miss] for miss in step.misses)):
                yield [*operations[:index], *swap, *operations[index + 1 :]]

    def run(self, operations: list[Operation], tables: Tables) -> list[Row]:
        rows = tables[self.domain.table]
        for operation in operations:
            rows = operation.apply(rows, tables)
        return rows


@dataclass(frozen=True)
class PipelineTask:
    task_id: str
    pipeline: Pipeline
    tables: Tables
    expected: list[Row]
    runtime = "pipeline"
    known_bad = "result = no_such_name"
    preamble = stub = ""

    @property
    def instruction(self) -> str:
        return self.pipeline.request

    @property
    def schemas(self) -> dict[str, dict[str, str]]:
        return self.pipeline.domain.schemas

    @property
    def reference(self) -> str:
        return self.pipeline.reference

    @property
    def mutants(self) -> list[str]:
        """Near misses of the reference. The tables were drawn so that each gives a wrong result."""
        return [self.pipeline.source([step.code for step in miss]) for miss in self.pipeline.near_misses()]

    @cached_property
    def checksum(self) -> str:
        return digest([self.pipeline.request, self.reference, self.tables, self.expected])

    def program(self, text: str) -> str:
        return extract(text, "result")

    def job(self, code: str) -> Job:
        tables = {
            name: {"columns": columns, "rows": [[row[column] for column in columns] for row in self.tables[name]]}
            for name, columns in self.schemas.items()
            if name in code.lower()  # SQL may spell it in capitals
        }
        return {"code": code, "tables": tables}

    def verdict(self, reply: Reply) -> Verdict:
        if "rows" not in reply:  # only the comparison below can grant a pass
            outcome = "runtime_error" if reply["outcome"] == "passed" else reply["outcome"]
            return Verdict(outcome, reply["error"])
        problem = difference(reply["columns"], reply["rows"], self.expected, self.pipeline.steps[-1].ordered)
        return Verdict("wrong_answer" if problem else "passed", problem, reply["seconds"])


def draw_pipeline(split: str, level: int, rng: random.Random) -> Pipeline:
    while True:
        domain, families = rng.choice(DOMAINS), rng.sample(list(FAMILIES), level)
        families.sort(key=lambda name: name == "sort_limit")  # order means something only at the end
        shape, steps = Shape(domain, domain.numbers, domain.texts, (domain.date,), "id"), []
        for name in families:
            step = FAMILIES[name](shape, rng)
            if step:
                shape = step.shape
                steps.append(step)
        pipeline = Pipeline(domain, tuple(families), tuple(steps))
        if len(steps) == level and pipeline.split == split:
            return pipeline


@lru_cache(maxsize=8192)
def make_task(split: str, index: int) -> PipelineTask:
    """The same task on every machine. Its level is 1 + index % 3."""
    rng = random.Random(f"miniworld/{split}/{index}")
    while True:
        pipeline = draw_pipeline(split, LEVELS[index % len(LEVELS)], rng)
        for _ in range(20):
            tables = draw_tables(pipeline.domain, rng)
            expected = pipeline.run(pipeline.operations, tables)
            if expected and all(_is_caught(pipeline, miss, tables, expected) for miss in pipeline.near_misses()):
                return PipelineTask(f"miniworld/{split}/{index}", pipeline, tables, expected)


def _is_caught(pipeline: Pipeline, miss: list[Operation], tables: Tables, expected: list[Row]) -> bool:
    try:
        rows = pipeline.run(miss, tables)
    except (KeyError, TypeError):  # a later step lost its column
        return True
    if len(rows) != len(expected):
        return True
    sorts = bool(miss) and miss[-1].code.startswith(".orderBy")  # otherwise an engine may hit the order by luck
    return bool(difference(list(rows[0]), [list(row.values()) for row in rows], expected, sorts))


def find_task(task_id: str) -> PipelineTask | None:
    found = re.fullmatch(r"miniworld/(train|tune|test)/(0|[1-9][0-9]{0,8})", task_id)
    return make_task(found[1], int(found[2])) if found else None


def make_tasks(split: str, count: int, max_level: int = 3) -> list[PipelineTask]:
    """The first `count` tasks of a split, no two with the same request."""
    tasks: dict[str, PipelineTask] = {}
    for index in range(50 * count + 100):
        if len(tasks) == count:
            return list(tasks.values())
        if LEVELS[index % len(LEVELS)] <= max_level:
            task = make_task(split, index)
            tasks.setdefault(task.pipeline.request, task)
    raise CosmoError(f"Mini-World's {split} split has fewer than {count} tasks up to level {max_level}.")
