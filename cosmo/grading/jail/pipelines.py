"""Running one Mini-World program. The rows go back to the grader: the expected ones never come here."""

import datetime
import decimal
import os
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.sql import Window, functions
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.plan import LocalRelation
from pyspark.sql.connect.session import SparkSession

from .failures import PROGRAM, classify, describe

MAX_ROWS = 1000  # more than any task's answer has
_TYPES = {"bigint": pa.int64(), "string": pa.string(), "date": pa.date32()}
# How Spark, and Sail, say that a column, function or table does not exist.
_INVENTED = re.compile(
    r"UNRESOLVED_(COLUMN|ROUTINE|USING_COLUMN)|TABLE_OR_VIEW_NOT_FOUND|CANNOT_RESOLVE_(STAR|DATAFRAME_COLUMN)"
    r"|cannot resolve attribute|No field named|unknown (aggregate |window )?function|(column|table).* not found"
    r"|'Column' object is not callable",
    re.IGNORECASE,
)


def runner(spark: SparkSession) -> Callable[[dict[str, Any]], dict[str, Any]]:
    def run(job: dict[str, Any]) -> dict[str, Any]:
        names = {name: _frame(spark, table) for name, table in job["tables"].items()}
        if job.get("own_engine"):  # a view would outlast its program, and only such a program can ask for one
            _add_views(names, job["code"])
        names |= {"__name__": "solution", "spark": spark, "F": functions, "Window": Window}
        try:
            exec(compile(job["code"], PROGRAM, "exec", dont_inherit=True, optimize=0), names)
            result = names.get("result")
            if not isinstance(result, DataFrame):
                return {"outcome": "wrong_answer", "error": "no result: it must be a DataFrame named result"}
            table = result._to_table()[0]  # `collect` and `toArrow` each add a round trip for settings
            columns = [column.to_pylist() for column in table.slice(0, MAX_ROWS).columns]
            rows = [[plain_value(value) for value in row] for row in zip(*columns, strict=True)]
            return {"columns": table.column_names, "rows": rows}
        except BaseException as error:
            if "StatusCode.UNAVAILABLE" in str(error):  # the engine is gone
                os._exit(1)
            outcome = "undefined_name" if _INVENTED.search(str(error)) else classify(error)
            return {"outcome": outcome, "error": describe(error)}

    return run


def plain_value(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return float(value)
    return value if isinstance(value, int | float | None) else str(value)[:100]


def _add_views(frames: dict[str, DataFrame], code: str) -> None:
    for name, frame in frames.items():
        for spelling in set(re.findall(name, code, re.IGNORECASE)):  # Sail minds the case of a view's name
            frame.createOrReplaceTempView(spelling)


def _frame(spark: SparkSession, table: dict[str, Any]) -> DataFrame:
    arrays = {}
    for index, (name, kind) in enumerate(table["columns"].items()):
        values = [row[index] for row in table["rows"]]
        if kind == "date":
            values = [value and datetime.date.fromisoformat(value) for value in values]
        arrays[name] = pa.array(values, _TYPES[kind])
    return DataFrame(LocalRelation(pa.table(arrays)), spark)
