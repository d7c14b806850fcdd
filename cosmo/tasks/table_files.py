"""Checking a user's CSV or Parquet file before any program meets it, and comparing a result with an expected one."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cosmo.errors import CosmoError
from cosmo.grading.jail import tables
from cosmo.tasks.data_files import DataFile
from cosmo.tasks.miniworld.compare import difference

MAX_FILE_BYTES, MAX_TABLE_BYTES = 100_000_000, 250_000_000  # each program holds its tables in memory
Result = dict[str, Any]  # `columns` and `rows`, as the sandbox gives them


@dataclass(frozen=True)
class Table:
    path: str
    csv: dict[str, str] | None  # how to parse it; None for Parquet
    columns: dict[str, str]  # each one's type


@lru_cache(maxsize=256)  # many tasks may name one file
def input_table(file: DataFile, library: str) -> Table:
    table, csv = _read(file, library)
    if library == "pandas":
        kinds = {str(name): str(kind) for name, kind in table.to_pandas().dtypes.items()}
    else:
        kinds = {field.name or "_c0": _spark_type(field.type) for field in table.schema}
    return Table(file.path, csv, kinds)


def _spark_type(kind: Any) -> str:
    from pyspark.sql.pandas.types import from_arrow_type

    try:
        return from_arrow_type(kind).simpleString()
    except TypeError:  # one that Spark lacks, such as an unsigned integer
        return str(kind)


def expected_result(file: DataFile) -> Result:
    table, csv = _read(file, "")
    # pandas saves its row numbers too, unless it is told not to.
    table = table.drop_columns([name for name in ("", "__index_level_0__") if name in table.column_names])
    result = tables.from_arrow(table.slice(0, tables.most_rows(table.num_columns) + 1))
    if result["cut"]:
        raise CosmoError(f"{file.path} is over the limit for a result, {tables.MAX_CELLS:,} cells or 30 MB")
    return result | {"csv": csv}


def _read(file: DataFile, library: str) -> tuple[Any, dict[str, str] | None]:
    import pyarrow

    if file.size > MAX_FILE_BYTES:
        raise CosmoError(f"{file.path} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Use a sample of it")
    try:
        csv = _dialect(Path(file.path))
        table = tables.read(file.path, csv, library)
        names = table.column_names
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        advice = "It must be Parquet, or CSV in UTF-8 with the columns' names in its first line"
        raise CosmoError(f"{file.path} cannot be read as a table ({str(error)[:120]!r}). {advice}") from None
    if table.nbytes > MAX_TABLE_BYTES:
        raise CosmoError(f"{file.path} unpacks past the limit of {MAX_TABLE_BYTES // 10**6} MB. Use a sample of it")
    if not names or "" in names[1:] or len(set(names)) < len(names):
        raise CosmoError(f"{file.path}: each column needs a name of its own, and these are {str(names)[:120]}")
    return table, csv


def _dialect(path: Path) -> dict[str, str] | None:
    """None for Parquet, which Spark writes as a folder."""
    import pyarrow

    if path.is_dir():
        return None
    with pyarrow.input_stream(path) as stream:  # it unpacks a .gz
        head = stream.read(2**16)
    if head.startswith(b"PAR1"):
        return None
    encoding = json.detect_encoding(head)
    text = head.decode(encoding, "ignore").lstrip()
    header = re.sub('"[^"]*"', "", text).partition("\n")[0]
    delimiter = max(",;\t|", key=header.count)
    # Spreadsheets separate with semicolons where the comma is the decimal sign.
    decimal_comma = delimiter == ";" and re.search(r"(?m)(^|;)-?\d+,\d+(;|\r?$)", text)
    return {"encoding": encoding, "delimiter": delimiter, "decimal": "," if decimal_comma else "."}


def mismatch(result: Result, wanted: Result, ordered: bool, in_detail: bool) -> str:
    """How a result differs from the wanted one, or ''. Only `in_detail` gives anything away."""
    columns, rows = result["columns"], result["rows"]
    if sorted(columns) != sorted(wanted["columns"]):
        return f"wrong columns: {columns}, not {wanted['columns']}" if in_detail else "wrong columns"
    if len(set(columns)) < len(columns):
        return "two columns of the result have one name"
    if result["cut"] or len(rows) != len(wanted["rows"]):
        count = "far too many" if result["cut"] else len(rows)
        return f"wrong rows: {count}, not {len(wanted['rows'])}" if in_detail else "wrong rows"
    expected = [dict(zip(wanted["columns"], row, strict=True)) for row in wanted["rows"]]
    if wanted.get("csv"):
        rows = [[None if value == "" else value for value in row] for row in rows]  # CSV cannot tell them apart
        _give_types(expected, columns, rows, wanted["csv"]["decimal"])
    problem = difference(columns, rows, expected, ordered) if rows else ""
    if in_detail and problem == "wrong rows":
        found = {_rounded(row) for row in rows}
        missing = [row for row in expected if _rounded([row[name] for name in columns]) not in found]
        return f"{problem}: it lacks {missing[0]}" if missing else problem
    return problem


def _rounded(row: list[Any]) -> str:
    return repr([float(f"{value:.9g}") if type(value) in (int, float) else value for value in row])


def _give_types(expected: list[dict[str, Any]], columns: list[str], rows: list[list[Any]], decimal: str) -> None:
    """A CSV file has no types, so each of its columns is read as what the result's column holds."""
    for place, name in enumerate(columns):
        kind = next((type(row[place]) for row in rows if row[place] is not None), str)
        for row in expected:
            if row[name] is not None and kind is not str:
                row[name] = _value_in(row[name], kind, decimal)


def _value_in(cell: str, kind: type, decimal: str) -> Any:
    try:
        if kind in (int, float):
            return tables.plain(float(cell.replace(decimal, ".")))
        return json.loads(cell.lower() if kind is bool else cell)
    except ValueError:
        return cell
