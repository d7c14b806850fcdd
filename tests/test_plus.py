"""The additions of cosmocore-plus, through real `train()`."""

import math

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from transformers import TrainerCallback
from trl import GRPOTrainer

from cosmo.model.decode import Completion
from cosmo.plus.branching import forks


class Recorder(TrainerCallback):
    def __init__(self, trainer):
        self.trainer, self.episodes, self.nights = trainer, [], []
        trainer.add_callback(self)
        trainer.train()

    def on_step_end(self, *args, **kwargs):
        self.episodes += self.trainer.new_episodes
        self.nights += self.trainer.replayed


def starts_with_a(completions, log_extra, **_):
    log_extra("text", completions)
    return [float(completion.startswith("a")) for completion in completions]


@pytest.mark.parametrize(("fast", "size"), [(True, 4), (False, 4), (True, 5)])
def test_only_groups_that_began_with_failures_branch_and_at_no_extra_cost(tmp_path, fast, size):
    graded = []

    def reward(completions, **more):
        graded.extend(completions)
        return starts_with_a(completions, **more)

    options = {"num_generations": size, "per_device_train_batch_size": size, "max_steps": 8, "fast_paths": fast}
    episodes = Recorder(toy.trainer(tmp_path, arm="cosmocore-plus", reward=reward, **options)).episodes
    assert len(graded) == len(episodes) == 8 * 2 * size
    assert {True, False} == {episode.branched for episode in episodes[size - 1 :: size]}
    for start in range(0, len(episodes), size):
        first, second = episodes[start : start + size // 2], episodes[start + size // 2 : start + size]
        assert not any(episode.branched for episode in first)
        for index, episode in enumerate(second):
            assert not (episode.branched and any(other.succeeded for other in first))
            assert not episode.branched or episode.completion_ids != first[index % len(first)].completion_ids
        assert second[0].branched != any(episode.succeeded for episode in first)
    for episode in episodes:  # each row got its own reward and columns back
        text = toy.tokenizer().decode(episode.completion_ids, skip_special_tokens=True)
        assert (episode.extra["text"], episode.succeeded) == (text, text.startswith("a"))


def test_a_failed_branch_counts_only_as_far_as_the_policy_would_write_it(tmp_path, monkeypatch):
    seen, loss = [], GRPOTrainer._compute_loss

    def one_in_five(completions, **_):
        return [float(sum(text.encode()) % 5 == 1) for text in completions]

    def spy(self, model, batch):
        if "behaviour_logps" not in batch:
            sampled = [self.rollout.completions[row] for row in self.rollout.episodes]
            rows = zip(self.new_episodes, sampled, batch["advantages"].tolist(), strict=True)
            seen.extend((episode, math.exp(sum(sampled.logps)), used) for episode, sampled, used in rows)
        return loss(self, model, batch)

    monkeypatch.setattr(GRPOTrainer, "_compute_loss", spy)
    sizes = {"num_generations": 6, "per_device_train_batch_size": 36, "gradient_accumulation_steps": 1}
    toy.trained(tmp_path, arm="cosmocore-plus", reward=one_in_five, learning_rate=1e-4, **sizes)
    assert any(episode.branched and episode.advantage < 0 for episode, *_ in seen)
    for episode, probability, used in seen:
        weight = probability if episode.branched and episode.advantage < 0 else 1
        assert used == pytest.approx(episode.advantage * weight, abs=1e-5)


@pytest.mark.parametrize("arm", ["cosmocore-plus", "success-plus"])
def test_a_bug_is_replayed_with_its_fix_and_sometimes_as_a_repair(tmp_path, arm):
    nights = Recorder(toy.trainer(tmp_path, arm=arm, reward=toy.has_a_with_repairs, max_steps=8)).nights
    pairs = [(nights[place - 1], row) for place, row in enumerate(nights) if not row.succeeded]
    for fix, bug in pairs:
        assert fix.succeeded and fix.prompt_ids == bug.prompt_ids and fix.advantage == -bug.advantage > 0
    repairs = [bug for _, bug in pairs if bug.prompt_ids == bug.repair_prompt_ids]
    assert 0.1 < len(repairs) / len(pairs) < 0.55
    shown = [(bug.prompt_ids, [token for token in bug.completion_ids if token]) for bug in repairs]
    assert all(prompt[: len(program)] == program for prompt, program in shown)


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2), st.floats(-3, 0)), min_size=1, max_size=4), min_size=1, max_size=3)
)
def test_forks_differ_and_begin_at_the_first_slip(rows):
    failures = [Completion(*map(list, zip(*row, strict=True))) for row in rows]
    chosen = forks(failures, 4)
    real = [tuple(fork) for fork in chosen if fork]
    assert len(set(real)) == len(real)
    assert all(fork == failures[i % len(rows)].ids[: len(fork)] for i, fork in enumerate(chosen) if fork)
    logps = failures[0].logps
    slips = [place for place, logp in enumerate(logps) if logp <= math.log(0.4)]
    assert len(chosen[0]) - 1 == (slips[0] if slips else logps.index(min(logps)))


def test_what_plus_cannot_do_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Branching does not support top_p"):
        toy.trainer(tmp_path, arm="cosmocore-plus", top_k=3)
    with pytest.raises(ValueError, match="KL penalty"):
        toy.trained(tmp_path, arm="cosmocore-plus", reward=toy.has_a_with_repairs, beta=0.1, extra=toy.lora())
