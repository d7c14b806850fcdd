"""What an assistant is asked for. A question makes its own prompts, and runs the answers in the sandbox."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Union

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cosmo.errors import CosmoError, require
from cosmo.explore.assistant.tiny import RequestAlone, respelled
from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure, Verdict
from cosmo.run.policy import Policy
from cosmo.tasks.benchmark import AnyTask
from cosmo.tasks.miniworld.generator import PipelineTask
from cosmo.tasks.miniworld.world import MiniWorld, PipelinePrompter
from cosmo.tasks.prompts import Prompter
from cosmo.tasks.table_files import MAX_FILE_BYTES
from cosmo.tasks.table_task import TablePrompter, TableTask

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Frame = Union[pd.DataFrame, "DataFrame"]
Library = Literal["pyspark", "pandas"]


@dataclass(frozen=True)
class Ran:
    program: str
    verdict: Verdict
    columns: list[str]  # none, unless the program gave a table
    rows: list[list[object]]
    cut: bool = False  # whether these are only the first rows


@dataclass(frozen=True)
class Question:
    request: str
    task: AnyTask
    prompter: Prompter
    is_checked: bool  # whether the right result is known

    def prompt(self, failure: Failure | None = None) -> str:
        return self.prompter.prompt(self.task, failure)

    def completion(self, program: str) -> str:
        """What the policy would have to write after the prompt, to give this program."""
        return respelled(program) if isinstance(self.prompter, PipelinePrompter) else program

    def run(self, text: str, grader: Grader) -> Ran:
        verdict, reply = grader.inspect(self.task, text)
        table = reply.get("columns", []), reply.get("rows", []), reply.get("cut", False)
        return Ran(self.task.program(text), verdict, *table)


def about_miniworld(task: PipelineTask, policy: Policy) -> Question:
    return Question(task.pipeline.request, task, MiniWorld.prompter(policy.settings, policy.tokenizer), is_checked=True)


def table_task(
    request: str, tables: Mapping[str, Frame], library: Library, expected: Frame | None, ordered: bool, home: Path
) -> TableTask:
    """The sandbox gets copies of the tables, as Parquet files in a new folder under `home`."""
    require(isinstance(tables, Mapping), 'tables must give each DataFrame a name, as in {"orders": orders}')
    folder = Path(tempfile.mkdtemp(dir=home))
    files = {}
    for number, (name, frame) in enumerate(tables.items()):
        files[str(name)] = _copy(name, frame, folder / f"{number}.parquet")
    wanted = None if expected is None else _copy("expected", expected, folder / "expected.parquet")
    return TableTask("assistant", request, files, library, expected=wanted, ordered=ordered, visible=True)


def about_tables(task: TableTask, policy: Policy) -> Question:
    prompter = TablePrompter if policy.settings.model else RequestAlone
    return Question(task.request, task, prompter(policy.settings, policy.tokenizer), is_checked=bool(task.expected))


def _copy(name: str, frame: Frame, path: Path) -> Path:
    table = _as_arrow(name, frame)
    size = f"{table.nbytes / 1e6:,.0f} MB, over the limit of {MAX_FILE_BYTES / 1e6:,.0f} MB"
    require(table.nbytes <= MAX_FILE_BYTES, f"{name} takes {size}. Ask about a sample of its rows.")
    pq.write_table(table, path)
    return path


def _as_arrow(name: str, frame: Frame) -> pa.Table:
    if not isinstance(frame, pd.DataFrame):
        require(hasattr(frame, "toArrow"), f"{name} must be a pandas or PySpark DataFrame, not {type(frame).__name__}")
        return frame.toArrow()
    # An index with a name holds data, as after a groupby. Any other only numbers the rows.
    named = [level for level in frame.index.names if level is not None and level not in frame.columns]
    try:
        return pa.Table.from_pandas(frame.reset_index(named) if named else frame, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise CosmoError(f"{name} needs columns with distinct names, each of one type: {error}") from None
