"""Checking a user's CSV or Parquet file before any program meets it."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cosmo.errors import CosmoError
from cosmo.grading.jail import tables
from cosmo.tasks.data_files import DataFile
from cosmo.tasks.table_match import Result

MAX_FILE_BYTES, MAX_TABLE_BYTES = 100_000_000, 250_000_000  # each program holds its tables in memory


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
        raise CosmoError(f"{file.path}: its first line must give each column a name of its own, not {names!s:.120}")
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
    text = head.decode(encoding, "ignore").lstrip().replace("\r", "\n")
    header = re.sub('"[^"]*"', "", text).partition("\n")[0]
    delimiter = max(",;\t|", key=header.count)
    if 0 < header.count(delimiter) == header.count(f"{delimiter} "):  # it would become part of each value
        raise CosmoError(f"{path} has a space after each {delimiter!r}. Save it without them")
    # Spreadsheets separate with semicolons where the comma is the decimal sign.
    decimal_comma = delimiter == ";" and re.search(r"(?m)(^|;)-?\d+,\d+(;|$)", text)
    return {"encoding": encoding, "delimiter": delimiter, "decimal": "," if decimal_comma else "."}
