"""HTML for the widgets. Everything here escapes the text that it is given."""

import difflib
import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cosmo.study.words import plural

_BOX = "white-space: pre-wrap; word-break: normal; overflow-wrap: anywhere; margin: 0; line-height: 1.4"
_TABLE = "overflow: auto; line-height: 1.4; font-size: 13px; margin-right: 12px"
_GONE, _NEW = "background: #E69F0066", "background: #56B4E966"  # also struck out and underlined


def text(value: object) -> str:
    return html.escape(str(value))


def chance(probability: float) -> str:
    """To two figures, since a scolded program's is far below 1%, and is not zero."""
    if probability < 1e-8:
        return "under 0.000001%"
    return f"{np.format_float_positional(100 * probability, 2, fractional=False, trim='-')}%"


def code(program: str, start: int = 0, end: int = 0) -> str:
    """What lies from `start` to `end` is marked."""
    marked = _mark(text(program[start:end] or " "), True) if end else ""
    return f'<pre style="{_BOX}">{text(program[:start])}{marked}{text(program[end:])}</pre>'


def diff(bug: str, fix: str) -> str:
    """Word by word."""
    old, new = (re.findall(r"\w+|\s+|.", program) for program in (bug, fix))
    parts = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        gone, added = text("".join(old[start:end])), text("".join(new[new_start:new_end]))
        changed = f'<del style="{_GONE}">{gone}</del><ins style="{_NEW}">{added}</ins>'
        parts.append(gone if kind == "equal" else changed)
    return f'<pre style="{_BOX}">{"".join(parts)}</pre>'


def card(fields: Mapping[str, str]) -> str:
    """The values are HTML, from the functions above."""
    cell = 'style="text-align: left; vertical-align: top; padding: 3px 12px 3px 0; line-height: 1.4"'
    rows = (f"<tr><th {cell}>{text(name)}</th><td {cell}>{value}</td></tr>" for name, value in fields.items())
    return f"<table>{''.join(rows)}</table>"


def banner(heading: str, words: str, good: bool) -> str:
    """`words` is HTML, from the functions above."""
    box = f"border-left: 5px solid {'#009E73' if good else '#D55E00'}; padding: 4px 10px; line-height: 1.5"
    return f'<div role="status" style="{box}"><b>{text(heading)}.</b> {words}</div>'


@dataclass
class Table:
    """Rows, and what is wrong in them."""

    columns: list[str]
    rows: list[list[object]]
    bad_columns: set[int] = field(default_factory=set)
    bad_cells: dict[int, set[int]] = field(default_factory=dict)  # the columns at fault, by row

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, object]]) -> Self:
        return cls(list(rows[0]), [list(row.values()) for row in rows])

    def html(self, title: str, height: int = 480) -> str:
        """A taller one scrolls. By default no mark in a task's table is out of sight."""
        cell = 'style="padding: 0 7px 0 0; text-align: left; white-space: pre"'
        names = [_mark(text(name), place in self.bad_columns) for place, name in enumerate(self.columns)]
        lines = ["".join(f"<th {cell}>{name}</th>" for name in ["", *names])]
        for number, row in enumerate(self.rows):
            values = [_value(value, place in self.bad_cells.get(number, ())) for place, value in enumerate(row)]
            lines.append("".join(f"<td {cell}>{value}</td>" for value in [f"<i>{number + 1}</i>", *values]))
        grid = "".join(f"<tr>{line}</tr>" for line in lines)
        heading = f"<b>{text(title)}</b> ({plural(len(self.rows), 'row')})"
        return f'{heading}<div style="max-height: {height}px; {_TABLE}"><table>{grid}</table></div>'


def _value(value: object, bad: bool) -> str:
    """Without quotes, the text '5' would look like the number, and a space at its end like nothing."""
    return _mark("null" if value is None else text(repr(value) if bad else value), bad)


def _mark(shown: str, marked: bool) -> str:
    return f'<u style="{_GONE}"><b>{shown}</b></u>' if marked else shown
