"""Making a profile's runs. The notebooks, `cosmo.experiment`, one claim alone and `cosmo publish` all come this way."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from cosmo.errors import CosmoError, Unavailable
from cosmo.grading.grader import Grader
from cosmo.grading.sandbox import check_runnable, isolation, require_spark
from cosmo.host.hub import check_model
from cosmo.run.identity import Identity
from cosmo.run.record import is_finished
from cosmo.run.settings import Run
from cosmo.store.files import write_json
from cosmo.study import cluster, grid, words
from cosmo.study.own_arms import script_not_rerun
from cosmo.study.plan import Planned
from cosmo.study.profile import CHANGED, Profile, load_profile
from cosmo.study.results import Manifest, project, read_manifests
from cosmo.tasks.benchmark import Benchmark

_BAR = "{l_bar}{bar}| [{elapsed} gone, {remaining} left]{postfix}"


class Study:
    """A profile and its results folder."""

    def __init__(self, profile: str | Profile = "quick", out: str | Path | None = None) -> None:
        self.profile = profile if isinstance(profile, Profile) else load_profile(profile)
        self.out = Path(str(out)).expanduser() if out else project() / "results" / self.profile.name

    def check(self) -> dict[str, str]:
        """Why each experiment that cannot be run cannot. What the profile does not let it skip is raised."""
        isolation()
        reasons = {}
        for experiment, plans in self.profile.plans.items():
            try:
                _reach([planned.run for planned in plans])
            except Unavailable as error:
                if not self.profile.options.skip_unavailable:
                    raise
                reasons[experiment] = str(error)
            if not plans:
                reasons[experiment] = f"The profile has no runs under [{experiment}]."
        return reasons

    def named(self, experiment: str) -> dict[str, Planned]:
        """The experiment's runs, by the names of their folders."""
        plans, address = self.profile.plans[experiment], os.environ.get("COSMO_RAY_ADDRESS")
        if address:
            plans = [replace(planned, run=cluster.placed(planned.run, address)) for planned in plans]
        with ExitStack() as stack:
            grader = cache(lambda engine, python: stack.enter_context(Grader(engine, python)))
            return {Identity.of(one.run, grader(one.run.engine, one.run.python)).name: one for one in plans}

    def run(self) -> dict[str, Manifest]:
        """Make the runs that are not finished, and say which belong to each experiment."""
        not_run = self.check()
        named = {name: {} if name in not_run else self.named(name) for name in self.profile.plans}
        for experiment, reason in not_run.items():
            print(f"{experiment}: not run. {reason}")
        self.make({name: one.run for plans in named.values() for name, one in plans.items()}, ", ".join(named))
        manifests = {name: self.manifest(name, plans, not_run.get(name, "")) for name, plans in named.items()}
        if self.profile.name != CHANGED or self.owner in ("", CHANGED):  # a few runs never take a whole study's place
            write_manifests(self.out, manifests)
        return manifests

    @property
    def owner(self) -> str:
        """The profile whose results the folder holds."""
        return next((manifest.profile for manifest in read_manifests(self.out).values()), "")

    def manifest(self, experiment: str, finished: dict[str, Planned], not_run: str = "") -> Manifest:
        return Manifest(
            profile=self.profile.name,
            checksum=self.profile.checksum,
            planned=len(self.profile.plans[experiment]),
            runs={name: planned.variant for name, planned in finished.items()},
            not_run=not_run,
            questions=self.profile.questions,
        )

    def missing(self, runs: dict[str, Run]) -> dict[str, Run]:
        return {name: run for name, run in runs.items() if not is_finished(self.out / "runs" / name)}

    def make(self, runs: dict[str, Run], title: str, on_done: Callable[[], None] = lambda: None) -> None:
        """`on_done` follows each run. One that fails is raised once the others have finished."""
        todo, address = self.missing(runs), os.environ.get("COSMO_RAY_ADDRESS")
        if runs:
            print(f"{title}: {words.plural(len(runs), 'run')}, {len(runs) - len(todo)} of them already finished")
        if not todo:
            return
        self.out.mkdir(parents=True, exist_ok=True)
        # A folder's experiments take turns with the machine, so one notebook can get ready while another trains.
        with nullcontext() if address else FileLock(self.out / ".training.lock"), script_not_rerun():
            here = grid.run_here(todo, self.out, self.profile.options)
            with closing(cluster.run_on_ray(todo, self.out, address) if address else here) as reports:
                failures = _follow(reports, todo, title, on_done)
        if failures:
            (name, error), count = next(iter(failures.items())), f"{len(failures)} of {len(todo)}"
            cause = error if isinstance(error, CosmoError) else f"{type(error).__name__}: {error}"
            raise CosmoError(f"{cause}\n{count} runs failed, first {name}. The finished ones are kept.") from error

    def describe(self, experiment: str) -> str:
        """What will run, and about how long it takes on this machine."""
        runs = {name: planned.run for name, planned in self.named(experiment).items()}
        arms, seeds, steps = (
            words.listed(dict.fromkeys(getattr(run, name) for run in runs.values()))
            for name in ("arm_name", "seed", "steps")
        )
        models = words.listed(dict.fromkeys(run.model or "the tiny model" for run in runs.values()))
        said = f"{words.plural(len(runs), 'run')} of {models}. Arms: {arms}. Seeds: {seeds}. Steps: {steps}."
        todo = list(self.missing(runs).values())
        if not todo:
            return f"{said} All are finished already."
        minutes = sum(map(grid.seconds, todo)) / grid.count_workers(todo, self.profile.options) / 60
        time = words.plural(max(1, round(minutes)), "minute") if minutes < 120 else f"{minutes / 60:.0f} hours"
        finished = f"Finished already: {len(runs) - len(todo)}. " if len(todo) < len(runs) else ""
        return f"{said} {finished}That takes very roughly {time} on this machine's processor."


def write_manifests(out: Path, manifests: dict[str, Manifest]) -> None:
    for experiment, manifest in manifests.items():
        write_json(out / "experiments" / f"{experiment}.json", manifest.model_dump())


def _reach(runs: list[Run]) -> None:
    for run in {(run.tasks, run.subset, run.model, run.engine): run for run in runs}.values():
        engine = Benchmark(run).engine
        check_runnable(isolation(), engine)
        if run.model:
            check_model(run.model)
        if engine == "spark":
            require_spark()


def _follow(
    reports: grid.Reports, runs: dict[str, Run], title: str, on_done: Callable[[], None]
) -> dict[str, Exception]:
    """Show the runs' progress until all have ended. Returns the failures."""
    shares, failures = dict.fromkeys(runs, 0.0), {}
    costs = {name: grid.seconds(run) for name, run in runs.items()}
    with tqdm(desc=title, total=sum(costs.values()), mininterval=2, smoothing=0, bar_format=_BAR) as bar:
        for name, report in reports:
            if isinstance(report, Exception):
                failures[name] = report
                bar.write(f"{name} failed, and the others go on: {report}", sys.stderr)
            elif report == 1:
                on_done()
            shares[name] = 1.0 if isinstance(report, Exception) else max(report, shares[name])
            done = sum(share == 1 for share in shares.values()) - len(failures)
            bar.set_postfix_str(f"{done} of {len(runs)} runs done", refresh=False)
            bar.update(min(bar.total, sum(shares[name] * costs[name] for name in runs)) - bar.n)
    return failures
