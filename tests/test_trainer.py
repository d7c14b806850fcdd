"""The method, through real `train()`."""

import math
import statistics
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
import toy
from datasets import Dataset
from toy import sequence_logps
from transformers import TrainerCallback
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK
from trl import GRPOConfig, GRPOTrainer

from cosmo import Arm, CosmoConfig, CosmoTrainer
from cosmo.arms import MAIN_ARMS, PARENT
from cosmo.correction import NEGLIGIBLE
from cosmo.errors import BadSettings
from cosmo.tagger import targets

SGD = {"optim": "sgd", "learning_rate": 0.1, "max_steps": 2}  # Adam would magnify rounding


@pytest.mark.parametrize(
    ("options", "with_lora"),
    [
        ({}, False),
        ({"temperature": 0.7, "loss_type": "grpo", "pad_to_multiple_of": 8}, True),
        ({"loss_type": "bnpo", "mask_truncated_completions": True}, False),
        ({"mask_truncated_completions": True, "steps_per_generation": 4}, False),
        ({"beta": 0.1, "num_iterations": 2}, True),
        ({"top_k": 5, "top_p": 0.9, "min_p": 0.1, "activation_checkpointing": True}, False),
    ],
)
def test_with_replay_off_it_is_stock_grpo(tmp_path, options, with_lora):
    def trained(**more):
        return toy.trained(tmp_path, extra=toy.lora() if with_lora else {}, **SGD | {"max_steps": 3} | options | more)

    stock = trained(kind=GRPOTrainer, config=GRPOConfig)
    assert max(toy.logged(stock, "grad_norm")) > 0
    for fast in (True, False):
        ours = trained(arm="grpo", fast_paths=fast)
        assert (ours.engine.fast_sampling, ours.engine.fast_scoring) == (fast, fast)
        # The logged entropy is a mean of micro-batches' means, and the fast path groups the rows otherwise.
        for name in ("reward", "loss", "grad_norm", "completions/clipped_ratio", *(() if fast else ("entropy",))):
            assert toy.logged(ours, name) == pytest.approx(toy.logged(stock, name), abs=1e-4), name
        torch.testing.assert_close(toy.weights(ours), toy.weights(stock), atol=1e-5, rtol=0)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return toy.trained(tmp_path_factory.mktemp("usual"), **SGD)


def halves(completions, **_):
    return [reward / 2 for reward in toy.has_a(completions)]


@pytest.mark.parametrize(
    "options",
    [
        {"fast_paths": False},
        {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 1},
        {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4},
        {"activation_checkpointing": True, "pad_to_multiple_of": 8},
        {"reward_range": [0, 1]},
        {"reward": [halves, halves]},
        {"reward": lambda completions, **_: [2 * reward - 7 for reward in toy.has_a(completions)]},
        {"off_policy_mask_threshold": 1e9, "beta": 1e-9},
    ],
)
def test_equivalent_settings_give_equal_losses_and_weights(tmp_path, usual, options):
    run = toy.trained(tmp_path, policy=toy.saved_model(tmp_path), **SGD | options)
    assert run.night_steps_taken == usual.night_steps_taken == 6
    assert toy.logged(run, "loss") == pytest.approx(toy.logged(usual, "loss"), abs=1e-3)
    torch.testing.assert_close(toy.weights(run), toy.weights(usual), atol=2e-4, rtol=0)


def noisy_sampler(prompts, trainer):
    """Stands in for vLLM, whose log-probabilities are not quite the trainer's."""
    ids = trainer.processing_class(prompts)["input_ids"]
    written, _ = trainer.engine.sample(trainer.model, ids)
    logps = [[logp - 0.1 * (token % 3) for token, logp in zip(row.ids, row.logps, strict=True)] for row in written]
    return {"prompt_ids": ids, "completion_ids": [row.ids for row in written], "logprobs": logps}


def plain_night_loss(model, reference, rows, options, as_vllm, masked):
    """The method's loss as docs/method.md gives it, a row at a time, with no part of TRL or of the kit."""
    loss = 0
    for row in rows:
        logps, then = sequence_logps(model, row.prompt_ids, row.completion_ids, grad=True), torch.tensor(row.logps)
        ratio = min(1.0, (logps - then).sum().exp().item())
        weight = row.advantage * (ratio if row.advantage < 0 else 1)
        if row.advantage < 0 and (then - logps).mean() > options.get("off_policy_mask_threshold", math.inf):
            weight = 0
            masked.append(row)
        if as_vllm:
            weight *= math.exp(sum(0.1 * (token % 3) for token in row.completion_ids))
        loss -= weight * logps.sum()
        if "beta" in options:
            gap = sequence_logps(reference, row.prompt_ids, row.completion_ids) - logps
            penalty = gap.exp() - gap - 1
            penalty = penalty * (logps - logps.detach()).exp() if options["use_bias_correction_kl"] else penalty
            loss += options["beta"] * ratio * penalty.sum()
    return loss / sum(len(row.completion_ids) for row in rows)


SYNCED = {"sync_ref_model": True, "ref_model_sync_steps": 1}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama", {}),
        ("gpt2", {"disable_dropout": True}),  # it has absolute positions
        ("llama", {"off_policy_mask_threshold": 0.05}),
        ("llama", {"beta": 0.5, "use_bias_correction_kl": True, **SYNCED}),
        ("lora", {"beta": 0.5, "use_bias_correction_kl": False, "learning_rate": 3}),
        ("vllm", {"vllm_importance_sampling_mode": "sequence_truncate", "vllm_importance_sampling_clip_max": 99}),
    ],
    ids=str,
)
def test_each_nights_gradient_is_that_of_a_plain_reference(tmp_path, kind, options):
    def learn_from(rows):
        weights = [weight for weight in run.model.parameters() if weight.requires_grad]
        loss = plain_night_loss(run.model, run.ref_model or toy.model(), rows, options, kind == "vllm", masked)
        expected = torch.autograd.grad(loss, weights)
        if learn(rows):
            torch.testing.assert_close([weight.grad for weight in weights], list(expected), atol=2e-5, rtol=1e-3)
            checked.append(rows)
        return True

    extra = {"lora": toy.lora(), "vllm": {"rollout_func": noisy_sampler}}.get(kind)
    policy = toy.saved_model(tmp_path, "gpt2" if kind == "gpt2" else "llama")
    run = toy.trainer(tmp_path, policy=policy, extra=extra, **SGD | {"max_steps": 3, "max_grad_norm": 0} | options)
    if kind == "vllm":
        run.use_vllm, run.vllm_generation = True, SimpleNamespace(sync_weights=lambda: None)
        run._last_loaded_step = -1
    checked, masked, learn, run._learn_from = [], [], run._learn_from, learn_from
    run.train()
    assert len(checked) >= 7 and min(toy.logged(run, "cosmo/replay_weight")) < 0.8
    assert bool(masked) == ("off_policy_mask_threshold" in options)


def test_episodes_hold_the_log_probabilities_that_they_were_written_with(tmp_path):
    """GPT-2 has dropout, which must stay out of them."""
    for kind in ("llama", "gpt2"):
        run = toy.trained(tmp_path, policy=toy.model(kind), arm="uniform", max_steps=1)
        for episode in run.buffer.episodes:
            then = sequence_logps(toy.model(kind), episode.prompt_ids, episode.completion_ids)
            assert episode.logps == pytest.approx(then.tolist(), abs=1e-4)


def test_tags_are_right_from_the_first_step(tmp_path):
    def graded(completions, log_extra, **_):
        outcomes = ["syntax_error" if "b" in text else "passed" if text else "wrong_answer" for text in completions]
        log_extra("outcome", outcomes)
        return [float(outcome == "passed") for outcome in outcomes]

    run = toy.Recorder(toy.trainer(tmp_path, reward=graded, max_steps=2, per_device_train_batch_size=8))
    assert all((one.valence, one.arousal) == pytest.approx(targets(one), abs=0.0401) for one in run.episodes)
    surprising_failures = sum(one.td <= -1 for one in run.episodes)
    assert run.trainer.buffer.counts["dream"] == surprising_failures > 0


def test_a_cringe_episode_has_five_times_the_odds(tmp_path):
    """One wake step, then a long night that cannot change the tags. The odds are worked out from the tags alone."""
    options = {"max_steps": 1, "night_steps": 30, "per_device_train_batch_size": 48, "gradient_accumulation_steps": 1}
    run = toy.trained(tmp_path, dataset=toy.prompts(*"abcdef" * 2), priority_share=1.0, learning_rate=1e-9, **options)
    odds, replays = Counter(), Counter()
    for episode in run.buffer.episodes:
        cringe = episode.valence < -0.5 and episode.arousal > 0.7
        odds[cringe] += abs(episode.td) + 0.6 * abs(episode.valence) * episode.arousal
        replays[cringe] += episode.replays
    assert replays.total() == 30 * 48
    assert (replays[True] / odds[True]) / (replays[False] / odds[False]) == pytest.approx(5, rel=0.15)


def tied_by_rounding(completions, **_):
    """But for the first group, whose rewards differ."""
    return [*toy.has_a(completions[:4]), 0.3, 0.3, 0.3, 0.30000004]


@pytest.mark.parametrize(
    ("arm", "options"),
    [
        (Arm(keeps=lambda episode, rules: False), {}),
        (Arm(keeps=lambda episode, rules: episode.raw_reward not in (0, 1)), {"reward": tied_by_rounding, "beta": 0.1}),
        (Arm(correction=lambda batch, logps, args: {"advantages": batch["advantages"] * NEGLIGIBLE / 2}), {}),
    ],
    ids=["no rows", "no advantage", "no weight"],
)
def test_a_night_with_nothing_to_learn_leaves_the_weights_and_the_optimiser_alone(tmp_path, arm, options):
    run, plain = (toy.trained(tmp_path, arm=one, extra=toy.lora(), max_steps=3, **options) for one in (arm, "grpo"))
    assert max(toy.logged(run, "grad_norm")) > 0 and torch.equal(toy.weights(run), toy.weights(plain))
    assert run.night_steps_taken == 0 and "Replay did not act" in run.inspect.summary()


def test_a_graded_reward_keeps_the_queue_fed_and_calls_nothing_a_pass(tmp_path):
    def near_three(completions, trainer_state, **_):
        rewards = [-abs(3.0 - len(text)) for text in completions]
        return rewards if trainer_state.global_step else [-500.0, *rewards[1:]]

    table = toy.trained(tmp_path, reward=near_three, max_steps=10, night_steps=1).inspect.episodes()
    assert list(table["raw_reward"][1:]) == [-abs(3.0 - len(text)) for text in table["text"][1:]]
    assert {"better", "worse"} <= set(table["outcome"]) <= {"better", "worse", "tied"}
    dreams = table[table["fate"] == "dream"]
    assert dreams["step"].nunique() > 5 and dreams["step"].max() == 10 and (dreams["advantage"] < 0).all()


@pytest.mark.parametrize("options", [{}, {"reward_range": [-600, 1]}])
def test_surprise_has_the_sign_of_the_advantage_when_rewards_are_normalised_apart(tmp_path, options):
    def length(completions, **_):
        return [-100.0 * len(text) for text in completions]

    options |= {"multi_objective_aggregation": "normalize_then_sum", "reward_weights": [3, 1], "night_steps": 0}
    episodes = toy.Recorder(toy.trainer(tmp_path, reward=[toy.has_a, length], **options)).episodes
    assert all(one.td * one.advantage >= -1e-6 for one in episodes)
    assert sum(one.td > 0 and one.raw_reward < -400 for one in episodes) > 0


@pytest.mark.parametrize("options", [{"num_iterations": 2}, {"steps_per_generation": 4}])
def test_nights_wait_until_a_batch_is_used_up(tmp_path, options):
    run, plain = (toy.trained(tmp_path, arm=arm, max_steps=3, **options) for arm in ("uniform", "grpo"))
    assert toy.logged(run, "cosmo/optimizer_steps") == [1, 2 + 6, 3 + 9]
    assert toy.logged(run, "loss")[:2] == toy.logged(plain, "loss")[:2]


def test_what_nights_cannot_do_is_refused_by_name(usual, monkeypatch):
    monkeypatch.setattr(usual, "use_vllm", True)
    monkeypatch.setattr(usual, "vllm_generation", SimpleNamespace(return_sampling_mask=True), raising=False)
    with pytest.raises(BadSettings, match="vllm_importance_sampling_correction with top_p"):
        usual._refuse_what_nights_cannot_do()


def test_held_out_tasks_never_enter_the_buffer(tmp_path):
    evaluation = {"eval_strategy": "steps", "eval_steps": 1, "per_device_eval_batch_size": 4, "eval_on_start": True}
    run = toy.trained(tmp_path, arm="uniform", extra={"eval_dataset": toy.prompts("ffff")}, max_steps=2, **evaluation)
    assert len(toy.logged(run, "eval_reward")) == 3
    assert len(run.buffer) == len(run.tagger.window) == 2 * 8
    assert [6] * 4 not in [episode.prompt_ids for episode in run.buffer.episodes]


def by_length(completions, log_extra, **_):
    log_extra("rating", [1 if text.startswith("f") else None for text in completions])
    return [float(len(text)) for text in completions]


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (3, {}),  # at the end of an epoch
        (4, {"arm": "lucid", "reward": toy.has_a_with_repairs}),  # inside the second
        (4, {"learner": "value"}),
        (2, {"reward": by_length, "extra": {"ratings": [{"prompt": "bb", "completion": "a", "rating": -1}]}}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, step, options):
    options |= {"max_steps": step + 2, "save_strategy": "steps", "save_steps": step, "buffer_capacity": 20}
    whole = toy.trained(tmp_path, night_steps=1, **options)
    resumed = toy.trainer(tmp_path, night_steps=1, **options)
    resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))
    assert torch.equal(toy.weights(resumed), toy.weights(whole))
    assert resumed.buffer.state_dict() == whole.buffer.state_dict()
    torch.testing.assert_close(resumed.tagger.nets.state_dict(), whole.tagger.nets.state_dict(), atol=0, rtol=0)
    assert resumed.night_steps_taken == whole.night_steps_taken > step
    assert resumed.inspect.episodes().equals(whole.inspect.episodes())
    assert resumed.inspect.ratings().equals(whole.inspect.ratings())


def test_equal_seeds_match_and_different_ones_differ(tmp_path):
    runs = (toy.trained(tmp_path, seed=seed, extra=toy.lora(), max_steps=1) for seed in (1, 1, 2))
    first, again, other = map(toy.weights, runs)
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("arm", MAIN_ARMS)
def test_every_arm_learns_within_one_budget(tmp_path, arm):
    options = {"per_device_train_batch_size": 24, "gradient_accumulation_steps": 1, "max_completion_length": 2}
    options |= {"max_steps": 8, "learning_rate": 5e-3, "lr_scheduler_type": "constant"}
    run = toy.trained(tmp_path, arm=arm, reward=toy.starts_with_a, **options)
    assert toy.share_starting_with_a(run) > 0.6 and run.buffer.offered == 8 * 24
    (steps,) = {int(state["step"]) for state in run.optimizer.state.values()}
    assert steps == 8 + run.night_steps_taken and (steps == 8 if arm == "grpo" else 28 <= steps <= 32)
    assert (run.buffer.counts["dream"] > 0) == (arm in ("cosmocore", "lucid"))


def test_every_ablation_changes_the_run_and_not_its_budget(tmp_path):
    options = {"per_device_train_batch_size": 24, "gradient_accumulation_steps": 1, "max_steps": 2}
    options |= {"prune_entropy": 9, "prune_arousal": 0.6, "max_completion_length": 5}
    seen = []
    # Those of `lucid` act only once a task comes round again, so test_lucid.py has them.
    for arm in ("cosmocore", *(arm for arm in PARENT if PARENT[arm] == "cosmocore" and arm != "direct-tags")):
        run = toy.trained(tmp_path, arm=arm, **options)
        assert (run.buffer.offered, run.night_steps_taken, len(run.replayed)) == (2 * 24, 6, 3 * 24), arm
        assert not any(torch.equal(toy.weights(run), other) for other in seen), arm
        seen.append(toy.weights(run))


def spy_on_nights(monkeypatch):
    """A list that gets each night batch as it reaches TRL's loss."""
    nights, loss = [], GRPOTrainer._compute_loss

    def spy(self, model, batch):
        nights.extend([batch] if "behaviour_logps" in batch else [])
        return loss(self, model, batch)

    monkeypatch.setattr(GRPOTrainer, "_compute_loss", spy)
    return nights


@pytest.mark.parametrize("arm", ["ppo-clip", "no-correction"])
def test_the_other_corrections_leave_advantages_alone(tmp_path, monkeypatch, arm):
    nights = spy_on_nights(monkeypatch)
    run = toy.trained(tmp_path, arm=arm, max_steps=2)
    given = torch.cat([batch["advantages"] for batch in nights]).tolist()
    assert min(given) < 0 and set(given) <= {episode.advantage for episode in run.buffer.episodes}
    assert all(("old_per_token_logps" in batch) == (arm == "ppo-clip") for batch in nights)


def test_a_failure_is_never_replayed_with_a_positive_advantage(tmp_path, monkeypatch):
    def partial_credit(completions, log_extra, **_):
        log_extra("outcome", ["wrong_answer"] * len(completions))
        return [len(completion) / 10 for completion in completions]

    nights = spy_on_nights(monkeypatch)
    run = toy.trained(tmp_path, reward=partial_credit, max_steps=2)
    assert any(episode.advantage > 0 and episode.replays for episode in run.buffer.episodes)
    given = torch.cat([batch["advantages"] for batch in nights])
    assert given.min() < 0 and given.max() == 0


def test_night_steps_leave_the_entropy_controller_alone(tmp_path):
    options = {"use_adaptive_entropy": True, "entropy_target": 9.0, "entropy_coef_delta": 0.01, "entropy_coef_max": 1.0}
    assert toy.trained(tmp_path, max_steps=2, **options).entropy_coef == pytest.approx(2 * 0.01)


def test_swapping_the_class_is_the_whole_change(tmp_path, monkeypatch):
    """A plain GRPOConfig with a tracker, a conversational dataset, a KL penalty, and a reward that may be None."""

    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs, **kwargs):
            tracked.update(logs)

    def length(completions, **_):
        return [10.0 * len(completion[0]["content"]) for completion in completions]

    def sometimes(completions, scored, **_):
        return [1.0 if flag else None for flag in scored]

    tracked, tokenizer = {}, toy.tokenizer()
    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "tracker", Tracker)
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}f{% endfor %}"
    rows = [{"prompt": [{"role": "user", "content": text}], "scored": text == "a"} for text in ("a", "bc", "d", "ee")]
    options = {"extra": {"processing_class": tokenizer, **toy.lora()}, "beta": 0.05, "report_to": "tracker"}
    run = toy.trained(
        tmp_path, config=GRPOConfig, reward=[length, sometimes], dataset=Dataset.from_list(rows), **options
    )
    assert isinstance(run, CosmoTrainer) and run.night_steps_taken == 12
    for name in ("dream_queue_size", "replay_ratio", "tagger_accuracy", "blind_tagger_accuracy", "replay_weight"):
        assert tracked[f"cosmo/{name}"] > 0


def test_rows_that_nothing_scored_are_not_kept(tmp_path):
    def reward(completions, **_):
        return [None, 0.0, 1.0, 1.0, *[None] * 4]

    run = toy.trained(tmp_path, arm="uniform", reward=reward, max_steps=2)
    assert [round(episode.td, 2) for episode in run.buffer.episodes] == [-1.33, 0.67, 0.67] * 2


@pytest.mark.parametrize("fast", [True, False])
def test_a_stop_string_ends_a_completion_and_does_not_truncate_it(tmp_path, fast):
    def reward(completion_ids, **_):
        steps.append(completion_ids)
        return [float(len(ids)) for ids in completion_ids]

    steps, options = [], {"stop_strings": ["b", "cd"], "max_completion_length": 3, "mask_truncated_completions": True}
    run = toy.trained(tmp_path, arm="uniform", reward=reward, fast_paths=fast, night_steps=1, **options)
    written = [toy.tokenizer().decode(ids) for step in steps for ids in step]
    assert not any("b" in text[:-1] or "cd" in text[:-1] for text in written)
    ended = [text for text in written if text.endswith(("b", "cd", "<eos>"))]
    assert [toy.tokenizer().decode(episode.completion_ids) for episode in run.buffer.episodes] == ended != written
    assert any(text.endswith("b") for text in ended)
    assert sum(toy.logged(run, "completions/clipped_ratio")) * 8 == len(written) - len(ended)
    by_step = [[len(ids) for ids in step if toy.tokenizer().decode(ids) in ended] or [0] for step in steps]
    for name, summary in {"mean": statistics.mean, "min": min, "max": max}.items():
        assert toy.logged(run, f"completions/{name}_terminated_length") == pytest.approx([*map(summary, by_step)])


@pytest.mark.parametrize("bad", [{"arm": "cosmo"}, {"priority_share": 1.5}, {"reward_range": [1, 0]}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        CosmoConfig(use_cpu=True, bf16=False, **bad)
