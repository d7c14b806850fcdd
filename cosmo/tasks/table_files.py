"""Reading a user's CSV or Parquet table, before any program meets it."""

import io
import re
import tempfile
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cosmo.errors import CosmoError, require
from cosmo.grading.jail import tables
from cosmo.store.files import digest
from cosmo.store.tabular import PARQUET, Csv, open_text, suffix, too_large
from cosmo.tasks.data_files import DataFile
from cosmo.tasks.table_cells import Notation, notations, typed

MAX_FILE_BYTES, MAX_TABLE_BYTES = 100_000_000, 250_000_000  # each program holds its tables in memory
_SPARK_QUOTED = re.compile(r'(?s)"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Table:
    parquet: DataFile  # the user's own, or a temporary copy of a CSV file
    columns: dict[str, str]  # each one's type


@lru_cache(maxsize=256)  # many tasks may name one file
def input_table(file: DataFile, library: str) -> Table:
    table, written = read_table(file)
    names = table.column_names
    if "" in names[1:] or len(set(names)) < len(names):
        raise CosmoError(f"{file.path}: its header must give each column a name of its own, not {names!s:.120}")
    if written:
        names[0] = names[0] or ("Unnamed: 0" if library == "pandas" else "_c0")  # as each library calls it
        table = pa.table([typed(*pair, library) for pair in zip(table.columns, written, strict=True)], names)
        checksum = digest([file.checksum, library])
        file = DataFile(f".tables/{checksum}", str(Path(_copies().name, checksum)), checksum, file.size)
        if not Path(file.path).exists():
            pq.write_table(table, file.path)
    if library == "pandas":
        return Table(file, {str(name): str(kind) for name, kind in tables.to_pandas(table).dtypes.items()})
    return Table(file, {field.name: _spark_type(field.type) for field in table.schema})


@cache
def _copies() -> tempfile.TemporaryDirectory[str]:
    """It goes when Python exits, so that no copy of a user's data is left behind."""
    return tempfile.TemporaryDirectory(prefix="cosmo-tables-")


def _spark_type(kind: pa.DataType) -> str:
    from pyspark.sql.pandas.types import from_arrow_type

    try:
        return from_arrow_type(kind).simpleString()
    except TypeError:  # one that Spark lacks, such as an unsigned integer
        return str(kind)


def read_table(file: DataFile) -> tuple[pa.Table, list[Notation]]:
    """A file, or a folder of parts as Spark writes it. CSV comes as text, with how each column writes numbers."""
    path = Path(file.path)
    require(file.size <= MAX_FILE_BYTES, f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Use a part of it")
    parts = _parts(path) if path.is_dir() else [path]
    require(parts, f"{path} holds no table: a folder must hold CSV or Parquet files")
    # A link's own name counts too, since a cache may keep the file under its checksum.
    if suffix(parts[0]) not in PARQUET and suffix(Path(file.name)) not in PARQUET:
        return _csv(path, parts)
    try:
        table = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise CosmoError(f"{path} cannot be read as Parquet ({str(error)[:120]!r})") from None
    if table.nbytes > MAX_TABLE_BYTES:
        raise too_large(path, MAX_TABLE_BYTES)
    return table, []


def _parts(folder: Path) -> list[Path]:
    """Without Spark's own files, such as _SUCCESS, and its empty parts."""
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.stat().st_size]
    return [path for path in files if not any(name[0] in "._" for name in path.relative_to(folder).parts)]


def _csv(path: Path, parts: list[Path]) -> tuple[pa.Table, list[Notation]]:
    batches: list[pa.RecordBatch] = []
    for part in parts:
        # Spark keeps the columns that it partitions by in the names of folders.
        shared = dict(re.findall(r"([^/=]+)=([^/]*)/", part.relative_to(path).as_posix()))
        values = [None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for value in shared.values()]
        with open_text(part, MAX_TABLE_BYTES - sum(batch.nbytes for batch in batches)) as (text, _):
            is_sparks = part.name.startswith("part-")
            read = Csv(io.StringIO(_SPARK_QUOTED.sub(_requoted, text.read())) if is_sparks else text, part)
            names = [*read.names, *map(unquote, shared)]
            if (batches and names != batches[0].schema.names) or (is_sparks and names[0].isdigit()):
                raise CosmoError(f"{part}: every part must begin with the columns' names. In Spark, give header=True")
            rows = (cells + values for _, cells in read)
            batches.append(pa.record_batch([pa.array([], pa.string())] * len(names), names))
            while chunk := list(islice(rows, 50_000)):
                columns = [pa.array([cell or None for cell in own], pa.string()) for own in zip(*chunk, strict=True)]
                batches.append(pa.record_batch(columns, names))
    table = pa.Table.from_batches(batches)
    # A spreadsheet saves its empty columns too.
    table = table.select([at for at, name in enumerate(names) if name or table.column(at).null_count < len(table)])
    require(table.num_columns, f"{path}: it has no columns")
    if read.separator == ";":  # only a spreadsheet writes that, and it also saves the empty rows below a table
        last_rows = [pc.max(pc.indices_nonzero(column.is_valid().combine_chunks())).as_py() for column in table.columns]
        table = table.slice(0, max((row + 1 for row in last_rows if row is not None), default=0))
    return table, notations(table, read.separator, path)


def _requoted(found: re.Match[str]) -> str:
    """Between quotes, Spark puts a backslash before a quote or a backslash. Others write a quote twice."""
    return re.sub(r'\\(["\\])', lambda escaped: '""' if escaped[1] == '"' else "\\", found[0])
