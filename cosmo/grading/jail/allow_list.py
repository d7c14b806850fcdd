"""The only Mini-World programs that may run where the operating system gives no isolation.

`plain` admits whatever cannot change an engine's state, and leans on the sandbox for the rest. This has no sandbox
behind it, so it admits only what it names: PySpark's usual imports, and then DataFrame chains, one after another.
"""

import ast
import builtins
import re
from collections.abc import Collection

from .plain import EXISTING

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


class _Refused(Exception):
    def __init__(self, what: str, invented: bool = False) -> None:
        self.what, self.invented = what, invented


def refusal(code: str, tables: Collection[str]) -> dict[str, str] | None:
    """The reply for a program that is not admitted."""
    if len(code) > MAX_CHARS:
        return _reply(_Refused(f"a program of over {MAX_CHARS} characters"))
    try:
        body = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _reply(_Refused("a program that does not parse"))
    names = {*tables, "F", "Window", "print"}
    for statement in body:  # there are no branches, so `names` is exactly what has been defined by now
        try:
            names = _admit(statement, names)
        except _Refused as refused:
            return _reply(refused, f" (line {statement.lineno})" if len(body) > 1 else "")
    return None


def _reply(refused: _Refused, where: str = "") -> dict[str, str]:
    outcome = "undefined_name" if refused.invented else "runtime_error"
    return {"outcome": outcome, "error": f"not run: {refused.what} is not on the allow-list{where}"}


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
    except RecursionError:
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
