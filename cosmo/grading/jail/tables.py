"""A user's tables: running a pandas job on them, and turning a result into plain rows.

pandas and pyarrow are imported late, since an interpreter that runs only functions may lack them.
"""

import datetime
import decimal
import json
import re
from collections.abc import Callable, Mapping, Set
from typing import TYPE_CHECKING, Any

from . import Job, Reply, named_files
from .failures import PROGRAM, classify, explain

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

MAX_CELLS, MAX_JSON_CHARS = 1_000_000, 30_000_000  # of a result
FIRST_ROWS = 20  # all that comes back of a larger one
NO_RESULT = {"outcome": "wrong_answer", "error": "no result: it must be a DataFrame named result"}
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[+-]\d\d:?\d\d)?")
_KINDS = {"decimal": decimal.Decimal, "duration": datetime.timedelta, "time": datetime.date}  # JSON holds them as text


def read(job: Job, checksum: str) -> "pa.Table":
    """One of a job's tables. The grader has turned any CSV file into Parquet."""
    import pyarrow.parquet

    return pyarrow.parquet.read_table(next(file["path"] for file in job["files"] if file["checksum"] == checksum))


def to_pandas(table: "pa.Table") -> "pd.DataFrame":
    """pandas makes floats of whole numbers that have gaps among them. Long ids would merge, so those stay whole."""
    import pandas as pd

    frame = table.to_pandas()
    for name in frame.select_dtypes("float64"):
        if name in table.column_names and table[name].type == "int64" and frame[name].abs().max() >= 2**53:
            frame[name] = pd.array(table[name].to_pylist(), "Int64")
    return frame


def with_longer(run: Callable[[Job], Reply]) -> Callable[[Job], Reply]:
    """A reference that keeps only its first rows runs again for one more, which shows whether it cuts through a tie."""
    return lambda job: run(job) | ({"longer": run(job | {"code": job["longer"]})} if job.get("longer") else {})


@with_longer
def run_pandas(job: Job) -> Reply:
    import numpy as np
    import pandas as pd

    try:
        named_files.link(job)
        names = {name: to_pandas(read(job, checksum)) for name, checksum in job["tables"].items()}
        names |= {"__name__": "solution", "pd": pd, "np": np}
        exec(compile(job["code"], PROGRAM, "exec", dont_inherit=True, optimize=0), names)
        result = names.get("result")
        return from_pandas(result) if isinstance(result, pd.DataFrame | pd.Series) else NO_RESULT
    except BaseException as error:
        no_such_column = isinstance(error, KeyError)
        return {"outcome": "undefined_name" if no_such_column else classify(error), "error": explain(error, job)}


def from_pandas(result: "pd.DataFrame | pd.Series") -> Reply:
    """An index counts as a column, unless it only numbers the rows: it has no name, and holds whole numbers."""
    import pandas as pd

    frame = pd.DataFrame(result)
    frame = frame.head(most_rows(frame.shape[1]) + 1)
    named = []
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.name is None and level.inferred_type not in ("integer", "empty"):
            named.append(("", level))
        elif level.name is not None and level.name not in frame.columns:
            named.append((str(level.name), level))
    for name, column in frame.items():
        named.append(("_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name), column))
    columns = []
    for _, column in named:
        values = column.astype(str).astype(float) if column.dtype == "float32" else column  # so that 0.1 stays 0.1
        columns.append([None if gap else value for value, gap in zip(values, column.isna(), strict=True)])
    return as_reply([name for name, _ in named], columns)


def from_arrow(table: "pa.Table") -> Reply:
    columns = [column.cast("string").cast("double") if column.type == "float" else column for column in table.columns]
    return as_reply(table.column_names, [column.to_pylist(maps_as_pydicts="lossy") for column in columns])


def most_rows(columns: int) -> int:
    return MAX_CELLS // max(columns, 1)


def as_reply(names: list[str], columns: list[list[object]]) -> Reply:
    """`cut` says that the result is over the limits, so that these are only its first rows."""
    cut = bool(columns) and len(columns[0]) > most_rows(len(columns))
    columns = [column[:FIRST_ROWS] for column in columns] if cut else columns
    kinds = [_kind(set(map(type, column))) for column in columns]
    cells = ([str(v) if isinstance(v, decimal.Decimal) and v.is_finite() else plain(v) for v in own] for own in columns)
    rows = [list(row) for row in zip(*cells, strict=True)]
    cut = cut or len(json.dumps(rows)) > MAX_JSON_CHARS
    return {"columns": names, "kinds": kinds, "rows": rows[:FIRST_ROWS] if cut else rows, "cut": cut}


def _kind(types: set[type]) -> str:
    return next((name for name, kind in _KINDS.items() if any(issubclass(own, kind) for own in types)), "")


def plain(value: object) -> Any:
    """As JSON holds it, with one spelling for a missing value and one for a time, a duration or a set."""
    if isinstance(value, float | decimal.Decimal):
        return float(value) if value == value else None
    if isinstance(value, int | None):
        return value
    if isinstance(value, str):
        return _time_in(value) if _TIME.fullmatch(value) else value
    if isinstance(value, datetime.datetime):
        if value != value:  # pandas' missing time, inside a list or a mapping
            return None
        in_utc = value.astimezone(datetime.timezone.utc) if value.tzinfo else value
        return str(in_utc.replace(tzinfo=None)).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        import pandas as pd

        return str(pd.Timedelta(value))
    if isinstance(value, Set):
        return in_order([plain(item) for item in value])
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)  # numpy's numbers and arrays have it


def in_order(items: list[object]) -> list[object]:
    return sorted(items, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))


def _time_in(text: str) -> str:
    try:
        return plain(datetime.datetime.fromisoformat(text))
    except ValueError:
        return text
