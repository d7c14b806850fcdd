"""The rows of CSV and Parquet files. pandas and pyarrow are slow to import, so only such a file does that."""

import ast
import csv
import io
import json
import re
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from cosmo.errors import CosmoError
from cosmo.store.intake import too_large

#: A line that has the column `task_id` beside another. Above it a spreadsheet may have a title.
HEADER = re.compile(r"""(?im)^(?:.*([,;\t|]))?[ "]*task[_ -]?id[ "]*(?(1)(?:\1|$)|([,;\t|]))""")
_CSV_ROWS_AT_ONCE, _PARQUET_ROWS_AT_ONCE = 512, 16  # a small Parquet file may hold very long rows

Rows = Iterator[tuple[int, dict[str, Any]]]  # each with its number


def csv_rows(text: TextIO, path: Path, max_cell: int) -> Rows:
    """Every cell stays text, so that an id such as 007 or a program such as None is left as it is."""
    import pandas as pd

    number, line = 1, text.readline().lstrip("\ufeff")
    while line and not HEADER.match(line):
        number, line = number + 1, text.readline()
    header = HEADER.match(line)
    assert header, "the caller has seen it"
    # A space after a separator is a program's indentation, unless the header has one too.
    dialect: dict[str, Any] = {"delimiter": header[1] or header[2]}
    dialect["skipinitialspace"] = dialect["delimiter"] + " " in line
    names = [_column(name) for name in next(csv.reader([line], **dialect))]
    twice = [name for name in names if name and names.count(name) > 1]
    if twice:
        raise CosmoError(f"{path}: the column {twice[0]!r} appears twice")

    csv.field_size_limit(max(max_cell, csv.field_size_limit()))
    options = {"dtype": object, "na_filter": False, "engine": "python"}
    columns = range(len(names) + 1)  # one to spare, where a row that is too long shows
    try:
        for chunk in pd.read_csv(text, names=columns, chunksize=_CSV_ROWS_AT_ONCE, **dialect, **options):
            if not isinstance(chunk.index, pd.RangeIndex):  # pandas takes a long first row's cells for an index
                raise csv.Error("it has too many cells")
            for *cells, spare in chunk.itertuples(index=False):
                number += 1
                if not any(cell and cell.strip() for cell in cells) or cells[0] == names[0] == "task_id":
                    continue  # an empty row, or the header of a second file
                if spare or cells[-1] is None:
                    raise CosmoError(f"{path}, row {number}: it does not have {len(names)} cells, as the header has")
                yield number, {name: cell for name, cell in zip(names, cells, strict=True) if name}
    except (csv.Error, pd.errors.ParserError) as error:
        raise CosmoError(f"{path}, after row {number}: this is not valid CSV ({error}); is it cut off?") from None


def _column(name: str) -> str:
    """`Task ID` is `task_id`."""
    return re.sub(r"[ -]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def parquet_rows(file: BinaryIO, path: Path, max_bytes: int | None) -> Rows:
    import pyarrow
    import pyarrow.parquet

    number = size = 0
    try:
        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(_PARQUET_ROWS_AT_ONCE):
            size += batch.nbytes
            if max_bytes and size > max_bytes:
                raise CosmoError(f"{path}: {too_large(max_bytes)}")
            for row in batch.to_pylist():
                number += 1
                yield number, json.loads(json.dumps(row, default=str))  # a date, say, must fit in JSON output
    except pyarrow.ArrowException as error:
        raise CosmoError(f"{path}: this is not valid Parquet ({str(error)[:80]}); is it cut off?") from None


def list_in(cell: str) -> Any:
    """A list that a table keeps as text, as JSON or as Python prints it. Raises ValueError for anything else."""
    try:
        return json.loads(cell)
    except ValueError:
        pass
    try:
        tokens = [token for token in tokenize.generate_tokens(io.StringIO(cell).readline) if token.string.strip()]
        words = []
        for token, following in zip(tokens, [*tokens[1:], None], strict=True):
            words.append(token.string)
            if following and token.type == following.type == tokenize.STRING:
                words.append(",")  # numpy prints none, and Python would join the two
        value = ast.literal_eval(" ".join(words))
    except (SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(error) from None
    if json.loads(json.dumps(value, default=str)) != value:
        raise ValueError("it holds a tuple or another value that JSON lacks")
    return value
