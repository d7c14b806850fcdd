"""A run's name, which changes with anything that would change its results, and with nothing else."""

import importlib.metadata
import inspect
import io
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from cosmo.arms import ARMS, Arm, find_arm
from cosmo.grading.grader import Grader
from cosmo.host.hub import folder_checksum, model_revision
from cosmo.host.machine import cores
from cosmo.model.settings import Compute
from cosmo.run.record import About, Provenance, Settings
from cosmo.run.settings import REVISION, Run
from cosmo.store.files import digest
from cosmo.store.ratings import Rated, Ratings, by_key, read_rated
from cosmo.tasks.benchmark import AnyTask, Benchmark, Selection

_LIBRARIES = ("cosmocore-kit", "torch", "transformers", "trl", "peft", "pysail", "pyspark", "pyspark-client")
#: The settings of release 0.1, which are in every name. Never add to them: any other setting is in a name only while
#: it differs from its default, so a new one renames no run. Its default must therefore give the results of old.
_ALWAYS = """benchmark subset engine start prompt prompt_style max_new_tokens task_count shortest split max_level
samples seed own_start lora_rank arm steps prompts_per_step group_size micro_batch learning_rate schedule repair_share
fold eval_every repairs night_steps buffer_capacity replay_factor priority_weight priority_share cringe_valence
cringe_arousal prune_arousal prune_entropy half_life rehearsal_share"""
# These reach the results only through the checksums of what they name, or not at all.
_LOCATIONS = ("tasks", "task_ids", "ratings", "model", "python", "save_every", "activation_checkpointing")
_TRAINING_ONLY = ("arm", "steps", "micro_batch", "learning_rate", "schedule", "eval_every", "repairs", "replay")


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
        return self.run.steps * self.run.prompts_per_step * self.processes

    @cached_property
    def training(self) -> Sequence[AnyTask]:
        return self.benchmark.training(self.run, self.selection, self.prompt_count)

    @property
    def name(self) -> str:
        run = self.run
        fold = f"-fold{run.fold}" if self.benchmark.has_folds else ""
        # In release 0.1 a rating set only the valence. The word keeps such a run from passing for one that was taught.
        more: list[Any] = [["taught", one.task_id, one.program, one.rating] for one in self.rated]
        if run.arm_name not in ("untrained", *ARMS):
            more.append(fingerprint(find_arm(run.arm)))
        return f"{self.benchmark.name}-{run.start}-{run.arm_name}-seed{run.seed}{fold}-{self._key(_LOCATIONS, more)}"

    @property
    def start_key(self) -> str:
        """Shared by the runs whose starting policy gives the same samples."""
        return self._key(_LOCATIONS + _TRAINING_ONLY, [self.run.steps])

    def _key(self, ignored: tuple[str, ...], more: list[Any]) -> str:
        run, tasks = self.run, list(self.selection.tasks)
        named = {name: value for name, value in _telling(run).items() if name not in vars(Compute())}
        named |= {"lora_rank": run.lora_rank, **run.unusual_compute}
        named |= {"benchmark": self._benchmark_name, "arm": run.arm_name, "replay": _telling(run.replay)}
        if run.weights:
            named["weights"] = folder_checksum(run.weights)  # in place of their path
        if list(self.held_out) not in (tasks, tasks[run.fold :: 2]):  # the splits of release 0.1
            named["held_out"] = [task.task_id for task in self.held_out]
        settings = {name: value for name, value in named.items() if name not in ignored}
        return digest([REVISION, settings, [task.checksum for task in tasks], self.revision, self.processes, more])[:10]

    @property
    def _benchmark_name(self) -> str:
        """Without the folder that a user's class was found in."""
        return Path(self.run.benchmark).name

    @property
    def settings(self) -> Settings:
        run = self.run
        paths = {name: str(value) for name, value in vars(run).items() if isinstance(value, Path)}
        plain = paths | {"arm": run.arm_name, "replay": vars(run.replay)}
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
        found = (package for name in _LIBRARIES for package in importlib.metadata.distributions(name=name))
        versions = {package.name: package.version for package in found}
        return Provenance(
            commit=source_commit(),
            versions={"python": platform.python_version(), **versions},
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


def _telling(settings: Any) -> dict[str, Any]:
    values = {field: getattr(settings, field.name) for field in fields(settings)}
    always = _ALWAYS.split()
    return {field.name: value for field, value in values.items() if field.name in always or value != field.default}


def fingerprint(arm: Arm) -> str:
    """Of a user's arm, so that editing it makes a new run. It covers its functions, and the files that hold them."""
    if hasattr(arm, "fingerprint"):  # it was taken in the process that sent the arm here
        return arm.fingerprint
    rules = {name: rule for name, rule in vars(arm).items() if rule != getattr(Arm, name)}
    modules = {getattr(rule, "__module__", "cosmo"): inspect.getmodule(rule) for rule in rules.values()}
    own = [module for name, module in modules.items() if module and name.partition(".")[0] not in ("cosmo", "__main__")]
    return _hash([rules, [Path(inspect.getfile(module)).read_bytes() for module in own]])


def _hash(value: Any) -> str:
    """As `datasets` hashes functions, but for `x in {"a", "b"}`: that frozenset's order differs in each process."""
    from datasets.fingerprint import Hasher
    from datasets.utils._dill import Pickler

    pickled = io.BytesIO()
    pickler = Pickler(pickled, recurse=True)
    pickler.persistent_id = lambda part: sorted(map(_hash, part)) if type(part) is frozenset else None
    pickler.dump(value)
    return Hasher.hash_bytes(pickled.getvalue())


def source_commit(package: Path = Path(__file__).parents[1]) -> str | None:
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
