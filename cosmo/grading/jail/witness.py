"""What a program is told when it fails a visible test: which test, on what input, and what it asserted."""

import re
import reprlib
import traceback
from collections.abc import Callable
from typing import Any

from .failures import REFUSED, raised_in_program
from .score import Score

VISIBLE = "<visible tests>"  # the file name that a record's `visible_test` is compiled under
MAX_CHARS = 300


class _Short(reprlib.Repr):
    def repr_DataFrame(self, frame: Any, level: int) -> str:
        """A table's own `repr` is mostly spaces. Spark's rows are not fetched, since that would run the query."""
        if not hasattr(frame, "iloc"):
            return repr(frame)
        return f"DataFrame({self.repr1(frame.head(11).to_dict('list'), level)})"


_SHORT = _Short()
_SHORT.maxstring = _SHORT.maxother = 60
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxset = _SHORT.maxdict = 10


class Witness:
    """Notes the calls of a visible test. Of a hidden test it keeps nothing, so it can give nothing away."""

    def __init__(self, to_author: bool, counting: bool = False) -> None:
        self.score = Score(counting)
        self.to_author = to_author  # and not to a model
        self.sources: dict[str, str] = {}  # of the tests whose assertions pytest does not explain, by file name
        self.sees_all = False  # whether a test is visible without a mark
        self.test = self.call = self.result = ""

    def begin(self, test: str, marked: bool = False) -> None:
        self.test = test if marked or self.sees_all else ""
        self.call = self.result = ""

    def observe(self, name: str, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        """Call the program's function."""
        if not self.test:
            return function(*args, **kwargs)
        shown = [*map(_show, args), *(f"{key}={_show(value)}" for key, value in kwargs.items())]
        self.call, self.result = f"{name}({', '.join(shown)})", ""  # now, since it may change its arguments
        value = function(*args, **kwargs)
        self.result = _show(value)
        return value

    def account(self, error: BaseException, cause: str) -> str:
        """`cause` is the error in words. The input is that of the test's last call."""
        test, line = self._place(error)
        if cause == "AssertionError" and not raised_in_program(error):  # a bare `assert` says nothing
            cause = line or cause
        on = f" on {_cut(self.call, 110)}" if self.call else ""
        gave = f", which gave {_cut(self.result, 60)}" if self.result else ""
        head = f"{_cut(test, 60)} failed{on}{gave}: "
        # A refusal, or a hint to the author, ends with what to do. So those are never cut.
        cause = _steady(cause.replace("AssertionError: assert", "assert"))
        return head + (cause if REFUSED in cause or self.to_author else _cut(cause, MAX_CHARS - len(head)))

    def _place(self, error: BaseException) -> tuple[str, str]:
        """The failing test's name and line. Only pytest says which test it begins; for others the traceback does."""
        frames = [
            (frame.f_code.co_name, self.sources[frame.f_code.co_filename].split("\n")[number - 1].strip())
            for frame, number in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename in self.sources
        ]
        name = frames[0][0] if frames and self.test == VISIBLE else self.test
        return "a visible test" if name.startswith("<") else name, frames[-1][1] if frames else ""


def _show(value: object) -> str:
    try:
        return _steady(_SHORT.repr(value))
    except Exception:  # as for an integer with too many digits. Showing a value must never fail a program
        return f"<{type(value).__name__}>"


def _steady(text: str) -> str:
    """On one line, and with no address, which would differ from run to run."""
    return re.sub(r"\s*\n\s*", " / ", re.sub(r" at 0x[0-9a-f]+", "", text))


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
