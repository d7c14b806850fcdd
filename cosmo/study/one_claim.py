"""`cosmo reproduce --claim`: one of the paper's claims, rerun alone with a study's own settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cosmo.errors import require
from cosmo.store.files import exclusive
from cosmo.study import summary, words
from cosmo.study.claims import CLAIMS, main_rows
from cosmo.study.plan import Planned
from cosmo.study.profile import Profile, load_profile
from cosmo.study.results import PUBLISHED, Results, project
from cosmo.study.runner import Study
from cosmo.study.tables import write_csv


def reproduce_claim(
    profile: str, claim: str, setting: str | None, seeds: Sequence[int], arm: str | None, out: Path | None
) -> str:
    require(claim in CLAIMS, f"There is no claim {claim!r}: choose one of {', '.join(CLAIMS)}.")
    whole, arm = load_profile(profile), arm or CLAIMS[claim]["arm"]
    usual = project() / "results" / "-".join(filter(None, [whole.name, claim, setting]))
    study = Study(narrowed(whole, claim, setting, seeds, arm), out or usual)
    require(study.owner in ("", study.profile.name), f"{study.out} holds the study {study.owner!r}. Choose another.")
    study.check()
    with exclusive(study.out):
        results = Results(study.out, manifests=study.run())
        places = results.runs[["experiment", "setting"]].drop_duplicates().assign(claim=claim)
        judged = main_rows(results.claims, arm).merge(places)
        write_csv(study.out / "runs.csv", results.runs)
        write_csv(study.out / "claims.csv", judged)

    made = sorted(set(results.runs["seed"]))
    parts: list[summary.Part] = [f"One claim, on the profile {whole.name}. Seeds: {words.listed(made)}."]
    parts += summary.claims_as_text(results, judged)
    published = Results(PUBLISHED)
    theirs = main_rows(published.claims, arm).merge(places)
    if whole.name == published.profile and len(theirs):
        parts += ["The published study found:", *summary.claims_as_text(published, theirs)[:-1]]
    used = sorted({planned.run.seed for plans in whole.plans.values() for planned in plans}.intersection(made))
    if used:
        parts.append(f"The profile itself uses these seeds: {words.listed(used)}. Give other --seeds for a fresh test.")
    return "\n" + summary.as_text(*parts, f"The runs, runs.csv and claims.csv are in {study.out}.")


def narrowed(whole: Profile, claim: str, setting: str | None, seeds: Sequence[int], arm: str) -> Profile:
    """Only the runs of the claim's main comparison, each as the profile has it but for its seed."""
    baseline, has_figure = CLAIMS[claim]["baselines"][0], "figure" in CLAIMS[claim]
    judged = [CLAIMS[claim]["arm"], *(whole.questions.also_judged if has_figure else [])]
    require(arm in judged, f"The profile {whole.name} judges {claim} only for {', '.join(judged)}.")
    # By benchmark and setting, so that an ablation goes with the runs that it is compared with.
    places = defaultdict(list)
    for planned in (planned for plans in whole.plans.values() for planned in plans):
        run = planned.run
        places[run.kind.name, run.kind.setting(str(run.start), run.finish)].append(planned)
    testing = [place for place, plans in places.items() if {arm, baseline} <= {one.run.arm_name for one in plans}]
    require(testing, f"The profile {whole.name} does not run both {arm} and {baseline}.")
    names = dict.fromkeys(name for place in testing for name in place)
    require(
        setting in (None, *names),
        f"The profile {whole.name} does not test {claim} in {setting!r}: choose one of {', '.join(names)}.",
    )
    # The oracle shows whether the paper's figure was within reach, so a claim with no figure has no use for it.
    needed = {arm, baseline, "oracle"} if has_figure else {arm, baseline}
    chosen: dict[str, dict[str, Planned]] = defaultdict(dict)  # by experiment, and then by the run's settings
    for place in (place for place in testing if setting in (None, *place)):
        primary = [one for one in places[place] if one.run.learner == whole.questions.primary_learner]
        for planned in (one for one in primary or places[place] if one.run.arm_name in needed):
            for run in (replace(planned.run, seed=seed) for seed in seeds or [planned.run.seed]):
                chosen[place[0]][repr(run)] = replace(planned, run=run)
    return replace(
        whole,
        name=f"{whole.name}, one claim",
        options=replace(whole.options, skip_unavailable=False),
        plans={experiment: list(plans.values()) for experiment, plans in chosen.items()},
    )
