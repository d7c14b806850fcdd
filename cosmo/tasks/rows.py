"""When two values, or two tables' rows in any order, are the same."""

import math
from decimal import Decimal
from typing import Any

Cells = list[Any]  # a table may hold values of any type
_NUMBERS = (int, float, Decimal)  # by their exact type, since True is no number


def same(a: Any, b: Any) -> bool:
    """Null equals only null, and NaN only NaN. Numbers may differ in type, and floats by their rounding."""
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        if a == b or (a != a and b != b):
            return True
        if not (_is_rounded(a) or _is_rounded(b)) or (int in (type(a), type(b)) and max(abs(a), abs(b)) >= 2**53):
            # Whole numbers are often ids, and Decimals money. Only a division rounds those, in the 28th digit.
            return type(a) is type(b) is Decimal and a != round(a) and abs(a - b) <= abs(b) / 10**25
        is_small = abs(float(a) - float(b)) < 0.005  # a large total must not hide a cent
        return math.isclose(a, b, rel_tol=1e-9 if is_small else 1e-12, abs_tol=1e-12)
    if type(a) is type(b) is list:
        return len(a) == len(b) and all(map(same, a, b))
    if type(a) is type(b) is dict:
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    return type(a) is type(b) and a == b


def lacking(rows: list[Cells], expected: list[Cells]) -> Cells | None:
    """An expected row that has no match among as many `rows`, if there is one."""
    rounded = [any(map(_is_rounded, column)) for column in zip(*rows, *expected, strict=True)]
    ours, theirs = (sorted((_key(row, rounded), at) for at, row in enumerate(table)) for table in (rows, expected))
    unmatched = [(key, b) for (_, a), (key, b) in zip(ours, theirs, strict=True) if not same(rows[a], expected[b])]
    if not unmatched:
        return None
    present = {key[:2] for key, _ in ours}  # after one wrong row, right ones are out of step too
    return expected[next((at for key, at in unmatched if key[:2] not in present), unmatched[0][1])]


def _is_rounded(value: object) -> bool:
    return type(value) is float and not (value.is_integer() and abs(value) < 2**53)


def _key(row: Cells, rounded: list[bool]) -> tuple[str, str, tuple[float, ...]]:
    """Rows sort by their exact values first, so that rounding cannot pair the wrong two."""
    if not any(rounded):
        return "\n".join(map(_spelled, row)), "", ()
    exact, fractions = [], []
    for value, has_fractions in zip(row, rounded, strict=True):
        if has_fractions and type(value) in _NUMBERS and value == value and abs(value) < 1e308:
            fractions.append(float(value))
            exact.append("a number")
        else:
            exact.append(_spelled(value))
    return "\n".join(exact), " ".join(f"{round(value, 10) + 0.0:.7g}" for value in fractions), tuple(fractions)


def _spelled(value: Any) -> str:
    """Alike for values that are the same."""
    if not isinstance(value, float | Decimal | list | dict):
        return repr(value)
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, dict):
        return _spelled(sorted([name, _spelled(item)] for name, item in value.items()))
    value = float(f"{value:.9g}") if _is_rounded(value) else value
    return str(int(value)) if value == value and abs(value) < 1e308 and value == int(value) else repr(float(value))
