"""Writing a study's tables, its figures and report.html."""

import base64
import html
import re
from pathlib import Path

import pandas as pd

from cosmo.store.files import atomic, write_text
from cosmo.study import claims, tables
from cosmo.study.comparisons import compare_arms
from cosmo.study.figures import FIGURES
from cosmo.study.findings import findings
from cosmo.study.readings import readings
from cosmo.study.results import PUBLISHED, Results

_STYLE = """body { font: 15px/1.5 system-ui, sans-serif; max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-size: 13px } img { max-width: 100% }
th, td { text-align: left; padding: .2rem .6rem; border-bottom: 1px solid #ddd }"""


def outputs(out: Path, figures: Path) -> list[Path]:
    """All that `write_report` may write."""
    files = [out / name for name in ("runs.csv", "claims.csv", "comparisons.csv", "readings.csv", "report.html")]
    files += [figures / f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")]
    return files + [figures / f"{name}.{kind}" for name in tables.NAMES for kind in ("md", "tex")]


def write_report(results: Results, figures: Path) -> pd.DataFrame:
    """Returns the claims."""
    judged, compared = claims.judge(results), compare_arms(results)
    stored = {"runs": results.runs, "claims": judged, "comparisons": compared, "readings": readings(results)}
    for name, table in stored.items():
        tables.write_csv(results.out / f"{name}.csv", table)
    sections = []
    for name, (caption, table) in tables.tables(results, judged, compared).items():
        if len(table):
            notes = claims.notes(judged) if name == "claims" else ()
            tables.write_table(figures / name, f"{caption}. Profile: {results.label}.", table, notes)
            sections.append(_section(caption, table))
    body = [
        f"<h1>CosmoCore: {html.escape(results.label)}</h1>",
        "<p>The kit follows the abstract of arXiv 2510.18895. The comparisons and metrics are its own.</p>",
        sections[0],
        *map(_paragraph, [*findings(compared, results.questions), *claims.notes(judged)]),
        *_beside_published(results, judged),
    ]
    if results.records:
        body += ["<h2>Figures</h2>", *(_draw(name, results, figures) for name in FIGURES), *sections[1:]]
        body.append(_section("Where the runs came from", _provenance(results)))
    left_out = results.left_out()
    if len(left_out):
        body.append(_section("Tasks left out of every score", left_out))
    head = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>CosmoCore report</title>'
    write_text(results.out / "report.html", "\n".join([head, f"<style>{_STYLE}</style>", *body, "</html>\n"]))
    return judged


def _beside_published(results: Results, judged: pd.DataFrame) -> list[str]:
    published = Results(PUBLISHED)
    if results.out.resolve() == PUBLISHED.resolve() or not published.records:
        return []
    keys, shown = ["claim", "where", "tasks", "arm", "against", "paper"], ["ours", "95% interval", "n", "verdict"]
    sides = [
        claims.readable(table.query("verdict != 'not run'"))
        .reindex(columns=keys + shown, fill_value="new")
        .rename(columns={name: f"{side}: {name.replace('ours', 'effect')}" for name in shown})
        .astype(object)
        for side, table in (("yours", judged), ("published", claims.judge(published)))
    ]
    return [
        _section(f"Your run beside the published study ({published.label})", sides[0].merge(sides[1], "outer", keys)),
        _paragraph("The figures are comparable only if your profile has the published budgets, as `standard` does."),
    ]


def _draw(name: str, results: Results, folder: Path) -> str:
    figure = FIGURES[name](results)
    if not figure.axes:  # these results have no runs for it
        return ""
    with atomic(folder / f"{name}.png") as draft:
        figure.savefig(draft, dpi=100)
    figure.set_layout_engine("none")  # laying it out is the slow part
    with atomic(folder / f"{name}.pdf") as draft:
        figure.savefig(draft, metadata={"CreationDate": None})
    picture = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
    return f'<p><img alt="{html.escape(figure.get_suptitle())}" src="data:image/png;base64,{picture}"></p>'


def _section(title: str, table: pd.DataFrame) -> str:
    return f"<h2>{html.escape(title)}</h2>\n" + table.fillna("-").to_html(index=False, border=0, escape=True)


def _paragraph(text: str) -> str:
    return "<p>" + re.sub("`([^`]*)`", r"<code>\1</code>", html.escape(text)) + "</p>"


def _provenance(results: Results) -> pd.DataFrame:
    rows = [
        {"experiment": record.about.experiment, "model": record.settings.model or "tiny policy"}
        | record.provenance.model_dump(include={"data_source", "engine", "isolation", "commit"})
        | {"device": record.provenance.hardware["device"]}
        for record in results.records.values()
    ]
    return pd.DataFrame(rows).drop_duplicates()
