"""Packed weights, bfloat16, adapters, frozen layers and what is kept of them, against stock computations."""

from dataclasses import replace

import pytest
import torch
import toy
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper
from trl import GRPOConfig, GRPOTrainer

from cosmo.model import drafts, draws, forest, frozen, head, linear, lower, past, sampler
from cosmo.model.loading import add_adapter
from cosmo.model.network import Network
from cosmo.model.packed import score, token_logps
from cosmo.model.settings import Compute

TEXTS = ["abcdefabcdef", "abcdefabcfed", "abcdefabcdef", "f", "dab", "abcdefabcdef"]
PROMPTS = toy.tokenizer()(TEXTS)["input_ids"]
COMPLETIONS = [[1, 2, 3], [4], [1, 2, 5, 0], [6, 6], [2, 1, 0], [1, 2, 3]]  # some begin alike, and two are the same
ADAPTERS = [("lora", None), ("lora", 2), ("lora", 1), ("activated", None), ("activated", 2)]
SGD = {"optim": "sgd", "learning_rate": 0.3}  # Adam would magnify rounding


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    """The toy model takes the paths that a pretrained one does, and its few tokens fill several blocks."""
    monkeypatch.setattr(linear, "MIN_WEIGHTS", 0)
    monkeypatch.setattr(forest, "WIDE", 0)
    monkeypatch.setattr(drafts, "WIDE", 0)
    monkeypatch.setitem(drafts.FREE_TOKENS, torch.float32, 24)
    monkeypatch.setattr(head, "HEAD_ROWS", 5)
    monkeypatch.setattr(past, "FIRST_BLOCK", 2)
    monkeypatch.setattr(past, "BLOCK", 4)
    frozen.forget()
    yield
    frozen.forget()


@pytest.fixture
def computed(monkeypatch):
    """Gets the tokens of each block of a prompt that is computed."""
    blocks, compute = [], past._fixed_block

    def spy(network, tokens, *more):
        blocks.append(tokens)
        return compute(network, tokens, *more)

    monkeypatch.setattr(past, "_fixed_block", spy)
    return blocks


def three_layers(kind="llama", **changes):
    """So that a prompt can meet a frozen layer, a trained one, and the last."""
    config = toy.model(kind, **changes).config
    config.update({"num_hidden_layers": 3, "layer_types": ["full_attention"] * 3})
    return AutoModelForCausalLM.from_config(config)


def adapted(adapter="lora", layers=None, dtype=torch.float32, base=None, seed=0):
    """With an adapter that already changes the outputs. An activated one is as earlier releases stored it."""
    base = (base or three_layers()).to(dtype)
    policy = add_adapter(base, Compute(trained_layers=layers, lora_rank=2), seed)
    if adapter == "activated":
        policy = get_peft_model(policy.unload(), replace(policy.active_peft_config, alora_invocation_tokens=[-1]))
    for name, weight in policy.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    return policy


def stock_logps(policy, prompts, completions, temperature=1.0):
    """A row at a time."""
    found = []
    for prompt, ids in zip(prompts, completions, strict=True):
        offsets = {"alora_offsets": [len(ids) + 1]} if policy.active_peft_config.alora_invocation_tokens else {}
        logits = policy(torch.tensor([prompt + ids], device=policy.device), **offsets).logits[0, len(prompt) - 1 : -1]
        found.append((logits.float() / temperature).log_softmax(-1))
    logps = torch.cat(found)
    tokens = [token for ids in completions for token in ids]
    return logps[range(len(tokens)), tokens], -(logps.exp() * logps).sum(-1)


def gradient(policy, logps):
    weighted = logps @ torch.linspace(-1, 2, len(logps), device=logps.device)
    trained = [weight for weight in policy.parameters() if weight.requires_grad]
    return torch.cat([part.flatten() for part in torch.autograd.grad(weighted, trained)])


def check_against_stock(policy, tolerance):
    ours, stock = token_logps(policy, PROMPTS, COMPLETIONS, 0.8), stock_logps(policy, PROMPTS, COMPLETIONS, 0.8)
    torch.testing.assert_close(ours, stock, atol=tolerance, rtol=0)
    expected = gradient(policy, stock[0])
    assert (gradient(policy, ours[0]) - expected).norm() < tolerance * expected.norm()

    samples = sampler.sample(policy, toy.tokenizer(), TEXTS * 3, 7)
    logps, entropies = stock_logps(policy, PROMPTS * 3, [sample.ids for sample in samples])
    assert [x for sample in samples for x in sample.logps] == pytest.approx(logps.tolist(), abs=tolerance)
    assert [x for sample in samples for x in sample.entropies] == pytest.approx(entropies.tolist(), abs=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 5e-2)])
@pytest.mark.parametrize(("adapter", "layers"), ADAPTERS)
def test_scores_gradients_and_samples_are_those_of_stock_peft(adapter, layers, dtype, tolerance):
    policy = adapted(adapter, layers, dtype)
    assert Network(policy).frozen_layers == 3 - (layers or 3)
    check_against_stock(policy, tolerance)


@pytest.mark.parametrize("kind", ["qwen2", "granitemoehybrid"])
def test_weights_that_were_stored_in_16_bits_lose_nothing_in_float32(kind):
    base = three_layers(kind)
    assert not linear._fits_in_float16(base.lm_head.weight)
    assert linear._fits_in_float16(base.bfloat16().float().lm_head.weight)
    check_against_stock(adapted(layers=2, base=base), 2e-5)


@pytest.mark.parametrize("kind", ["qwen2", "qwen3"])
def test_the_paths_of_a_gpu_make_every_tensor_on_the_models_device(monkeypatch, kind):
    """Nothing is packed, and trees attend together. A tensor made with no device would be `meta`, and fail."""
    monkeypatch.setattr(linear, "can_pack", lambda *_: False)
    monkeypatch.setattr(forest, "WIDE", 10**6)
    monkeypatch.setattr(forest, "MIN_BRANCHES", 0)
    policy = adapted(layers=2, base=three_layers(kind))
    with torch.device("meta"):
        check_against_stock(policy, 2e-5)


@pytest.mark.parametrize("multiplier", ["embedding_multiplier", "attention_multiplier", "residual_multiplier"])
def test_granite_is_as_stock_and_what_was_kept_is_not_used_with_other_multipliers(multiplier):
    check_against_stock(adapted(layers=2, base=three_layers("granitemoehybrid")), 2e-5)
    check_against_stock(adapted(layers=2, base=three_layers("granitemoehybrid", **{multiplier: 1.5})), 2e-5)


@pytest.mark.parametrize("fast", [True, False])
def test_a_dense_granite_trains_as_in_stock_trl_with_no_loss_for_experts(tmp_path, fast):
    options = {"max_steps": 2, **SGD}
    as_stock = {"kind": GRPOTrainer, "config": GRPOConfig, "router_aux_loss_coef": 0.0}
    stock = toy.trained(tmp_path, policy=toy.model("granitemoehybrid"), **as_stock, **options)
    ours = toy.trained(tmp_path, policy=toy.model("granitemoehybrid"), arm="grpo", fast_paths=fast, **options)
    assert ours.engine.fast_scoring == fast and max(toy.logged(stock, "grad_norm")) > 0
    torch.testing.assert_close(toy.weights(ours), toy.weights(stock), atol=1e-5, rtol=0)


def test_more_trained_layers_than_the_model_has_mean_all():
    assert Network(adapted(layers=4)).frozen_layers == 0


@pytest.mark.parametrize(("adapter", "beta"), [("lora", 0.0), ("lora", 0.1), ("activated", 0.1)])
def test_days_and_nights_are_the_same_on_both_paths(tmp_path, monkeypatch, adapter, beta):
    monkeypatch.setattr(lower, "LIMIT_BYTES", 8000)  # so that some rows' lower layers have to be computed again
    runs = []
    for fast in (True, False):
        options = {"fast_paths": fast, "beta": beta, "activation_checkpointing": beta > 0, "max_steps": 2}
        run = toy.trainer(tmp_path, adapted(adapter, 2), **SGD, **options)
        assert (run.engine.fast_sampling, run.engine.fast_scoring) == (fast, fast)
        run.engine.draws_as_stock = True
        run.train()
        runs.append(run)
    assert max(toy.logged(runs[0], "grad_norm")) > 0
    torch.testing.assert_close(*map(toy.weights, runs), atol=1e-4, rtol=0)


def test_rows_that_get_ahead_keep_the_right_lower_layers_and_hidden_states(tmp_path):
    run = toy.trainer(tmp_path, adapted(layers=1), max_completion_length=20, temperature=0.2)
    run.engine.draws_as_stock = False
    samples, pooled = run.engine.sample(run.model, PROMPTS)
    written = [sample.ids for sample in samples]
    logps, _ = score(Network(run.model), PROMPTS, written, 0.2, run.engine.lower)
    torch.testing.assert_close(logps, stock_logps(run.model, PROMPTS, written, 0.2)[0], atol=1e-4, rtol=0)
    for prompt, ids, mean in zip(PROMPTS, written, pooled, strict=True):
        states = run.model(torch.tensor([prompt + ids]), output_hidden_states=True).hidden_states[-1]
        torch.testing.assert_close(mean, states[0, len(prompt) - 1 : -1].mean(dim=0))


def test_an_update_runs_only_the_trained_layers(tmp_path, monkeypatch):
    def unequal(completions, **_):
        return [float(row % 2) for row in range(len(completions))]

    run = toy.trainer(tmp_path, adapted(layers=1), reward=unequal, arm="success", max_steps=2)
    monkeypatch.setattr(lower, "Forest", None)  # which computing a row's lower layers again would need
    run.train()
    assert run.night_steps_taken == 6 and min(toy.logged(run, "grad_norm")) > 0


def test_a_users_own_activated_adapter_trains_as_in_stock_trl(tmp_path):
    def options(*texts):
        config = LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM", alora_invocation_tokens=[6, 5])
        shape = {"dataset": toy.prompts(*texts), "max_completion_length": 2, "max_steps": 3, "top_k": 5}
        return {"extra": {"peft_config": config}, **shape, **SGD}

    texts = ("abcfeb", "fe", "feddfeca")
    stock = toy.trained(tmp_path, kind=GRPOTrainer, config=GRPOConfig, **options(*texts))
    ours = toy.trainer(tmp_path, arm="grpo", **options(*texts))
    assert ours.engine.fast_sampling and ours.engine.fast_scoring
    ours.engine.draws_as_stock = True
    ours.train()
    assert max(toy.logged(stock, "grad_norm")) > 0
    torch.testing.assert_close(toy.weights(ours), toy.weights(stock), atol=1e-5, rtol=0)
    for fast in (True, False):
        again = toy.trainer(tmp_path, arm="grpo", fast_paths=fast, activation_checkpointing=True, **options(*texts))
        again.engine.draws_as_stock = True
        again.train()
        torch.testing.assert_close(toy.weights(again), toy.weights(stock), atol=1e-5, rtol=0)
    with pytest.raises(ValueError, match="alora_invocation_tokens"):
        toy.trained(tmp_path, **options("abc", "abd"))


@pytest.mark.parametrize("weights", [torch.bfloat16, torch.float32])
def test_a_users_script_in_bfloat16_with_top_p_learns_on_the_fast_paths(tmp_path, weights):
    options = {"bf16": True, "top_p": 0.95, "activation_checkpointing": True, "arm": "grpo", "learning_rate": 2e-2}
    options |= {"max_steps": 10, "per_device_train_batch_size": 24, "gradient_accumulation_steps": 1}
    run = toy.trained(tmp_path, policy=toy.model().to(weights), reward=toy.starts_with_a, extra=toy.lora(), **options)
    assert run.engine.fast_sampling and run.engine.fast_scoring
    assert toy.share_starting_with_a(run) > 0.35


def test_a_run_resumed_in_a_new_process_equals_an_unbroken_one(tmp_path):
    def trainer(folder, **extra):
        options = {"max_steps": 7, "save_strategy": "steps", "save_steps": 5, "night_steps": 1, "bf16": True}
        return toy.trainer(tmp_path / folder, adapted(layers=2, dtype=torch.bfloat16), extra=extra, **options)

    whole = trainer("whole")
    whole.train()
    with pytest.raises(KeyboardInterrupt):
        trainer("cut", callbacks=[toy.Kill()]).train()
    frozen.forget()
    resumed = trainer("cut")
    resumed.train(resume_from_checkpoint=True)
    assert torch.equal(toy.weights(resumed), toy.weights(whole))
    assert list(resumed.engine.lower.state_dict()) == list(whole.engine.lower.state_dict())


def test_a_prompt_is_computed_once_for_every_model_object_trainer_and_sample(tmp_path, computed):
    toy.trained(tmp_path, policy=adapted(layers=2), dataset=toy.prompts("abcdefabcdef", "abcdefabcfed"), max_steps=2)
    assert sorted(map(len, computed)) == [1, 1, 2, 4, 4, 4]  # the two have their first two blocks in common
    computed.clear()
    other = adapted(layers=2, seed=1)
    cached = sampler.sample(other, toy.tokenizer(), TEXTS[:2], 5)
    assert not computed
    frozen.forget()
    assert sampler.sample(other, toy.tokenizer(), TEXTS[:2], 5) == cached  # to the last bit
    assert computed


def test_what_was_kept_is_not_used_for_other_weights():
    check_against_stock(adapted(layers=1), 2e-5)
    check_against_stock(adapted(layers=2), 2e-5)
    base = three_layers()
    base.model.layers[0].self_attn.v_proj.weight.data[-1, -1] += 1
    policy = adapted(layers=2, base=base)
    check_against_stock(policy, 2e-5)
    with torch.no_grad():
        base.model.layers[0].mlp.up_proj.weight[-1, -1] += 1
    check_against_stock(policy, 2e-5)
    check_against_stock(adapted(layers=2, base=three_layers(rms_norm_eps=0.1)), 2e-5)


def test_merging_an_adapter_is_noticed():
    policy = get_peft_model(toy.model(), LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False))
    before = token_logps(policy, PROMPTS, COMPLETIONS)
    torch.testing.assert_close(token_logps(policy.merge_and_unload(), PROMPTS, COMPLETIONS), before)


def test_the_prompt_cache_is_bounded(monkeypatch):
    monkeypatch.setenv("COSMO_PROMPT_CACHE_GB", "0.000002")  # under one long prompt's worth
    policy = adapted(layers=1)
    check_against_stock(policy, 2e-5)
    assert 0 < sum(block.nbytes for block in Network(policy).kept.prompts.tensors.values()) <= 2000


@pytest.mark.parametrize("size", ["lots", "-1", "nan", "2 GB", "1,5"])
def test_a_bad_size_for_the_prompt_cache_is_named(monkeypatch, size):
    monkeypatch.setenv("COSMO_PROMPT_CACHE_GB", size)
    with pytest.raises(ValueError, match=f"COSMO_PROMPT_CACHE_GB must be a number such as 2.5, not '{size}'"):
        Network(adapted())


@pytest.mark.parametrize(("top_k", "top_p", "min_p"), [(0, 0.9, None), (700, 0.8, None), (0, 1, 0.1), (50, 0.99, 0.05)])
def test_truncation_rules_out_the_tokens_that_generate_does(top_k, top_p, min_p):
    scales = torch.tensor([[0.5], [2], [6]])  # the flattest row's nucleus is thousands of tokens wide
    logps = (torch.randn(3, 5000, generator=torch.Generator().manual_seed(0)) * scales).log_softmax(-1)
    expected = logps
    for warper in (TopKLogitsWarper(top_k or 5000), TopPLogitsWarper(top_p), MinPLogitsWarper(min_p or 0)):
        expected = warper(None, expected)
    assert torch.equal(draws.truncate(logps, top_k, top_p, min_p).isfinite(), expected.isfinite())


def test_draws_from_a_large_vocabulary_follow_its_odds():
    tokens, odds = [3, 255, 256, 700, 1499], torch.tensor([0.1, 0.2, 0.3, 0.15, 0.25])
    logps = torch.full((1000, 1500), -torch.inf)
    logps[:, tokens] = odds.log()
    evenly = (torch.arange(1000)[:, None] + 0.5) / 1000
    evenly[0], evenly[-1] = 0, 1 - 2**-24
    drawn, counts = draws.draw_tokens(logps, evenly).unique(return_counts=True)
    assert (drawn.tolist(), counts.tolist()) == (tokens, [100, 200, 300, 150, 250])


@pytest.mark.parametrize("kind", ["gpt2", "gpt_bigcode", "opt"])
def test_absolute_positions_score_a_row_as_if_it_were_alone(tmp_path, kind):
    policy = toy.model(kind, **({"ffn_dim": 32, "pad_token_id": 0} if kind == "opt" else {})).eval()
    run = toy.trainer(tmp_path, policy)
    padded = toy.tokenizer()(TEXTS, padding=True, return_tensors="pt")
    written = torch.tensor([[1, 2, 3]] * len(TEXTS))
    ids = torch.cat([padded["input_ids"], written], dim=1)
    mask = torch.cat([padded["attention_mask"], torch.ones_like(written)], dim=1)
    by_day = run._get_per_token_logps_and_entropies(run.model, ids, mask, 3)[0]
    alone = [policy(torch.tensor([[*prompt, 1, 2, 3]])).logits[0, -4:-1].log_softmax(-1) for prompt in PROMPTS]
    expected = torch.stack(alone)[:, range(3), [1, 2, 3]]
    torch.testing.assert_close(by_day, expected)
    torch.testing.assert_close(token_logps(policy, PROMPTS, written.tolist())[0], expected.flatten())


def test_a_model_that_cannot_be_scored_rightly_is_refused(tmp_path):
    with pytest.raises(ValueError, match="is_causal=False"):
        toy.trainer(tmp_path, toy.model(is_causal=False))
    with pytest.raises(ValueError, match="takes no position_ids"):
        toy.trainer(tmp_path, toy.model("bart", decoder_layers=1, decoder_ffn_dim=8))


INHERITED = {
    "no_repeat_ngram_size": 1,
    "suppress_tokens": [1],
    "begin_suppress_tokens": [2],
    "bad_words_ids": [[3]],
    "min_new_tokens": 4,
    "forced_eos_token_id": 0,
    "sequence_bias": [[[4], 5.0]],
    "typical_p": 0.5,
    "min_p": 0.5,
    "num_beams": 2,
    "num_return_sequences": 2,
    "return_dict_in_generate": True,
}


@pytest.mark.parametrize("fast", [True, False])
def test_no_sampling_setting_is_inherited_from_the_model(tmp_path, fast):
    def written(policy):
        samples = sampler.sample(policy, toy.tokenizer(), TEXTS * 2, 6, fast=fast)
        run = toy.trained(tmp_path, policy=policy, fast_paths=fast, arm="grpo", max_steps=1)
        return samples, [episode.completion_ids for episode in run.new_episodes]

    opinionated = toy.model()
    opinionated.generation_config.update(do_sample=True, **INHERITED)
    assert written(opinionated) == written(toy.model())
    assert INHERITED.items() <= opinionated.generation_config.to_dict().items()


def test_stop_strings_end_generation_off_the_fast_path(tmp_path):
    policy, passes = toy.model("gpt2"), []
    policy.register_forward_hook(lambda *_: passes.append(1))
    options = {"stop_strings": list(toy.LETTERS), "max_completion_length": 30, "arm": "grpo", "max_steps": 1}
    run = toy.trained(tmp_path, policy=policy, **options)
    assert not run.engine.fast_sampling and toy.logged(run, "completions/max_length") == [1]
    assert len(passes) == 1 + 2 + 2  # one token written; then two micro-batches, read for the tags and for the update


def test_night_batches_keep_trls_padding_off_the_fast_path(tmp_path):
    policy, widths = toy.model(), set()
    policy.model.embed_tokens.register_forward_hook(lambda _, ids, out: widths.add(ids[0].shape[1]))
    run = toy.trained(tmp_path, policy=policy, fast_paths=False, pad_to_multiple_of=16, arm="uniform", max_steps=2)
    assert run.night_steps_taken == 6 and widths <= {1, 16, 32}
