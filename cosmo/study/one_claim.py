"""`cosmo reproduce --claim`: one of the paper's claims, rerun alone with a study's own settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cosmo.errors import require
from cosmo.store.files import digest, exclusive, shipped
from cosmo.study import claims
from cosmo.study.experiments import Study
from cosmo.study.plan import Planned
from cosmo.study.profile import Profile
from cosmo.study.publish import published_folder
from cosmo.study.questions import usual_questions
from cosmo.study.results import Results
from cosmo.study.tables import write_csv


@dataclass(frozen=True)
class Choice:
    claim: str
    setting: str | None = None  # or a benchmark's name. By default all that have the claim's arms
    seeds: Sequence[int] = ()  # by default the profile's
    own_arm: str | None = None  # to judge in place of the paper's

    def __post_init__(self) -> None:
        known = ", ".join(claims.CLAIMS)
        require(self.claim in claims.CLAIMS, f"There is no claim {self.claim!r}: choose one of {known}.")

    @property
    def arm(self) -> str:
        return self.own_arm or claims.CLAIMS[self.claim]["arm"]

    @property
    def baseline(self) -> str:
        return claims.CLAIMS[self.claim]["baselines"][0]


def reproduce_claim(profile: str, choice: Choice, out: Path | None) -> str:
    whole = Study(profile)
    folder = "-".join(filter(None, [whole.profile.name, choice.claim, choice.setting]))
    study = Study(narrowed(whole.profile, choice), out or whole.out.with_name(folder))
    study.check_folder_is_its_own()
    study.check()
    with exclusive(study.out):
        if len(study.profile.plans) > 1:
            study.make_all()
        for experiment in study.profile.plans:
            study.run(experiment)
        results = Results(study.out, list(study.profile.plans))
        judged = _judged(results, choice, results.runs)
        write_csv(study.out / "runs.csv", results.runs)
        write_csv(study.out / "claims.csv", judged)

    seeds = set(results.runs["seed"])
    says = claims.CLAIMS[choice.claim]["says"]
    paragraphs = [f'\nThe claim "{says}", on the profile {whole.profile.name}, with seeds {_listed(seeds)}:']
    paragraphs.append(claims.as_text(judged))
    published = _judged(Results(shipped(str(published_folder(whole)))), choice, results.runs)
    if len(published):
        table = claims.readable(published).to_markdown(index=False, tablefmt="plain", disable_numparse=True)
        paragraphs += ["The published study found:", table]
    used = seeds & {planned.run.seed for plans in whole.profile.plans.values() for planned in plans}
    if used:
        paragraphs.append(f"The profile itself uses the seeds {_listed(used)}. Give other --seeds for a fresh test.")
    return "\n\n".join([*paragraphs, f"The runs, runs.csv and claims.csv are in {study.out}."])


def narrowed(whole: Profile, choice: Choice) -> Profile:
    """Only the runs of the claim's main comparison, each as the profile has it but for its seed."""
    claim, pair = claims.CLAIMS[choice.claim], {choice.arm, choice.baseline}
    others = (whole.questions or usual_questions()).also_judged if "figure" in claim else []
    judged = [claim["arm"], *others]
    require(choice.arm in judged, f"The profile {whole.name} judges {choice.claim} only for {', '.join(judged)}.")
    places = {place: plans for place, plans in _by_place(whole).items() if pair <= {p.run.arm_name for p in plans}}
    require(places, f"The profile {whole.name} does not run both {choice.arm} and {choice.baseline}.")
    names = dict.fromkeys(name for place in places for name in place)
    require(
        choice.setting in (None, *names),
        f"The profile {whole.name} does not test {choice.claim} in {choice.setting!r}: choose one of "
        f"{', '.join(names)}.",
    )
    # The oracle shows whether the paper's figure was within reach, so a claim with no figure has no use for it.
    needed = pair | {"oracle"} if "figure" in claim else pair
    chosen: dict[str, dict[str, Planned]] = defaultdict(dict)  # by experiment, and then by the run's settings
    for (experiment, setting), plans in places.items():
        for planned in plans:
            if choice.setting in (None, experiment, setting) and planned.run.arm_name in needed:
                for seed in choice.seeds or [planned.run.seed]:
                    run = replace(planned.run, seed=seed)
                    chosen[experiment][repr(run)] = replace(planned, run=run)
    return replace(
        whole,
        name=f"{whole.name}, one claim",
        options=replace(whole.options, skip_unavailable=False),
        plans={experiment: list(plans.values()) for experiment, plans in chosen.items()},
        checksum=digest([whole.checksum, repr(choice)]),
    )


def _by_place(profile: Profile) -> dict[tuple[str, str], list[Planned]]:
    """By benchmark and setting, so that an ablation goes with the runs that it is compared with."""
    places = defaultdict(list)
    for plans in profile.plans.values():
        for planned in plans:
            run = planned.run
            places[run.kind.name, run.kind.setting(str(run.start), run.finish)].append(planned)
    return places


def _judged(results: Results, choice: Choice, rerun: pd.DataFrame) -> pd.DataFrame:
    """The rows of claims.csv that were asked for, in the places of the runs `rerun`."""
    wanted = rerun[["experiment", "setting"]].drop_duplicates()
    return claims.judge(results).merge(wanted.assign(claim=choice.claim, arm=choice.arm, baseline=choice.baseline))


def _listed(seeds: set[int]) -> str:
    return ", ".join(map(str, sorted(seeds)))
