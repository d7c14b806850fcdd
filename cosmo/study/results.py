"""Reading a results folder into tables. Nothing here needs torch."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cosmo.arms import MAIN_ARMS, PARENT
from cosmo.errors import CosmoError
from cosmo.run.metrics import NEW_RATES, PRACTISED_RATES
from cosmo.run.record import FORMAT, Record
from cosmo.store.files import read_json, shipped
from cosmo.store.records import read_records
from cosmo.study.profile import EXPERIMENTS
from cosmo.study.questions import Questions, usual_questions
from cosmo.study.variants import label_unlike
from cosmo.tasks.benchmark import place

GROUP = ["experiment", "start", "variant", "setting"]  # runs that agree in these are compared
RUN_COLUMNS = [
    *("experiment", "start", "arm", "seed", "executions", "optimizer_steps", "hallucination_rate", "pass_at_1"),
    *("failed_repairs", "seconds", "variant", "fold", "start_hallucination_rate", "hallucination_area"),
    *("executions_to_halve", "failed_resamples", "pass_at_k", "entropy", "distinct_unsolved", "calibration_error"),
    *("dream_episodes", "pruned_episodes", "buffer_size", "zero_gradient_share", "replay_ratio", "replay_weight"),
    *("tagger_accuracy", "blind_tagger_accuracy", "trainer_seconds", "held_out_tasks", "left_out_tasks", "samples"),
    *("repairs", "isolation", "start_checksum", "run"),
    *(
        "setting",
        "practised_rate",
        "failed_wrong_feedback",
        "visits_to_fix",
        "repeated_failures",
        "start_practised_rate",
    ),
    *("broken_rate", "invented_rate", "practised_broken_rate", "practised_invented_rate"),
    *("whole_pass_at_1", "start_whole_pass_at_1"),
]
PUBLISHED = shipped("results/published")  # the study `standard`
CONTROLLED = shipped("results/published-controlled")


class Manifest(BaseModel):
    """Which runs belong to an experiment."""

    format: int = FORMAT
    profile: str
    checksum: str  # of the profile
    planned: int
    runs: dict[str, str]  # each finished run's variant, by the name of its folder
    not_run: str = ""  # the reason
    questions: Questions | None = None  # where the study has its own

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = read_json(path)
            if stored["format"] > FORMAT:
                raise CosmoError(f"{path} has format {stored['format']}, from a later release. Upgrade the kit.")
            return cls.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise CosmoError(f"{path} is damaged. `make reproduce` writes it again, and keeps the runs.") from None


def spark_path(out: Path) -> Path:
    return out / "spark.json"


def read_episodes(run: Path) -> pd.DataFrame:
    """A run's training episodes, with their tags, fates and replay counts."""
    path = run / "episodes.jsonl.gz"
    episodes = pd.DataFrame(record.fields for record in read_records(path))
    if episodes.empty:
        raise CosmoError(f"{path}: holds no episodes")
    return episodes


def manifest_path(out: Path, experiment: str) -> Path:
    return out / "experiments" / f"{experiment}.json"


class Results:
    """The runs that the experiments' manifests name. Other folders under `runs` are from other settings."""

    def __init__(self, out: Path, experiments: Sequence[str] = (), checksum: str | None = None) -> None:
        self.out, self.profile, self.questions = out, "", usual_questions()
        self.records: dict[str, Record] = {}  # by folder name
        self.variants: dict[str, str] = {}  # by folder name
        self.not_run: dict[str, str] = {}  # the reason, by experiment
        self.unfinished: dict[str, str] = {}  # how many runs are made, by experiment
        stored = [path.stem for path in sorted(out.glob("experiments/[!.]*.json"))]
        for experiment in experiments or dict.fromkeys([*EXPERIMENTS, *stored]):
            path = manifest_path(out, experiment)
            manifest = Manifest.read(path) if path.exists() else None
            if manifest and checksum in (None, manifest.checksum):
                self._add(experiment, manifest)
            else:
                self.not_run[experiment] = "Its notebook has not been run to the end with this profile."

    def _add(self, experiment: str, manifest: Manifest) -> None:
        self.profile, self.questions = manifest.profile, manifest.questions or self.questions
        if not manifest.not_run and len(manifest.runs) < manifest.planned:
            self.unfinished[experiment] = f"{len(manifest.runs)} of {manifest.planned}"
        if not manifest.runs:
            self.not_run[experiment] = manifest.not_run or f"The runs under [{experiment}] have not been made yet."
        self.variants |= manifest.runs
        self.records |= {name: Record.read(self.out / "runs" / name) for name in manifest.runs}

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: runs.csv."""
        variants = label_unlike(self.records, self.variants)
        rows = [_row(record) | {"run": name, "variant": variants[name]} for name, record in self.records.items()]
        return pd.DataFrame(rows, columns=RUN_COLUMNS)

    @property
    def exists(self) -> bool:
        """Whether any experiment has got to its end, even if only to find that it could not run."""
        return bool(self.profile)

    @property
    def label(self) -> str:
        return f"{self.profile}, unfinished" if self.unfinished else self.profile

    def groups(self, ablations: bool = True) -> list[tuple[tuple[Any, ...], pd.DataFrame]]:
        runs = self.runs if ablations else self.runs[~self.runs["arm"].isin(list(PARENT))]
        order = list(dict.fromkeys(["untrained", *MAIN_ARMS, *PARENT, *runs["arm"]]))  # a user's arms come last
        return [
            (key, own.sort_values("arm", key=lambda arms: arms.map(order.index), kind="stable"))
            for key, own in runs.groupby(GROUP, sort=False)
        ]

    def points(self, runs: pd.DataFrame, series: str) -> pd.DataFrame:
        """These runs' `curve`, `practised`, `visits` or `trace`, end to end."""
        records = [self.records[name] for name in runs["run"]]
        return pd.DataFrame({"seed": record.settings.seed, **point} for record in records for point in record[series])

    def has_episodes(self, name: str) -> bool:
        return self.records[name].counts.executions > 0 and (self.out / "runs" / name / "episodes.jsonl.gz").exists()

    def spark(self) -> pd.DataFrame:
        """The two engines' agreement, where `cosmo publish` has measured it."""
        counts = read_json(spark_path(self.out))["runs"] if spark_path(self.out).exists() else {}
        return pd.DataFrame(
            {"where": place(*key), "arm": arm, **counts[name]}
            for key, runs in self.groups()
            for arm, name in zip(runs["arm"], runs["run"], strict=True)
            if name in counts
        )

    def summary(self) -> pd.DataFrame:
        """Each arm's means over its runs."""
        means = ["start_hallucination_rate", "hallucination_rate", "pass_at_1", "failed_repairs", "failed_resamples"]
        means += [name for name in ("practised_rate", "visits_to_fix") if self.runs[name].notna().any()]
        columns = {"runs": ("run", "size"), "tasks_per_run": ("held_out_tasks", "mean")}
        table = self.runs.groupby([*GROUP, "arm"], sort=False).agg(
            **columns, **{name: (name, "mean") for name in means}
        )
        table = table.reset_index().rename_axis(columns="pass_at_1 is greedy, the rest sampled")
        return table if table["variant"].any() else table.drop(columns="variant")

    def left_out(self) -> pd.DataFrame:
        reasons = {task: reason for record in self.records.values() for task, reason in record.left_out.items()}
        return pd.DataFrame(reasons.items(), columns=["task_id", "reason"])


def published_beside(results: Results) -> list[Results]:
    """The published studies that a user's own results are compared with. One of those is compared with none."""
    folders = [PUBLISHED.resolve(), CONTROLLED.resolve()]
    return [] if results.out.resolve() in folders else [study for study in map(Results, folders) if study.records]


def _row(record: Record) -> dict[str, Any]:
    rates, spent = [point.hallucination_rate for point in record.curve], [point.executions for point in record.curve]
    halved = [executions for executions, rate in zip(spent, rates, strict=True) if executions and rate <= rates[0] / 2]
    row: dict[str, Any] = dict(record.trace[-1]) if record.trace else {}
    for key in ("replay_weight", "tagger_accuracy", "blind_tagger_accuracy"):
        row[key] = _mean(point.get(key) for point in record.trace)
    row |= {key: _mean(values.values()) for key, values in record.by_task.items()}
    # Not from `by_task`, where format 1 lacks these and a published run may.
    for point, columns in zip([record.after, *record.practised[-1:]], (NEW_RATES, PRACTISED_RATES), strict=False):
        row |= {key: sum(point.outcomes[name] for name in sorted(counted)) for key, counted in columns.items()}
    row |= dict(record.settings) | dict(record.after) | dict(record.counts)
    row |= {
        "experiment": record.about.experiment,
        "setting": record.about.setting,
        "start_practised_rate": record.practised[0].hallucination_rate if record.practised else None,
        "fold": record.settings.fold if record.about.has_folds else None,
        "start_hallucination_rate": rates[0],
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
