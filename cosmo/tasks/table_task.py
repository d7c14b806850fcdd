"""A PySpark or pandas job to write, on the user's own CSV or Parquet files.

What reads and compares tables is imported only once there is a job, since pandas and pyarrow are slow to import.
"""

import keyword
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cosmo.errors import require
from cosmo.grading.extract import extract
from cosmo.grading.jail import Job, Reply
from cosmo.grading.jail.tables import MAX_CELLS
from cosmo.outcomes import Failure, Verdict
from cosmo.store.files import digest
from cosmo.tasks.data_files import data_file
from cosmo.tasks.prompts import Prompter, with_error

if TYPE_CHECKING:
    from cosmo.tasks.benchmark import AnyTask

_GIVEN = {"pyspark": ("spark", "F", "Window"), "pandas": ("pd", "np")}  # the names that a program starts with
_IMPORTS = {"pyspark": "from pyspark.sql import Window, functions as F\n", "pandas": "import pandas as pd\n"}
_BYTES_A_SECOND = 2_000_000  # the least speed at which a program may work through its tables
_LIMIT = re.compile(r"(?s)(.*(?:\.(?:head|limit|nlargest|nsmallest)\((?:n=)?|(?i:limit )))(\d+)(.*)")


@dataclass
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
        from cosmo.tasks.table_columns import expected_columns
        from cosmo.tasks.table_files import input_table

        require(self.library in _GIVEN, f"the library must be 'pyspark' or 'pandas', not {self.library!r}")
        for name in self.files:
            is_name = name.isidentifier() and not keyword.iskeyword(name)
            require(is_name, f"a table's name must be a Python name, and {name!r} is not")
            require(name not in ("result", *_GIVEN[self.library]), f"a table cannot be called {name!r}, which is taken")
        self.runtime = "pipeline" if self.library == "pyspark" else "pandas"
        self.preamble = _IMPORTS[self.library]  # for a prompt. A program has these names without it

        expected = data_file(self.expected, self.folder) if self.expected else None
        secrets = [Path(expected.path)] if expected else []
        self.data_files = {name: data_file(path, self.folder, secrets) for name, path in self.files.items()}
        self.named_files = [*self.data_files.values(), *filter(None, [expected])]
        self.tables = {name: input_table(file, self.library) for name, file in self.data_files.items()}
        self.expected_rows = expected_columns(expected) if expected else None
        self.seconds = 5 + sum(file.size for file in self.data_files.values()) / _BYTES_A_SECOND

        files = {name: [file.name, file.checksum] for name, file in self.data_files.items()}
        answer = [self.reference, expected and expected.checksum, self.ordered, self.visible]
        self.checksum = digest([self.task_id, self.instruction, self.library, files, answer])

    @property
    def instruction(self) -> str:
        """The request, with what a model must know of the tables. It shows none of their rows."""
        lines = [f"These {'PySpark' if self.library == 'pyspark' else 'pandas'} DataFrames are loaded:"]
        for name, table in self.tables.items():
            lines.append(f"{name}({', '.join(f'{column}: {kind}' for column, kind in table.columns.items())})")
        return "\n".join([*lines, self.request.strip(), "Put the answer in a DataFrame named result."])

    def program(self, text: str) -> str:
        return extract(text, "result")

    def job(self, code: str) -> Job:
        used = {name: table.parquet for name, table in self.tables.items() if name.lower() in code.lower()}
        limited = _LIMIT.fullmatch(code) if code == self.program(self.reference) else None
        return {
            "code": code,
            "longer": f"{limited[1]}{int(limited[2]) + 1}{limited[3]}" if limited else "",  # it keeps one more row
            "library": self.library,
            "files": [asdict(file) for file in dict.fromkeys([*self.data_files.values(), *used.values()])],
            "tables": {name: file.checksum for name, file in used.items()},
        }

    def verdict(self, reply: Reply) -> Verdict:
        """Where there is no expected table, the grader has added the reference's own reply."""
        from cosmo.tasks.table_match import fault

        if "rows" not in reply:  # only the comparison below can grant a pass
            return Verdict("runtime_error" if reply["outcome"] == "passed" else reply["outcome"], reply["error"])
        if reply["reference"] and reply["reference"]["cut"]:
            return Verdict("resource_limit", f"the reference's result is over the limit, {MAX_CELLS:,} cells or 30 MB")
        problem = fault(self, reply) if reply["reference"] or self.expected else ""
        return Verdict("wrong_answer" if problem else "passed", problem[:300], reply["seconds"])


class TablePrompter(Prompter):
    """A job is a script, so a comment or a `print` at the margin does not end it as it ends a function."""

    @property
    def stop_strings(self) -> tuple[str, ...]:
        return ("\n```",) if self.chat else ("\n```", "\nif __name__", "\n\n\n")

    def prompt(self, task: "AnyTask", failure: Failure | None = None) -> str:
        if not isinstance(task, TableTask):
            return super().prompt(task, failure)
        # Told of the tables only in the request, a small model begins by making up its own, with names and rows.
        loaded = f"{', '.join(task.tables)} {'is' if len(task.tables) == 1 else 'are'} loaded already."
        reminder = textwrap.indent(f"{loaded} Set result in one statement:\n{task.request.strip()}", "# ")
        return self.render(*with_error(task.instruction, f"{task.preamble}\n{reminder}\n", task.stub, failure))
