"""Writing a table as Markdown, LaTeX or CSV, so that text stays text."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from cosmo.store.files import write_text


def _markdown_text(cell: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(cell).split()))


def markdown(table: pd.DataFrame) -> str:
    escaped = table.map(_markdown_text).rename(columns=_markdown_text)
    return escaped.to_markdown(index=False, tablefmt="github", disable_numparse=True) + "\n"


def latex(table: pd.DataFrame) -> str:
    """A `tabular` that needs no package."""
    style = table.style.hide().format(_latex_text).format_index(_latex_text, axis="columns")
    rules = [{"selector": rule, "props": ":hline;"} for rule in ("toprule", "midrule", "bottomrule")]
    return style.set_table_styles(rules).to_latex(column_format="l" * table.shape[1])


def _latex_text(cell: object) -> str:
    """In braces, lest a row that starts with [ or * be read as an option of the line break before it."""
    return "{" + unicode_to_latex(" ".join(str(cell).split()), unknown_char_warning=False) + "}"


def write_table(stem: Path, caption: str, table: pd.DataFrame, notes: Sequence[str] = ()) -> None:
    below = "".join(f"\n{_markdown_text(note.replace('`', ''))}\n" for note in notes)
    comments = "".join(f"% {' '.join(line.split())}\n" for line in (caption, *notes))
    write_text(stem.with_suffix(".md"), f"{_markdown_text(caption)}\n\n{markdown(table)}{below}")
    write_text(stem.with_suffix(".tex"), comments + latex(table))


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets a leading apostrophe."""
    safe = table.drop(columns=["where", "why_unbounded"], errors="ignore")  # those are for display
    safe = safe.map(lambda cell: f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell)
    write_text(path, safe.to_csv(index=False, float_format="%.6g", lineterminator="\n"))
