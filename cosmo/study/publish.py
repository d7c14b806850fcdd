"""`make publish`: making the runs that the published study lacks, and keeping the small part of each."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cosmo.arms import PARENT
from cosmo.errors import require
from cosmo.grading.grader import Grader
from cosmo.run.metrics import NEW_RATES, PRACTISED_RATES
from cosmo.run.record import RECORD, Record, is_finished
from cosmo.run.settings import Run, Tasks
from cosmo.store.files import exclusive, read_json, write_json, write_text
from cosmo.store.records import read_records
from cosmo.study import headline, summary, tables
from cosmo.study.claims import main_rows
from cosmo.study.plan import Planned
from cosmo.study.profile import BENCHMARKS, Questions
from cosmo.study.results import Results, read_manifests
from cosmo.study.runner import Study, write_manifests
from cosmo.tasks.benchmark import Benchmark

KEPT_SEED = 0  # its Mini-World samples are kept and regraded, and its main arms' episodes kept for browsing


def published_folder(study: Study) -> Path:
    name = study.profile.name
    return Path("results", "published" if name == "controlled" else f"published-{name}")


def publish(study: Study, to: Path, benchmarks: Sequence[str], starts: Sequence[str], seeds: Sequence[int]) -> None:
    """Empty filters choose everything. The runs that share a start and a seed are published together or not at all.

    So a study can be finished on another machine, whose warm starts differ, without pairing unlike runs.
    """
    require(set(benchmarks) <= set(BENCHMARKS), f"the benchmarks are {', '.join(BENCHMARKS)}")
    study = _on_the_same_devices(study, to)
    blocks: dict[tuple[str, str | None, int], dict[str, Run]] = {}
    listed: dict[str, dict[str, Planned]] = {}
    for experiment, plans in study.profile.plans.items():
        if plans and (not benchmarks or plans[0].run.benchmark in benchmarks):
            for name, planned in study.named(experiment).items():
                run = planned.run
                listed.setdefault(experiment, {})[name] = planned
                if (not starts or run.start in starts) and (not seeds or run.seed in seeds):
                    blocks.setdefault((run.benchmark, run.start, run.seed), {})[name] = run
    stored = read_manifests(to)
    # Without its own runs' names in view, publishing would drop them from the study and mix two trainers' results.
    require(
        all(stored[name].runs.keys() <= listed[name].keys() for name in listed.keys() & stored.keys()),
        f"{to} holds runs that other code or settings made. To replace that study, delete the folder first.",
    )
    waiting = [blocks[key] for key in sorted(blocks, key=lambda key: key[2])]
    waiting = [block for block in waiting if not all(is_finished(to / "runs" / name) for name in block)]

    def keep_finished() -> None:
        for block in [block for block in waiting if all(is_finished(study.out / "runs" / name) for name in block)]:
            waiting.remove(block)
            for name, run in block.items():
                _keep(run, study.out / "runs" / name, to / "runs" / name, study.profile.questions)
        for experiment in study.profile.plans:
            if experiment in listed or experiment not in stored:
                kept = {
                    name: one for name, one in listed.get(experiment, {}).items() if is_finished(to / "runs" / name)
                }
                write_manifests(to, {experiment: study.manifest(experiment, kept)})

    with exclusive(study.out):
        keep_finished()
        study.make({name: run for block in waiting for name, run in block.items()}, "publishing", keep_finished)
        keep_finished()
    regrade(to)


def _on_the_same_devices(study: Study, to: Path) -> Study:
    """`auto` means what it meant for a seed's published runs, so a laptop can add to a study that a GPU began."""
    published = [Record.read(path.parent).settings for path in to.glob(f"runs/*/{RECORD}")]
    by_seed = {(settings.benchmark, settings.start, settings.seed): settings for settings in published}

    def placed(run: Run) -> Run:
        theirs = by_seed.get((run.benchmark, str(run.start), run.seed))
        left_open = [name for name in ("device", "dtype") if theirs and getattr(run, name) == "auto"]
        return replace(run, **{name: getattr(theirs, name) for name in left_open})

    plans = {name: [replace(one, run=placed(one.run)) for one in own] for name, own in study.profile.plans.items()}
    return Study(replace(study.profile, plans=plans), study.out)


def _keep(run: Run, source: Path, target: Path, asked: Questions) -> None:
    """None of the text of other people's benchmarks, and weights only where the study names them."""
    target.mkdir(parents=True, exist_ok=True)
    if run.kind.shareable and run.seed == KEPT_SEED:
        shutil.copy(source / "samples.jsonl.gz", target)
        if run.arm_name not in PARENT:
            shutil.copy(source / "episodes.jsonl.gz", target)
    record = Record.read(source)
    is_named = (record.about.setting, run.arm_name) in asked.kept_policies
    if is_named and run.seed == KEPT_SEED and asked.primary_learner in (None, run.learner):
        shutil.copytree(source / "model", target / "model", dirs_exist_ok=True)
    if not record.about.has_folds:  # such runs are paired by seed, and these would be most of the file
        scores = {*NEW_RATES, *PRACTISED_RATES, "pass_at_1", "practised_pass_at_1"}
        record.by_task = {key: own for key, own in record.by_task.items() if key.removeprefix("start_") not in scores}
    record.left_out = {task: reason.partition(":")[0] for task, reason in record.left_out.items()}
    write_text(target / RECORD, json.dumps(record.model_dump(), separators=(",", ":")) + "\n")


def regrade(out: Path) -> None:
    """Grade the kept samples again on Apache Spark, and store how often the engines agree."""
    path = out / "spark.json"
    agreement = read_json(path)["runs"] if path.exists() else {}
    todo = [file for file in sorted(out.glob("runs/*/samples.jsonl.gz")) if file.parent.name not in agreement]
    if not todo:
        return
    with Grader("spark") as grader:
        for file in todo:
            print(f"Grading {file.parent.name} on Apache Spark", flush=True)
            rows = [record.fields for record in read_records(file)]
            benchmark = Benchmark(Tasks(benchmark=Record.read(file.parent).settings.benchmark))
            tasks = [benchmark.get(row["task_id"]) for row in rows]
            verdicts = [graded.verdict for graded in grader.grade(tasks, [row["completion"] for row in rows])]
            pairs = list(zip(rows, verdicts, strict=True))
            agreement[file.parent.name] = {
                "samples": len(rows),
                "same_pass_or_fail": sum(row["passed"] == verdict.passed for row, verdict in pairs),
                "same_outcome": sum(row["outcome"] == verdict.outcome for row, verdict in pairs),
            }
            write_json(path, {"format": 1, "runs": agreement})


def readme_blocks(results: Results) -> dict[str, str]:
    """The README's computed passages, by the name of the comment that marks each."""
    rows = main_rows(results.claims).query("claim == 'hallucination'")
    rows = rows.assign(is_whole=rows["setting"] == "whole").sort_values(["is_whole", "tasks"], ascending=False)
    table = summary.verdict_table(rows).drop(columns="Claim").replace(" failing programs", "", regex=True)
    finding = headline.finding(results)
    context = headline.answer(results).removeprefix(finding).strip()
    return {"answer": f"**What we found.** {finding}\n\n{context}\n", "claims": tables.markdown(table)}


def update_readme(readme: Path, results: Results) -> None:
    if not readme.exists():
        return
    text = before = readme.read_text(encoding="utf-8")
    for name, block in readme_blocks(results).items():
        found = re.search(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", text, re.DOTALL)
        if found:
            text = text[: found.start()] + block + text[found.end() :]
    if text != before:
        write_text(readme, text)
