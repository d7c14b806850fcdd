"""Writing a study's tables, its figures and report.html."""

import base64
import io
from pathlib import Path

import pandas as pd
from PIL import Image

from cosmo.arms import PARENT
from cosmo.store.files import atomic, write_text
from cosmo.study import claims, tables
from cosmo.study.comparisons import compare_arms
from cosmo.study.figures import FIGURES
from cosmo.study.prose import answer, markup, sections, words
from cosmo.study.prose.words import WORDS
from cosmo.study.readings import readings
from cosmo.study.results import Results, published_beside

TITLE = "Does dreaming of its failures make a code model better?"
_STYLE = """body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; margin-bottom: 0 } h2 { margin-top: 2.5rem } h4 { margin-bottom: 0 } h4 + p { margin-top: 0 }
table { border-collapse: collapse; font-size: 14px } th, td { padding: .25rem .6rem; border-bottom: 1px solid #ddd }
figure { margin: 1.5rem 0 } img { max-width: 100% } figcaption { font-size: 14px; color: #444 }
details { overflow-x: auto; margin: .4rem 0 } summary { cursor: pointer }
#ours { background: #faf3f8; border-left: 4px solid #aa4499; padding: .1rem 1rem; margin-top: 2rem }"""
_LEARNING = ("learning_curves", "practised_curves")
_MISTAKES = ("repairs", "puppy")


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
    details = {}
    for name, (caption, table) in tables.tables(results, judged, compared).items():
        if len(table):
            notes = claims.notes(judged) if name == "claims" else ()
            tables.write_table(figures / name, f"{caption}. Profile: {results.label}.", table, notes)
            details[caption] = markup.table(table) + markup.bullets(notes)
    drawn = {name: _draw(name, results, figures) if results.records else "" for name in FIGURES}
    write_text(results.out / "report.html", _page(results, judged, drawn, details))
    return judged


def _page(results: Results, judged: pd.DataFrame, drawn: dict[str, str], details: dict[str, str]) -> str:
    """Each figure is taken out of `drawn` where it is shown, and the appendix gets the rest."""
    headline = drawn.pop("headline")
    parts = {  # by anchor: the title and the text
        "tested": ("What was tested", _tested(results)),
        "verdicts": (
            "The paper's method: the verdicts",
            sections.verdicts(judged) + sections.questions(results, False),
        ),
        "readings": ("Other ways to read the paper", drawn.pop("readings")),
        "learning": ("How the models learn", "".join(map(drawn.pop, _LEARNING))),
        "mistakes": ("Do they get over their mistakes?", "".join(map(drawn.pop, _MISTAKES))),
        "harm": ("Did training do harm?", drawn.pop("whole_functions")),
        "parts": ("Which part does the work?", _parts(results, drawn.pop("ablations"))),
        "ours": ("Our own arm, which is not the paper's", _own_arm(results, judged, drawn.pop("own_arm"))),
        "published": (
            "Your run beside the published studies",
            "".join(_beside(published, judged) for published in published_beside(results)),
        ),
        "appendix": ("Appendix: more figures, and all the tables", _appendix(results, drawn, details)),
    }
    parts = {anchor: part for anchor, part in parts.items() if part[1]}
    contents = "".join(f'<li><a href="#{anchor}">{title}</a></li>' for anchor, (title, _) in parts.items())
    return "\n".join(
        [
            f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{TITLE}</title><style>{_STYLE}</style>',
            f"<h1>{TITLE}</h1>",
            markup.paragraph(f"A test of the paper CosmoCore: the study `{results.label}`."),
            markup.titled("The claim", answer.CLAIM),
            markup.titled("What we found", answer.in_full(results, judged)),
            headline,
            f"<nav><b>Contents</b><ol>{contents}</ol></nav>",
            *(
                f'<section id="{anchor}"><h2>{number}. {title}</h2>\n{text}</section>'
                for number, (anchor, (title, text)) in enumerate(parts.items(), 1)
            ),
            "</html>\n",
        ]
    )


def _tested(results: Results) -> str:
    source = "We had only the paper's abstract, so the models, the measures and the comparisons are our own choice."
    main_arms = set(results.runs["arm"]) - set(PARENT)
    return markup.paragraph(source) + markup.terms(WORDS["terms"]) + sections.what_was_run(results, main_arms)


def _parts(results: Results, figure: str) -> str:
    return figure and figure + markup.terms(words.arms(set(results.runs["arm"]) & set(PARENT)))


def _own_arm(results: Results, judged: pd.DataFrame, figure: str) -> str:
    if not figure:
        return ""
    ours = [arm for arm in results.questions.also_judged if arm in set(judged["arm"])]
    tables_of_ours = "".join(sections.verdicts(judged, arm) for arm in ours)
    return markup.terms(words.arms(ours)) + sections.questions(results, True) + figure + tables_of_ours


def _beside(published: Results, judged: pd.DataFrame) -> str:
    keys, shown = ["claim", "where", "tasks", "arm", "against", "paper"], ["ours", "95% interval", "n", "verdict"]
    sides = [
        claims.readable(table.query("verdict != 'not run'"))
        .reindex(columns=keys + shown, fill_value="new")
        .rename(columns={name: f"{side}: {name.replace('ours', 'effect')}" for name in shown})
        .astype(object)
        for side, table in (("yours", judged), ("published", claims.judge(published)))
    ]
    said = answer.in_full(published, claims.judge(published))
    said = (
        f"The published study, `{published.label}`, says: {said} Its figures compare with yours only at equal budgets."
    )
    return markup.paragraph(said) + _folded("Row by row", markup.table(sides[0].merge(sides[1], "outer", keys)))


def _appendix(results: Results, drawn: dict[str, str], details: dict[str, str]) -> str:
    folded = {f"Figure: {name.replace('_', ' ')}": figure for name, figure in drawn.items() if figure}
    more = {"Where the runs came from": _provenance(results), "Tasks left out of every score": results.left_out()}
    details = details | {caption: markup.table(table) for caption, table in more.items() if len(table)}
    folded |= {f"Table: {caption}": table for caption, table in details.items()}
    return "\n".join(_folded(title, body) for title, body in folded.items())


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{markup.text(title)}</summary>{body}</details>"


def _draw(name: str, results: Results, folder: Path) -> str:
    figure = FIGURES[name](results)
    if not figure.axes:  # these results have no runs for it
        return ""
    with atomic(folder / f"{name}.png") as draft:
        figure.savefig(draft, dpi=100)
    figure.set_layout_engine("none")  # laying it out is the slow part
    with atomic(folder / f"{name}.pdf") as draft:
        figure.savefig(draft, metadata={"CreationDate": None})
    small = io.BytesIO()  # with a palette, the report is less than half the size
    Image.open(folder / f"{name}.png").convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png")
    picture = base64.b64encode(small.getvalue()).decode()
    image = f'<img alt="{name.replace("_", " ")}" src="data:image/png;base64,{picture}">'
    caption = f"<figcaption>{markup.text(WORDS['figures'][name])}</figcaption>"
    return f"<figure>{image}{caption}</figure>{sections.what_to_see(name, results)}"


def _provenance(results: Results) -> pd.DataFrame:
    rows = [
        {"experiment": record.about.experiment, "model": record.settings.model or "tiny policy"}
        | record.provenance.model_dump(include={"data_source", "engine", "isolation", "commit"})
        | {"device": record.provenance.hardware["device"]}
        for record in results.records.values()
    ]
    return pd.DataFrame(rows).drop_duplicates()
