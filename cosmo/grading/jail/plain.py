"""Which Mini-World programs are plain DataFrame syntax, and so cannot affect the programs that follow them."""

import ast
import builtins

from pyspark.sql import Row, functions
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame, DataFrameNaFunctions
from pyspark.sql.connect.group import GroupedData
from pyspark.sql.connect.window import Window, WindowSpec

_NODES = (
    *(ast.Module, ast.Assign, ast.Expr, ast.Call, ast.keyword, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.Slice),
    *(ast.Compare, ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.IfExp, ast.Starred),
    *(ast.cmpop, ast.operator, ast.boolop, ast.unaryop, ast.expr_context),
)
_HARMLESS = """abs agg alias asc asc_nulls_first asc_nulls_last avg between cast coalesce col collect columns concat
contains count countDistinct count_distinct day dayofmonth dense_rank desc desc_nulls_first desc_nulls_last distinct
drop dropDuplicates drop_duplicates dropna endswith fill fillna filter groupBy groupby isNotNull isNull isin isnull join
len length like limit lit lower max mean min month na orderBy otherwise over partitionBy print rank round row_number
select show sort startswith substr substring sum trim upper when where withColumn withColumnRenamed year"""
_IMPORTS = {
    "pyspark.sql": {"functions", "Window"},
    "pyspark.sql.window": {"Window"},
    "pyspark.sql.functions": set(_HARMLESS.split()),
}
_REACHABLE = (DataFrame, DataFrameNaFunctions, Column, GroupedData, Window, WindowSpec, Row, functions)
_BUILT_IN = (str, bytes, int, float, list, dict, set, type)
EXISTING = {name for owner in _REACHABLE + _BUILT_IN for name in dir(owner)}
# A name that exists nowhere is plain too: all that it can do is raise an error, or name a column.
_RISKY_ATTRIBUTES = EXISTING - set(_HARMLESS.split())
_RISKY_NAMES = {*dir(builtins), "spark"} - set(_HARMLESS.split())


def is_plain(code: str) -> bool:
    try:
        return all(_is_plain(node) for node in ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _is_plain(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return not node.id.startswith("_") and node.id not in _RISKY_NAMES
    if isinstance(node, ast.Attribute):
        return isinstance(node.ctx, ast.Load) and not node.attr.startswith("_") and node.attr not in _RISKY_ATTRIBUTES
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Constant):
        return "(" not in str(node.value)  # text can be SQL, which needs a bracket to call a function
    if isinstance(node, ast.alias):
        return not (node.asname or "").startswith("_")
    if isinstance(node, ast.Import):  # with no `as`, it would give the whole package a name
        return all(name.name == "pyspark.sql.functions" and name.asname for name in node.names)
    if isinstance(node, ast.ImportFrom):
        return {name.name for name in node.names} <= _IMPORTS.get(node.module or "", set())
    return isinstance(node, _NODES)
