"""Why a person's program gave no table: the line, the word, and what may have been meant. All of it is HTML."""

import ast
import difflib
import re
import warnings
from collections.abc import Iterable

from pyspark.sql import Column, DataFrame, GroupedData, Window, functions

from cosmo.explore import markup
from cosmo.outcomes import Verdict
from cosmo.tasks.miniworld.drift import missing_column

Schemas = dict[str, dict[str, str]]
_METHODS = {name for owner in (DataFrame, Column, GroupedData, Window) for name in dir(owner) if name[0] != "_"}
# Beside the engine's usual words, which `missing_column` knows: `orders.nothing`, and a join on nothing.
_NO_COLUMN = re.compile(r'Attribute `(\w+)` is not supported|Identifier\("([^"]+)"\)\]\)|column \W?(\w+)\W? not found')
_NOT_ALLOWED = re.compile(r"not run: (?:\.|the name )(\w+)")  # by the allow-list, before anything has run
#: By the type of what `result` held.
_HELD = {
    "NoneType": "None. show() and printSchema() only print: put them on a line of their own",
    "list": "a list. collect(), take() and head() turn a table into one: leave them out",
    "Row": "a single row. For a table of one row, use limit(1)",
    "int": "a number, such as count() gives. For a table with a count in it, use agg(F.count(...))",
    "GroupedData": "groups. After groupBy(), say with agg(...) what to compute for each",
    "Column": "one column, or a name that was taken for one. select(...) makes a table of a column",
    "method": "a method. Add the brackets that call it",
    "DataFrame": "a pandas table. Leave out toPandas()",
}


def no_result(held: str) -> str:
    what = f"It held {_HELD.get(held, f'a value of the type {held}')}." if held else "Your program never sets it."
    return markup.text(f"The answer must be a DataFrame named result. {what}")


def syntax_error(program: str) -> str:
    """Compiling runs nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(program, "<program>", "exec", dont_inherit=True)
    except SyntaxError as error:
        if error.lineno:
            end = max(error.offset or 1, 1)
            return markup.text(f"Line {error.lineno}: {error.msg}") + markup.code(
                _line(program, error.lineno), end - 1, end
            )
    except (ValueError, RecursionError, MemoryError, OverflowError):
        pass  # these have no line
    return ""


def failure(program: str, verdict: Verdict, at: list[list[int]], schemas: Schemas) -> str:
    """`at` holds the line and column at which the failing expression ends, unless it was the engine that objected."""
    found = _NO_COLUMN.search(verdict.error)
    column = missing_column(verdict.error) or (next(filter(None, found.groups())) if found else "")
    if column:
        return _unknown_column(column, schemas)
    word = _culprit(program, verdict.error, at) if verdict.outcome == "undefined_name" else None
    if word:
        return _unknown_word(word, program, schemas)
    where = "".join(f"On line {line}:{markup.code(_line(program, line))}" for line, _ in at)
    return where + markup.code(verdict.error)


def _culprit(program: str, error: str, at: list[list[int]]) -> ast.Attribute | ast.Name | None:
    """PySpark takes a mistyped method for a column, and then says only that a column cannot be called."""
    refused = _NOT_ALLOWED.match(error)
    for node in ast.walk(ast.parse(program)):
        word = node.func if isinstance(node, ast.Call) and "not callable" in error else node
        if isinstance(node, ast.expr) and isinstance(word, ast.Attribute | ast.Name):
            failed_here = [node.end_lineno, node.end_col_offset] in at
            if failed_here or (refused and refused[1] == _spelling(word)):
                return word
    return None


def _unknown_word(node: ast.Attribute | ast.Name, program: str, schemas: Schemas) -> str:
    word, number = _spelling(node), node.end_lineno or node.lineno
    if isinstance(node, ast.Name):
        kind, known = "name", {*schemas, "F", "Window"}
    elif ast.unparse(node.value) == "F":
        kind, known = "function", set(dir(functions))
    else:
        kind, known = "method", _METHODS - {word}
    meant = f" Did you mean F.{word}(...)?" if kind != "function" and hasattr(functions, word) else _meant(word, known)
    line = _line(program, number)
    end = len(line.encode()[: node.end_col_offset].decode())  # Python counts in bytes
    said = markup.text(f"Line {number}: there is no {kind} {word!r} here.{meant}")
    return said + markup.code(line, end - len(word), end) + (_what_there_is(schemas) if kind == "name" else "")


def _unknown_column(name: str, schemas: Schemas) -> str:
    owners = [table for table, columns in schemas.items() if name in columns]
    if owners:
        words = f"{name!r} is a column of {' and '.join(owners)}, but not of the table at that step of your program."
    else:
        words = f"There is no column {name!r}.{_meant(name, (one for columns in schemas.values() for one in columns))}"
    return f"{markup.text(words)}<br>{_what_there_is(schemas)}"


def _meant(word: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(word, list(known), 1, 0.7))


def _what_there_is(schemas: Schemas) -> str:
    lists = (f"The table {table} has the columns {', '.join(columns)}." for table, columns in schemas.items())
    return "<br>".join(map(markup.text, lists))


def _spelling(node: ast.Attribute | ast.Name) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id


def _line(program: str, number: int) -> str:
    return "".join(program.split("\n")[number - 1 : number])
