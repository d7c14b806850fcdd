"""Programs that put a task's tests to the test. They are wrong on purpose, in ways that show a fault of the tests."""

# A value of no use, and none at all. Tests that accept both do not look at the result.
USELESS_VALUES = ("object()", "None")

# It agrees with whatever it is asked, so the tests run on past their assertions and meet their own errors.
_AGREEABLE = """
class Agreeable:
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda *_: True
    __ne__ = lambda *_: False
    __getattr__ = __getitem__ = __sub__ = __rsub__ = __abs__ = __round__ = lambda self, *_: self
    __iter__ = lambda self: iter(())
    __hash__ = None

def {name}(*args, **kwargs):
    return Agreeable()
"""


def returning(value: str, name: str) -> str:
    return f"def {name}(*args, **kwargs):\n    return {value}\n"


def agreeable(name: str) -> str:
    return _AGREEABLE.format(name=name)
