"""From a profile's tables to its runs."""

import difflib
import itertools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cosmo.arms import ARMS, PARENT, Arm, Replay, find_arm
from cosmo.errors import BadSettings, require
from cosmo.host.ranges import explain
from cosmo.run.grpo_options import option_types
from cosmo.run.settings import Run
from cosmo.tasks.benchmark import find_kind

Table = dict[str, Any]
MOST_RUNS = 10_000  # in a table
ABLATED = "miniworld"  # the table whose settings [ablations] takes, so that the comparison is fair
_AXES = {"starts": "start", "seeds": "seed", "folds": "fold", "arms": "arm"}
_REPLAY = {field.name for field in fields(Replay)}
_SETTINGS = {field.name for field in fields(Run)} - {"benchmark", "replay", *_AXES.values()} | _REPLAY
FILES = ("tasks", "ratings", "weights")  # the settings that name one
_OWN = ("reward", "tagger")  # the settings that may be a user's function
TUNABLE = {"learning_rate", *_REPLAY} - {"night_steps"}  # with these, arms still get the same programs and steps


@dataclass(frozen=True)
class Planned:
    run: Run
    variant: str  # its values in the profile's sweep, if there is one. Only runs of one variant are compared.


def plan(experiment: str, data: Table, folder: Path) -> list[Planned]:
    """`folder` is the profile's, where the files that it names are looked for."""
    plans: dict[str, Planned] = {}  # by the run's settings, since two tables may share a run
    for table in tables(experiment, data):
        if table.get("arms") == []:
            continue
        if experiment == "ablations":
            own = list(_expand(ABLATED, _with_parents(table, tables(ABLATED, data)), folder))
        else:
            own = list(_expand(experiment, table, folder))
        distinct = {repr(planned.run): planned for planned in own}
        require(len(distinct) == len(own), f"[{experiment}] lists one start, arm, seed and fold twice")
        plans |= distinct
    return list(plans.values())


def tables(experiment: str, data: Table) -> list[Table]:
    found = data.get(experiment, [])
    found = found if isinstance(found, list) else [found]
    require(all(isinstance(table, dict) for table in found), f"{experiment} must be a table: [{experiment}]")
    return found


def _with_parents(ablations: Table, main: list[Table]) -> Table:
    check_keys(ablations, ["arms", "seeds", "starts"], "[ablations]")
    require(main, f"[ablations] takes its settings from [{ABLATED}], which is missing")
    require(isinstance(ablations.get("arms"), list), "[ablations] needs a list of arms")
    arms = ablations["arms"]
    parents = dict.fromkeys(PARENT.get(str(arm), "cosmocore") for arm in arms if arm not in PARENT.values())
    return main[0] | ablations | {"arms": [*(parent for parent in parents if parent not in arms), *arms]}


def _expand(benchmark: str, table: Table, folder: Path) -> Iterator[Planned]:
    where, benchmark = f"[{benchmark}]", located(benchmark, folder)
    kind = find_kind(benchmark)
    options = _grpo_options(table, [*_SETTINGS, *_AXES, "sweep", "per_arm"], where)
    require("arms" in table, f"{where} needs a list of arms")
    require(kind.has_folds or "folds" not in table, f"{kind.title} has no folds")
    sweep, per_arm = table.get("sweep", {}), table.get("per_arm", {})
    options |= _grpo_options(sweep, _SETTINGS, f"{where}.sweep")
    axes = sweep | {single: table[plural] for plural, single in _AXES.items() if plural in table}
    require(
        all(isinstance(values, list) and values for values in axes.values()),
        f"in {where}, {', '.join(_AXES)} and a sweep's values must be lists",
    )
    size = math.prod(map(len, axes.values()))
    require(
        size <= MOST_RUNS, f"{where} has {size:,} runs, from its seeds, arms and sweeps. The limit is {MOST_RUNS:,}"
    )
    axes["arm"] = [arm if isinstance(arm, Arm) else located(str(arm), folder) for arm in axes["arm"]]
    check_keys(per_arm, [*ARMS, *map(arm_name, axes["arm"])], f"{where}.per_arm")
    for arm, own in per_arm.items():
        check_keys(own, TUNABLE, f"{where}.per_arm.{arm}")
    for values in itertools.product(*axes.values()):
        cell = dict(zip(axes, values, strict=True))
        arm = arm_name(cell["arm"])
        own = per_arm.get(PARENT.get(arm), {}) | per_arm.get(arm, {})  # an ablation takes its parent's settings
        settings = {key: value for key, value in table.items() if key in _SETTINGS | options} | own | cell
        for key in FILES:
            if isinstance(settings.get(key), str):
                settings[key] = str(folder / Path(settings[key]).expanduser())
        replay = {key: settings.pop(key) for key in _REPLAY & settings.keys()}
        grpo = settings.pop("grpo", {})
        require(isinstance(grpo, dict), f"in {where}, grpo must be a table of GRPOConfig's options")
        # These may be objects, and `build` takes only what JSON can hold.
        objects: Table = {key: _located_if_text(settings.pop(key), folder) for key in _OWN if key in settings}
        if grpo or options:
            objects["grpo"] = grpo | {key: settings.pop(key) for key in options}
        run = build(Run, {**settings, "benchmark": benchmark, "replay": replay, "arm": "untrained"})
        run = replace(run, **objects) if objects else run
        run.arm = cell["arm"]
        yield Planned(run, " ".join(f"{key}={getattr(run, key) if key in _OWN else cell[key]}" for key in sweep))


def _grpo_options(table: Table, settings: Iterable[str], where: str) -> set[str]:
    """Any key that is no setting of the kit's must be an option of `GRPOConfig`."""
    require(isinstance(table, dict), f"{where} must be a table")
    others = table.keys() - set(settings)
    if others:
        check_keys(table, [*settings, *option_types()], where)
    return others


def _located_if_text(given: object, folder: Path) -> object:
    return located(given, folder) if isinstance(given, str) else given


def arm_name(arm: str | Arm) -> str:
    return "untrained" if arm == "untrained" else find_arm(arm).name


def located(name: str, folder: Path) -> str:
    """For `module:name`, a file beside the profile comes first. Its path lets any worker find it."""
    module, colon, attribute = name.rpartition(":")
    file = folder / f"{module.removesuffix('.py')}.py"
    return f"{file}:{attribute}" if colon and file.is_file() else name


def check_keys(table: Any, known: Iterable[str], where: str) -> None:
    require(isinstance(table, dict), f"{where} must be a table")
    for key in sorted(table.keys() - set(known)):
        close = difflib.get_close_matches(key, list(known), n=1)
        raise BadSettings(f"{where} has no setting {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def build(kind: type, values: Table) -> Any:
    try:
        return _adapter(kind).validate_json(json.dumps(values, default=str), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "value_error":  # one of the kit's own checks
            raise problem["ctx"]["error"] from None
        names = [part for part in problem["loc"] if isinstance(part, str)]
        raise explain(names[-1], problem) from None


@cache
def _adapter(kind: type) -> Any:
    return TypeAdapter(kind)
