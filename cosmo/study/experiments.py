"""A profile and its results folder."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from cosmo.errors import Unavailable, require
from cosmo.grading.grader import Grader
from cosmo.grading.sandbox import check_runnable, isolation
from cosmo.grading.spark import require_spark
from cosmo.host.hub import check_model
from cosmo.run.identity import Identity
from cosmo.run.record import is_finished
from cosmo.run.settings import Run
from cosmo.store.files import write_json
from cosmo.study import cluster
from cosmo.study.grid import run_here
from cosmo.study.plan import Planned
from cosmo.study.profile import Profile, load_profile
from cosmo.study.results import Manifest, Results, manifest_path
from cosmo.tasks.benchmark import Benchmark


class Study:
    def __init__(self, profile: str | Profile = "quick", out: str | Path | None = None) -> None:
        self.profile = profile if isinstance(profile, Profile) else load_profile(profile)
        self.out = Path(out).expanduser() if out else _project() / "results" / self.profile.name

    def check(self) -> None:
        """Before any training: raise what would stop the study later."""
        isolation()
        for experiment in self.profile.plans:
            try:
                self._reach(experiment)
            except Unavailable:
                if not self.profile.options.skip_unavailable:
                    raise

    def check_folder_is_its_own(self) -> None:
        """A few runs must not take the place of a whole study's list of its own."""
        for path in self.out.glob("experiments/[!.]*.json"):
            owner = Manifest.read(path).profile
            require(owner == self.profile.name, f"{self.out} holds the results of {owner!r}. Choose another `out`.")

    def make_all(self) -> None:
        """Every experiment's runs together, so that no core waits and the time left is that of the whole study."""
        runs: dict[str, Run] = {}
        for experiment in self.profile.plans:
            with suppress(Unavailable):  # `run` reports it
                runs |= {name: planned.run for name, planned in self.named(experiment).items()}
        self.make(runs, self.profile.name)

    def run(self, experiment: str, title: str = "") -> Results:
        """Make the experiment's runs that are not finished, and return its results."""
        manifest_path(self.out, experiment).unlink(missing_ok=True)
        plans: dict[str, Planned] = {}
        reason = "" if self.profile.plans[experiment] else f"The profile has no runs under [{experiment}]."
        try:
            plans = self.named(experiment)
            self.make({name: planned.run for name, planned in plans.items()}, title or experiment)
        except Unavailable as error:
            if not self.profile.options.skip_unavailable:
                raise
            plans, reason = {}, str(error)
        if reason:
            print(f"{experiment}: not run. {reason}")
        self.write_manifest(experiment, {name: planned.variant for name, planned in plans.items()}, self.out, reason)
        return Results(self.out, [experiment])

    def write_manifest(self, experiment: str, variants: dict[str, str], out: Path, not_run: str = "") -> None:
        """`variants` has the variant of each finished run, by the name of its folder."""
        profile = self.profile
        manifest = Manifest(
            profile=profile.name,
            checksum=profile.checksum,
            planned=len(profile.plans[experiment]),
            runs=variants,
            not_run=not_run,
            questions=profile.questions,
        )
        write_json(manifest_path(out, experiment), manifest.model_dump(exclude_none=True))

    def results(self) -> Results:
        """Those of every experiment that has been run with this profile as it now stands."""
        return Results(self.out, checksum=self.profile.checksum)

    def _reach(self, experiment: str) -> None:
        runs = [planned.run for planned in self.profile.plans[experiment]]
        for run in {(run.tasks, run.subset, run.model, run.engine): run for run in runs}.values():
            engine = Benchmark(run).engine
            check_runnable(isolation(), engine)
            if run.model:
                check_model(run.model)
            if engine == "spark":
                require_spark()

    def named(self, experiment: str) -> dict[str, Planned]:
        """The experiment's runs, by the names of their folders."""
        self._reach(experiment)
        plans, address = self.profile.plans[experiment], os.environ.get("COSMO_RAY_ADDRESS")
        if address:
            plans = [replace(planned, run=cluster.placed(planned.run, address)) for planned in plans]
        with ExitStack() as stack:
            grader = cache(lambda engine, python: stack.enter_context(Grader(engine, python)))
            return {Identity.of(one.run, grader(one.run.engine, one.run.python)).name: one for one in plans}

    def make(self, runs: dict[str, Run], title: str, on_done: Callable[[], None] = lambda: None) -> None:
        """Make those of the runs that are not finished. On this machine, `on_done` follows each."""
        todo = [(name, run) for name, run in runs.items() if not is_finished(self.out / "runs" / name)]
        if runs:
            print(f"{title}: {len(runs)} runs, {len(runs) - len(todo)} of them already finished")
        address = os.environ.get("COSMO_RAY_ADDRESS")
        if todo and address:
            cluster.run_on_ray(todo, self.out, address, title)
        elif todo:
            run_here([run for _, run in todo], self.out, self.profile.options, title, on_done)

    @property
    def figures(self) -> Path:
        """paper_figures/<name> for results/<name>. Any other results folder holds its own figures."""
        out = self.out.resolve()
        if out.parent.name != "results":
            return self.out / "figures"
        return out.parent.parent / "paper_figures" / ("" if out.name == "published" else out.name)


def _project() -> Path:
    """The working directory, or the one above it for a notebook opened in `notebooks/`."""
    return Path("..") if Path.cwd().name == "notebooks" else Path()
