"""What the text in a CSV table stands for. A column becomes numbers only where that loses nothing."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cosmo.errors import CosmoError

#: Words for a missing number. In a column of text they are text: NA is also Namibia.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan", "NaT")
_MINUS = "\N{MINUS SIGN}"
_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"  # an ordinary one may be part of a telephone number


@dataclass(frozen=True)
class Notation:
    point: str
    thousands: str = ""

    @property
    def pattern(self) -> str:
        """A number never begins with a needless 0: that is a postcode or an id."""
        grouped = rf"|[1-9][0-9]{{0,2}}([{self.thousands}][0-9]{{3}})+" if self.thousands else ""
        digits = rf"(0|[1-9][0-9]*{grouped})([{self.point}][0-9]*)?|[{self.point}][0-9]+"
        return rf"^[-+{_MINUS}]?(({digits})([eE][-+]?[0-9]+)?|[iI]nf|Infinity|NaN|nan)$"

    @property
    def respelling(self) -> dict[str, str]:
        """What makes a number's text Python's."""
        return {**dict.fromkeys(self.thousands, ""), self.point: ".", _MINUS: "-"}

    def read(self, cell: str) -> str | None:
        return cell.translate(str.maketrans(self.respelling)) if re.match(self.pattern, cell) else None


PLAIN, ENGLISH, EUROPEAN = Notation("."), Notation(".", f",{_SPACES}"), Notation(",", f".{_SPACES}")


def notations(table: pa.Table, separator: str, path: Path) -> list[Notation]:
    """How each column writes its numbers. Where that could be either way, as in 1.200, the other columns decide."""
    if separator == ",":
        return [PLAIN] * table.num_columns
    columns = [_known(column, MISSING) for column in table.columns]
    fitting = [[one for one in (ENGLISH, EUROPEAN) if _all(column, one.pattern)] for column in columns]
    shown = {own[0] for own in fitting if len(own) == 1}
    for name, column, own in zip(table.column_names, columns, fitting, strict=True):
        marked = _matching(column, "[.,]")
        if not own and _all(column, f"{ENGLISH.pattern}|{EUROPEAN.pattern}"):
            comma, point = (_matching(column, one.pattern, invert=True)[0] for one in (ENGLISH, EUROPEAN))
            problem = f"mixes decimal signs, as in {comma} and {point}"
        # Semicolons hint at a decimal comma. Between tabs or bars, a point is the decimal sign as usual.
        elif len(own) == 2 and len(marked) and len(shown) != 1 and (separator == ";" or shown or _any(column, ",")):
            problem = f"has {marked[0]}, in which the sign may mark either decimals or thousands"
        else:
            continue
        advice = "Save the table with commas between fields and numbers such as 1200.5, or as Parquet"
        raise CosmoError(f"{path}: the column {name!r} {problem}. {advice}")
    usual = EUROPEAN if shown == {EUROPEAN} else ENGLISH
    return [own[0] if len(own) == 1 else usual for own in fitting]


def typed(column: pa.ChunkedArray, notation: Notation, library: str) -> pa.ChunkedArray:
    """As in the libraries' own readers, only pandas takes a word for a missing number, and only Spark reads dates."""
    cells = _known(column, MISSING if library == "pandas" else ())
    if _all(cells, "(?i)^(true|false)$"):
        return pc.equal(pc.utf8_lower(cells), "true")
    if _all(cells, notation.pattern) and _any(cells, "[0-9]"):
        for sign, plain in notation.respelling.items():
            cells = pc.replace_substring(cells, sign, plain)
        numbers = _numbers(cells)
        return column if numbers is None else numbers
    if library == "pyspark" and _all(cells, r"^\d{4}-\d\d-\d\d"):
        for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                return cells.cast(kind)
    return column


def _numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None where they would lose something."""
    if _all(cells, r"^\+?\d+([eE]\d+)?$") and _any(cells, "[+eE]"):  # telephone numbers, or codes such as 12E3
        return None
    cells = pc.utf8_ltrim(cells, "+")
    if _all(cells, r"^-?\d+$"):
        try:
            return cells.cast(pa.int64())
        except pa.ArrowInvalid:  # too long
            return None
    long = _matching(cells, r"^-?\d{14,}(\.\d*)?$").to_pylist()  # a float may not hold all their digits
    if any(Decimal(cell) != Decimal(repr(float(cell))) for cell in long):
        return None
    # No two may become one. Versions 1.1 and 1.10 differ, but a column that also has 1.05 holds amounts.
    fractions = _matching(cells, r"^-?\d+\.\d*[1-9]\d*$")
    spellings = pc.utf8_rtrim(fractions, "0") if _any(cells, r"^-|\.0\d") else fractions
    if len(fractions.cast(pa.float64()).unique()) < len(spellings.unique()):
        return None
    return cells.cast(pa.float64())


def _known(column: pa.ChunkedArray, missing: tuple[str, ...]) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(cells, pa.array(["", *missing])), None, cells)


def _all(cells: pa.ChunkedArray, pattern: str) -> bool:
    """False where all are missing."""
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def _any(cells: pa.ChunkedArray, pattern: str) -> bool:
    return len(_matching(cells, pattern)) > 0


def _matching(cells: pa.ChunkedArray, pattern: str, invert: bool = False) -> pa.ChunkedArray:
    return cells.filter(pc.not_equal(pc.match_substring_regex(cells, pattern), invert))
