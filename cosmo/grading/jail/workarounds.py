"""Ordinary PySpark that Sail runs otherwise than Spark does, rewritten in the client into a form on which they agree.

Each rewrite first looks at its arguments alone, so a program that does not need it pays for no call to the engine.
Only `fillna` and `dropna` make one whenever they name columns, since nothing else tells whether those exist.
"""

import functools
import re
from collections.abc import Callable, Sequence

from pyspark.errors import PySparkException
from pyspark.sql.connect import functions, plan
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.expressions import ColumnAlias, ColumnReference, SQLExpression, UnresolvedStar

_DROP, _SELECT, _WITH_COLUMNS, _ISNAN = DataFrame.drop, DataFrame.select, DataFrame.withColumns, functions.isnan
_SORT, _FILTER, _FILLNA, _DROPNA = DataFrame.sort, DataFrame.filter, DataFrame.fillna, DataFrame.dropna
Names = str | Sequence[str] | None


def install() -> None:
    DataFrame.drop = drop
    DataFrame.select = select
    DataFrame.selectExpr = select_expr
    DataFrame.withColumns = with_columns
    DataFrame.sort = DataFrame.orderBy = _through_distinct(_SORT)
    DataFrame.filter = _through_distinct(_FILTER)
    DataFrame.fillna, DataFrame.dropna = fillna, dropna
    functions.isnan = isnan


def drop(frame: DataFrame, *columns: Column | str) -> DataFrame:
    """Sail ignores `drop(col("f.key"))`, but knows `drop(f["key"])`."""
    return _DROP(frame, *(_by_frame(frame, column) for column in columns))


def select(frame: DataFrame, *given: Column | str | list[Column | str]) -> DataFrame:
    """After a join by name, Sail no longer finds the key in `"t.key"` or `"t.*"`. It never knows `t["*"]`."""
    columns = [part for column in frame._to_cols(*given) for part in _without_star(frame, _by_frame(frame, column))]
    selected = _SELECT(frame, *columns)
    if not _reuses_alias(columns) or _resolves(selected):
        return selected
    # Spark lets a column use the alias of one before it. Sail needs that one to be added first.
    wider, final = frame, []
    for column in columns:
        name = _alias(column)
        if name and name not in frame.columns:
            wider = wider.withColumn(name, column)
            final.append(name)
        elif isinstance(column._expr, UnresolvedStar):
            final += frame.columns
        else:
            final.append(column)
    return _SELECT(wider, *final)


def select_expr(frame: DataFrame, *given: str | list[str]) -> DataFrame:
    texts = [text for item in given for text in ([item] if isinstance(item, str) else item)]
    return select(frame, *(functions.col(t) if re.fullmatch(r"(\w+\.)?\*", t) else functions.expr(t) for t in texts))


def with_columns(frame: DataFrame, *given: dict[str, Column]) -> DataFrame:
    """As in `select`, a new column may use one before it."""
    together = _WITH_COLUMNS(frame, *given)
    columns = given[0]
    if not _reuses_alias([column.alias(name) for name, column in columns.items()]) or _resolves(together):
        return together
    replaced = {name: column for name, column in columns.items() if name in frame.columns}
    for name, column in columns.items():
        if name not in replaced:
            frame = frame.withColumn(name, column)
    return _WITH_COLUMNS(frame, replaced) if replaced else frame


def fillna(frame: DataFrame, value: object, subset: Names = None) -> DataFrame:
    filled = _FILLNA(frame, value, subset)
    _require_columns(frame, list(value) if isinstance(value, dict) else subset)
    return filled


def dropna(frame: DataFrame, how: str = "any", thresh: int | None = None, subset: Names = None) -> DataFrame:
    kept = _DROPNA(frame, how, thresh, subset)
    _require_columns(frame, subset)
    return kept


def _require_columns(frame: DataFrame, names: Names) -> None:
    """Where nulls are filled or dropped, Sail skips a column that does not exist. Spark raises, as `select` does."""
    if names:
        _ = _SELECT(frame, *([names] if isinstance(names, str) else names)).schema


def isnan(col: Column | str) -> Column:
    """Of a null, Spark says false and Sail null."""
    return functions.coalesce(_ISNAN(col), functions.lit(False))


def _through_distinct(method: Callable[..., DataFrame]) -> Callable[..., DataFrame]:
    """After `select(...).distinct()`, Spark still finds a dropped column, with the value of one of the merged rows."""

    @functools.wraps(method)
    def mended(frame: DataFrame, *given: object, **options: object) -> DataFrame:
        plain, step = method(frame, *given, **options), frame._plan
        if not (isinstance(step, plan.Deduplicate) and isinstance(step._child, plan.Project)) or _resolves(plain):
            return plain
        source, kept = DataFrame(step._child._child, frame._session), frame.columns
        wider = _SELECT(source, *step._child._columns, *(name for name in source.columns if name not in kept))
        return _SELECT(method(wider.dropDuplicates(step.column_names or kept), *given, **options), *kept)

    return mended


def _by_frame(frame: DataFrame, column: Column | str) -> Column | str:
    """`col("t.key")` as `t["key"]`, if `t` is the alias of a frame that this one was made from."""
    if not isinstance(column, Column) or not isinstance(column._expr, ColumnReference):
        return column
    alias, _, name = column._expr._unparsed_identifier.partition(".")
    source = _source(frame, alias=alias) if name else None
    return column if source is None else source[name]


def _without_star(frame: DataFrame, column: Column) -> list[Column]:
    star = column._expr
    if not isinstance(star, UnresolvedStar):
        return [column]
    source = _source(frame, alias=(star._unparsed_target or "").removesuffix(".*"), plan_id=star._plan_id)
    if source is None:
        return [column]
    # Some may have been dropped or replaced since.
    return [source[name] for name in source.columns if _resolves(_SELECT(frame, source[name]))]


def _source(frame: DataFrame, alias: str, plan_id: int | None = None) -> DataFrame | None:
    """The frame with this alias or id, among those that `frame` was made from."""
    steps = [frame._plan]
    while steps:
        step = steps.pop()
        is_alias = isinstance(step, plan.SubqueryAlias)
        if step._plan_id == plan_id or (is_alias and step._alias == alias):
            return DataFrame(step, frame._session)
        if is_alias and plan_id is None:  # it hides the aliases within it
            continue
        sources = [step.left, step.right] if isinstance(step, plan.Join) else [step._child]
        steps += [source for source in sources if source is not None]
    return None


def _alias(column: Column) -> str:
    if isinstance(column._expr, ColumnAlias):
        return column._expr._alias[0]
    named = isinstance(column._expr, SQLExpression) and re.search(r"(?i)\sAS\s+`?(\w+)`?\s*$", column._expr._expr)
    return named[1] if named else ""


def _reuses_alias(columns: list[Column]) -> bool:
    aliases: set[str] = set()
    for column in columns:
        if aliases and aliases & set(re.findall(r"\w+", repr(column._expr))):
            return True
        aliases |= {_alias(column)} - {""}
    return False


def _resolves(frame: DataFrame) -> bool:
    try:
        return frame.schema is not None
    except PySparkException:
        return False
