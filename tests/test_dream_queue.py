import random
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmo.arms import ARMS, Arm, Replay
from cosmo.dream_queue import ReplayBuffer
from cosmo.episode import Episode
from cosmo.outcomes import OUTCOMES
from cosmo.surprise import RewardScale
from cosmo.tagger import Tagger, targets


def episode(td, valence, arousal, entropy=0.0, number=0):
    return Episode([1], [2], [-0.1], td, 1.0 if valence > 0 else -1.0, td, entropy, None, valence, arousal, number)


CRINGE, DULL_FAILURE = episode(-1.5, -1, 1), episode(0, -0.6, 0)
SURPRISE, DULL_SUCCESS, EXPLORING = episode(1.5, 1, 1), episode(0, 1, 0.1), episode(0, 1, 0.1, entropy=0.4)


@pytest.mark.parametrize(
    ("arm", "fates", "priority_of_cringe"),
    [
        ("grpo", "ignored ignored ignored ignored ignored", 1),
        ("uniform", "kept kept kept kept kept", 1),
        ("uniform-nonzero", "kept ignored kept ignored ignored", 1),
        ("per", "kept kept kept kept kept", 1.5),
        ("success", "ignored ignored kept ignored ignored", 1.5),
        ("cosmocore", "dream kept kept pruned kept", 10.5),
        ("no-valence", "kept kept kept pruned kept", 1.5),
        ("no-arousal", "dream dream kept kept kept", 10.5),
        ("valence-only", "dream dream kept pruned kept", 10.5),
        ("replay-2", "dream kept kept pruned kept", 4.2),
        ("no-pruning", "dream kept kept kept kept", 10.5),
    ],
)
def test_the_rules_of_each_arm(arm, fates, priority_of_cringe):
    buffer = ReplayBuffer(ARMS[arm], Replay())
    assert [buffer.fate(e) for e in (CRINGE, DULL_FAILURE, SURPRISE, DULL_SUCCESS, EXPLORING)] == fates.split()
    assert buffer.priority(CRINGE) == pytest.approx(priority_of_cringe)


def test_five_times_replays_a_dream_five_times_as_often():
    buffer = ReplayBuffer(ARMS["five-times"], Replay())
    for one in (episode(-1.5, -1, 1), episode(1.5, 1, 1), episode(0, -1, 0)):
        buffer.offer(one)
    for _ in range(4000):
        buffer.draw(7)
    assert [one.replays / 28000 for one in buffer.episodes] == pytest.approx([5 / 7, 1 / 7, 1 / 7], abs=0.01)


def test_four_fifths_of_a_batch_go_by_priority():
    buffer = ReplayBuffer(ARMS["cosmocore"], Replay())
    for one in (episode(-1.5, -1, 1), episode(1.5, 1, 1), episode(0, -1, 0)):
        buffer.offer(one)
    for _ in range(4000):
        buffer.draw(7)
    shares = [one.replays / 28000 for one in buffer.episodes]
    assert shares == pytest.approx([0.8 * 5 / 6 + 0.2 / 3, 0.8 / 6 + 0.2 / 3, 0.2 / 3], abs=0.01)
    assert buffer.metrics()["replay_ratio"] == pytest.approx(shares[0] / ((1 - shares[0]) / 2))
    assert buffer.metrics()["zero_gradient_share"] == pytest.approx(shares[2])


TAGS = st.tuples(st.floats(-2, 2, width=32), st.floats(-1, 1, width=32), st.floats(0, 1, width=32))


@settings(max_examples=25)
@given(st.lists(TAGS, min_size=1, max_size=5), st.sampled_from([0, 0.3, 1]), st.sampled_from([0, 1, 5]), st.booleans())
def test_draws_follow_the_documented_odds_whether_the_arm_or_the_run_sets_them(tags, share, factor, in_arm):
    numbers = {"priority_share": share, "replay_factor": factor}
    arm = replace(ARMS["no-pruning"], name="own", **numbers if in_arm else {})
    buffer = ReplayBuffer(arm, Replay(**{} if in_arm else numbers))
    for values in tags:
        buffer.offer(episode(*values))
    odds = [(abs(td) + 0.6 * abs(v) * a) * (factor if v < -0.5 and a > 0.7 else 1) for td, v, a in tags]
    share = share if sum(odds) else 0
    expected = [share * (one / (sum(odds) or 1)) + (1 - share) / len(odds) for one in odds]
    assert len(buffer.draw(10_000)) == 10_000
    assert [one.replays / 10_000 for one in buffer.episodes] == pytest.approx(expected, abs=0.02)


@given(st.sampled_from(list(ARMS)), st.integers(1, 6), st.lists(TAGS, max_size=20))
def test_it_keeps_the_newest_and_survives_a_checkpoint(arm, capacity, tags):
    buffer, copy = (ReplayBuffer(ARMS[arm], Replay(buffer_capacity=capacity), seed) for seed in (0, 1))
    offered = [episode(*values, number=number) for number, values in enumerate(tags)]
    for one in offered:
        buffer.offer(one)
    admitted = [one.number for one in offered if buffer.fate(one) in ("kept", "dream")]
    assert sorted(one.number for one in buffer.episodes) == admitted[-capacity:]
    copy.load_state_dict(buffer.state_dict())
    assert copy.draw(9) == buffer.draw(9)


@pytest.mark.parametrize(("width", "is_graded"), [(16, False), (576, False), (16, True)])
def test_every_tag_is_near_its_target_at_every_step_and_the_blind_tagger_learns_nothing_from_noise(width, is_graded):
    """As with a pretrained model, the hidden states are much alike, and the first step has no surprise."""
    rng, tagger, before = random.Random(0), Tagger(width), torch.get_rng_state()
    hidden = 1 + 0.3 * torch.randn(5, 64, width, generator=torch.Generator().manual_seed(0))
    for step, states in enumerate(hidden):
        outcomes = [None if is_graded else rng.choice(("passed", rng.choice(OUTCOMES[1:]))) for _ in states]
        rewards = [rng.uniform(-1, 1) if is_graded else 1.0 if outcome == "passed" else -1.0 for outcome in outcomes]
        sizes = (0, 0, 0, 0.25, 0.75, 1.5) if step else (0,)
        batch = [Episode([], [], [], 0, r, r * rng.choice(sizes), 0, o) for r, o in zip(rewards, outcomes, strict=True)]
        metrics = tagger.tag(batch, states)
        assert all((one.valence, one.arousal) == pytest.approx(targets(one), abs=0.0401) for one in batch)
    assert metrics["tagger_accuracy"] > 0.9 and metrics["blind_tagger_accuracy"] < 0.7
    assert torch.equal(before, torch.get_rng_state())


def scaled(rewards, given=None):
    """Of groups of rewards, with the advantages that GRPO gives them."""
    rewards = torch.tensor(rewards, dtype=torch.float32)
    advantages = (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-4)
    return RewardScale(torch.ones(1), given)(rewards[..., None], advantages)


def groups_of(rewards):
    return st.lists(st.lists(rewards, min_size=4, max_size=4), min_size=1, max_size=3)


@given(groups_of(st.integers(-50, 50)), st.sampled_from([0.125, 3, 1000]), st.integers(-99, 99))
def test_surprise_ignores_a_rewards_unit_and_the_other_groups(rewards, factor, shift):
    plain = scaled(rewards)
    moved = scaled([[factor * reward + shift for reward in group] for group in [*rewards, [-1e6, 0, 0, 1e6]]])
    torch.testing.assert_close(moved["td"][:-1], plain["td"], atol=1e-3, rtol=0)
    assert plain["reward"].abs().max() <= 1 and plain["td"].sum(1).abs().max() < 1e-5
    assert (plain["td"] * plain["advantage"]).min() >= -1e-6


@given(groups_of(st.sampled_from([0, 1])))
def test_a_pass_is_1_and_a_failure_minus_1_with_or_without_a_range(rewards):
    expected = 2.0 * torch.tensor(rewards) - 1
    for found in (scaled(rewards), scaled(rewards, [0, 1])):
        assert torch.equal(found["reward"], expected)
        assert torch.equal(found["td"], expected - expected.mean(1, keepdim=True))


def test_the_buffer_and_the_command_line_import_without_torch():
    code = "import sys, cosmo.tools.cli, cosmo.dream_queue; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_ageing_halves_a_priority_in_32_steps():
    buffer = ReplayBuffer(Arm(fading=lambda ages, rules: 2 ** (-ages / rules.half_life)), Replay(priority_share=1))
    for step in (1, 33, 65):
        buffer.offer(replace(SURPRISE, step=step))
    buffer.draw(7000)
    assert [one.replays / 1000 for one in buffer.episodes] == pytest.approx([1, 2, 4], rel=0.1)


def test_shuffled_tags_are_the_same_tags_on_other_episodes_and_direct_ones_are_the_targets():
    def tags(kind):
        batch = [Episode([], [], [], 0, r, r * size, 0) for r in (-1.0, 1.0) for size in (0, 0.25, 0.5, 1)]
        tagger = Tagger(4)
        tagger.tag(batch, torch.ones(8, 4))
        if kind != "learned":
            ARMS[f"{kind}-tags"].review(batch, SimpleNamespace(tagger=tagger))
        return [(one.valence, one.arousal) for one in batch]

    assert tags("shuffled") != tags("learned") and sorted(tags("shuffled")) == sorted(tags("learned"))
    assert tags("direct") == [(r, size) for r in (-1, 1) for size in (0, 0.25, 0.5, 1)]
