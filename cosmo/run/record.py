"""run.json: all that a finished run measured. docs/reproduce.md describes the folder around it."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from cosmo.errors import CosmoError
from cosmo.store.files import read_json
from cosmo.tasks.benchmark import KINDS

FORMAT = 2
RECORD = "run.json"  # written last: a run is finished if and only if it has one
#: Of the arms that format 1 knew.
_HAD_NO_QUEUE = {"untrained", "grpo", "uniform", "uniform-nonzero", "per", "success", "no-valence"}
_HAD_NO_QUEUE |= {"uniform-nonzero-plus", "success-plus"}


class Part(BaseModel):
    model_config = ConfigDict(extra="allow", protected_namespaces=())


class Settings(Part):
    """Every field of the `Run`. Named here are those that the kit reads back."""

    benchmark: str
    tasks: str | None
    subset: str
    model: str | None
    start: str
    arm: str
    seed: int
    fold: int
    hold_out: float | None = None
    samples: int
    steps: int
    replay: dict[str, int | float | None]
    # Earlier runs lack these, and were all made so. A user's function stands as its name and a hash of its code.
    reward: str = "passed"
    tagger: str = "mlp"
    learner: str = "group"
    split_by_seed: bool = False
    grpo: dict[str, Any] = {}


class About(Part):
    """What results need to know of the benchmark and the arm, which may be a user's and not at hand."""

    experiment: str
    setting: str
    has_folds: bool
    has_dream_queue: bool


class Provenance(Part):
    commit: str | None
    versions: dict[str, str]
    model_revision: str | None
    data_source: str
    data_checksum: str
    engine: str
    isolation: str
    hardware: dict[str, str | int]
    start_checksum: str


class Counts(Part):
    training_tasks: int
    held_out_tasks: int
    executions: int
    optimizer_steps: int
    dream_episodes: int
    pruned_episodes: int
    # Earlier releases did not store these:
    night_steps: int = 0
    draws: int = 0  # from the replay buffer...
    dream_draws: int = 0  # ...and those that were of the Dream Queue
    solved_tasks: int | None = None  # training tasks on which some program passed in training


class Point(Part):
    """Scores at one step. docs/results.md defines each."""

    step: int = 0
    executions: int = 0
    hallucination_rate: float
    outcomes: dict[str, float]
    pass_at_k: float
    entropy: float
    distinct_programs: float
    distinct_unsolved: float | None
    calibration_error: float
    pass_at_1: float | None = None  # greedy, before and after training alone


class Visit(Part):
    """Of the practised tasks whose first visit had no pass, at one of their visits."""

    visit: int
    tasks: int
    unfixed: float  # the share that have had no pass by now
    repeats: float  # the share of this visit's programs that had already failed at an earlier one


class Record(Part):
    format: int = FORMAT
    settings: Settings
    about: About
    provenance: Provenance
    counts: Counts
    left_out: dict[str, str]  # the reason, by task id
    before: Point
    after: Point
    curve: list[Point]
    practised: list[Point] = []  # the same curve on the tasks that it trained on, where it revisits them
    visits: list[Visit] = []
    trace: list[dict[str, float]]  # the buffer's and the tagger's metrics along the run
    by_task: dict[str, dict[str, float]]  # by measure, then by task id. Those named start_* are before training
    seconds: float
    trainer_seconds: float

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = read_json(folder / RECORD)
            if stored["format"] > FORMAT:
                raise CosmoError(f"{folder} has format {stored['format']}, from a later release. Upgrade the kit.")
            return cls.model_validate(_from_format_1(stored) if stored["format"] == 1 else stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise CosmoError(f"{folder} holds no readable run ({cause}). Delete that folder to run it again.") from None


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It lacks `about`, and the device and dtype among its settings."""
    settings = stored["settings"]
    kind = KINDS["own" if settings["tasks"] else settings["benchmark"]]
    device = stored["provenance"]["hardware"]["device"].partition(":")[0]
    dtype = "bfloat16" if device == "cuda" and settings["model"] else "float32"
    about = About(
        experiment=kind.name,
        setting=kind.setting(settings["start"], 0),
        has_folds=kind.has_folds,
        has_dream_queue=settings["arm"] not in _HAD_NO_QUEUE,
    )
    return stored | {"format": FORMAT, "about": about, "settings": settings | {"device": device, "dtype": dtype}}


def is_finished(folder: Path) -> bool:
    try:
        return bool(read_json(folder / RECORD))
    except (FileNotFoundError, ValueError):
        return False
