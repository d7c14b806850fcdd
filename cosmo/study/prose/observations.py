"""What to see in a figure: a sentence for each setting."""

from collections.abc import Callable, Iterator

import pandas as pd

from cosmo.arms import PARENT
from cosmo.run.metrics import REPAIR_TRIES
from cosmo.study.comparisons import compare_arms, feedback_helps
from cosmo.study.prose import words
from cosmo.study.readings import readings as every_reading
from cosmo.study.results import Results
from cosmo.study.stats import MIN_SEEDS, margin

_NAMED = ("uniform", "cosmocore", "oracle")  # the baseline, the paper's method and the positive control


def _settings(results: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((words.setting(next(runs.itertuples())), runs) for _, runs in results.groups(ablations=False))


def _fall(results: Results, rate: str) -> Iterator[str]:
    for name, runs in _settings(results):
        ends = runs.groupby("arm")[rate].mean().dropna()
        if ends.index.isin(_NAMED).any():
            after = ", ".join(f"{ends[arm]:.0%} after `{arm}`" for arm in _NAMED if arm in ends)
            yield f"{name}: {runs[f'start_{rate}'].mean():.0%} of programs fail before training, {after}."


def learning_curves(results: Results) -> Iterator[str]:
    return _fall(results, "hallucination_rate")


def practised_curves(results: Results) -> Iterator[str]:
    return _fall(results, "practised_rate")


def outcomes(results: Results) -> Iterator[str]:
    for name, runs in _settings(results):
        own = runs.query("arm == 'cosmocore'")
        failing, broken = own["hallucination_rate"].mean(), own["broken_rate"].mean()
        if failing > 0:
            yield (
                f"{name}: after the paper's method, {broken:.0%} of programs do not run, and {failing - broken:.0%} "
                "run but give a wrong answer."
            )


def repairs(results: Results) -> Iterator[str]:
    for name, runs in _settings(results):
        own = runs.query("arm == 'uniform' and failed_repairs.notna()")
        if len(own):
            yield (
                f"{name}: of {REPAIR_TRIES} tries, `uniform` fails {own['failed_repairs'].mean():.1f} when it sees the "
                f"error, and {own['failed_resamples'].mean():.1f} when it just tries again. "
                f"The error {'helps' if feedback_helps(own) else 'does not clearly help'} it."
            )


def puppy(results: Results) -> Iterator[str]:
    for name, runs in _settings(results):
        visits = {arm: results.points(runs[runs["arm"] == arm], "visits") for arm in _NAMED}
        second = {arm: own.query("visit == 2")["unfixed"] for arm, own in visits.items() if len(own)}
        shares = ", ".join(f"{unfixed.mean():.0%} under `{arm}`" for arm, unfixed in second.items() if len(unfixed))
        if shares:
            yield f"{name}: the tasks that fail again at their second visit are {shares}."


def whole_functions(results: Results) -> Iterator[str]:
    for name, runs in _settings(results):
        trained = runs.query("arm != 'untrained' and whole_pass_at_1.notna()")
        if trained.empty:
            continue
        before, after = "start_whole_pass_at_1", "whole_pass_at_1"
        ends = ", ".join(f"{own[after].mean():.0%} after `{arm}`" for arm, own in trained.groupby("arm", sort=False))
        yield f"{name}: {trained[before].mean():.0%} of whole functions pass before training, {ends}."
        if trained.groupby("arm")["seed"].nunique().min() < MIN_SEEDS:
            yield f"It takes {MIN_SEEDS} seeds to tell harm from luck."
            continue
        falls = (trained[before] - trained[after]).groupby([trained["arm"], trained["seed"]], sort=False).mean()
        harmed = [f"`{arm}`" for arm, own in falls.groupby("arm", sort=False) if own.mean() > margin(own)]
        yield f"The fall is clear for {', '.join(harmed)}." if harmed else "No arm shows a clear fall."


def readings(results: Results) -> Iterator[str]:
    table = every_reading(results).dropna(subset="estimate")
    for _, own in table.groupby(["experiment", "setting", "variant"], sort=False):
        ours = own.query("arm == 'cosmocore' and ci_low > 0")
        if ours.empty:
            continue
        best = next(ours.nlargest(1, "estimate").itertuples())
        text = (
            f'{words.setting(best)}: the kindest reading with a clear gain is "{best.measure}" on {best.tasks} tasks '
            f"against `{best.baseline}`, where the paper's method has {words.change(best.estimate)}."
        )
        alike = own.query("baseline == @best.baseline and measure == @best.measure and tasks == @best.tasks")
        for twin in alike.query("arm == 'uniform-nonzero'").itertuples():
            text += f" With no emotional tags, `uniform-nonzero` has {words.change(twin.estimate)}."
        yield text


def ablations(results: Results) -> Iterator[str]:
    table = compare_arms(results).query("question == 'ablation' and metric == 'hallucination_rate'")
    for parent in dict.fromkeys(map(PARENT.get, table["arm"])):
        own = table[table["baseline"] == parent]
        clear = own.query("finding in ('better', 'worse')")
        yield f"Of {len(own)} changes to `{parent}`, {len(clear) or 'none'} clearly altered how many programs fail."
        for row in clear.itertuples():
            about = words.WORDS["arms"].get(row.arm, "")
            yield f"`{row.arm}` has {words.counted(row.estimate, 'failing programs')}. {about}"


#: By the name of the figure.
OBSERVATIONS: dict[str, Callable[[Results], Iterator[str]]] = {
    say.__name__: say
    for say in (learning_curves, practised_curves, outcomes, repairs, puppy, whole_functions, readings, ablations)
}
