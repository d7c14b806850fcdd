"""Running one PySpark program. The rows go back to the grader: the expected ones never come here."""

import decimal
import errno
import os
import re
import traceback
from collections.abc import Callable

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pyspark.sql import Window, functions
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.plan import LocalRelation
from pyspark.sql.connect.readwriter import DataFrameReader, DataFrameWriter
from pyspark.sql.connect.session import SparkSession

from . import Job, Reply, named_files, python_tests, tables
from .failures import PROGRAM, classify, describe, explain

MAX_ROWS = 1000  # more than any Mini-World task's answer has
_TYPES = {"bigint": pa.int64(), "string": pa.string(), "date": pa.date32()}
# How Spark, and Sail, say that a column, function or table does not exist.
_INVENTED = re.compile(
    r"UNRESOLVED_(COLUMN|ROUTINE|USING_COLUMN)|TABLE_OR_VIEW_NOT_FOUND|CANNOT_RESOLVE_(STAR|DATAFRAME_COLUMN)"
    r"|cannot resolve attribute|No field named|unknown (aggregate |window )?function|(column|table).* not found"
    r"|'Column' object is not callable",
    re.IGNORECASE,
)


def runner(spark: SparkSession) -> Callable[[Job], Reply]:
    def run(job: Job) -> Reply:
        if "entry_point" in job:  # a function, whose tests open a session and get this one
            _check_paths_first(job)
            return python_tests.run(job)
        is_users = "files" in job  # and not Mini-World's
        try:
            names = {
                name: _loaded(spark, job, table) if is_users else _frame(spark, table)
                for name, table in job["tables"].items()
            }
            if job.get("own_engine"):  # a view would outlast its program, and only such a program can ask for one
                _add_views(names, job["code"])
                if is_users:
                    named_files.link(job)
                    _check_paths_first(job)
            names |= {"__name__": "solution", "spark": spark, "F": functions, "Window": Window}
            exec(compile(job["code"], PROGRAM, "exec", dont_inherit=True, optimize=0), names)
            result = names.get("result")
            if is_users and isinstance(result, pd.DataFrame):  # as after `toPandas`
                return tables.from_pandas(result)
            if not isinstance(result, DataFrame):
                return tables.NO_RESULT | {"held": type(result).__name__ if "result" in names else ""}
            if is_users:
                return tables.from_arrow(result.limit(tables.most_rows(len(result.columns)) + 1)._to_table()[0])
            table = result._to_table()[0]  # `collect` and `toArrow` each add a round trip for settings
            columns = [column.to_pylist() for column in table.slice(0, MAX_ROWS).columns]
            rows = [[plain_value(value) for value in row] for row in zip(*columns, strict=True)]
            return {"columns": table.column_names, "rows": rows}
        except BaseException as error:
            if "StatusCode.UNAVAILABLE" in str(error):  # the engine is gone
                os._exit(1)
            outcome = "undefined_name" if _INVENTED.search(str(error)) else classify(error)
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == PROGRAM]
            at = [[frame.end_lineno, frame.end_colno] for frame in frames[-1:]]  # where the failing expression ends
            return {"outcome": outcome, "error": explain(error, job) if is_users else describe(error), "at": at}

    return tables.with_longer(run)


def plain_value(value: object) -> int | float | str | None:
    if isinstance(value, decimal.Decimal):
        return float(value)
    return value if isinstance(value, int | float | None) else str(value)[:100]


def _add_views(frames: dict[str, DataFrame], code: str) -> None:
    for name, frame in frames.items():
        for spelling in set(re.findall(name, code, re.IGNORECASE)):  # Sail minds the case of a view's name
            frame.createOrReplaceTempView(spelling)


def _loaded(spark: SparkSession, job: Job, checksum: str) -> DataFrame:
    """From a copy in the scratch folder, in the plain Parquet that both engines read alike."""
    copy = os.path.expanduser(f"~/table-{checksum[:16]}.parquet")
    if not os.path.exists(copy):
        table = tables.read(job, checksum)
        times = {"coerce_timestamps": "us", "allow_truncated_timestamps": True}
        pyarrow.parquet.write_table(table, f"{copy}.draft", store_schema=False, **times)
        os.rename(f"{copy}.draft", copy)
    return spark.read.parquet(copy)


def _frame(spark: SparkSession, table: Job) -> DataFrame:
    columns = enumerate(table["columns"].items())
    arrays = {name: pa.array([row[at] for row in table["rows"]]).cast(_TYPES[kind]) for at, (name, kind) in columns}
    return DataFrame(LocalRelation(pa.table(arrays)), spark)


def _check_paths_first(job: Job) -> None:
    """Sail reads a missing file as an empty table, and does not say which file it was refused. So Python looks first.

    This only makes the errors clear, for the rest of this process. It is the walls that refuse a path.
    """
    plain_load, plain_save, scratch = DataFrameReader.load, DataFrameWriter.save, os.path.realpath(os.environ["HOME"])

    def load(
        reader: DataFrameReader, path: str | list[str] | None = None, *args: object, **options: object
    ) -> DataFrame:
        paths = [path] if isinstance(path, str) else path or []
        for one in paths:
            if not re.search(r"[:*?{\[]", one):  # an address or a pattern is the engine's to look up
                os.close(os.open(one, os.O_RDONLY))
        return plain_load(reader, [_whole(one) for one in paths] or None, *args, **options)

    def save(writer: DataFrameWriter, path: str | None = None, *args: object, **options: object) -> None:
        if job["walled"] and path and ":" not in path and not os.path.realpath(path).startswith(scratch + os.sep):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        plain_save(writer, path and _whole(path), *args, **options)

    DataFrameReader.load, DataFrameWriter.save = load, save


def _whole(path: str) -> str:
    """Spark's JVM has a working folder of its own."""
    return path if ":" in path else os.path.abspath(path)
