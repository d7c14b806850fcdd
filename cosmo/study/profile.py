"""Reading a profile: which runs a study makes. docs/commands.md describes the file."""

import difflib
import itertools
import json
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cosmo.arms import ARMS, PARENT, Replay
from cosmo.errors import BadSettings, CosmoError
from cosmo.run.settings import Run, require
from cosmo.store.files import digest

BUILT_IN = Path(__file__).parent / "profiles"
BENCHMARKS = ("miniworld", "humaneval", "bigcodebench")
EXPERIMENTS = ("miniworld", "ablations", "humaneval", "bigcodebench")
_AXES = {"starts": "start", "seeds": "seed", "folds": "fold", "arms": "arm"}
_REPLAY = {field.name for field in fields(Replay)}
_SETTINGS = {field.name for field in fields(Run)} - {"benchmark", "replay", *_AXES.values()} | _REPLAY


@dataclass(frozen=True)
class Planned:
    run: Run
    variant: str  # its values in the profile's sweep, if there is one. Only runs of one variant are compared.


@dataclass(frozen=True)
class Options:
    skip_unavailable: bool = False  # mark an experiment `not run` if its data or model cannot be reached
    workers: int = 0  # runs at once; 0 fills the cores
    memory_gb: float = 0  # for all the runs together; 0 is what is free


@dataclass(frozen=True)
class Profile:
    name: str
    options: Options
    plans: dict[str, list[Planned]]  # by experiment
    checksum: str


def profile_path(name: str) -> Path:
    if (path := BUILT_IN / f"{name}.toml").is_file() and path.stem == name:
        return path
    if not (path := Path(name).expanduser()).is_file():
        known = ", ".join(sorted(path.stem for path in BUILT_IN.glob("*.toml")))
        raise CosmoError(f"There is no profile {name!r}: choose one of {known}, or give the path of a TOML file.")
    return path.resolve()


def load_profile(name: str) -> Profile:
    path = profile_path(name)
    try:
        data = _read(path)
        _check_keys(data, [*EXPERIMENTS, *(field.name for field in fields(Options))], "the profile")
        options = _build(Options, {key: value for key, value in data.items() if key not in EXPERIMENTS})
        require(options.workers >= 0 and options.memory_gb >= 0, "workers and memory_gb cannot be negative")
        plans = {experiment: _plan(experiment, data, path.parent) for experiment in EXPERIMENTS}
        require(any(plans.values()), f"it has no experiment: add a table such as [{EXPERIMENTS[0]}]")
    except (BadSettings, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise CosmoError(f"{path}: {error}") from None
    return Profile(path.stem, options, plans, digest(data))


def _read(path: Path) -> dict[str, Any]:
    """With `base`, the file's keys are laid over those of a built-in profile."""
    raw = path.read_bytes()
    data = tomllib.loads(raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n"))
    if "base" not in data:
        return data
    base = BUILT_IN / f"{data.pop('base')}.toml"
    require(base.is_file(), f"base must name a built-in profile, not {base.stem!r}")
    return _overlay(_read(base), data)


def _overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = {
        key: _overlay(under[key], value) for key, value in over.items() if type(value) is type(under.get(key)) is dict
    }
    if stale := over.keys() - {"per_arm"} if "per_arm" in under else None:  # a value given here holds for every arm
        kept = {arm: {k: v for k, v in own.items() if k not in stale} for arm, own in under["per_arm"].items()}
        both["per_arm"] = _overlay(kept, over.get("per_arm", {}))
    return under | over | both


def _tables(experiment: str, data: dict[str, Any]) -> list[dict[str, Any]]:
    tables = data.get(experiment, [])
    tables = tables if isinstance(tables, list) else [tables]
    require(all(isinstance(table, dict) for table in tables), f"{experiment} must be a table: [{experiment}]")
    return tables


def _plan(experiment: str, data: dict[str, Any], folder: Path) -> list[Planned]:
    plans: list[Planned] = []
    for table in _tables(experiment, data):
        if table.get("arms") == []:
            continue
        if experiment == "ablations":  # Mini-World's settings, so that the comparison is fair
            _check_keys(table, ["arms", "seeds", "starts"], "[ablations]")
            require(_tables("miniworld", data), "[ablations] takes its settings from [miniworld], which is missing")
            require(isinstance(table.get("arms"), list), "[ablations] needs a list of arms")
            table = _tables("miniworld", data)[0] | table
            table["arms"] = list(
                dict.fromkeys([*(PARENT.get(str(arm), "cosmocore") for arm in table["arms"]), *table["arms"]])
            )
        plans += _expand("miniworld" if experiment == "ablations" else experiment, table, folder)
    cells = [(p.run.start, p.variant, p.run.arm, p.run.seed, p.run.fold) for p in plans]
    require(len(set(cells)) == len(cells), f"[{experiment}] lists one start, arm, seed and fold twice")
    return plans


def _expand(benchmark: str, table: dict[str, Any], folder: Path) -> Iterator[Planned]:
    where = f"[{benchmark}]"
    _check_keys(table, [*_SETTINGS, *_AXES, "sweep", "per_arm"], where)
    require("arms" in table, f"{where} needs a list of arms")
    require(benchmark != "miniworld" or "folds" not in table, "Mini-World has no folds")
    sweep, per_arm = table.get("sweep", {}), table.get("per_arm", {})
    _check_keys(sweep, _SETTINGS, f"{where}.sweep")
    _check_keys(per_arm, ARMS, f"{where}.per_arm")
    for arm, own in per_arm.items():  # every arm gets the same prompts, programs and steps
        _check_keys(own, {"learning_rate", *_REPLAY} - {"night_steps"}, f"{where}.per_arm.{arm}")
    axes = sweep | {single: table[plural] for plural, single in _AXES.items() if plural in table}
    require(
        all(isinstance(values, list) and values for values in axes.values()),
        f"in {where}, {', '.join(_AXES)} and a sweep's values must be lists",
    )
    for values in itertools.product(*axes.values()):
        cell = dict(zip(axes, values, strict=True))
        arm = str(cell["arm"])
        own = per_arm.get(PARENT.get(arm), {}) | per_arm.get(arm, {})  # an ablation takes its parent's settings
        settings = {key: value for key, value in table.items() if key in _SETTINGS} | own | cell
        for key in ("tasks", "ratings"):
            if isinstance(settings.get(key), str):
                settings[key] = str(folder / Path(settings[key]).expanduser())
        replay = {key: settings.pop(key) for key in _REPLAY & settings.keys()}
        run = _build(Run, {**settings, "benchmark": benchmark, "replay": replay})
        yield Planned(run, " ".join(f"{key}={cell[key]}" for key in sweep))


def _check_keys(table: Any, known: Iterable[str], where: str) -> None:
    require(isinstance(table, dict), f"{where} must be a table")
    for key in sorted(table.keys() - set(known)):
        close = difflib.get_close_matches(key, list(known), n=1)
        raise BadSettings(f"{where} has no setting {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def _build(kind: type, values: dict[str, Any]) -> Any:
    try:
        return TypeAdapter(kind).validate_json(json.dumps(values, default=str), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"{part}: " for part in problem["loc"][-1:])
        raise BadSettings(place + problem["msg"].removeprefix("Value error, ")) from None
