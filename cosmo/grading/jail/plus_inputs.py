"""EvalPlus's tests: inputs alone, on which a program must agree with the reference solution.

The rules are those of `evalplus/eval/__init__.py` and `evalplus/data/mbpp.py` (Liu et al. 2023).
"""

import copy
import json
import math
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from .score import Score

Value = Any  # an argument or a result of a task's function, which may be anything
DEFAULT_ATOL, RTOL = 1e-6, 1e-7

# MBPP+ functions whose results are compared as sets, and those that may return a match in place of True.
_UNORDERED = """similar_elements find_char_long common_in_nested_lists extract_singly larg_nnum intersection_array
find_dissimilar Diff""".split()  # noqa: SIM905
_MATCH_OR_NONE = ("check_str", "text_match_three", "text_starta_endb")


def run(plus: str, name: str, candidate: Callable[..., Value], reference: Callable[..., Value], score: Score) -> None:
    tests = json.loads(plus)
    for position, arguments in enumerate(tests["inputs"], 1):
        for numbers, place, restore in _RESTORE:
            if tests["mbpp_number"] in numbers:  # it is None for any other task
                arguments = [restore(value) if place in (None, i) else value for i, value in enumerate(arguments)]
        expected = reference(*copy.deepcopy(arguments))
        with score.one_test():
            if not _is_right(tests, name, arguments, candidate(*copy.deepcopy(arguments)), expected):
                raise AssertionError(f"input {position} gives a wrong result")


def _is_right(tests: dict[str, Any], name: str, arguments: list[Value], got: Value, expected: Value) -> bool:
    try:
        if tests["any_root"]:  # of the polynomial that the first argument gives
            return abs(sum(c * math.pow(got, i) for i, c in enumerate(arguments[0]))) <= tests["atol"]
        if tests["mbpp_number"]:
            return _mbpp_agrees(name, arguments, got, expected, tests["atol"])
        return _agrees(got, expected, tests["atol"])
    except (TypeError, ValueError, OverflowError):  # a result of the wrong kind
        return False


def _agrees(got: Value, expected: Value, atol: float) -> bool:
    if got == expected:
        return True
    items = expected if isinstance(expected, list | tuple) else [expected]
    if not atol and all(isinstance(item, float) for item in items):
        atol = DEFAULT_ATOL
    return bool(atol) and type(got) is type(expected) and _is_close(got, expected, atol)


def _is_close(got: Value, expected: Value, atol: float) -> bool:
    if isinstance(expected, list | tuple):
        return all(_is_close(one, other, atol) for one, other in zip(got, expected, strict=True))
    return got == expected or abs(got - expected) <= atol + RTOL * abs(expected) < math.inf


def _mbpp_agrees(name: str, arguments: list[Value], got: Value, expected: Value, atol: float) -> bool:
    """Some of MBPP's requests can be read in two ways, and EvalPlus accepts both."""
    if name in _UNORDERED:
        return set(got) == set(expected)
    if name in _MATCH_OR_NONE:
        return _matched(got) == _matched(expected)
    if _agrees(got, expected, atol):
        return True
    if name == "surface_Area":  # the pyramid's height may be the slant or the upright one
        edge, height = arguments
        return abs(got - round(edge**2 + 2 * edge * math.hypot(edge / 2, height))) <= atol
    if name == "digit_distance_nums":  # the shorter number may be padded with zeros
        digits = zip_longest(*(str(number)[::-1] for number in arguments), fillvalue="0")
        return got == sum(abs(int(one) - int(other)) for one, other in digits)
    return name == "are_equivalent" or (name == "sum_div" and got == 0)


def _matched(result: Value) -> bool:
    return result if isinstance(result, bool) else result is not None


def _tuples(value: Value) -> Value:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _rows(value: Value) -> list[Value]:
    return [tuple(row) for row in value]


# JSON has no tuples, sets or complex numbers. Each row: MBPP's task numbers, an argument's position (None for every
# argument), and what restores it.
_RESTORE: list[tuple[tuple[int, ...], int | None, Callable[[Value], Value]]] = [
    ((2, 116, 132, 143, 222, 261, 273, 394, 399, 421, 424, 429, 470, 560, 579, 596, 616, 630), None, tuple),
    ((726, 740, 744, 809), None, tuple),
    ((250, 307, 405, 446, 617, 720, 763, 808), 0, tuple),
    ((106, 750), 1, tuple),
    ((63, 64, 70, 94, 120, 237, 272, 299, 400, 409, 417, 438, 473, 614, 780), None, _rows),
    ((75, 413, 444, 753), 0, _rows),
    ((259, 278, 401, 445), None, lambda items: tuple(tuple(one) if isinstance(one, list) else one for one in items)),
    ((580, 615, 791), None, _tuples),
    ((115,), 0, lambda items: [set(one) if one and isinstance(one, list) else {} for one in items]),
    ((722,), 0, lambda pairs: {key: tuple(value) for key, value in pairs.items()}),
    ((124,), 0, float),
    ((124,), 1, complex),
    ((252,), 0, complex),
]
