"""Reading a study's folder: its profile, which says what runs it makes, and its questions. See docs/reproduce.md."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from cosmo.arms import Learner
from cosmo.errors import BadSettings, CosmoError, require
from cosmo.host.ranges import MOST, Count, Weight
from cosmo.store.files import digest
from cosmo.study.plan import MOST_RUNS, Planned, Table, build, check_keys, located, plan, tables
from cosmo.tasks.benchmark import find_kind

STUDIES = Path(__file__).parents[1] / "studies"
BENCHMARKS = ("miniworld", "humaneval", "bigcodebench")  # the paper's
EXPERIMENTS = ("miniworld", "ablations", "humaneval", "bigcodebench")  # each has a notebook of its own
CHANGED = "experiment"  # the name of a profile that a call or a notebook has changed, so that it cannot pass for one


class Question(BaseModel, extra="forbid"):
    pairs: list[tuple[str, str]]  # each an arm and its baseline
    asks: str = ""  # with this, the report answers it in words: yes if each arm is clearly better
    starts: list[str] = []  # the answer is about these alone; by default all
    practised: bool = False  # whether it is asked of practised tasks too
    reach_paper_against: str = ""  # against this baseline, it must reach the paper's figure instead


class Questions(BaseModel, extra="forbid"):
    """What a study asks beyond the paper's claims: its `questions.toml`."""

    primary_learner: Learner | None = None  # it decides, where a setting has runs under both
    also_judged: list[str] = []
    questions: dict[str, Question] = {}
    kept_policies: list[tuple[str, str]] = []  # each a setting and an arm, whose weights are published for one seed

    @classmethod
    def usual(cls) -> Self:
        return cls(**_read(STUDIES / "controlled" / "questions.toml"))


@dataclass(frozen=True)
class Options:
    skip_unavailable: bool = False  # mark an experiment `not run` if its data or model cannot be reached
    workers: Count = 0  # runs at once; 0 fills the cores
    memory_gb: Weight = 0  # for all the runs together; 0 is what is free


@dataclass(frozen=True)
class Profile:
    name: str
    options: Options
    plans: dict[str, list[Planned]]  # by experiment
    questions: Questions
    data: Table  # its keys and tables, as they were given
    folder: Path  # where the files that they name are looked for

    @property
    def checksum(self) -> str:
        return digest(json.loads(json.dumps(self.data, default=str)))  # a call's tables may hold paths and arms


def built_in() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(STUDIES.glob("*/profile.toml"))}


def profile_path(name: str) -> Path:
    path = built_in().get(name, Path(name).expanduser())
    path = path / "profile.toml" if path.is_dir() else path
    if not path.is_file():
        raise CosmoError(
            f"There is no profile {name!r}: choose one of {', '.join(built_in())}, or give the path of a TOML file "
            "or of a folder that holds profile.toml."
        )
    return path.resolve()


def load_profile(name: str) -> Profile:
    path = profile_path(name)
    with _reading(path):
        profile = make_profile(name_of(path), _with_base(_read(path)), path.parent)
    return replace(profile, questions=own_questions(path) or profile.questions)


def name_of(profile: Path) -> str:
    return profile.parent.name if profile.name == "profile.toml" else profile.stem


def own_questions(profile: Path) -> Questions | None:
    """Only a study's folder can have them."""
    path = profile.with_name("questions.toml")
    with _reading(path):
        return build(Questions, _read(path)) if profile.name == "profile.toml" and path.is_file() else None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadSettings, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise CosmoError(f"{path}: {error}") from None
    except RecursionError:
        raise CosmoError(f"{path}: its lists or tables are nested too deeply") from None


def make_profile(name: str, data: Table, folder: Path) -> Profile:
    names = experiment_names(data, folder)
    check_keys(data, [*names, *(field.name for field in fields(Options))], "the profile")
    require(len(set(names.values())) == len(names), "two of its benchmarks have one name")
    options = build(Options, {key: value for key, value in data.items() if key not in names})
    plans = {experiment: plan(key, data, folder) for key, experiment in names.items()}
    require(any(plans.values()), f"it has no experiment: add a table such as [{EXPERIMENTS[0]}]")
    return Profile(name, options, plans, Questions.usual(), data, folder)


def experiment_names(data: Table, folder: Path) -> dict[str, str]:
    """By their tables' names, which differ for a user's benchmark."""
    return {key: key for key in EXPERIMENTS} | {key: find_kind(located(key, folder)).name for key in data if ":" in key}


def _read(path: Path) -> Table:
    require(path.stat().st_size <= MOST, f"it is over the limit of {MOST:,} bytes. A table may have {MOST_RUNS:,} runs")
    return tomllib.loads(path.read_text(encoding=json.detect_encoding(path.read_bytes())))


def _with_base(data: Table) -> Table:
    """With `base`, the file's keys are laid over those of a built-in profile."""
    if "base" not in data:
        return data
    name = str(data.pop("base"))
    require(name in built_in(), f"base must name a built-in profile, not {name!r}")
    base = _with_base(_read(built_in()[name]))
    for experiment in base.keys() & data.keys() & set(EXPERIMENTS):
        laid = [table for over in tables(experiment, data) for table in _over(tables(experiment, base), over)]
        data[experiment] = laid[0] if len(laid) == 1 else laid
    return base | data


def _over(base: list[Table], over: Table) -> list[Table]:
    """A table changes each of the base's. If it names starts, each start keeps the settings that the base gave it."""
    if len(base) == 1 or not isinstance(over.get("starts"), list) or not over["starts"]:
        return [merge(under, over) for under in base]
    laid = []
    for start in over["starts"]:
        having = [under for under in base if start in under.get("starts", ())]
        laid += [merge(under, over | {"starts": [start]}) for under in having or base[:1]]
    return laid


def merge(under: Table, over: Table) -> Table:
    if "per_arm" in under:  # a value given to the whole table holds for every arm
        kept = {arm: {key: own[key] for key in own if key not in over} for arm, own in under["per_arm"].items()}
        under = under | {"per_arm": kept}
    merged = under | over
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(under.get(key), dict):
            merged[key] = merge(under[key], value)
    return merged
