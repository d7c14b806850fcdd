"""A run's folder: its name, which changes with anything that would change its results, and its record."""

import importlib.metadata
import platform
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.host.hub import model_revision
from cosmo.host.machine import cores
from cosmo.run.settings import REVISION, Run
from cosmo.store.files import digest, read_json
from cosmo.store.ratings import Ratings, read_ratings
from cosmo.tasks.benchmark import Benchmark, Selection

FORMAT = 1
RECORD = "run.json"  # written last: a run is finished if and only if it has one
_LIBRARIES = ("cosmocore-kit", "torch", "transformers", "trl", "peft", "pysail", "pyspark")
# These fields reach the results only through the checksums of what they name, or not at all.
_LOCATIONS = ("tasks", "ratings", "model", "python", "save_every")
_TRAINING_ONLY = ("arm", "steps", "micro_batch", "learning_rate", "schedule", "eval_every", "repairs", "replay")


@dataclass(frozen=True)
class Identity:
    run: Run
    benchmark: Benchmark
    selection: Selection
    revision: str | None  # of the pretrained model
    processes: int
    ratings: Ratings

    @classmethod
    def of(cls, run: Run, grader: Grader, processes: int = 1) -> "Identity":
        benchmark, ratings = Benchmark(run), read_ratings(run.ratings) if run.ratings else {}
        revision = model_revision(run.model) if run.model else None
        identity = cls(run, benchmark, benchmark.select(run, grader), revision, processes, ratings)
        benchmark.held_out(run, identity.selection)
        return identity

    @property
    def name(self) -> str:
        run = self.run
        fold = "" if self.benchmark.generated else f"-fold{run.fold}"
        tasks = "own" if run.tasks else run.benchmark
        return (
            f"{tasks}-{run.start}-{run.arm}-seed{run.seed}{fold}-{self._key(_LOCATIONS, *sorted(self.ratings.items()))}"
        )

    @property
    def start_key(self) -> str:
        """Shared by the runs whose starting policy gives the same samples."""
        return self._key(_LOCATIONS + _TRAINING_ONLY, self.run.steps)

    def _key(self, ignored: tuple[str, ...], *more: Any) -> str:
        settings = {
            name: value for name, value in asdict(self.run).items() if name not in (*ignored, "device", "dtype")
        }
        tasks = [task.checksum for task in self.selection.tasks]
        return digest([REVISION, settings, tasks, self.revision, self.processes, more])[:10]

    def provenance(self, isolation: str, device: str) -> dict[str, Any]:
        return {
            "commit": source_commit(),
            "versions": {"python": platform.python_version()}
            | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "model_revision": self.revision,
            "data_source": self.benchmark.source,
            "data_checksum": self.benchmark.checksum,
            "engine": self.run.engine if self.benchmark.generated else "python",
            "isolation": isolation,
            "hardware": {
                "system": platform.system(),
                "machine": platform.machine(),
                "cores": cores(),
                "device": device,
                "processes": self.processes,
            },
        }


def source_commit(package: Path = Path(__file__).parents[1]) -> str | None:
    """It is `-dirty` if the package differs from the commit. New results, figures and docs do not count."""
    if not (package.parent / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=package, capture_output=True, text=True).stdout.strip()

    try:
        commit = git("describe", "--always", "--abbrev=12")
        return commit + "-dirty" * bool(git("status", "--porcelain", "--", ".")) if commit else None
    except OSError:
        return None


def is_finished(folder: Path) -> bool:
    return (folder / RECORD).exists()


def read_run(folder: Path) -> dict[str, Any]:
    try:
        record = read_json(folder / RECORD)
    except (OSError, ValueError) as error:
        raise CosmoError(f"{folder} holds no readable run ({error}). Delete that folder to run it again.") from None
    if record["format"] > FORMAT:
        raise CosmoError(f"{folder} has format {record['format']}, from a later release. Upgrade the kit.")
    return record


def before_and_after(record: dict[str, Any]) -> str:
    before, after, counts = record["before"], record["after"], record["counts"]
    lines = [f"On {counts['held_out_tasks']} held-out tasks, with {record['settings']['samples']} samples each:"]
    lines.append(f"  {'':<20}{'before':>8}{'after':>8}")
    lines += [
        f"  {name:<20}{before[name]:>8.3f}{after[name]:>8.3f}"
        for name in ("hallucination_rate", "pass_at_1", "pass_at_k")
    ]
    return "\n".join(lines)
