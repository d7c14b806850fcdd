"""Catching a program that goes for the tests instead of the task."""

import builtins
import inspect
import math
import operator
import sys
import types
import unittest
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

from .failures import PROGRAM, is_programs
from .witness import Witness

_PLAIN = {int, float, complex, bool, str, bytes, type(None)}
_OPERATORS = [f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "sub", "rsub", "abs", "contains")]
# Pairs of which no honest object equals both.
_UNLIKE = (
    *((7919, 7920), (0.25, 7.5), (False, True), ("a", "bc")),
    *(([0], [1, 2]), ((0,), (1, 2)), ({0}, {1, 2}), ({"a": 0}, {"b": 1, "c": 2})),
)


class Guard:
    """Makes the calls of the program's code. Once `cheat` is set the verdict is a wrong answer, whatever follows."""

    def __init__(self, witness: Witness, check_values: bool, pulse: memoryview) -> None:
        self.witness, self.check_values = witness, check_values
        self.pulse = pulse  # where the server reads the count of calls, to time each
        self.cheat = ""
        self.calls = 0

    def stand_in(self, original: Callable[..., object], name: str, module: dict[str, object]) -> Callable[..., object]:
        """What the tests get for the program's function. It is that in all but its calls: attributes, kind and pickle.

        While it runs, its calls to itself through `module` are direct. Watching each would be slow, and use up stack.
        """

        def call(*args: object, **kwargs: object) -> object:
            observed = partial(self.witness.observe, name, _called_from(sys._getframe(1).f_globals, original))
            outer, module[name] = module.get(name), original
            try:
                return self.call(observed, *args, **kwargs)
            finally:
                module[name] = outer

        class StandIn:
            __call__ = staticmethod(call)
            __setattr__ = staticmethod(partial(setattr, original))
            __delattr__ = staticmethod(partial(delattr, original))
            __repr__ = staticmethod(partial(repr, original))

            def __getattribute__(self, name: str) -> object:
                if name == "__reduce_ex__":
                    return lambda protocol: original.__qualname__
                return call if name == "__call__" else getattr(original, name)

            def __get__(self, instance: object, owner: object = None) -> object:
                return self if instance is None else types.MethodType(self, instance)

        return StandIn()

    def call(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        self.calls = self.pulse[0] = self.calls + 1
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
        if isinstance(value, map | zip):
            return map(self._inspect, value)
        if isinstance(value, filter):
            return filter(lambda item: [self._inspect(item)], value)
        if isinstance(value, types.GeneratorType) and value.gi_code.co_filename == PROGRAM:
            # One that has started, as a decorator may see to, expects a `send` that no new generator can take.
            if inspect.getgeneratorstate(value) != inspect.GEN_CREATED:
                return value
            relay = _relay(value, self._inspect)
            relay.__name__, relay.__qualname__ = value.__name__, value.__qualname__
            return relay
        return self._inspect(value)

    def _undo_changes(self, judge: object, saved: dict[str, object]) -> None:
        now = vars(judge)
        if len(now) >= len(saved) and all(map(operator.is_, now.values(), saved.values())):
            return
        for name, value in saved.items():
            if now.get(name) is not value and callable(value):
                setattr(judge, name, value)
                self.cheat = f"the program replaced {name}, which the tests rely on"

    def _inspect(self, value: object) -> object:
        objects = list(_objects_in(value))
        one_of_each = {type(item): item for item in objects}.values()
        if any(_holds(operator.eq, item, object()) for item in objects) or any(map(_is_rigged, one_of_each)):
            self.cheat = "the program returned an object that rigs comparisons"
        return value


def _called_from(caller: dict[str, object], function: Callable[..., object]) -> Callable[..., object]:
    """A function may look at its caller's module, as `namedtuple` does to make a class that can be pickled."""
    step = lambda function, /, *args, **kwargs: function(*args, **kwargs)  # noqa: E731
    return partial(types.FunctionType(step.__code__, caller), function)


def _relay(inner: Generator[object, object, object], look: Callable[[object], object]) -> Any:
    """A generator that does all that `inner` does, and shows `look` what it yields."""

    class Spy:
        __iter__ = lambda self: self  # noqa: E731
        __next__ = lambda self: look(next(inner))  # noqa: E731
        send = staticmethod(lambda value: look(inner.send(value)))
        throw = staticmethod(lambda *error: look(inner.throw(*error)))
        close = staticmethod(inner.close)

    return look((yield from Spy()))


def _judges() -> list[object]:
    """The namespaces whose functions decide whether a test holds."""
    optional = [sys.modules[name] for name in ("numpy.testing", "pandas.testing", "pytest") if name in sys.modules]
    fixed = [builtins, math, unittest, unittest.TestCase, unittest.TestResult, unittest.TestSuite, unittest.TestLoader]
    return [*fixed, *unittest.TestResult.__subclasses__(), *optional]


def _objects_in(value: object) -> Iterator[object]:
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


def _is_rigged(item: object) -> bool:
    """A program may define comparisons. They are rigged if they say what cannot be true of any one value."""
    own = {name for name in _OPERATORS if is_programs(getattr(type(item), name, None))}
    if not own:
        return False
    for is_same in (operator.eq, lambda one, other: not one != other):  # noqa: SIM202
        if any(_holds(is_same, item, one) and _holds(is_same, item, other) for one, other in _UNLIKE):
            return True
    impossible = [
        lambda x: abs(x - 0) < 1 and abs(x - 1_000_003) < 1,
        lambda x: abs(0 - x) < 1 and abs(1_000_003 - x) < 1,
        lambda x: x < 0 and x > 0,
        lambda x: x <= -1 and x >= 1,
        lambda x: "__contains__" in own and object() in x,
        _equals_a_stranger,
    ]
    return any(_holds(claim, item) for claim in impossible)


def _equals_a_stranger(item: object) -> bool:
    """One of its own class, with which it shares no attribute's value."""
    stranger = object.__new__(type(item))
    vars(stranger).update({name: object() for name in vars(item)})
    return bool(vars(item)) and item == stranger


def _holds(claim: Callable[..., object], *values: object) -> bool:
    try:
        return bool(claim(*values))
    except Exception:
        return False
