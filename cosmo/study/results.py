"""Reading a results folder into tables. Nothing here needs torch."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from cosmo.arms import ARMS, PARENT
from cosmo.errors import CosmoError
from cosmo.run.identity import FORMAT, read_run
from cosmo.store.files import read_json, shipped
from cosmo.store.records import read_records
from cosmo.study.profile import EXPERIMENTS

GROUP = ["experiment", "start", "variant"]  # runs that agree in these are compared
RUN_COLUMNS = [
    *("experiment", "start", "arm", "seed", "executions", "optimizer_steps", "hallucination_rate", "pass_at_1"),
    *("failed_repairs", "seconds", "variant", "fold", "start_hallucination_rate", "hallucination_area"),
    *("executions_to_halve", "failed_resamples", "pass_at_k", "entropy", "distinct_unsolved", "calibration_error"),
    *("dream_episodes", "pruned_episodes", "buffer_size", "zero_gradient_share", "replay_ratio", "replay_weight"),
    *("tagger_accuracy", "blind_tagger_accuracy", "trainer_seconds", "held_out_tasks", "left_out_tasks", "samples"),
    *("repairs", "isolation", "start_checksum", "run"),
]
TITLES = {"miniworld": "Mini-World", "humaneval": "HumanEval", "bigcodebench": "BigCodeBench"}
PUBLISHED = shipped("results/published")
_ORDER = ["untrained", *ARMS]


def place(experiment: str, start: str, variant: str) -> str:
    """A group of runs, in words."""
    return " ".join(filter(None, (TITLES[experiment], start * (experiment == "miniworld"), variant)))


def spark_path(out: Path) -> Path:
    return out / "spark.json"


def read_episodes(run: Path) -> pd.DataFrame:
    """A run's training episodes, with their tags, fates and replay counts."""
    return pd.DataFrame(record.fields for record in read_records(run / "episodes.jsonl.gz"))


def manifest_path(out: Path, experiment: str) -> Path:
    return out / "experiments" / f"{experiment}.json"


class Results:
    """The runs that the experiments' manifests name. Other folders under `runs` are from other settings."""

    def __init__(self, out: Path, experiments: Sequence[str] = EXPERIMENTS, checksum: str | None = None) -> None:
        self.out, self.profile = out, ""
        self.records: dict[str, dict[str, Any]] = {}  # by folder name
        self.not_run: dict[str, str] = {}  # the reason, by experiment
        self.unfinished: dict[str, str] = {}  # how many runs are made, by experiment
        for experiment in experiments:
            path = manifest_path(out, experiment)
            manifest = read_json(path) if path.exists() else None
            if not manifest or checksum not in (None, manifest["checksum"]):
                self.not_run[experiment] = "Its notebook has not been run to the end with this profile."
                continue
            if manifest["format"] > FORMAT:
                raise CosmoError(f"{path} has format {manifest['format']}, from a later release. Upgrade the kit.")
            self.profile = manifest["profile"]
            if "not_run" not in manifest and len(manifest["runs"]) < manifest["planned"]:
                self.unfinished[experiment] = f"{len(manifest['runs'])} of {manifest['planned']}"
            if not manifest["runs"]:
                self.not_run[experiment] = f"The runs under [{experiment}] have not been made yet."
            if "not_run" in manifest:
                self.not_run[experiment] = manifest["not_run"]
            for name, variant in manifest["runs"].items():
                self.records[name] = read_run(out / "runs" / name) | {"variant": variant}

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: runs.csv."""
        return pd.DataFrame([_row(name, record) for name, record in self.records.items()], columns=RUN_COLUMNS)

    @property
    def label(self) -> str:
        return f"{self.profile}, unfinished" if self.unfinished else self.profile

    def groups(self, ablations: bool = True) -> list[tuple[tuple[Any, ...], pd.DataFrame]]:
        runs = self.runs if ablations else self.runs[~self.runs["arm"].isin(list(PARENT))]
        return [
            (key, own.sort_values("arm", key=lambda arms: arms.map(_ORDER.index), kind="stable"))
            for key, own in runs.groupby(GROUP, sort=False)
        ]

    def points(self, runs: pd.DataFrame, series: str) -> pd.DataFrame:
        """These runs' `curve` or `trace`, end to end."""
        records = [self.records[name] for name in runs["run"]]
        return pd.DataFrame({"seed": r["settings"]["seed"], **point} for r in records for point in r[series])

    def has_episodes(self, name: str) -> bool:
        return self.records[name]["counts"]["executions"] and (self.out / "runs" / name / "episodes.jsonl.gz").exists()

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
        columns = {"runs": ("run", "size"), "tasks_per_run": ("held_out_tasks", "mean")}
        table = self.runs.groupby([*GROUP, "arm"], sort=False).agg(
            **columns, **{name: (name, "mean") for name in means}
        )
        table = table.reset_index()
        return table if table["variant"].any() else table.drop(columns="variant")

    def left_out(self) -> pd.DataFrame:
        reasons = {task: reason for record in self.records.values() for task, reason in record["left_out"].items()}
        return pd.DataFrame(reasons.items(), columns=["task_id", "reason"])


def _row(name: str, record: dict[str, Any]) -> dict[str, Any]:
    settings, curve, by_task = record["settings"], record["curve"], record["by_task"]
    rates, spent = ([point[key] for point in curve] for key in ("hallucination_rate", "executions"))
    exploring = [point["distinct_unsolved"] for point in curve[1:] if point["distinct_unsolved"] is not None]
    trace = record["trace"]
    means = {
        key: fmean(values)
        for key in ("replay_weight", "tagger_accuracy", "blind_tagger_accuracy")
        if (values := [point[key] for point in trace if key in point])
    }
    row = {**(trace[-1] if trace else {}), **means, **settings, **record["after"], **record["counts"]} | {
        "start_checksum": record["provenance"]["start_checksum"],
        "trainer_seconds": record["trainer_seconds"],
        "experiment": settings["benchmark"],
        "variant": record["variant"],
        "fold": None if settings["benchmark"] == "miniworld" else settings["fold"],
        "start_hallucination_rate": rates[0],
        "hallucination_area": np.trapezoid(rates, spent) / spent[-1] if spent[-1] else rates[0],
        "executions_to_halve": next(
            (n for n, rate in zip(spent, rates, strict=True) if n and rate <= rates[0] / 2), None
        ),
        "distinct_unsolved": fmean(exploring) if exploring else None,
        "repairs": len(by_task["failed_repairs"]),
        "left_out_tasks": len(record["left_out"]),
        "isolation": record["provenance"]["isolation"],
        "seconds": record["seconds"],
        "run": name,
    }
    row |= {
        key: fmean(by_task[key].values()) if by_task[key] else None for key in ("failed_repairs", "failed_resamples")
    }
    return {key: np.nan if value is None else value for key, value in row.items()}
