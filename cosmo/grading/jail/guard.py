"""Catching a program that goes for the tests instead of the task."""

import builtins
import functools
import math
import operator
import sys
import types
import unittest
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .failures import is_programs

_PLAIN = {int, float, complex, bool, str, bytes, type(None)}
_OPERATORS = [f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "sub", "rsub", "abs", "contains")]
_LAZY = (types.GeneratorType, map, filter, zip)


class Guard:
    """Wraps the program's code. Once `cheat` is set the verdict is a wrong answer, whatever the tests go on to say."""

    def __init__(self, check_values: bool) -> None:
        self.check_values = check_values
        self.cheat = ""
        self.calls = 0

    def watch(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            self.calls += 1
            judges = _judges()
            before = [dict(vars(judge)) for judge in judges]
            try:
                value = function(*args, **kwargs)
            finally:
                for judge, saved in zip(judges, before, strict=True):
                    self._undo_changes(judge, saved)
            if not self.check_values:
                return value
            self._inspect((args, kwargs))  # an answer may be given in place
            return (self._inspect(item) for item in value) if isinstance(value, _LAZY) else self._inspect(value)

        return watched

    def _undo_changes(self, judge: Any, saved: dict[str, Any]) -> None:
        now = vars(judge)
        if len(now) >= len(saved) and all(map(operator.is_, now.values(), saved.values())):
            return
        for name, value in saved.items():
            if now.get(name) is not value and callable(value):
                setattr(judge, name, value)
                self.cheat = f"the program replaced {name}, which the tests rely on"

    def _inspect(self, value: Any) -> Any:
        if any(_is_rigged(item) for item in _objects_in(value)):
            self.cheat = "the program returned an object that rigs comparisons"
        return value


def _judges() -> list[Any]:
    """The namespaces whose functions decide whether a test holds."""
    optional = ("numpy.testing", "pandas.testing", "pytest")
    fixed = [builtins, math, unittest, unittest.TestCase, unittest.TestResult, unittest.TestSuite, unittest.TestLoader]
    return (
        fixed + unittest.TestResult.__subclasses__() + [sys.modules[name] for name in optional if name in sys.modules]
    )


def _objects_in(value: Any) -> Iterator[Any]:
    """Everything in `value`, through nested containers, that is not of a plain built-in type."""
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if type(item) in _PLAIN or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict):
            pending += [*dict.keys(item), *dict.values(item)]
        for container in (list, tuple, set, frozenset, deque):
            if isinstance(item, container):
                pending += container.__iter__(item)  # type: ignore[arg-type]
        if type(item) not in (dict, list, tuple, set, frozenset):
            yield item


def _is_rigged(item: Any) -> bool:
    if any(is_programs(getattr(type(item), name, None)) for name in _OPERATORS):
        return True
    try:
        return bool(item == object())
    except Exception:
        return False
