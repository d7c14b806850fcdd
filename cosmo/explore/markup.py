"""HTML for the widgets. Every function here escapes the text that it is given."""

import difflib
import html
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from cosmo.explore.mismatch import Marked

_BOX = "white-space: pre-wrap; word-break: normal; overflow-wrap: anywhere; margin: 0; line-height: 1.4"
_TABLE = "overflow: auto; line-height: 1.4; font-size: 12px; margin-right: 12px"
_GONE, _NEW = "background: #E69F0066", "background: #56B4E966"  # also struck out and underlined


def text(value: object) -> str:
    return html.escape(str(value))


def code(program: str, at: int | None = None) -> str:
    """The character at `at` is marked."""
    shown = text(program)
    if at is not None:
        shown = text(program[:at]) + _mark(text(program[at : at + 1] or " "), True) + text(program[at + 1 :])
    return f'<pre style="{_BOX}">{shown}</pre>'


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


def table(title: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """A long one scrolls."""
    grid = _grid(list(map(text, columns)), [list(map(_value, row)) for row in rows])
    return f'<b>{text(title)}</b> ({len(rows)} rows)<div style="max-height: 150px; {_TABLE}">{grid}</div>'


def marked_table(title: str, marked: Marked) -> str:
    """With its rows numbered, and tall enough that no mark in a task's table is out of sight."""
    names = [_mark(text(name), place in marked.bad_columns) for place, name in enumerate(marked.columns)]
    rows = []
    for number, row in enumerate(marked.rows):
        bad = marked.bad_cells.get(number, ())
        cells = [_mark(_value(value, quoted=place in bad), place in bad) for place, value in enumerate(row)]
        rows.append([f"<i>{number + 1}</i>", *cells])
    grid = _grid(["", *names], rows)
    return f'<b>{text(title)}</b> ({len(rows)} rows)<div style="max-height: 480px; {_TABLE}">{grid}</div>'


def _value(value: Any, quoted: bool = False) -> str:
    """Without quotes, the text '5' looks like the number, and a space at its end like nothing."""
    return "null" if value is None else text(repr(value) if quoted else value)


def _mark(shown: str, marked: bool) -> str:
    return f'<u style="{_GONE}"><b>{shown}</b></u>' if marked else shown


def _grid(names: list[str], rows: list[list[str]]) -> str:
    cell = 'style="padding: 0 7px 0 0; text-align: left; white-space: pre"'
    lines = ["".join(f"<th {cell}>{name}</th>" for name in names)]
    lines += ["".join(f"<td {cell}>{value}</td>" for value in row) for row in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    return picture.getvalue()
