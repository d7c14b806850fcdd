"""Whether a job's result is the wanted table."""

import json
import math
from collections import Counter
from typing import Any

from cosmo.grading.jail.tables import plain

Result = dict[str, Any]  # `columns` and `rows`, as the sandbox gives them
Rows = list[list[Any]]
_Key = tuple[str, list[str], list[float]]  # a row's exact values; then its fractions, rounded and as they are


def mismatch(result: Result, wanted: Result, ordered: bool, in_detail: bool) -> str:
    """How a result differs from the wanted one, or ''. Only `in_detail` gives anything away."""
    columns, names = ([name.strip() for name in table["columns"]] for table in (result, wanted))
    if sorted(columns) != sorted(names):
        return f"wrong columns: {columns}, not {names}" if in_detail else "wrong columns"
    if len(set(columns)) < len(columns):
        return "two columns of the result have one name"
    rows = result["rows"]
    if result["cut"] or len(rows) != len(wanted["rows"]):
        count = "far too many" if result["cut"] else len(rows)
        return f"wrong rows: {count}, not {len(wanted['rows'])}" if in_detail else "wrong rows"
    places = [names.index(name) for name in columns]
    expected = [[row[place] for place in places] for row in wanted["rows"]]
    if wanted.get("csv"):
        rows = [[None if value == "" else value for value in row] for row in rows]  # CSV cannot tell them apart
        _give_types(expected, rows, wanted["csv"]["decimal"])

    inexact = [any(map(_is_fraction, column)) for column in zip(*rows, *expected, strict=True)]
    ours, theirs = ([_key(row, inexact) for row in table] for table in (rows, expected))
    if all(map(_is_same, sorted(ours), sorted(theirs))):
        return "wrong order" if ordered and not all(map(_is_same, ours, theirs)) else ""
    lacking = Counter(map(_nearly, theirs)) - Counter(map(_nearly, ours)) if in_detail else {}
    missing = next((row for row, key in zip(expected, theirs, strict=True) if _nearly(key) in lacking), None)
    return f"wrong rows: it lacks {dict(zip(columns, missing, strict=True))}" if missing else "wrong rows"


def _is_fraction(value: Any) -> bool:
    """Whether rounding may have touched it. Whole numbers are often ids or times, and must match exactly."""
    return type(value) is float and math.isfinite(value) and not (value.is_integer() and abs(value) < 2**53)


def _key(row: list[Any], inexact: list[bool]) -> _Key:
    """Rows sort by their exact values first, so that rounding cannot pair the wrong two."""
    exact, fractions = [], []
    for value, has_fractions in zip(row, inexact, strict=True):
        if has_fractions and type(value) in (int, float):
            fractions.append(value + 0.0)  # which also turns -0.0 into 0.0
            exact.append("a number")
        else:
            exact.append(json.dumps(_steady(value), sort_keys=True))
    return "\n".join(exact), [f"{round(value, 10) + 0.0:.7g}" for value in fractions], fractions


def _steady(value: Any) -> Any:
    """2.0 is 2, and a fraction in a list or a struct is rounded."""
    if isinstance(value, list):
        return [_steady(item) for item in value]
    if isinstance(value, dict):
        return {name: _steady(item) for name, item in value.items()}
    if _is_fraction(value):
        value = float(f"{value:.9g}")
    return int(value) if type(value) is float and value.is_integer() else value


def _is_same(ours: _Key, theirs: _Key) -> bool:
    pairs = zip(ours[2], theirs[2], strict=False)
    return ours[0] == theirs[0] and all(math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12) for a, b in pairs)


def _nearly(key: _Key) -> tuple[str, ...]:
    return key[0], *(f"{value:.9g}" for value in key[2])


def _give_types(expected: Rows, rows: Rows, decimal: str) -> None:
    """A CSV file has no types, so each of its columns is read as what the result's column holds."""
    for place, column in enumerate(zip(*rows, strict=True)):
        kind = next((type(value) for value in column if value is not None), str)
        for row in expected:
            if row[place] is not None and kind is not str:
                row[place] = _value_in(row[place].strip(), kind, decimal)


def _value_in(cell: str, kind: type, decimal: str) -> Any:
    try:
        if kind in (int, float):
            return int(cell) if cell.lstrip("-").isdigit() else plain(float(cell.replace(decimal, ".")))
        return json.loads(cell.lower() if kind is bool else cell)
    except ValueError:
        return cell
