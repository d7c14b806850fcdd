"""A user's tables: reading them, running a pandas job on them, and turning a result into plain rows.

The grader reads tables with this code too, so a prompt names the types that the program gets. pandas and pyarrow are
imported late, since an interpreter that runs only functions may lack them.
"""

import datetime
import decimal
import json
import re
from collections.abc import Mapping
from typing import Any

from . import named_files
from .failures import PROGRAM, classify, explain

MAX_CELLS, MAX_JSON_CHARS = 1_000_000, 30_000_000  # of a result
FIRST_ROWS = 20  # all that comes back of a larger one
NO_RESULT = {"outcome": "wrong_answer", "error": "no result: it must be a DataFrame named result"}
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?")


def read(path: str, csv: dict[str, str] | None, library: str) -> Any:
    """An Arrow table. A CSV file gets the types that `library` would give it; with none, every cell stays text."""
    import pyarrow as pa
    import pyarrow.compute
    import pyarrow.csv
    import pyarrow.parquet

    if not csv:
        return pyarrow.parquet.read_table(path)

    def parse(as_text: list[str]) -> Any:
        convert = pyarrow.csv.ConvertOptions(strings_can_be_null=True, decimal_point=csv["decimal"])
        convert.column_types = dict.fromkeys(as_text, pa.string())
        convert.true_values, convert.false_values = ["true", "True", "TRUE"], ["false", "False", "FALSE"]
        if library != "pandas":  # only pandas takes NA and its like for a missing value
            convert.null_values = [""]
        layout = pyarrow.csv.ParseOptions(delimiter=csv["delimiter"], newlines_in_values=True)
        layout.invalid_row_handler = lambda row: "error" if row.text.strip() else "skip"
        # With threads, one may let go of that handler while Python exits, which aborts the process.
        reading = pyarrow.csv.ReadOptions(encoding=csv["encoding"], use_threads=False)
        return pyarrow.csv.read_csv(path, reading, layout, convert)

    table = parse([])
    as_text = [field.name for field in table.schema if _stays_text(str(field.type), library)]
    table = parse(as_text) if as_text else table
    table = table.rename_columns([name.strip() for name in table.column_names])
    # A spreadsheet saves its empty columns and rows too.
    is_used = [
        name or column.null_count < len(column) for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    table = table.select([place for place, used in enumerate(is_used) if used])
    if table.num_columns > 1:
        filled = pyarrow.compute.is_valid(table.column(0))
        for column in table.columns[1:]:
            filled = pyarrow.compute.or_(filled, pyarrow.compute.is_valid(column))
        table = table.filter(filled)
    return table


def _stays_text(kind: str, library: str) -> bool:
    if not library or kind.startswith(("null", "binary", "time32", "time64")):
        return True
    return library == "pandas" and kind.startswith(("date", "timestamp"))


def run_pandas(job: dict[str, Any]) -> dict[str, Any]:
    import numpy as np
    import pandas as pd

    try:
        named_files.link(job)
        names = {name: read(file["path"], file["csv"], "pandas").to_pandas() for name, file in job["tables"].items()}
        names |= {"__name__": "solution", "pd": pd, "np": np}
        exec(compile(job["code"], PROGRAM, "exec", dont_inherit=True, optimize=0), names)
        result = names.get("result")
        return from_pandas(result) if isinstance(result, pd.DataFrame | pd.Series) else NO_RESULT
    except BaseException as error:
        no_such_column = isinstance(error, KeyError)
        return {"outcome": "undefined_name" if no_such_column else classify(error), "error": explain(error, job)}


def from_pandas(result: Any) -> dict[str, Any]:
    """An index that has a name, as after `groupby`, counts as a column. Any other only numbers the rows."""
    import pandas as pd

    frame = pd.DataFrame(result)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    names = ["_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame.columns]
    frame = frame.head(most_rows(len(names)) + 1).astype(object)
    return as_reply(names, frame.where(frame.notna(), None).to_numpy().tolist())


def from_arrow(table: Any) -> dict[str, Any]:
    columns = [column.to_pylist() for column in table.columns]
    return as_reply(table.column_names, list(zip(*columns, strict=True)))


def most_rows(columns: int) -> int:
    return MAX_CELLS // max(columns, 1)


def as_reply(columns: list[str], rows: list[Any]) -> dict[str, Any]:
    """`cut` says that the result is over the limits, so that these are only its first rows."""
    cut = len(rows) > most_rows(len(columns))
    rows = [[plain(value) for value in row] for row in (rows[:FIRST_ROWS] if cut else rows)]
    cut = cut or len(json.dumps(rows)) > MAX_JSON_CHARS
    return {"columns": columns, "rows": rows[:FIRST_ROWS] if cut else rows, "cut": cut}


def plain(value: Any) -> Any:
    """As JSON holds it, with one spelling for a missing value and one for a time."""
    if isinstance(value, float | decimal.Decimal):
        return float(value) if value == value else None
    if isinstance(value, int | None):
        return value
    if isinstance(value, str):
        return _time_in(value) if _TIME.fullmatch(value) else value
    if isinstance(value, datetime.datetime):
        in_utc = value.astimezone(datetime.timezone.utc) if value.tzinfo else value
        return str(in_utc.replace(tzinfo=None)).removesuffix(" 00:00:00")
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)  # numpy's numbers and arrays have it


def _time_in(text: str) -> str:
    try:
        return plain(datetime.datetime.fromisoformat(text))
    except ValueError:
        return text
