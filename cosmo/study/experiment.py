"""`cosmo.experiment`: one experiment of a profile, with a caller's changes. See docs/reproduce.md."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosmo.arms import Arm, ArmLike
from cosmo.errors import BadSettings, require
from cosmo.study.display import Experiment
from cosmo.study.own_arms import ready_to_send
from cosmo.study.plan import ABLATED, FILES, Table, arm_name, located, tables
from cosmo.study.profile import CHANGED, Profile, experiment_names, load_profile, make_profile, merge
from cosmo.study.runner import Study
from cosmo.tasks.benchmark import find_kind

_OF_ABLATIONS = ("arms", "seeds", "starts")  # [ablations] takes every other setting from [miniworld]


def experiment(
    arms: Iterable[ArmLike] | None,
    seeds: Iterable[int] | None = (0, 1, 2),
    setting: str | None = None,
    *,
    profile: str = "quick",
    out: str | Path | None = "results/experiment",
    **changes: Any,
) -> Experiment:
    """Train each arm with each seed, side by side, and compare the others with the first.

    Args:
        arms: Names, `Arm`s or priority functions. None takes the profile's.
        seeds: It takes three to tell arms apart. None takes the profile's.
        setting: A start of Mini-World such as "skills", or an experiment: "miniworld", "ablations", "humaneval" or
            "bigcodebench". By default Mini-World's first or, with your own `tasks` or `benchmark`, none.
        profile: The profile whose tasks, model and sizes `setting` has.
        out: The results folder. Runs that it holds are not made again, and interrupted ones resume. None is
            results/<profile>, or results/experiment if anything is changed.
        changes: Any flag of `cosmo train`, key of a profile or option of `GRPOConfig`, such as `steps`, `model`,
            `learner` or `beta`. `reward` and `tagger` may be functions of your own.
    """
    study = planned(arms, seeds, setting, profile=profile, out=out, **changes)
    return Experiment(study.out, *study.profile.plans, manifests=study.run())


def planned(
    arms: Iterable[ArmLike] | None,
    seeds: Iterable[int] | None,
    setting: str | None,
    *,
    profile: str,
    out: str | Path | None,
    **changes: Any,
) -> Study:
    """What `experiment` would run, given the same arguments."""
    whole = load_profile(str(profile))
    if setting in whole.plans and arms is None and seeds is None and not changes:
        return Study(replace(whole, plans={setting: whole.plans[setting]}), out)
    data = {name: changes.pop(name, getattr(whole.options, name)) for name in ("workers", "memory_gb")}
    benchmark, over = changes.pop("benchmark", None), _as_in_a_profile(arms, seeds, changes)
    if setting is None and (benchmark or "tasks" in over):
        key, under = "humaneval", [Table()]  # as in `cosmo train`, a file of tasks takes its place
    else:
        key, under = _tables_of(whole, setting, over)
    if benchmark:
        require(isinstance(benchmark, str), 'benchmark must be a name. Put your class in a file: "module:Class".')
        key = located(benchmark, Path.cwd())
        find_kind(key)
    if setting == "ablations":
        own = {name: over.pop(name) for name in _OF_ABLATIONS if name in over}
        data["ablations"] = [table | own for table in tables("ablations", whole.data) or [{}]]
    data[key] = [merge(table, over) for table in under]
    changed = make_profile(CHANGED, data, whole.folder)
    name = "ablations" if setting == "ablations" else experiment_names(data, whole.folder)[key]
    return Study(replace(changed, plans={name: changed.plans[name]}, questions=whole.questions), out)


def _tables_of(profile: Profile, setting: str | None, over: Table) -> tuple[str, list[Table]]:
    """The name and the tables under which the profile runs a setting. For ablations, those are Mini-World's."""
    keys = {name: key for key, name in experiment_names(profile.data, profile.folder).items()}
    starts = find_kind(ABLATED).starts
    require(setting in (None, *starts, *keys), f"There is no setting {setting!r}: choose one of {[*starts, *keys]}.")
    if setting in keys and setting not in (ABLATED, "ablations"):
        return keys[setting], tables(keys[setting], profile.data) or [{}]
    own = tables(ABLATED, profile.data) or [{}]
    by_start: dict[str, Table] = {}
    for table in own:
        for start in table.get("starts") or list(starts)[:1]:
            by_start.setdefault(start, table)
    wanted = [setting] if setting in starts else over.get("starts", ["pretrained"] if over.get("model") else None)
    if wanted is None:
        return ABLATED, own if setting else [own[0] | {"starts": list(by_start)[:1]}]
    require(isinstance(wanted, list) and set(wanted) <= set(starts), f"starts must be a list of some of {[*starts]}")
    over.pop("starts", None)
    laid = []
    for start in wanted:
        # A start that the profile lacks takes the sizes of one with its kind of policy. Failing that, a whole
        # experiment keeps its own sizes, and a lone start takes those of `cosmo train`.
        alike = (table for other, table in by_start.items() if starts[other] == starts[start])
        laid.append((by_start.get(start) or next(alike, own[0] if setting in keys else {})) | {"starts": [start]})
    if setting == "ablations":
        over["starts"] = wanted
    return ABLATED, laid[:1] if setting == "ablations" else laid


def _as_in_a_profile(arms: Iterable[ArmLike] | None, seeds: Iterable[int] | None, changes: Table) -> Table:
    """A profile has lists where a call may have tuples or one start or fold, and it looks for files beside itself."""
    table: Table = {name: list(value) if isinstance(value, tuple | range) else value for name, value in changes.items()}
    for name in table.keys() & {"start", "fold"}:
        table[f"{name}s"] = [table.pop(name)]
    table |= {name: str(Path(table[name]).expanduser().absolute()) for name in FILES if table.get(name)}
    for name in table.keys() & {"reward", "tagger"}:
        table[name] = located(table[name], Path.cwd()) if isinstance(table[name], str) else table[name]
    if arms is not None:
        table["arms"] = _arms(arms)
    if seeds is not None:
        table["seeds"] = _seeds(seeds)
    return table


def _arms(given: Iterable[ArmLike]) -> list[str | Arm]:
    require(isinstance(given, Iterable) and not isinstance(given, str), 'arms must be a list, such as ["uniform"]')
    arms = [located(arm, Path.cwd()) if isinstance(arm, str) else ready_to_send(arm) for arm in given]
    require(arms, "arms is empty: name at least one")
    names = [arm_name(arm) for arm in arms]
    for name in names:
        require(names.count(name) == 1, f'Two arms are called {name!r}. Name yours, as in Arm("mine", priority=...).')
    return arms


def _seeds(given: Iterable[int]) -> list[int]:
    try:
        seeds = [operator.index(seed) for seed in given]  # numpy's integers too
    except TypeError:
        raise BadSettings(f"seeds must be a list of whole numbers, such as range(3), not {given!r:.60}") from None
    require(seeds, "seeds is empty: name at least one")
    return seeds
