"""The method, through real `train()`."""

import math
from collections import Counter
from dataclasses import replace

import pytest
import torch
import toy
from datasets import Dataset
from transformers import TrainerCallback
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK
from trl import GRPOConfig, GRPOTrainer

from cosmo import CosmoConfig, CosmoTrainer
from cosmo.arms import MAIN_ARMS, PARENT
from cosmo.model.batches import unpad


@pytest.mark.parametrize(
    ("options", "with_lora"),
    [
        ({}, False),
        ({}, True),
        ({"temperature": 0.7, "loss_type": "grpo", "pad_to_multiple_of": 8}, False),
        ({"loss_type": "bnpo", "mask_truncated_completions": True}, False),
        ({"beta": 0.1, "num_iterations": 2}, True),
        ({"steps_per_generation": 4}, False),
        ({"top_k": 5, "top_p": 0.9, "min_p": 0.1, "activation_checkpointing": True}, False),
    ],
)
@pytest.mark.parametrize("fast", [True, False])
def test_with_replay_off_it_is_stock_grpo(tmp_path, options, with_lora, fast):
    options = {**options, "optim": "sgd", "learning_rate": 0.3}  # Adam would magnify rounding
    stock = toy.trained(tmp_path, kind=GRPOTrainer, config=GRPOConfig, extra=toy.lora() if with_lora else {}, **options)
    ours = toy.trained(tmp_path, arm="grpo", fast_paths=fast, extra=toy.lora() if with_lora else {}, **options)
    assert (ours.engine.fast_sampling, ours.engine.fast_scoring) == (fast, fast)
    assert max(toy.logged(stock, "grad_norm")) > 0
    # The logged entropy is a mean of micro-batches' means, and the fast path groups the rows otherwise.
    for name in ("reward", "loss", "grad_norm", "completions/mean_length", *(() if fast else ("entropy",))):
        assert toy.logged(ours, name) == pytest.approx(toy.logged(stock, name), abs=1e-4), name
    torch.testing.assert_close(toy.weights(ours), toy.weights(stock), atol=1e-5, rtol=0)


def test_night_steps_are_the_same_on_both_paths(tmp_path):
    options = {"optim": "sgd", "learning_rate": 0.1}
    fast, plain = (toy.trained(tmp_path, fast_paths=on, **options) for on in (True, False))
    assert fast.engine.fast_scoring and not plain.engine.fast_scoring
    torch.testing.assert_close(toy.weights(fast), toy.weights(plain), atol=1e-4, rtol=0)
    assert (toy.weights(fast) - toy.weights(toy.trained(tmp_path, arm="grpo", **options))).abs().max() > 1e-2


@torch.no_grad()
def sequence_logps(model, prompt, completion):
    """With no padding and no dropout."""
    training = model.training
    logits = model.eval()(torch.tensor([prompt + completion])).logits[0, len(prompt) - 1 : -1]
    model.train(training)
    return logits.log_softmax(-1)[range(len(completion)), completion]


@pytest.mark.parametrize("kind", ["llama", "gpt2"])  # GPT-2 has dropout and absolute positions
def test_each_replayed_row_reaches_the_loss_as_it_was_written(tmp_path, monkeypatch, kind):
    written, weights = {}, []
    wake, loss = GRPOTrainer._generate_and_score_completions, GRPOTrainer._compute_loss

    def rows(batch):
        return zip(
            *(unpad(batch[f"{part}_ids"], batch[f"{part}_mask"]) for part in ("prompt", "completion")), strict=True
        )

    def spy_on_waking(self, inputs):
        batch = wake(self, inputs)
        for (prompt, completion), advantage in zip(rows(batch), batch["advantages"].tolist(), strict=True):
            origin = (advantage, sequence_logps(self.model, prompt, completion))
            written.setdefault((tuple(prompt), tuple(completion)), []).append(origin)
        return batch

    def spy_on_loss(self, model, batch):
        for row, (prompt, completion) in enumerate(rows(batch) if "behaviour_logps" in batch else ()):
            now, expected = sequence_logps(self.model, prompt, completion).sum(), []
            for advantage, then in written[tuple(prompt), tuple(completion)]:
                if torch.allclose(batch["behaviour_logps"][row, : len(completion)], then, atol=1e-4):
                    weight = min(1.0, (now - then.sum()).exp().item()) if advantage < 0 else 1.0
                    expected.append(pytest.approx(advantage * weight, abs=1e-3))
                    weights.append(weight)
            assert batch["advantages"][row].item() in expected
        return loss(self, model, batch)

    monkeypatch.setattr(GRPOTrainer, "_generate_and_score_completions", spy_on_waking)
    monkeypatch.setattr(GRPOTrainer, "_compute_loss", spy_on_loss)
    toy.trained(tmp_path, policy=toy.model(kind))
    assert len(weights) >= 4 * 3 * 8
    assert min(weights) < 0.5


def test_a_cringe_episode_has_five_times_the_odds(tmp_path):
    """One wake step, then a long night that cannot change the tags. The odds are worked out from the tags alone."""
    options = {"max_steps": 1, "night_steps": 60, "per_device_train_batch_size": 48, "gradient_accumulation_steps": 1}
    run = toy.trained(tmp_path, dataset=toy.prompts(*"abcdef" * 2), priority_share=1.0, learning_rate=1e-9, **options)
    odds, replays = Counter(), Counter()
    for episode in run.buffer.episodes:
        cringe = episode.valence < -0.5 and episode.arousal > 0.7
        odds[cringe] += abs(episode.td) + 0.6 * abs(episode.valence) * episode.arousal
        replays[cringe] += episode.replays
    assert replays.total() == 60 * 48
    assert (replays[True] / odds[True]) / (replays[False] / odds[False]) == pytest.approx(5, rel=0.15)


def test_held_out_tasks_never_enter_the_buffer(tmp_path):
    evaluation = {"eval_strategy": "steps", "eval_steps": 1, "per_device_eval_batch_size": 4, "eval_on_start": True}
    run = toy.trained(tmp_path, arm="uniform", extra={"eval_dataset": toy.prompts("ffff")}, **evaluation)
    assert len(toy.logged(run, "eval_reward")) == 5
    assert len(run.buffer) == len(run.tagger.window) == 4 * 8
    assert [6] * 4 not in [episode.prompt_ids for episode in run.buffer.episodes]


@pytest.mark.parametrize("save_steps", [3, 4])  # at the end of an epoch, and inside the second
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, save_steps):
    options = {"max_steps": 9, "save_strategy": "steps", "save_steps": save_steps, "buffer_capacity": 20}
    whole = toy.trained(tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        toy.trained(tmp_path / "cut", extra={"callbacks": [toy.Kill()]}, **options)
    resumed = toy.trainer(tmp_path / "cut", **options)
    resumed.train(resume_from_checkpoint=True)
    assert torch.equal(toy.weights(resumed), toy.weights(whole))
    assert resumed.buffer.state_dict() == whole.buffer.state_dict()
    torch.testing.assert_close(resumed.tagger.nets.state_dict(), whole.tagger.nets.state_dict(), atol=0, rtol=0)
    assert resumed.night_steps_taken == 27


def test_equal_seeds_match_and_different_ones_differ(tmp_path):
    first, again, other = (toy.weights(toy.trained(tmp_path, seed=seed, extra=toy.lora())) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("arm", MAIN_ARMS)
def test_every_arm_learns_at_an_equal_budget(tmp_path, arm):
    def starts_with_a(completions, **more):
        graded.extend(completions)
        return toy.starts_with_a(completions, **more)

    graded = []
    run = toy.trained(tmp_path, arm=arm, reward=starts_with_a, max_steps=30, lr_scheduler_type="constant")
    assert toy.share_starting_with_a(run) > 0.6
    assert len(graded) == 30 * 8
    assert {int(state["step"]) for state in run.optimizer.state.values()} == {30 if arm == "grpo" else 120}
    assert (run.buffer.counts["dream"] > 0) == (arm in ("cosmocore", "lucid"))


def test_an_empty_buffer_still_takes_its_night_steps(tmp_path):
    run = toy.trained(tmp_path, arm="success", reward=lambda completions, **_: [0.0] * len(completions))
    assert (len(run.buffer), run.night_steps_taken) == (0, 12)
    assert torch.equal(toy.weights(run), toy.weights(toy.trainer(tmp_path)))


def spy_on_nights(monkeypatch):
    """A list that gets each night batch as it reaches TRL's loss."""
    nights, loss = [], GRPOTrainer._compute_loss

    def spy(self, model, batch):
        nights.extend([batch] if "behaviour_logps" in batch else [])
        return loss(self, model, batch)

    monkeypatch.setattr(GRPOTrainer, "_compute_loss", spy)
    return nights


def test_a_failure_is_never_replayed_with_a_positive_advantage(tmp_path, monkeypatch):
    def partial_credit(completions, log_extra, **_):
        log_extra("outcome", ["wrong_answer"] * len(completions))
        return [len(completion) / 10 for completion in completions]

    nights = spy_on_nights(monkeypatch)
    run = toy.trained(tmp_path, reward=partial_credit)
    assert any(episode.advantage > 0 and episode.replays for episode in run.buffer.episodes)
    given = torch.cat([batch["advantages"] for batch in nights])
    assert given.min() < 0 and given.max() == 0


@pytest.mark.parametrize("unbiased", [True, False])
def test_at_night_the_kl_penalty_counts_a_row_as_far_as_the_policy_would_still_write_it(tmp_path, unbiased):
    options = {"beta": 0.5, "use_bias_correction_kl": unbiased, "optim": "sgd", "max_grad_norm": 0, "max_steps": 1}
    run = toy.trained(tmp_path, arm="uniform", extra=toy.lora(), **options)
    episode = run.buffer.episodes[0]
    now = sequence_logps(run.model, episode.prompt_ids, episode.completion_ids)

    def gradient(ratio):
        """Of a row with no advantage, which is `ratio` times as likely as when it was written."""
        then = now - math.log(ratio) / len(now)
        run._learn_from([replace(episode, advantage=0.0, logps=then.tolist(), ref_logps=(now - 0.3).tolist())] * 8)
        return torch.cat([weight.grad.flatten() for weight in run.model.parameters() if weight.requires_grad])

    full = gradient(1)  # the schedule has ended, so the weights stand still
    assert full.norm() > 1e-3
    torch.testing.assert_close(gradient(0.25), full / 4, atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(gradient(3), full, atol=1e-5, rtol=1e-3)


def test_night_steps_leave_the_entropy_controller_alone(tmp_path):
    options = {"use_adaptive_entropy": True, "entropy_target": 9.0, "entropy_coef_delta": 0.01, "entropy_coef_max": 1.0}
    assert toy.trained(tmp_path, **options).entropy_coef == pytest.approx(4 * 0.01)


def test_swapping_the_class_is_the_whole_change(tmp_path):
    """A plain GRPOConfig, a conversational dataset, a KL penalty, and several rewards of which one gives None."""

    def length(completions, **_):
        return [10.0 * len(completion[0]["content"]) for completion in completions]

    def sometimes(completions, scored, **_):
        return [1.0 if flag else None for flag in scored]

    tokenizer = toy.tokenizer()
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}f{% endfor %}"
    rows = [{"prompt": [{"role": "user", "content": text}], "scored": text == "a"} for text in ("a", "bc", "d", "ee")]
    extra = {"processing_class": tokenizer, **toy.lora()}
    run = toy.trained(
        tmp_path, reward=[length, sometimes], dataset=Dataset.from_list(rows), extra=extra, beta=0.05, config=GRPOConfig
    )
    assert isinstance(run, CosmoTrainer) and run.night_steps_taken == 12
    assert {min(e.reward for e in run.buffer.episodes), max(e.reward for e in run.buffer.episodes)} == {-1, 1}
    assert all(len(episode.ref_logps) == len(episode.logps) for episode in run.buffer.episodes)
    for name in ("buffer_size", "replay_ratio", "tagger_accuracy", "blind_tagger_accuracy", "replay_weight"):
        assert toy.logged(run, f"cosmo/{name}")[-1] > 0


def test_the_metrics_reach_whatever_report_to_names(tmp_path, monkeypatch):
    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs, **kwargs):
            names.update(logs)

    names = set()
    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "tracker", Tracker)
    toy.trained(tmp_path, config=GRPOConfig, report_to="tracker")
    assert {"reward", "cosmo/dream_queue_size", "cosmo/replay_ratio", "cosmo/tagger_accuracy"} <= names


def test_rows_that_nothing_scored_are_not_kept(tmp_path):
    run = toy.trained(tmp_path, arm="uniform", reward=lambda completions, **_: [None, 0.0, 1.0, 1.0] * 2)
    assert len(run.buffer) == 4 * 6
    assert sorted({round(episode.td, 2) for episode in run.buffer.episodes}) == [-1.33, 0.67]


@pytest.mark.parametrize("fast", [True, False])
def test_stop_strings_end_a_completion(tmp_path, fast):
    run = toy.trained(tmp_path, arm="uniform", stop_strings=["b", "cd"], fast_paths=fast)
    texts = [toy.tokenizer().decode(episode.completion_ids) for episode in run.buffer.episodes]
    assert any(text.endswith("b") for text in texts)
    assert not any("b" in text[:-1] or "cd" in text[:-1] for text in texts)


@pytest.mark.parametrize("bad", [{"arm": "cosmo"}, {"priority_share": 1.5}, {"reward_range": [1, 0]}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        CosmoConfig(use_cpu=True, bf16=False, **bad)


# Those of `lucid` act only once a task comes round again, so test_lucid.py has them.
@pytest.mark.parametrize("arm", [arm for arm in PARENT if PARENT[arm] != "lucid"])
def test_every_ablation_changes_the_run_and_not_its_budget(tmp_path, arm, parents):
    run = toy.trained(tmp_path, arm=arm, **ABLATING)
    assert (run.buffer.offered, run.night_steps_taken, len(run.replayed)) == (4 * 16, 12, 3 * 16)
    assert not torch.equal(toy.weights(run), parents[PARENT[arm]])


ABLATING = {"reward": toy.has_a_with_repairs, "per_device_train_batch_size": 8, "half_life": 1, "prune_entropy": 9}


@pytest.fixture(scope="module")
def parents(tmp_path_factory):
    return {arm: toy.weights(toy.trained(tmp_path_factory.mktemp(arm), arm=arm, **ABLATING)) for arm in ["cosmocore"]}


@pytest.mark.parametrize("arm", ["ppo-clip", "no-correction"])
def test_the_other_corrections_leave_advantages_alone(tmp_path, monkeypatch, arm):
    nights = spy_on_nights(monkeypatch)
    run = toy.trained(tmp_path, arm=arm)
    given = torch.cat([batch["advantages"] for batch in nights]).tolist()
    assert min(given) < 0 and set(given) <= {episode.advantage for episode in run.buffer.episodes}
    assert all(
        (batch.get("old_per_token_logps") is batch["behaviour_logps"]) == (arm == "ppo-clip") for batch in nights
    )


def test_ratings_change_what_is_replayed(tmp_path):
    """A success that a person rates down becomes cringe, and a failure that they rate up stops being so."""

    def contrary(completions, log_extra, **_):
        log_extra("rating", [-1.0 if "a" in completion else 1.0 for completion in completions])
        return toy.has_a(completions)

    def share_of_successes(reward):
        episodes = toy.trained(tmp_path, reward=reward, learning_rate=1e-9, max_steps=8).buffer.episodes
        return sum(e.replays for e in episodes if e.succeeded) / sum(e.replays for e in episodes)

    assert share_of_successes(toy.has_a) < 0.45 and share_of_successes(contrary) > 0.65


def test_a_rating_out_of_range_is_named(tmp_path):
    def stars(completions, log_extra, **_):
        log_extra("rating", [5] * len(completions))
        return toy.has_a(completions)

    with pytest.raises(ValueError, match="-1 to 1, not 5"):
        toy.trained(tmp_path, reward=stars)
