"""Reading a results folder as data frames. Nothing here needs torch."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cosmo.arms import ARMS, MAIN_ARMS, PARENT
from cosmo.errors import CosmoError, require
from cosmo.run.metrics import NEW_RATES, PRACTISED_RATES, REPAIR_TRIES
from cosmo.run.record import FORMAT, Record
from cosmo.store.files import read_json, shipped
from cosmo.store.records import read_records
from cosmo.study import words
from cosmo.study.claims import judge
from cosmo.study.comparisons import GROUP, Group, compare, readings
from cosmo.study.profile import CHANGED, EXPERIMENTS, Question, Questions
from cosmo.study.variants import label_unlike

PUBLISHED = shipped("results/published")
RUN_COLUMNS = [
    *("experiment", "start", "arm", "seed", "executions", "optimizer_steps", "hallucination_rate", "pass_at_1"),
    *("failed_repairs", "seconds", "variant", "fold", "start_hallucination_rate", "hallucination_area"),
    *("executions_to_halve", "failed_resamples", "pass_at_k", "entropy", "distinct_unsolved", "calibration_error"),
    *("dream_episodes", "pruned_episodes", "buffer_size", "zero_gradient_share", "replay_ratio", "replay_weight"),
    *("tagger_accuracy", "blind_tagger_accuracy", "trainer_seconds", "held_out_tasks", "left_out_tasks", "samples"),
    *("repairs", "isolation", "start_checksum", "run", "setting", "practised_rate", "failed_wrong_feedback"),
    *("visits_to_fix", "repeated_failures", "start_practised_rate", "broken_rate", "invented_rate"),
    *("practised_broken_rate", "practised_invented_rate", "whole_pass_at_1", "start_whole_pass_at_1"),
    *("start_pass_at_1", "learner", "model", "queued_share", "dream_weight_share"),
    *("practised_pass_at_1", "start_practised_pass_at_1", "training_tasks", "solved_tasks", "where"),
]
# Stored folders may hold runs of `cosmocore-plus`, which the kit no longer has. These keep their tables whole.
_PLUS = "cosmocore-plus"
_PLUS_ABLATIONS = [f"plus-no-{part}" for part in ("ageing", "pairing", "branching", "repairs", "retention")]
_PARENT = PARENT | dict.fromkeys([*_PLUS_ABLATIONS, "uniform-nonzero-plus", "success-plus"], _PLUS)
_ASKED_OF_PLUS = Questions(
    also_judged=[_PLUS],
    questions={
        "affect": Question(pairs=[("cosmocore", "uniform-nonzero"), ("cosmocore", "shuffled-tags")]),
        "target": Question(pairs=[(_PLUS, "uniform"), (_PLUS, "success"), (_PLUS, "uniform-nonzero")]),
        "replay": Question(pairs=[("uniform", "grpo")]),
    },
)


class Manifest(BaseModel):
    """Which runs belong to an experiment."""

    format: int = FORMAT
    profile: str
    checksum: str  # of the profile
    planned: int
    runs: dict[str, str]  # each finished run's variant, by the name of its folder
    not_run: str = ""  # the reason
    questions: Questions = _ASKED_OF_PLUS  # only a folder from the days of that arm names none


def read_manifests(out: Path) -> dict[str, Manifest]:
    """By experiment, with the paper's first."""
    found = {}
    for path in sorted(out.glob("experiments/[!.]*.json")):
        try:
            stored = read_json(path)
            if stored["format"] > FORMAT:
                raise CosmoError(f"{path} has format {stored['format']}, from a later release. Upgrade the kit.")
            found[path.stem] = Manifest.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise CosmoError(f"{path} is damaged. `make reproduce` writes it again, and keeps the runs.") from None
    return {name: found[name] for name in (*EXPERIMENTS, *found) if name in found}


def read_episodes(run: Path) -> pd.DataFrame:
    """A run's training episodes, with their tags, fates and replay counts."""
    path = run / "episodes.jsonl.gz"
    episodes = pd.DataFrame(record.fields for record in read_records(path))
    if episodes.empty:
        raise CosmoError(f"{path}: holds no episodes")
    return episodes


def project() -> Path:
    """The working directory, or the one above it for a notebook opened in `notebooks/`."""
    return Path("..") if Path.cwd().name == "notebooks" else Path()


def figures_of(out: Path, profile: str) -> Path:
    """paper_figures/<name> for the study in results/<name>. Any other folder holds its own figures."""
    folder = out.resolve()
    if folder == PUBLISHED.resolve():  # which may lie inside the installed package
        return project() / "paper_figures"
    if folder.parent.name != "results" or profile == CHANGED:
        return out / "figures"
    return folder.parents[1] / "paper_figures" / ("" if folder.name == "published" else folder.name)


class Results:
    """The runs of a results folder, or of some of its experiments. In every frame, `where` names the setting in words.

    Other folders under `runs` are from other settings, and are left out.
    """

    def __init__(self, out: str | Path, *experiments: str, manifests: dict[str, Manifest] | None = None) -> None:
        self.out = Path(out).expanduser()
        if manifests is None:
            manifests = read_manifests(self.out)
            require(manifests, f"{self.out} holds no results. Run `make reproduce` first, or name their folder.")
        self.profile = next((one.profile for one in manifests.values()), "")
        self.questions = next((one.questions for one in manifests.values()), Questions())
        self.figures = figures_of(self.out, self.profile)
        chosen = {name: one for name, one in manifests.items() if name in experiments or not experiments}
        self.variants = {run: variant for one in chosen.values() for run, variant in one.runs.items()}
        self.records = {run: Record.read(self.out / "runs" / run) for run in self.variants}
        self.not_run = {  # the reason, by experiment
            name: (chosen[name].not_run if name in chosen else "") or "Its runs have not been made with this profile."
            for name in experiments or (*EXPERIMENTS, *chosen)
            if name not in chosen or not chosen[name].runs
        }
        self.unfinished = any(len(one.runs) < one.planned and not one.not_run for one in chosen.values())

    @property
    def label(self) -> str:
        return f"{self.profile}, unfinished" if self.unfinished else self.profile

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run."""
        variants = label_unlike(self.records, self.variants)
        rows = [_row(record, variants[name]) | {"run": name} for name, record in self.records.items()]
        return pd.DataFrame(rows, columns=RUN_COLUMNS)

    @property
    def arms(self) -> list[str]:
        return list(self.runs["arm"].unique())

    @cached_property
    def groups(self) -> list[Group]:
        return [Group(runs, self.records) for _, runs in self.runs.groupby(GROUP, sort=False)]

    @cached_property
    def claims(self) -> pd.DataFrame:
        """Each of the paper's claims, with its verdict."""
        return judge(self.groups, self.questions.also_judged, self.not_run)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The study's own questions; then each ablation against its parent, and a user's arm against every other."""
        asked = [(name, one.pairs, one.practised) for name, one in self.questions.questions.items()]
        own = [arm for arm in self.arms if arm not in ("untrained", _PLUS, *ARMS, *_PARENT)]
        rivals = [(arm, rival) for place, arm in enumerate(own) for rival in (*MAIN_ARMS, _PLUS, *own[:place])]
        ablations = [*_PARENT.items(), ("lucid-no-tags", "lucid")]
        return compare(self.groups, [*asked, ("ablation", ablations, False), ("own arm", rivals, False)])

    def against(self, baseline: str) -> pd.DataFrame:
        """Each other arm's relative improvement on this one, as a fraction, with its 95% interval."""
        require(baseline in self.arms, f"{baseline!r} was not run: choose one of {', '.join(self.arms)}")
        pairs = [(arm, baseline) for arm in self.arms if arm != baseline]
        table = compare(self.groups, [("", pairs, True)])
        return table.assign(measure=table["metric"]).drop(columns="question")

    @cached_property
    def readings(self) -> pd.DataFrame:
        """Of the ablations only two are readings of the paper, since its abstract may mean them."""
        own = [arm for arm in self.arms if arm not in _PARENT]
        arms = dict.fromkeys([*MAIN_ARMS, "five-times", "valence-only", *own])
        return readings(self.groups, [arm for arm in arms if arm != "untrained"])

    def series(self, name: Literal["curve", "practised", "visits", "trace"]) -> pd.DataFrame:
        """A row for each run and point: of its scores on new or on practised tasks, its visits, or its buffer."""
        points = [
            {"run": run, **dict(point)} for run, record in self.records.items() for point in getattr(record, name)
        ]
        table = pd.DataFrame(points) if points else pd.DataFrame(columns=["run"])
        return self.runs[["where", "arm", "seed", "run"]].merge(table, on="run")

    @cached_property
    def points(self) -> pd.DataFrame:
        """The learning curves: a row for each run, kind of task, and time that it was scored."""
        kinds = {"practised": self.series("practised"), "new": self.series("curve")}
        scored = [
            points.assign(tasks=tasks).dropna(axis=1, how="all") for tasks, points in kinds.items() if len(points)
        ]
        return pd.concat(scored, ignore_index=True) if scored else pd.DataFrame()

    @cached_property
    def repairs(self) -> pd.DataFrame:
        """For each run, measure of repair and try, the share of its failing programs that are fixed by then."""
        rows = [
            (run, measure, number, fmean(failed < number for failed in record.by_task[measure].values()))
            for measure in ("failed_repairs", "failed_resamples", "failed_wrong_feedback")
            for run, record in self.records.items()
            if record.by_task.get(measure)
            for number in range(1, REPAIR_TRIES + 1)
        ]
        table = pd.DataFrame(rows, columns=["run", "measure", "try", "fixed"])
        return self.runs[["where", "arm", "seed", "run"]].merge(table, on="run")

    def left_out(self) -> pd.DataFrame:
        reasons = {task: reason for record in self.records.values() for task, reason in record.left_out.items()}
        return pd.DataFrame(reasons.items(), columns=["task_id", "reason"])


def _row(record: Record, variant: str) -> dict[str, Any]:
    rates, spent = [point.hallucination_rate for point in record.curve], [point.executions for point in record.curve]
    halved = [executions for executions, rate in zip(spent, rates, strict=True) if executions and rate <= rates[0] / 2]
    row: dict[str, Any] = dict(record.trace[-1]) if record.trace else {}
    for key in ("replay_weight", "tagger_accuracy", "blind_tagger_accuracy"):
        row[key] = _mean(point.get(key) for point in record.trace)
    row |= {key: _mean(values.values()) for key, values in record.by_task.items()}
    # Not from `by_task`, where format 1 lacks these and a published run may.
    for point, columns in zip([record.after, *record.practised[-1:]], (NEW_RATES, PRACTISED_RATES), strict=False):
        row |= {key: sum(point.outcomes[name] for name in sorted(counted)) for key, counted in columns.items()}
    if record.practised:
        first, last = record.practised[0], record.practised[-1]
        row |= {"start_practised_rate": first.hallucination_rate, "start_practised_pass_at_1": first.pass_at_1}
        row["practised_pass_at_1"] = last.pass_at_1
    row |= dict(record.settings) | dict(record.after) | dict(record.counts)
    row |= {
        "experiment": record.about.experiment,
        "setting": record.about.setting,
        "variant": variant,
        "where": words.setting(record.about.experiment, record.settings.start, variant, record.about.setting),
        "model": record.settings.model or "",
        "fold": record.settings.fold if record.about.has_folds else None,
        "start_hallucination_rate": rates[0],
        "start_pass_at_1": record.before.pass_at_1,
        "hallucination_area": np.trapezoid(rates, spent) / spent[-1] if spent[-1] else rates[0],
        "executions_to_halve": min(halved, default=None),
        "distinct_unsolved": _mean(point.distinct_unsolved for point in record.curve[1:]),
        "repairs": len(record.by_task["failed_repairs"]),
        "left_out_tasks": len(record.left_out),
        "isolation": record.provenance.isolation,
        "start_checksum": record.provenance.start_checksum,
        "seconds": record.seconds,
        "trainer_seconds": record.trainer_seconds,
    }
    return {key: np.nan if value is None else value for key, value in row.items()}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
