"""From runs to verdicts and to the sentences about them, on published runs whose scores are then set by hand."""

import itertools
import math
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosmo.study import headline, page, summary, tables, words
from cosmo.study.claims import main_rows
from cosmo.study.results import PUBLISHED, Results


def study(edit=None, experiment="miniworld", setting="drift", arms=("uniform", "cosmocore"), seeds=range(4)):
    results = Results(PUBLISHED, experiment)
    results.records = {
        name: record
        for name, record in results.records.items()
        if (record.about.setting, record.settings.learner) == (setting, "value")
        if record.settings.arm in arms and record.settings.seed in seeds
    }
    for record in results.records.values() if edit else ():
        edit(record, record.settings.arm, record.settings.seed)
    return results


def on_functions(edit=None, seeds=range(4)):
    """BigCodeBench's seed 0, standing in for each of the seeds."""
    results = study(experiment="bigcodebench", setting="whole", seeds=[0])
    originals, results.records = results.records, {}
    for (name, original), seed in itertools.product(originals.items(), seeds):
        record = results.records[f"{name}-{seed}"] = original.model_copy(deep=True)
        record.settings.seed = seed
        if edit:
            edit(record, record.settings.arm, seed)
    results.variants = dict.fromkeys(results.records, "")
    return results


def first(results, tasks="new", arm="cosmocore"):
    return main_rows(results.claims, arm).query("claim == 'hallucination' and tasks == @tasks").iloc[0]


def fail(point, rate):
    point.hallucination_rate = rate
    point.outcomes = dict.fromkeys(point.outcomes, 0.0) | {"wrong_answer": rate, "passed": 1 - rate}


@pytest.mark.parametrize(
    ("ours", "theirs", "dreams", "seeds", "verdict", "said"),
    [
        (0.2, 0.4, 99, 4, "reproduced", "We reproduced the paper's figure for fewer failing programs"),
        (0.36, 0.4, 99, 4, "smaller effect", "We did not reproduce.* gave 10% fewer failing"),
        (0.44, 0.4, 99, 4, "not reproduced", "We did not reproduce.* gave 10% more failing"),
        (0.2, 0.4, 99, 2, "inconclusive", "too few to settle"),
        (0.2, 0.4, 19, 4, "not testable", "say nothing about the paper"),
        (0.2, 0.58, 99, 4, "not testable", "say nothing about the paper"),
    ],
)
def test_the_verdict_and_the_answer_follow_the_runs(ours, theirs, dreams, seeds, verdict, said):
    def edit(record, arm, seed):
        record.counts.dream_episodes = dreams
        for before, after in ((record.curve[0], record.after), (record.practised[0], record.practised[-1])):
            fail(before, 0.6)
            fail(after, ours + (seed - (seeds - 1) / 2) / 500 if arm == "cosmocore" else theirs)

    results = study(edit, seeds=range(seeds))
    assert (first(results)["verdict"], first(results)["estimate"]) == (verdict, pytest.approx(1 - ours / theirs))
    assert re.search(said, headline.answer(results))


@pytest.mark.parametrize("pruned", [0, 500])
def test_pruning_is_judged_only_where_something_was_pruned(pruned):
    def edit(record, arm, seed):
        record.counts.pruned_episodes = pruned if arm == "cosmocore" else 0

    claims = study(edit, "ablations", "skills", ("cosmocore", "no-pruning")).claims
    assert (claims.query("claim == 'pruning_efficiency'")["verdict"].item() == "not testable") == (not pruned)


def test_new_and_practised_tasks_are_judged_apart_each_beside_the_oracle():
    def edit(record, arm, seed):
        fail(record.after, 0.4)
        fail(record.practised[-1], {"uniform": 0.4, "cosmocore": 0.3, "oracle": 0.1}[arm])

    results = study(edit, arms=("uniform", "cosmocore", "oracle"))
    columns = ["estimate", "oracle", "within_reach"]
    assert first(results)[columns].tolist() == [0, 0, False]
    assert first(results, "practised")[columns].tolist() == [pytest.approx(0.25), pytest.approx(0.75), True]
    said = headline.answer(results)
    assert "gave 25% fewer failing programs on practised tasks and as many on new tasks" in said
    assert "had 75% fewer failures on practised tasks and as many on new tasks" in said
    assert len(results.readings) == 2 * 3 * 2


def improved_by(gain):
    """An edit after which `cosmocore` has this gain on `uniform`."""

    def edit(record, arm, seed):
        record.counts.dream_episodes = 99
        for before, after in ((record.curve[0], record.after), (record.practised[0], record.practised[-1])):
            fail(before, 0.6)
            fail(after, 0.4 * (1 - gain) + (seed - 1.5) / 500 if arm == "cosmocore" else 0.4)

    return edit


@pytest.mark.parametrize("starved", [False, True])
def test_the_answer_rests_on_whole_functions_and_still_names_a_win_elsewhere(starved):
    results = study(improved_by(0.5))
    functions = on_functions(improved_by(-0.1))
    for record in functions.records.values():
        record.counts.dream_episodes = 0 if starved else 99
    results.records |= functions.records
    results.variants |= functions.variants
    said = headline.answer(results)
    if starved:
        assert re.match("We reproduced.* gave 50% fewer.* BigCodeBench, whole functions could not test", said)
    else:
        assert re.match(
            "We did not.* gave 10% more.* Elsewhere it reached.* renamed.* functions, on BigCodeBench", said
        )


@pytest.mark.parametrize(("primary", "gain"), [("group", "20% fewer"), ("value", "10% more")])
def test_the_primary_learner_decides_the_answer(primary, gain):
    results = study(improved_by(-0.1))
    others = study(improved_by(0.2))
    for name, record in others.records.items():
        record.settings.learner = "group"
        results.records[f"{name}-group"], results.variants[f"{name}-group"] = record, ""
    results.questions.primary_learner = primary
    assert f"gave {gain} failing programs on practised tasks and {gain} on new tasks" in headline.answer(results)


@pytest.mark.parametrize(
    ("gain", "said"),
    [(-0.1, "from 10% more to 20% fewer"), (0, "from no change to 20% fewer"), (0.1, "10% to 20% fewer")],
)
def test_the_answer_gives_the_range_of_the_settings_that_it_rests_on(gain, said):
    results, others = study(improved_by(0.2)), study(improved_by(gain), setting="skills")
    results.records |= {f"{name}-skills": record for name, record in others.records.items()}
    results.variants |= {f"{name}-skills": "" for name in others.records}
    assert f"gave {said} failing programs" in headline.answer(results)


def test_the_answer_names_a_clear_gain_that_is_short_of_the_papers():
    said = headline.answer(study(improved_by(0.2)))
    assert re.search(r"clear but smaller gain in \d of 4 comparisons, at most 20% fewer failing programs", said)


@pytest.mark.parametrize("ours", [1.5, 0.9])
def test_the_answer_names_a_claim_with_no_figure_that_held(ours):
    def edit(record, arm, seed):
        for point in record.curve:
            point.distinct_unsolved = ours + (seed - 1.5) / 100 if arm == "cosmocore" else 1

    results, ablated = study(edit, setting="skills"), study(edit, "ablations", "skills", ("no-valence",))
    results.records |= ablated.records
    results.variants |= ablated.variants
    assert ("valence boosts exploration held, by 50%" in headline.answer(results)) == (ours > 1)
    assert ("exploration" in headline.answer(results)) == (ours > 1)


def test_a_small_study_says_how_it_differs_from_the_published_one():
    def other_learner(record, arm, seed):
        record.settings.learner = "group"

    larger = study(arms=("uniform", "cosmocore", "oracle"))
    assert summary.differences(study(other_learner, seeds=[0]), larger).to_numpy().tolist() == [
        ["Mini-World", "learner", "group", "value"],
        ["Mini-World", "arms", "2", "3"],
        ["Mini-World", "seeds", "1", "4"],
    ]
    assert summary.differences(larger, larger).empty


def test_two_equal_arms_are_called_that():
    results = study()
    by_seed = {record.settings.seed: record for record in results.records.values()}
    for name, record in results.records.items():
        results.records[name] = by_seed[record.settings.seed].model_copy(update={"settings": record.settings})
    effects = results.against("uniform")
    shown = summary.effect_table(effects)[["improvement", "95% interval", "finding"]].drop_duplicates()
    assert shown.to_numpy().tolist() == [["0%", "none: equal in every pair", "same scores"]]
    assert any("cosmocore and uniform got the very same scores" in line for line in summary.notes(results, effects))
    assert "none: equal in every pair (4 seeds)" in set(summary.verdict_table(results.claims)["95% interval"])


def test_lucid_is_judged_whatever_its_dream_queue_took():
    def edit(record, arm, seed):
        record.counts.dream_episodes = 0

    assert first(study(edit, arms=("uniform", "lucid")), "practised", "lucid")["verdict"] == "reproduced"


def test_with_few_seeds_functions_are_paired_by_problem():
    results = on_functions(seeds=[0])
    ours, theirs = (results.groups[0].record(arm).by_task["hallucination_rate"] for arm in ("cosmocore", "uniform"))
    assert first(results)[["unit", "n"]].tolist() == ["tasks", len(ours)]
    assert first(results)["estimate"] == pytest.approx(1 - sum(ours.values()) / sum(theirs.values()))


@pytest.mark.parametrize(
    ("setting", "split_by_seed", "unit"),
    [("whole", True, "seeds"), ("whole", False, "tasks"), ("finish", False, "seeds")],
)
def test_functions_are_paired_by_seed_only_where_each_has_its_own_split(setting, split_by_seed, unit):
    def edit(record, arm, seed):
        record.about.setting, record.settings.split_by_seed = setting, split_by_seed

    assert first(on_functions(edit))["unit"] == unit


def test_runs_are_paired_by_seed_and_start_whatever_their_order():
    def other_start(record, arm, seed):
        record.provenance.start_checksum += "other" * ((arm, seed) == ("uniform", 1))

    assert first(study(other_start))["n"] == 3
    shuffled = study()
    shuffled.records = dict(sorted(shuffled.records.items(), key=lambda named: named[0][-4:]))
    ends = ["estimate", "ci_low", "ci_high"]
    assert first(shuffled)[ends].tolist() == pytest.approx(first(study())[ends].tolist())


@pytest.mark.parametrize(
    ("change", "variants"),
    [
        (lambda arm, seed: {"max_new_tokens": 9} if seed % 2 else {}, {"max_new_tokens=9", "max_new_tokens=64"}),
        (lambda arm, seed: {"grpo": {"beta": 0.1}} if seed % 2 else {}, {"beta=0.1", "beta=default"}),
        (lambda arm, seed: {"learner": "group"} if seed % 2 else {}, {"learner=group", "learner=value"}),
        (
            lambda arm, seed: {"learner": "group", "learning_rate": len(arm)} if seed % 2 else {},
            {"learner=group", "learner=value"},
        ),
        (lambda arm, seed: {"learning_rate": 1 + seed % 2}, {"learning_rate=1", "learning_rate=2"}),
        (lambda arm, seed: {"learning_rate": len(arm), "save_every": 1 + seed}, {""}),
        (lambda arm, seed: {"device": "cuda", "dtype": "bfloat16"} if seed % 2 else {}, {""}),
    ],
)
def test_unlike_runs_are_judged_apart(change, variants):
    def edit(record, arm, seed):
        record.settings = record.settings.model_copy(update=change(arm, seed))

    judged = study(edit).claims.query("claim == 'hallucination' and tasks == 'new' and n > 0")
    assert set(judged["variant"]) == variants and judged["n"].sum() == 4


def test_arms_that_had_unlike_number_formats_in_one_seed_are_not_compared():
    def edit(record, arm, seed):
        record.settings.dtype = "bfloat16" if arm == "cosmocore" else "float32"

    assert not study(edit).claims["n"].any()


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [
        (-0.08, -0.05, "5% to 8% more"),
        (0.01, 0.13, "1% to 13% fewer"),
        (-0.03, 0.15, "3% more to 15% fewer"),
        (-0.004, 0.4453, "0.4% more to 44.5% fewer"),
        (0, 0.1, "no change to 10% fewer"),
        (0.101, 0.102, "10% fewer"),
        (-math.inf, 0.1, "unbounded"),
    ],
)
def test_a_range_in_words(low, high, said):
    assert words.span(low, high, beside=0.45) == said


@given(st.integers(1, 9999))
def test_rounding_never_moves_a_figure_across_the_papers_or_to_zero(points):
    shown = float(words.percent(points / 10_000, beside=0.45).removesuffix("%"))
    assert shown > 0 and (shown >= 45) == (points >= 4500) and abs(shown - points / 100) <= 0.5


def test_text_stays_text(tmp_path):
    hostile = pd.DataFrame({"a_b": ["<b> | \\input{x} 5% $\n[y](z)"]})
    assert tables.markdown(hostile).splitlines()[2] == r"| \<b\> \| \\input{x} 5% \$ \[y\](z) |"
    assert tables.latex(hostile).splitlines()[2:5:2] == [
        r"{a\_b} \\",
        r"{\ensuremath{<}b\ensuremath{>} | {\textbackslash}input\{x\} 5\% \$ [y](z)} \\",
    ]
    assert all("<b>" not in page.as_html(shown) for shown in (hostile, "`<b>` x", ["<b>"]))
    tables.write_csv(tmp_path / "t.csv", pd.DataFrame({"reason": ["=1+1"], "estimate": [-1.0]}))
    assert (tmp_path / "t.csv").read_text() == "reason,estimate\n'=1+1,-1\n"


@pytest.mark.parametrize(
    ("queued", "weight", "acted"), [(0.6, 0.7, "yes"), (0.1, 0.7, "hardly"), (0.6, 0.2, "hardly"), (0, None, "hardly")]
)
def test_a_verdict_says_whether_the_method_acted(queued, weight, acted):
    def edit(record, arm, seed):
        record.trace[-1] |= {"queued_share": queued, "dream_weight_share": weight}

    results = study(edit)
    rows = main_rows(results.claims).query("n > 0")
    assert set(summary.verdict_table(rows)["Method acted"]) == {acted}
    assert f"The method {'was at work' if acted == 'yes' else 'hardly acted'}" in headline.answer(results)
    said = f"hardly acted. Its Dream Queue took {queued:.0%} of the failures, and had {weight or 0:.0%} of"
    assert any(said in line for line in summary.notes(results, rows)) == (acted == "hardly")


def test_before_against_after_is_a_reading_for_every_arm():
    def edit(record, arm, seed):
        fail(record.practised[-1], {"untrained": 0.5, "uniform": 0.25, "cosmocore": 0.3}[arm])

    readings = study(edit, arms=("untrained", "uniform", "cosmocore")).readings
    since = readings.query("baseline == 'untrained' and measure == 'any failure' and tasks == 'practised'")
    assert since.set_index("arm")["estimate"].to_dict() == pytest.approx({"uniform": 0.5, "cosmocore": 0.4})
