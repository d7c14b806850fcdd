"""`cosmo.experiment`: a study of one table, made from a call's arguments. See docs/experiments.md."""

import operator
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cosmo.arms import ArmLike
from cosmo.errors import BadSettings, require
from cosmo.store.files import exclusive
from cosmo.study.experiments import Study
from cosmo.study.own_arms import ready_to_send, script_not_rerun
from cosmo.study.own_results import Experiment
from cosmo.study.plan import Table, arm_name, located
from cosmo.study.profile import make_profile, merge, table_of
from cosmo.tasks.benchmark import find_kind


def experiment(
    arms: Iterable[ArmLike],
    seeds: Iterable[int] = (0, 1, 2),
    setting: str | None = None,
    *,
    profile: str = "quick",
    out: str | Path = "results/experiment",
    workers: int = 0,
    memory_gb: float = 0,
    **changes: Any,
) -> Experiment:
    """Train each arm with each seed, side by side, and compare the others with the first.

    Args:
        arms: Names, `Arm`s or priority functions.
        seeds: It takes three to tell arms apart.
        setting: A start of Mini-World such as "skills", or "humaneval" or "bigcodebench", as `profile` runs it.
            By default Mini-World or, with your own `tasks` or `benchmark`, the defaults of `cosmo train`.
        profile: The built-in profile that `setting` is taken from.
        out: The results folder. Runs that it holds are not made again, and interrupted ones resume.
        workers: Runs at once; 0 fills the cores.
        memory_gb: For all the runs together; 0 is what is free.
        changes: Any flag of `cosmo train`, or any key of a profile's table, such as `steps`, `model` or `folds`.
    """
    table: dict[str, Any]
    if setting is None and changes.keys() & {"tasks", "benchmark"}:
        benchmark, table = "humaneval", {}  # as in `cosmo train`, a file of tasks takes its place
    else:
        benchmark, table = table_of(profile, setting or ("pretrained" if "model" in changes else "miniworld"))
    benchmark = changes.pop("benchmark", benchmark)
    require(isinstance(benchmark, str), 'benchmark must be a name. Put your class in a file, and give "module:Class".')
    find_kind(located(benchmark, Path.cwd()))
    table = merge(table, _as_in_a_profile(changes)) | {"arms": _arms(arms), "seeds": _seeds(seeds)}
    data = {benchmark: table, "workers": workers, "memory_gb": memory_gb}
    study = Study(make_profile("experiment", data, Path.cwd()), out)
    (name,) = (name for name, plans in study.profile.plans.items() if plans)
    study.check_folder_is_its_own()
    study.check()
    with exclusive(study.out), script_not_rerun():
        return Experiment(study.run(name, title="experiment"))


def _as_in_a_profile(changes: Table) -> Table:
    """A profile has lists where a call may have tuples, and where `cosmo train` has one start or one fold."""
    table = {name: list(value) if isinstance(value, tuple | range) else value for name, value in changes.items()}
    for name in table.keys() & {"start", "fold"}:
        table[f"{name}s"] = [table.pop(name)]
    return table


def _arms(given: Iterable[ArmLike]) -> list[Any]:
    require(isinstance(given, Iterable) and not isinstance(given, str), 'arms must be a list, such as ["uniform"]')
    arms = [ready_to_send(arm) for arm in given]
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
