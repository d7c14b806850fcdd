import random
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cosmo.arms import ARMS, Arm, Replay
from cosmo.dream_queue import ReplayBuffer
from cosmo.episode import Episode
from cosmo.outcomes import OUTCOMES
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


TAGS = st.tuples(st.floats(-2, 2), st.floats(-1, 1), st.floats(0, 1))


#: The others replay a partner, which only a trainer can attach.
PLAIN_ARMS = [name for name, arm in ARMS.items() if name != "oracle" and not arm.memory]


@given(st.sampled_from(PLAIN_ARMS), st.integers(1, 6), st.lists(TAGS, max_size=20))
def test_it_keeps_the_newest_and_survives_a_checkpoint(arm, capacity, tags):
    buffer, copy = (ReplayBuffer(ARMS[arm], Replay(buffer_capacity=capacity), seed) for seed in (0, 1))
    offered = [episode(*values, number=number) for number, values in enumerate(tags)]
    for one in offered:
        buffer.offer(one)
    admitted = [one.number for one in offered if buffer.fate(one) in ("kept", "dream")]
    assert sorted(one.number for one in buffer.episodes) == admitted[-capacity:]
    copy.load_state_dict(buffer.state_dict())
    assert copy.draw(9) == buffer.draw(9)


def test_the_tagger_learns_its_targets_and_the_blind_one_cannot_from_noise():
    rng, tagger, before = random.Random(0), Tagger(16), torch.get_rng_state()
    hidden = torch.randn(40, 64, 16, generator=torch.Generator().manual_seed(0))
    for states in hidden:
        outcomes = [rng.choice(("passed", rng.choice(OUTCOMES[1:]))) for _ in states]
        rewards = [1.0 if outcome == "passed" else -1.0 for outcome in outcomes]
        batch = [
            Episode([], [], [], 0, r, r * rng.choice((0, 0.5, 1, 1.5)), 0, o)
            for r, o in zip(rewards, outcomes, strict=True)
        ]
        metrics = tagger.tag(batch, states)
    assert all((one.valence, one.arousal) == pytest.approx(targets(one), abs=0.15) for one in batch)
    assert metrics["tagger_accuracy"] == 1 and metrics["blind_tagger_accuracy"] < 0.7
    assert torch.equal(before, torch.get_rng_state())


def test_with_more_updates_the_tagger_spots_rare_surprises_within_a_short_run():
    """As with a pretrained model: wide hidden states that are much alike, and no surprise in the first step."""

    def share_spotted(updates):
        generator, tagger, spotted = torch.Generator().manual_seed(0), Tagger(576, updates=updates), []
        for step in range(8):
            batch = [episode(0, -1, 0) for _ in range(28)] + [episode(-1.0 if step else 0, -1, 0) for _ in range(4)]
            tagger.tag(batch, 1 + 0.3 * torch.randn(32, 576, generator=generator))
            spotted += [one.arousal > 0.7 for one in batch if one.td]
        return sum(spotted) / len(spotted)

    assert share_spotted(None) < 0.5 and share_spotted(64) > 0.8


def test_the_buffer_the_statistics_and_the_figures_need_no_torch():
    code = "import sys, cosmo.tools.cli, cosmo.dream_queue, cosmo.study.reproduce; sys.exit('torch' in sys.modules)"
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
