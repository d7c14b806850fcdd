"""Tasks whose tables have drifted from the request: a column has been renamed, and only the error says which."""

import random
import re
from dataclasses import dataclass
from typing import TypeVar

from cosmo.tasks.miniworld.generator import Pipeline, PipelineTask

#: What each column is called once it has drifted. Keys and ids never do.
RENAMED = {
    **{"price": "cost", "qty": "units", "city": "town", "item": "product", "placed": "ordered"},
    **{"fare": "charge", "miles": "distance", "zone": "area", "vehicle": "kind", "started": "began"},
    **{"level": "height", "load": "strain", "site": "place", "status": "state", "taken": "logged"},
    **{"visits": "calls", "tier": "grade", "rating": "stars", "shift": "hours", "version": "build", "maker": "brand"},
}
DRIFT_RATE = 0.8  # of the tasks that can drift
SUFFIX = "/drift"
_Value = TypeVar("_Value")
# How Sail, and Spark, name a column that they cannot find.
_MISSING = re.compile(r'Identifier\("(\w+)"\)\]\) is missing|No field named "?(\w+)|`(\w+)`\]? cannot be resolved')


@dataclass(frozen=True)
class DriftedTask(PipelineTask):
    """Its tables and its expected rows have the new name. Its request still has the old one."""

    column: str = ""  # the old name, or '' where nothing has drifted

    @property
    def schemas(self) -> dict[str, dict[str, str]]:
        return {table: _with_new_name(columns, self.column) for table, columns in super().schemas.items()}

    @property
    def reference(self) -> str:
        return updated(super().reference, self.column)

    @property
    def mutants(self) -> list[str]:
        stale = [super().reference] if self.column else []
        return stale + [updated(program, self.column) for program in super().mutants]


def drifted(task: PipelineTask) -> DriftedTask:
    """The same on every machine. Nothing in the request tells whether a column has drifted, or which."""
    rng, columns = random.Random(task.task_id + SUFFIX), can_drift(task.pipeline)
    column = rng.choice(columns) if columns and rng.random() < DRIFT_RATE else ""
    tables = {name: [_with_new_name(row, column) for row in rows] for name, rows in task.tables.items()}
    expected = [_with_new_name(row, column) for row in task.expected]
    return DriftedTask(task.task_id + SUFFIX, task.pipeline, tables, expected, column)


def can_drift(pipeline: Pipeline) -> list[str]:
    """With only one such column, the program itself would tell which has drifted, and the error would add nothing."""
    columns = [column for column in RENAMED if f'"{column}"' in pipeline.reference]
    return columns if len(columns) > 1 else []


def updated(program: str, column: str) -> str:
    return program.replace(f'"{column}"', f'"{RENAMED[column]}"') if column else program


def missing_column(error: str) -> str:
    """The column that an engine's error says is not there, or ''."""
    found = _MISSING.search(error)
    return next(filter(None, found.groups())) if found else ""


def _with_new_name(by_column: dict[str, _Value], column: str) -> dict[str, _Value]:
    return {RENAMED[name] if name == column else name: value for name, value in by_column.items()}
