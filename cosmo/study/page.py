"""Putting computed sentences, tables and figures on a notebook's page. All text is escaped."""

import html
import io
import re
from pathlib import Path

import pandas as pd
from IPython.display import Image, display
from matplotlib.figure import Figure
from PIL import Image as Picture

from cosmo.store.files import atomic
from cosmo.study.tables import write_table

MOST_PIXELS = 950  # wide: a notebook shows no more, and saves every picture
_LEFT = 'style="text-align: left; vertical-align: top"'  # Jupyter would align cells to the right


def say(*sentences: str) -> None:
    """A paragraph, in which `backticks` mark code and **two stars** bold."""
    show(" ".join(filter(None, sentences)))


def needs(condition: object, otherwise: str) -> bool:
    """Whether there is something to show. If not, it says why."""
    if not condition:
        say(otherwise)
    return bool(condition)


def show_code(code: str) -> None:
    _display(f'<pre style="white-space: pre-wrap; margin-left: 2em">{html.escape(code)}</pre>', code)


def show(shown: str | list[str] | pd.DataFrame | Figure, save_as: Path | None = None, caption: str = "") -> None:
    """A paragraph, list, table or figure. `save_as` gets a figure as PNG and PDF, a table as Markdown and LaTeX."""
    if caption:
        say(caption)
    if isinstance(shown, Figure):
        _show_figure(shown, save_as)
    elif isinstance(shown, pd.DataFrame):
        _display(as_html(shown), f"A table of {len(shown)} rows")
        if save_as:
            write_table(save_as, caption, shown)
    elif shown:
        _display(as_html(shown), shown if isinstance(shown, str) else "\n".join(shown))


def as_html(shown: str | list[str] | pd.DataFrame) -> str:
    if isinstance(shown, pd.DataFrame):
        head = "".join(f"<th {_LEFT}>{html.escape(str(name))}</th>" for name in shown.columns)
        rows = ("".join(f"<td {_LEFT}>{_cell(cell)}</td>" for cell in row) for row in shown.itertuples(index=False))
        return f"<table><tr>{head}</tr>\n" + "".join(f"<tr>{row}</tr>\n" for row in rows) + "</table>"
    if isinstance(shown, str):
        return f"<p>{_marked(shown)}</p>"
    return "<ul>" + "".join(f"<li>{_marked(line)}</li>" for line in shown) + "</ul>"


def as_png(figure: Figure) -> bytes:
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=min(100, MOST_PIXELS / figure.get_figwidth()))
    return drawn.getvalue()


def _show_figure(figure: Figure, stem: Path | None) -> None:
    png, small = as_png(figure), io.BytesIO()  # with a palette, a saved notebook is less than half the size
    Picture.open(io.BytesIO(png)).convert("RGB").quantize(method=Picture.Quantize.MAXCOVERAGE).save(small, "png")
    display(Image(small.getvalue(), alt=figure.get_suptitle().partition("\n")[0] or "A figure"))
    if stem:
        figure.set_layout_engine("none")  # it is laid out now, and that is the slow part
        with atomic(Path(f"{stem}.png")) as draft:
            draft.write_bytes(png)
        with atomic(Path(f"{stem}.pdf")) as draft:
            figure.savefig(draft, metadata={"CreationDate": None})


def _cell(cell: object) -> str:
    if isinstance(cell, float):
        return "-" if pd.isna(cell) else f"{round(cell, 3):g}"
    return html.escape(str(cell))


def _marked(text: str) -> str:
    coded = re.sub("`([^`]*)`", r"<code>\1</code>", html.escape(text, quote=False))
    return re.sub(r"\*\*(\w[^*<]*)\*\*", r"<b>\1</b>", coded)


def _display(markup: str, plain: str) -> None:
    """The class keeps Jupyter from reading a pair of dollar signs as mathematics."""
    display({"text/html": f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>', "text/plain": plain}, raw=True)
