"""Reading a study's folder: its profile, which says what runs it makes, and its questions. See docs/commands.md."""

import json
import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path

from cosmo.errors import BadSettings, CosmoError, require
from cosmo.host.ranges import MOST, Count, Weight
from cosmo.store.files import digest
from cosmo.study.plan import ABLATED, MOST_RUNS, Planned, Table, build, check_keys, located, plan, tables
from cosmo.study.questions import STUDIES, Questions
from cosmo.tasks.benchmark import find_kind

BENCHMARKS = ("miniworld", "humaneval", "bigcodebench")  # the paper's
EXPERIMENTS = ("miniworld", "ablations", "humaneval", "bigcodebench")  # each has a notebook of its own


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
    checksum: str
    questions: Questions | None = None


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
    path = reading = profile_path(name)
    is_folder = path.name == "profile.toml"
    try:
        profile = make_profile(path.parent.name if is_folder else path.stem, _with_base(_read(path)), path.parent)
        reading = path.with_name("questions.toml")
        questions = build(Questions, _read(reading)) if is_folder and reading.is_file() else None
    except (BadSettings, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise CosmoError(f"{reading}: {error}") from None
    except RecursionError:
        raise CosmoError(f"{reading}: its lists or tables are nested too deeply") from None
    return replace(profile, questions=questions)


def make_profile(name: str, data: Table, folder: Path) -> Profile:
    """From a profile's keys and tables. The files that they name are looked for in `folder`."""
    own = {key: find_kind(located(key, folder)).name for key in data if ":" in key}
    check_keys(data, [*EXPERIMENTS, *own, *(field.name for field in fields(Options))], "the profile")
    names = {key: key for key in EXPERIMENTS} | own  # an experiment's name, by its table's
    require(len(set(names.values())) == len(names), "two of its benchmarks have one name")
    options = build(Options, {key: value for key, value in data.items() if key not in names})
    plans = {experiment: plan(key, data, folder) for key, experiment in names.items()}
    require(any(plans.values()), f"it has no experiment: add a table such as [{EXPERIMENTS[0]}]")
    plain = json.loads(json.dumps(data, default=str))  # a call's tables may hold paths and arms
    return Profile(name, options, plans, digest(plain))


def table_of(profile: str, setting: str) -> tuple[str, Table]:
    """The benchmark and the table with which a built-in profile runs a benchmark's name, or a start of Mini-World."""
    require(profile in built_in(), f"There is no built-in profile {profile!r}: choose one of {', '.join(built_in())}.")
    data, starts = _with_base(_read(built_in()[profile])), find_kind(ABLATED).starts
    known = [*starts, *BENCHMARKS]
    require(setting in known, f"There is no setting {setting!r}: choose one of {', '.join(known)}.")
    benchmark = setting if setting in BENCHMARKS else ABLATED
    by_start: dict[str, Table] = {}
    for table in tables(benchmark, data):
        for start in table.get("starts") or list(find_kind(benchmark).starts)[:1]:
            by_start.setdefault(start, table | {"starts": [start]})
    if setting in BENCHMARKS:
        return benchmark, next(iter(by_start.values()), {})
    # A start that the profile does not run takes the sizes of one with the same kind of policy, if there is any.
    alike = next((table for start, table in by_start.items() if starts[start] == starts[setting]), {})
    return benchmark, by_start.get(setting, alike) | {"starts": [setting]}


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
