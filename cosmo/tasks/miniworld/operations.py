"""Each pipeline operation twice over: as PySpark source, and as plain Python with SQL's rules for null.

The Python side gives a task its expected rows, so no engine is ever graded against itself.
"""

import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from cosmo.tasks.miniworld.tables import Domain, Row, Tables

COMPARE = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
AGGREGATE: dict[str, Callable[[list[float]], float | None]] = {
    "sum": lambda values: sum(values) if values else None,
    "avg": lambda values: sum(values) / len(values) if values else None,
    "min": lambda values: min(values, default=None),
    "max": lambda values: max(values, default=None),
    "count": len,
}
FUNCTION: dict[str, Callable[[str], str | int]] = {
    "upper": str.upper,
    "lower": str.lower,
    "length": len,
    "year": lambda date: int(date[:4]),
    "month": lambda date: int(date[5:7]),
    "dayofmonth": lambda date: int(date[8:]),
}


@dataclass(frozen=True)
class Operation:
    code: str
    apply: Callable[[list[Row], Tables], list[Row]]


def _keep(code: str, test: Callable[[Row], bool]) -> Operation:
    return Operation(code, lambda rows, _: [row for row in rows if test(row)])


def _add(name: str, code: str, value: Callable[[Row], object]) -> Operation:
    return Operation(f'.withColumn("{name}", {code})', lambda rows, _: [row | {name: value(row)} for row in rows])


def _groups(rows: list[Row], key: str, column: str) -> dict[str | None, list[float | None]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row[column])
    return groups


def _known(values: list[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _size(value: object) -> tuple[bool, object]:
    """A sort key under which null is the smallest value."""
    return value is not None, value


def compare(column: str, sign: str, value: int | str) -> Operation:
    literal = f'"{value}"' if isinstance(value, str) else value
    code = f'.filter(F.col("{column}") {sign} {literal})'
    return _keep(code, lambda row: row[column] is not None and COMPARE[sign](row[column], value))


def arithmetic(name: str, left: str, sign: str, right: str | int) -> Operation:
    def value(row: Row) -> float | None:
        a, b = row[left], row[right] if isinstance(right, str) else right
        return None if a is None or b is None else ARITHMETIC[sign](a, b)

    operand = f'F.col("{right}")' if isinstance(right, str) else right
    return _add(name, f'F.col("{left}") {sign} {operand}', value)


def call(name: str, function: str, column: str) -> Operation:
    return _add(name, f'F.{function}("{column}")', lambda row: row[column] and FUNCTION[function](row[column]))


def aggregate(name: str, key: str, function: str, column: str) -> Operation:
    def apply(rows: list[Row], _: Tables) -> list[Row]:
        groups = _groups(rows, key, column)
        return [{key: group, name: AGGREGATE[function](_known(values))} for group, values in groups.items()]

    return Operation(f'.groupBy("{key}").agg(F.{function}("{column}").alias("{name}"))', apply)


def join(domain: Domain, how: str) -> Operation:
    def apply(rows: list[Row], tables: Tables) -> list[Row]:
        lookup = {row[domain.key]: row for row in tables[domain.lookup]}
        if how == "left_anti":
            return [row for row in rows if row[domain.key] not in lookup]
        nulls = dict.fromkeys((domain.lookup_text, domain.lookup_number))
        return [row | lookup.get(row[domain.key], nulls) for row in rows if how == "left" or row[domain.key] in lookup]

    return Operation(f'.join({domain.lookup}, "{domain.key}", "{how}")', apply)


def select(columns: tuple[str, ...], distinct: bool) -> Operation:
    """With no columns named, all of them."""

    def apply(rows: list[Row], _: Tables) -> list[Row]:
        rows = [{name: row[name] for name in columns or row} for row in rows]
        return list({tuple(row.values()): row for row in rows}.values()) if distinct else rows

    names = ", ".join(f'"{name}"' for name in columns)
    return Operation((f".select({names})" if columns else "") + (".distinct()" if distinct else ""), apply)


def nulls(column: str, keep: bool) -> Operation:
    code = f'.filter(F.col("{column}").{"isNull" if keep else "isNotNull"}())'
    return _keep(code, lambda row: (row[column] is None) == keep)


def fill(column: str, value: int) -> Operation:
    def apply(rows: list[Row], _: Tables) -> list[Row]:
        return [row | {column: value} if row[column] is None else row for row in rows]

    return Operation(f'.fillna({value}, "{column}")', apply)


def top(column: str, direction: str, tie: str, tie_direction: str, count: int | None) -> Operation:
    def apply(rows: list[Row], _: Tables) -> list[Row]:
        rows = sorted(rows, key=lambda row: _size(row[tie]), reverse=tie_direction == "desc")
        return sorted(rows, key=lambda row: _size(row[column]), reverse=direction == "desc")[:count]

    second = f'"{tie}"' if tie_direction == "asc" else f'F.desc("{tie}")'
    return Operation(f'.orderBy(F.{direction}("{column}"), {second})' + (f".limit({count})" if count else ""), apply)


def rank(name: str, function: str, key: str, column: str, direction: str) -> Operation:
    def apply(rows: list[Row], _: Tables) -> list[Row]:
        places = {}
        for group, values in _groups(rows, key, column).items():
            places[group] = sorted(
                set(values) if function == "dense_rank" else values, key=_size, reverse=direction == "desc"
            )
        return [row | {name: places[row[key]].index(row[column]) + 1} for row in rows]

    window = f'Window.partitionBy("{key}").orderBy(F.{direction}("{column}"))'
    return Operation(f'.withColumn("{name}", F.{function}().over({window}))', apply)


def over_group(name: str, function: str, key: str, column: str) -> Operation:
    def apply(rows: list[Row], _: Tables) -> list[Row]:
        groups = _groups(rows, key, column)
        return [row | {name: AGGREGATE[function](_known(groups[row[key]]))} for row in rows]

    return Operation(f'.withColumn("{name}", F.{function}("{column}").over(Window.partitionBy("{key}")))', apply)
