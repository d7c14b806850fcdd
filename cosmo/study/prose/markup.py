"""Pieces of HTML for the report and the notebooks. All text is escaped, and `backticks` mark code."""

import html
import re
from collections.abc import Iterable

import pandas as pd

_CELL = 'style="text-align: left; vertical-align: top"'  # Jupyter would align them to the right


def text(words: object) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", html.escape(str(words)))


def paragraph(words: str) -> str:
    return f"<p>{text(words)}</p>"


def titled(title: str, words: str) -> str:
    return f"<p><b>{text(title)}.</b> {text(words)}</p>"


def bullets(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{text(line)}</li>" for line in lines)
    return f"<ul>{items}</ul>" if items else ""


def terms(meanings: dict[str, str]) -> str:
    items = "".join(f"<li><b>{text(term)}.</b> {text(meaning)}</li>" for term, meaning in meanings.items())
    return f"<ul>{items}</ul>"


def program(code: str) -> str:
    return f'<pre style="white-space: pre-wrap; margin: 0 0 1em 2em"><code>{html.escape(code.strip())}</code></pre>'


def table(rows: pd.DataFrame) -> str:
    head = "".join(f"<th {_CELL}>{text(name)}</th>" for name in rows.columns)
    cells = ("".join(f"<td {_CELL}>{text(cell)}</td>" for cell in row) for row in rows.fillna("-").to_numpy())
    return f"<table><tr>{head}</tr>\n" + "".join(f"<tr>{row}</tr>\n" for row in cells) + "</table>"
