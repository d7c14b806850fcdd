"""A PySpark or pandas job to write, on the user's own CSV or Parquet files.

What reads and compares tables is imported only once there is a job, since pandas and pyarrow are slow to import.
"""

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cosmo.errors import CosmoError, require
from cosmo.grading.extract import extract
from cosmo.grading.jail.tables import MAX_CELLS
from cosmo.outcomes import Failure, Verdict
from cosmo.store.files import digest
from cosmo.tasks.data_files import DataFile, data_file
from cosmo.tasks.prompts import Prompter, feedback

if TYPE_CHECKING:
    from cosmo.tasks.benchmark import AnyTask
    from cosmo.tasks.table_columns import Column
    from cosmo.tasks.table_files import Table

_GIVEN = {"pyspark": ("spark", "F", "Window"), "pandas": ("pd", "np")}  # the names that a program starts with
_IMPORTS = {"pyspark": "from pyspark.sql import Window, functions as F\n", "pandas": "import pandas as pd\n"}
_BYTES_A_SECOND = 2_000_000  # the least speed at which a program may work through its tables


@dataclass(frozen=True)
class TableTask:
    """A program gets each of the `files` as a DataFrame of that name, and sets `result`.

    That must match the `expected` table, or with none what the `reference` gives. Neither enters a program's sandbox.
    With neither, any program that gives a table passes, so the task is no use for scores or training.
    """

    task_id: str
    request: str
    files: Mapping[str, str | Path]
    library: str  # pyspark or pandas
    reference: str = ""
    expected: str | Path | None = None
    _: KW_ONLY
    ordered: bool | Sequence[str] = False  # whether the order of the rows counts, or the columns by which it does
    visible: bool = False  # whether an error may say what was expected
    folder: Path = Path()  # where relative paths start

    entry_point = "result"
    stub = ""
    known_bad = "result = no_such_name"

    def __post_init__(self) -> None:
        require(self.library in _GIVEN, f"the library must be 'pyspark' or 'pandas', not {self.library!r}")
        for name in self.files:
            is_name = name.isidentifier() and not keyword.iskeyword(name)
            require(is_name, f"a table's name must be a Python name, and {name!r} is not")
            require(name not in ("result", *_GIVEN[self.library]), f"a table cannot be called {name!r}, which is taken")
        _ = self.checksum, self.tables, self.expected_rows  # so that a bad file shows now

    @property
    def runtime(self) -> str:
        return "pipeline" if self.library == "pyspark" else "pandas"

    @cached_property
    def data_files(self) -> dict[str, DataFile]:
        secrets = [Path(self._expected_file.path)] if self._expected_file else []
        return {name: data_file(path, self.folder, secrets) for name, path in self.files.items()}

    @property
    def named_files(self) -> tuple[DataFile, ...]:
        """With the expected table, which no program may read."""
        return *self.data_files.values(), *filter(None, [self._expected_file])

    @cached_property
    def tables(self) -> dict[str, "Table"]:
        from cosmo.tasks.table_files import input_table

        return {name: input_table(file, self.library) for name, file in self.data_files.items()}

    @cached_property
    def _expected_file(self) -> DataFile | None:
        return data_file(self.expected, self.folder) if self.expected else None

    @cached_property
    def expected_rows(self) -> list["Column"] | None:
        from cosmo.tasks.table_columns import expected_columns

        return expected_columns(self._expected_file) if self._expected_file else None

    @property
    def seconds(self) -> float:
        return 5 + sum(file.size for file in self.data_files.values()) / _BYTES_A_SECOND

    @cached_property
    def checksum(self) -> str:
        files = {name: [file.name, file.checksum] for name, file in self.data_files.items()}
        answer = [self.reference, self._expected_file and self._expected_file.checksum, self.ordered, self.visible]
        return digest([self.task_id, self.instruction, self.library, files, answer])

    @property
    def preamble(self) -> str:
        """For a prompt. A program has these names without it."""
        return _IMPORTS[self.library]

    @property
    def instruction(self) -> str:
        """The request, with what a model must know of the tables. It shows none of their rows."""
        lines = [f"These {'PySpark' if self.library == 'pyspark' else 'pandas'} DataFrames are loaded:"]
        for name, table in self.tables.items():
            lines.append(f"{name}({', '.join(f'{column}: {kind}' for column, kind in table.columns.items())})")
        return "\n".join([*lines, self.request.strip(), "Put the answer in a DataFrame named result."])

    def program(self, text: str) -> str:
        return extract(text, "result")

    @cached_property
    def _reference_code(self) -> str:
        return self.program(self.reference)

    def job(self, code: str) -> dict[str, Any]:
        from cosmo.tasks.table_order import with_one_more_row

        used = {name: table.parquet for name, table in self.tables.items() if name.lower() in code.lower()}
        return {
            "code": code,
            "longer": with_one_more_row(code) if code == self._reference_code else "",
            "library": self.library,
            "files": [asdict(file) for file in dict.fromkeys([*self.data_files.values(), *used.values()])],
            "tables": {name: file.checksum for name, file in used.items()},
        }

    def verdict(self, reply: dict[str, Any]) -> Verdict:
        """Where there is no expected table, the grader has added the reference's own reply."""
        if "rows" not in reply:  # only the comparison below can grant a pass
            return Verdict("runtime_error" if reply["outcome"] == "passed" else reply["outcome"], reply["error"])
        reference = None if self.expected else reply.get("reference")
        if not (reference or self.expected):
            return Verdict("passed", "", reply["seconds"])
        if reference and "rows" not in reference:
            return Verdict("runtime_error", "the task's reference fails, so there is nothing to compare with")
        if reference and reference["cut"]:
            return Verdict("resource_limit", f"the reference's result is over the limit, {MAX_CELLS:,} cells or 30 MB")
        problem = "wrong rows: far too many" if reply["cut"] else self._mismatch(reply, reference)
        if problem.startswith("wrong") and reply.get("trusted") and reference:  # it has met its own earlier result
            problem = f"it gives another result each time ({problem})"
        return Verdict("wrong_answer" if problem else "passed", problem[:300], reply["seconds"])

    def _mismatch(self, reply: dict[str, Any], reference: dict[str, Any] | None) -> str:
        from cosmo.tasks.table_columns import columns_of
        from cosmo.tasks.table_match import mismatch
        from cosmo.tasks.table_order import ends_in_a_tie, sort_keys

        wanted = columns_of(reference) if reference else self.expected_rows or []
        keys = sort_keys(self.request, self.reference, wanted) if isinstance(self.ordered, bool) else self.ordered
        for key in set(keys) - {column.name for column in wanted}:
            raise CosmoError(f"{self.task_id}: `ordered` names {key!r}, which is not a column of the right result.")
        longer = reply.get("longer", {}) if reply.get("trusted") else {}
        if len(longer.get("rows", ())) == len(reply["rows"]) + 1 > 1 and ends_in_a_tie(columns_of(longer), keys):
            return "the last row that it keeps ties with the next, so either is right. Say in the request which to keep"
        # Spark has no sets. It gives one as a list, in no fixed order.
        sets = "collect_set" in self.reference and not re.search("sort_array|array_sort", self.reference)
        in_detail = self.visible or reply.get("trusted", False)
        return mismatch(columns_of(reply), wanted, keys if self.ordered else (), in_detail, sets)


class TablePrompter(Prompter):
    """A job is a script, so a comment or a `print` at the margin does not end it as it ends a function."""

    @property
    def stop_strings(self) -> tuple[str, ...]:
        return ("\n```",) if self.chat else ("\n```", "\nif __name__", "\n\n\n")

    def prompt(self, task: "AnyTask", failure: Failure | None = None) -> str:
        if not isinstance(task, TableTask):
            return super().prompt(task, failure)
        shown = f"\n{feedback(failure.code, failure)}" if failure else ""
        return self.render(task.instruction + shown, task.preamble)
