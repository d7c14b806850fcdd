from dataclasses import replace

import pytest
from examples import block

from cosmo.errors import CosmoError
from cosmo.study.profile import load_profile


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    return load_profile(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize("name", ["smoke", "quick", "standard", "controlled", "full"])
def test_every_profile_has_every_experiment(name):
    plans = load_profile(name).plans
    assert all(any(planned.run.arm == "cosmocore" for planned in plan) for plan in plans.values())
    assert all(planned.run.split == "test" for plan in plans.values() for planned in plan)


def test_full_is_the_published_study_at_a_larger_size():
    sizes = ["steps", "prompts_per_step", "group_size", "micro_batch", "trained_layers", "eval_every", "save_every"]
    sizes += ["samples", "repairs", "pool", "task_count", "task_ids"]
    published, full = (load_profile(name).plans for name in ("controlled", "full"))
    for experiment, plans in published.items():
        larger = {(one.run.arm, one.run.seed): one.run for one in full[experiment]}
        arms = {one.run.arm for one in plans if one.run.learner == "value"}
        assert {arm for arm, _ in larger} == arms
        for run in (one.run for one in plans if one.run.model):
            assert replace(larger[run.arm, run.seed], **{size: getattr(run, size) for size in sizes}) == run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sweep_over_a_base(tmp_path, encoding):
    text = 'base = "quick"\r\n[miniworld]\r\narms = ["uniform"]\r\n'
    text += "learning_rate = 0.5\r\nsweep.replay_factor = [2, 10]\r\n"
    plans = load(tmp_path, text + "[humaneval]\r\narms = []\r\n", encoding).plans
    assert {
        (p.variant, p.run.replay.replay_factor, p.run.learning_rate) for p in plans["miniworld"] + plans["ablations"]
    } == {
        ("replay_factor=2", 2, 0.5),
        ("replay_factor=10", 10, 0.5),
    }
    assert plans["humaneval"] == [] != plans["bigcodebench"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[miniworld]\narms = ["grpo"]\nstepps = 3', "no setting 'stepps'; did you mean 'steps'"),
        ('[miniwrld]\narms = ["grpo"]', "did you mean 'miniworld'"),
        ('[miniworld]\narms = ["grp"]', "unknown arm 'grp'"),
        ('[miniworld]\narms = "grpo"', "must be lists"),
        ('[miniworld]\narms = ["grpo"]\nsteps = "3"', "steps must be .*integer"),
        ('[miniworld]\narms = ["grpo"]\nsteps = 0', "steps must be at least 1"),
        ('[miniworld]\narms = ["grpo"]\npriority_share = 2', "priority_share must be at most 1"),
        ('[miniworld]\narms = ["grpo"]\nseeds = [1, 1]', "twice"),
        ('[miniworld]\narms = ["grpo"]\nper_arm.grpo.steps = 9', "no setting 'steps'"),
        ('[humaneval]\narms = ["grpo"]\nstarts = ["misled"]', "tiny policy"),
        ('[ablations]\narms = ["no-valence"]', "is missing"),
        ('[miniworld]\narms = ["cosmocore-plus"]', "lucid"),
        ('[miniworld]\narms = ["grpo"]\nsteps = 1000000000', "steps must be at most 1000000"),
        ('[miniworld]\narms = ["grpo"]\nlearning_rate = nan', "learning_rate must be"),
        pytest.param("#" * 1_000_001, "over the limit of 1,000,000 bytes", id="long"),
        pytest.param(f"[miniworld]\narms = ['grpo']\nseeds = {[*range(10_001)]}", "limit is 10,000", id="many"),
        pytest.param("x = " + "[" * 5000, "nested too deeply", id="deep"),
        ("[miniworld", "Expected"),
        ("", "no experiment"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(CosmoError, match=f"mine.toml: .*{message}"):
        load(tmp_path, text)


def test_a_table_over_several_keeps_the_settings_of_each(tmp_path):
    def runs(text):
        return [planned.run for planned in load(tmp_path, f'base = "standard"\n{text}').plans["miniworld"]]

    standard = [planned.run for planned in load_profile("standard").plans["miniworld"]]
    assert runs("[miniworld]\nseeds = [0]") == [run for run in standard if run.seed == 0]
    assert runs('[miniworld]\nstarts = ["misled"]') == [run for run in standard if run.start == "misled"]
    assert runs("[[miniworld]]\nsteps = 7") == [replace(run, steps=7) for run in standard]


def test_the_documented_profile(tmp_path):
    plans = load(tmp_path, block("docs/reproduce.md", "toml", "base =")).plans
    assert [len(plans[name]) for name in ("miniworld", "ablations", "humaneval")] == [30, 30, 0]
    assert {p.run.learning_rate for p in plans["miniworld"] if p.run.arm == "uniform"} == {1e-4}


def test_an_ablation_takes_its_parents_learning_rate():
    rates = {planned.run.arm: planned.run.learning_rate for planned in load_profile("controlled").plans["ablations"]}
    assert rates["no-valence"] == rates["cosmocore"] == 3e-4
