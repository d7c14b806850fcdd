"""`make reproduce` and `make figures`: papermill over the notebooks, which make the runs, tables and figures."""

import html
import shutil
import tempfile
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from cosmo.store.files import exclusive, write_text
from cosmo.study import headline, summary
from cosmo.study.notebooks import LIVE, NOTEBOOKS, Job, execute
from cosmo.study.profile import EXPERIMENTS, built_in, name_of, own_questions, profile_path
from cosmo.study.publish import update_readme
from cosmo.study.results import PUBLISHED, Results, figures_of, project, read_manifests
from cosmo.study.runner import Study, write_manifests

#: Those that begin with a warm-up alternate with those that do not, so that some run can always use the cores.
_ORDER = ("humaneval", "miniworld", "bigcodebench", "ablations")
_STYLE = """body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; margin-top: 3rem } img { max-width: 100% } .anchor-link { display: none }
table { border-collapse: collapse; font-size: 14px; margin: 1rem 0; display: block; overflow-x: auto }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #ddd }"""


def reproduce(profile: str, out: Path | None) -> str:
    study = Study(profile, out)
    study.check()
    parameters = {"profile": profile if profile in built_in() else str(profile_path(profile)), "out": str(study.out)}
    names = [*_ORDER, *(name for name in study.profile.plans if name not in EXPERIMENTS)]
    with exclusive(study.out):
        put_aside = _put_aside(study, names)
        done = dict(zip(names, execute([_job(name, study.out, parameters) for name in names]), strict=True))
        (report,) = execute([_job("report", study.out, parameters)])
        _write_page([report, *(done[name] for name in study.profile.plans)], study.out)
        for kept, place in put_aside.items():
            if place.exists():
                kept.unlink()
        if not any((study.out / "previous").iterdir()):
            (study.out / "previous").rmdir()
    return _closing_words(Results(study.out))


def redraw(profile: str | None, out: Path | None) -> str:
    """With neither named: the published study, and the default profile's results if there are any."""
    if not (profile or out):
        found = [folder for folder in (Path("results/published"), Path("results/quick")) if folder.exists()]
        return "\n".join(redraw(None, folder) for folder in found or [Path("results/quick")])
    out = out or project() / "results" / name_of(profile_path(str(profile)))
    questions = own_questions(profile_path(profile)) if profile else None
    results, manifests = Results(out), read_manifests(out)
    names = ["report", *(name for name, manifest in manifests.items() if manifest.runs)]
    scratch = Path(tempfile.mkdtemp())  # it stays if a notebook fails, to show where
    with exclusive(out):
        if questions and questions != results.questions:  # they have been edited since
            asked = {"questions": questions}
            write_manifests(out, {name: one.model_copy(update=asked) for name, one in manifests.items()})
        _write_page(execute([_job(name, scratch, {"published": str(out)}, live=False) for name in names]), out)
        if out.resolve().parts[-2:] == ("results", "published"):
            update_readme(out.resolve().parents[1] / "README.md", results)
    shutil.rmtree(scratch)
    return _closing_words(Results(out))


def _job(name: str, folder: Path, parameters: dict[str, str], live: bool = True) -> Job:
    if name in (*EXPERIMENTS, "report"):
        return Job(NOTEBOOKS / f"{name}.ipynb", folder / f"{name}.ipynb", parameters, live)
    return Job(NOTEBOOKS / "own_benchmark.ipynb", folder / f"{name}.ipynb", parameters | {"benchmark": name}, live)


def _put_aside(study: Study, notebooks: list[str]) -> dict[Path, Path]:
    """What sums up an earlier study moves to `previous`, so that a failure neither loses it nor leaves it looking new.

    Returns where each file was, by where it is now.
    """
    out, figures = study.out, figures_of(study.out, study.profile.name)
    files = [out / f"{name}.csv" for name in ("runs", "claims", "comparisons", "readings")]
    files += [out / "report.html", *(out / f"{name}.ipynb" for name in ("report", *notebooks))]
    files += out.glob("experiments/*.json")
    for kind, twin in {".pdf": ".png", ".tex": ".md"}.items():  # the notebooks save each in two forms
        files += [form for path in figures.glob(f"*{kind}") for form in (path, path.with_suffix(twin))]
    (out / "previous").mkdir(exist_ok=True)
    places = {out / "previous" / path.name: path for path in files}
    for kept, path in places.items():
        if path.exists():
            shutil.move(path, kept)
    return {kept: path for kept, path in places.items() if kept.exists()}


def _write_page(notebooks: list[NotebookNode], out: Path) -> None:
    """report.html: what the notebooks show, without their code."""
    from nbconvert import HTMLExporter

    cells = [cell for notebook in notebooks for cell in notebook.cells if LIVE not in cell.metadata.get("tags", ())]
    for number, cell in enumerate(cells):
        cell.id = str(number)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    body, _ = exporter.from_notebook_node(nbformat.v4.new_notebook(cells=cells))
    title = html.escape(cells[0].source.partition("\n")[0].lstrip("# "))
    head = f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    write_text(out / "report.html", f"{head}\n{body}\n</html>\n")


def _closing_words(results: Results) -> str:
    parts: list[summary.Part] = [f"The paper's claims, on the study {results.label}. Above zero is better:"]
    parts += summary.claims_as_text(results, results.claims)
    if results.out.resolve() != PUBLISHED.resolve():
        published = Results(PUBLISHED)
        parts += [
            f"Your runs: {headline.answer(results)}",
            f"The published study: {headline.finding(published)}",
            summary.differences(results, published),
        ]
    else:
        parts.append(headline.answer(results))
    parts.append(f"Open {results.out / 'report.html'} for all the tables and figures, which are in {results.figures}.")
    return "\n" + summary.as_text(*parts)
