"""A run's name, which changes with anything that would change its results: its settings, its data and its code."""

import importlib.metadata
import json
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cosmo.arms import ARMS, find_arm
from cosmo.grading.grader import Grader
from cosmo.host.hub import folder_checksum, model_revision
from cosmo.host.machine import cores
from cosmo.run.record import About, Provenance, Settings
from cosmo.run.settings import Run
from cosmo.run.source import KIT, PACKAGE, checksum, fingerprint, own_files
from cosmo.store.files import digest
from cosmo.store.ratings import Rated, Ratings, by_key, read_rated
from cosmo.tasks.benchmark import AnyTask, Benchmark, Selection

_LIBRARIES = ("cosmocore-kit", "torch", "transformers", "trl", "peft", "pysail", "pyspark", "pyspark-client")
# These reach the results only through the checksums of what they name, or not at all.
_LOCATIONS = ("tasks", "task_ids", "ratings", "model", "python", "save_every", "activation_checkpointing")
_TRAINING_ONLY = (
    *("arm", "steps", "micro_batch", "learning_rate", "schedule", "eval_every", "repairs", "replay"),
    *("warmup_share", "whiten", "reward", "tagger", "learner", "grpo"),
)


@dataclass(frozen=True)
class Identity:
    run: Run
    benchmark: Benchmark
    selection: Selection
    held_out: Sequence[AnyTask]
    revision: str | None  # of the pretrained model
    processes: int
    rated: list[Rated]

    @classmethod
    def of(cls, run: Run, grader: Grader, processes: int = 1) -> "Identity":
        benchmark = Benchmark(run)
        rated = read_rated(run.ratings) if run.ratings else []
        revision = model_revision(run.model) if run.model else None
        selection = benchmark.select(run, grader)
        return cls(run, benchmark, selection, benchmark.held_out(run, selection), revision, processes, rated)

    @property
    def ratings(self) -> Ratings:
        return by_key(self.rated)

    @property
    def prompt_count(self) -> int:
        return self.programs_by(self.run.steps) // self.run.group_size

    def programs_by(self, step: int) -> int:
        return self.run.programs_by(step) * self.processes

    @cached_property
    def training(self) -> Sequence[AnyTask]:
        return self.benchmark.training(self.run, self.selection, self.prompt_count)

    @property
    def name(self) -> str:
        run = self.run
        fold = f"-fold{run.fold}" if self.benchmark.has_folds else ""
        more: list[object] = [[one.task_id, one.program, one.rating] for one in self.rated]
        if run.arm_name not in ("untrained", *ARMS):
            more.append(fingerprint(find_arm(run.arm)))
        return f"{self.benchmark.name}-{run.start}-{run.arm_name}-seed{run.seed}{fold}-{self._key(_LOCATIONS, more)}"

    @property
    def start_key(self) -> str:
        """Shared by the runs whose starting policy gives the same samples."""
        return self._key(_LOCATIONS + _TRAINING_ONLY, [self.prompt_count])

    def _key(self, ignored: tuple[str, ...], more: list[object]) -> str:
        run = self.run
        named = self.settings.model_dump() | {
            "benchmark": Path(run.benchmark).name,  # without the folder that a user's class was found in
            "weights": run.weights and folder_checksum(run.weights),
            "held_out": [task.task_id for task in self.held_out],
        }
        settings = {name: value for name, value in named.items() if name not in ignored}
        settings = json.loads(json.dumps(settings), parse_int=float)  # 5 and 5.0 are one setting
        code = [checksum(KIT), checksum(own_files([run.kind]))]
        tasks = [task.checksum for task in self.selection.tasks]
        return digest([code, settings, tasks, self.revision, self.processes, more])[:10]

    @property
    def settings(self) -> Settings:
        run = self.run
        paths = {name: str(value) for name, value in vars(run).items() if isinstance(value, Path)}
        plain = paths | {"arm": run.arm_name, "replay": vars(run.replay)}
        plain |= {"reward": str(run.reward), "tagger": str(run.tagger)}
        return Settings.model_validate(vars(run) | vars(run.compute) | plain)

    @property
    def about(self) -> About:
        dreams = self.run.arm != "untrained" and find_arm(self.run.arm).has_dream_queue
        return About(
            experiment=self.benchmark.name,
            setting=self.benchmark.setting(str(self.run.start), self.run.finish),
            has_folds=self.benchmark.has_folds,
            has_dream_queue=dreams,
        )

    def provenance(self, isolation: str, start_checksum: str) -> Provenance:
        return Provenance(
            commit=source_commit(),
            versions={"python": platform.python_version(), **library_versions()},
            model_revision=self.revision,
            data_source=self.benchmark.source,
            data_checksum=self.benchmark.checksum,
            engine=self.benchmark.engine or "python",
            isolation=isolation,
            hardware={
                "system": platform.system(),
                "machine": platform.machine(),
                "cores": cores(),
                "device": self.run.compute.device,
                "processes": self.processes,
            },
            start_checksum=start_checksum,
        )


def library_versions() -> dict[str, str]:
    """Of those that are installed. Where there are two copies, Python imports the first."""
    found = (next(iter(importlib.metadata.distributions(name=name)), None) for name in _LIBRARIES)
    return {package.name: package.version for package in found if package}


def source_commit(package: Path = PACKAGE) -> str | None:
    """It is `-dirty` if the package differs from the commit. New results, figures and docs do not count."""
    if not (package.parent / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=package, capture_output=True, text=True).stdout.strip()

    try:
        commit = git("describe", "--always", "--abbrev=12")
        changes = git("status", "--porcelain", "--", ".")
    except OSError:
        return None
    return f"{commit}-dirty" if commit and changes else commit or None
