"""`make reproduce` and `make figures`."""

import shutil
import textwrap
from pathlib import Path

from cosmo.errors import CosmoError
from cosmo.store.files import exclusive
from cosmo.study import claims
from cosmo.study.experiments import Study
from cosmo.study.notebooks import NOTEBOOKS, execute
from cosmo.study.profile import EXPERIMENTS, built_in, profile_path
from cosmo.study.publish import update_readme
from cosmo.study.report import outputs, write_report
from cosmo.study.results import Results, manifest_path
from cosmo.study.summary import summary


def reproduce(profile: str, out: Path | None) -> str:
    study = Study(profile, out)
    parameters = {"profile": profile if profile in built_in() else str(profile_path(profile)), "out": str(study.out)}
    names = (*study.profile.plans, "report")
    study.check()
    with exclusive(study.out):
        # What sums up an earlier study is put aside, so that a failure neither loses it nor leaves it looking new.
        previous = study.out / "previous"
        previous.mkdir(exist_ok=True)
        stale = outputs(study.out, study.figures) + [study.out / f"{name}.ipynb" for name in names]
        for old in [*stale, *study.out.glob("experiments/*.json")]:
            if old.exists():
                shutil.move(old, previous / old.name)
        study.make_all()  # the notebooks then find their runs finished
        for name in names:
            if name in (*EXPERIMENTS, "report"):
                execute(NOTEBOOKS / f"{name}.ipynb", study.out / f"{name}.ipynb", parameters)
            else:
                execute(
                    NOTEBOOKS / "own_benchmark.ipynb", study.out / f"{name}.ipynb", parameters | {"experiment": name}
                )
        shutil.rmtree(previous)
        return _closing_words(study, study.results())


def redraw(profile: str | None, out: Path | None) -> str:
    """With neither named: the published studies, and the default profile's results if there are any."""
    if not (profile or out):
        usual = {"published": "standard", "published-controlled": "controlled", "quick": "quick"}
        found = [name for name in usual if Path("results", name).exists()] or ["quick"]
        return "\n".join(redraw(usual[name], Path("results", name)) for name in found)
    study = Study(profile or "quick", out)
    if not any(manifest_path(study.out, name).exists() for name in EXPERIMENTS):
        raise CosmoError(f"{study.out} holds no results. Run `make reproduce` first, or name their folder with OUT.")
    with exclusive(study.out):
        results = Results(study.out)
        results.questions = study.profile.questions or results.questions  # they may have been edited since
        write_report(results, study.figures)
        out = study.out.resolve()
        if out.parent.name == "results" and out.name.startswith("published"):
            update_readme(out.parents[1] / "README.md", results)
    return _closing_words(study, results)


def _closing_words(study: Study, results: Results) -> str:
    judged = claims.judge(results)
    paragraphs = [textwrap.fill(text, 118, subsequent_indent="  ") for text in summary(results, judged)]
    paragraphs.append(f"Open {study.out / 'report.html'} for all the tables and figures.")
    paragraphs.append(f"The figures are also in {study.figures}.")
    table = f"The paper's claims, on the profile {results.label}:\n\n{claims.as_text(judged)}"
    return "\n".join(["", table, "", *paragraphs])
