"""Which PySpark programs are harmless by their syntax alone, in two degrees.

A *plain* one cannot change an engine's state, so it may share one, with the sandbox behind it for the rest. The
*allow-list* has no sandbox behind it, so it admits only what it names: PySpark's usual imports, then DataFrame chains.
"""

import ast
import builtins
import re
from collections.abc import Collection

from pyspark.sql import Row, functions
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame, DataFrameNaFunctions
from pyspark.sql.connect.group import GroupedData
from pyspark.sql.connect.window import Window, WindowSpec

MAX_CHARS = 2000
#: Of pyspark.sql.functions. They may also be imported by name.
FUNCTIONS = frozenset(
    """abs asc asc_nulls_first asc_nulls_last avg coalesce col concat contains count countDistinct count_distinct day
    dayofmonth dense_rank desc desc_nulls_first desc_nulls_last endswith filter isnull length like lit lower max mean
    min month rank round row_number startswith substr substring sum trim upper version when year""".split()  # noqa: SIM905
)
# Not `columns`: a name such as "sum(price)" would hand the program a bracket. See _TEXT.
METHODS = FUNCTIONS | frozenset(
    """agg alias between cast distinct drop dropDuplicates drop_duplicates dropna fill fillna groupBy groupby isNotNull
    isNull isin join limit na orderBy otherwise over partitionBy printSchema select show sort where withColumn
    withColumnRenamed""".split()  # noqa: SIM905
)
_IMPORTS = {
    "pyspark.sql": {"functions", "Window", "SparkSession"},
    "pyspark.sql.window": {"Window"},
    "pyspark.sql.functions": {*FUNCTIONS, "*"},
}
# A session can read and write files. A script may open and stop one, which does nothing here, but not use it.
_SESSION_NAMES = ("spark", "SparkSession")
_SESSION_LINE = re.compile(
    r"spark = SparkSession\.builder(\.(appName|master)\('[\w \[\]*-]*'\))*\.getOrCreate\(\)|spark\.stop\(\)"
)
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.BitAnd, ast.BitOr, ast.Invert, ast.USub, ast.cmpop)
_NODES = (ast.Call, ast.keyword, ast.List, ast.Tuple, ast.Compare, ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Load)
_TEXT = re.compile(r"[A-Za-z0-9_ .,'*%<>=!+-]{0,60}")  # text can be SQL, which with no brackets can call nothing

_REACHABLE = (DataFrame, DataFrameNaFunctions, Column, GroupedData, Window, WindowSpec, Row, functions)
EXISTING = {name for owner in (*_REACHABLE, str, bytes, int, float, list, dict, set, type) for name in dir(owner)}
_PLAIN_NAMES = (METHODS - {"printSchema", "version"}) | {"collect", "columns", "len", "print"}
_PLAIN_IMPORTS = _IMPORTS | {"pyspark.sql": {"functions", "Window"}, "pyspark.sql.functions": set(_PLAIN_NAMES)}
_PLAIN_NODES = (
    *(*_NODES, ast.Module, ast.Assign, ast.Expr, ast.Dict, ast.Set, ast.Slice, ast.BoolOp, ast.IfExp, ast.Starred),
    *(ast.cmpop, ast.operator, ast.boolop, ast.unaryop, ast.expr_context),
)
# A name that exists nowhere is plain too: all that it can do is raise an error, or name a column.
_RISKY_ATTRIBUTES, _RISKY_NAMES = EXISTING - _PLAIN_NAMES, {*dir(builtins), "spark"} - _PLAIN_NAMES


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
        return {name.name for name in node.names} <= _PLAIN_IMPORTS.get(node.module or "", set())
    return isinstance(node, _PLAIN_NODES)


class _Refused(Exception):
    def __init__(self, what: str, invented: bool = False) -> None:
        self.what, self.outcome = what, "undefined_name" if invented else "runtime_error"


def refusal(code: str, tables: Collection[str]) -> dict[str, str] | None:
    """The reply for a program that the allow-list does not admit."""
    names, where = {*tables, "F", "Window", "print"}, ""
    try:
        if len(code) > MAX_CHARS:
            raise _Refused(f"a program of over {MAX_CHARS} characters")
        body = ast.parse(code).body
        for statement in body:  # there are no branches, so `names` is exactly what has been defined by now
            where = f" (line {statement.lineno})" if len(body) > 1 else ""
            names = _admit(statement, names)
    except _Refused as refused:
        return {"outcome": refused.outcome, "error": f"not run: {refused.what} is not on the allow-list{where}"}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {"outcome": "runtime_error", "error": "not run: a program that does not parse is not on the allow-list"}
    return None


def _admit(statement: ast.stmt, names: set[str]) -> set[str]:
    """Returns the names that may be used after it."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return _admit_import(statement, names)
    if not isinstance(statement, ast.Assign | ast.Expr):
        raise _Refused(f"{type(statement).__name__} syntax")
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    if is_docstring or _is_session_line(statement):
        return names
    _admit_expression(statement.value, names)
    for target in getattr(statement, "targets", []):
        if not isinstance(target, ast.Name):
            raise _Refused("assigning to anything but a name")
        names = names | {_new_name(target.id)}
    return names


def _is_session_line(statement: ast.stmt) -> bool:
    try:
        return bool(_SESSION_LINE.fullmatch(ast.unparse(statement)))
    except RecursionError:  # a very long chain, which may still be admitted
        return False


def _admit_import(statement: ast.Import | ast.ImportFrom, names: set[str]) -> set[str]:
    for alias in statement.names:
        if isinstance(statement, ast.Import):  # with no `as`, it would give the whole package a name
            if alias.name != "pyspark.sql.functions" or not alias.asname:
                raise _Refused(f"`import {alias.name}`")
        elif statement.level or alias.name not in _IMPORTS.get(statement.module or "", ()):
            invented = statement.module == "pyspark.sql.functions" and alias.name not in EXISTING
            raise _Refused(f"importing {alias.name} from {statement.module}", invented)
        if alias.name == "*":  # it overwrites any name of the program's that some other function has
            names = (names - EXISTING) | FUNCTIONS
        elif alias.name != "SparkSession":
            names = names | {_new_name(alias.asname or alias.name)}
        elif alias.asname:
            raise _Refused("another name for SparkSession")
    return names


def _new_name(name: str) -> str:
    if name.startswith("_") or name in _SESSION_NAMES:
        raise _Refused(f"setting {name}")
    return name


def _admit_expression(expression: ast.expr, names: set[str]) -> None:
    calls = [node for node in ast.walk(expression) if isinstance(node, ast.Call)]
    called = {call.func for call in calls}
    fillings = {given for call in calls if getattr(call.func, "attr", "") in ("fill", "fillna") for given in call.args}
    for node in ast.walk(expression):
        if isinstance(node, ast.Name):
            if node.id not in names:
                exists = node.id in _SESSION_NAMES or hasattr(builtins, node.id)
                raise _Refused(f"the name {node.id}", invented=not exists)
        elif isinstance(node, ast.Attribute):
            # As in `orders.price`: a name that nothing has, and that is not called, can only be a column's.
            is_column = node not in called and node.attr not in EXISTING and not node.attr.startswith("_")
            if node.attr not in METHODS and not is_column:
                raise _Refused(f".{node.attr}", invented=node.attr not in EXISTING)
        elif isinstance(node, ast.Constant):
            if not _is_small(node.value):
                raise _Refused(repr(node.value)[:70])
        elif isinstance(node, ast.Dict):
            # `agg` takes a dictionary's values for the names of functions.
            if node not in fillings and not all(getattr(value, "value", None) in FUNCTIONS for value in node.values):
                raise _Refused("this dictionary")
        elif not isinstance(node, (*_NODES, *_OPERATORS, ast.Starred)):
            raise _Refused(f"{type(node).__name__} syntax")


def _is_small(value: object) -> bool:
    if isinstance(value, str):
        return bool(_TEXT.fullmatch(value))
    return value is None or (isinstance(value, int | float) and abs(value) < 10_000)
