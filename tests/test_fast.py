"""The fast paths give what the plain ones give."""

import pytest
import torch
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from cosmo.model import decode, drafts, linear, sampler
from cosmo.model.anatomy import MODEL_TYPES, fits
from cosmo.model.packed import token_logps
from cosmo.model.placement import place
from cosmo.model.settings import Compute

IDS = st.lists(st.integers(0, 6), min_size=1, max_size=6)
PROMPTS = ["a", "bcd", "bcd", "fedcbab", "a", "ee"] * 3


def model(kind):
    return toy.model(kind, sliding_window=None)


@pytest.mark.parametrize("kind", MODEL_TYPES)
@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from([[1], [2, 3, 0], [4, 4, 5, 1]]), IDS), min_size=1, max_size=6))
def test_packed_scores_and_gradients(kind, rows):
    policy = model(kind)
    fast, entropies = token_logps(policy, *zip(*rows, strict=True), temperature=0.8)
    logits = torch.cat([policy(torch.tensor([p + c])).logits[0, len(p) - 1 : -1] for p, c in rows]) / 0.8
    plain = torch.distributions.Categorical(logits=logits)
    expected = plain.log_prob(torch.tensor([token for _, completion in rows for token in completion]))
    torch.testing.assert_close((fast, entropies), (expected, plain.entropy()))
    gradients = [torch.autograd.grad(logps.sum(), list(policy.parameters())) for logps in (fast, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", [*MODEL_TYPES, "gpt2"])
def test_greedy_output_is_that_of_generate(kind):
    policy, tokenizer = model(kind).eval(), toy.tokenizer()
    assert fits(policy) == (kind != "gpt2")
    for prompt, ours in zip(
        PROMPTS[:6], sampler.sample(policy, tokenizer, PROMPTS[:6], 10, temperature=0), strict=True
    ):
        ids = torch.tensor([tokenizer(prompt)["input_ids"]])
        assert ours.ids == policy.generate(ids, max_new_tokens=10, do_sample=False)[0, ids.shape[1] :].tolist()


def test_a_seed_gives_the_same_samples_on_any_path_and_in_any_batches(monkeypatch):
    arguments = (toy.model(), toy.tokenizer(), PROMPTS, 12, 0.9, ["ab"], 3)
    fast, plain = sampler.sample(*arguments), sampler.sample(*arguments, fast=False)
    monkeypatch.setattr(sampler, "MAX_ROWS", 4)
    for other in (plain, sampler.sample(*arguments)):
        assert [c.ids for c in other] == [c.ids for c in fast]
        assert [x for c in other for x in c.logps] == pytest.approx([x for c in fast for x in c.logps], abs=1e-5)
    assert len({len(completion.ids) for completion in fast}) > 3  # rows were dropped along the way


@pytest.mark.parametrize("fast", [True, False])
def test_greedy_rows_among_sampled_ones_change_neither(fast):
    def ids(prompts, temperature, **more):
        written = sampler.sample(toy.model(), toy.tokenizer(), prompts, 12, temperature, fast=fast, **more)
        return [completion.ids for completion in written]

    mixed = ids(PROMPTS + PROMPTS[:4], 1, greedy=4)
    assert mixed == ids(PROMPTS, 1) + ids(PROMPTS[:4], 0) != ids(PROMPTS + PROMPTS[:4], 1)


@pytest.mark.parametrize("temperature", [0, 0.3, 1])
def test_guessing_ahead_saves_passes_and_changes_no_sample(monkeypatch, temperature):
    def sample():
        passes, logits_of = [], decode.logits_of
        with monkeypatch.context() as patch:
            patch.setattr(decode, "logits_of", lambda *given: passes.append(1) or logits_of(*given))
            return sampler.sample(toy.model(), toy.tokenizer(), PROMPTS, 30, temperature, seed=1), len(passes)

    plain, plain_passes = sample()
    monkeypatch.setattr(drafts, "WIDE", 0)
    monkeypatch.setitem(drafts.FREE_TOKENS, torch.float32, 40)
    ahead, passes = sample()
    assert passes < plain_passes
    assert [c.ids for c in ahead] == [c.ids for c in plain]
    assert [x for c in ahead for x in c.logps] == pytest.approx([x for c in plain for x in c.logps], abs=1e-5)


def test_samples_follow_the_models_distribution():
    policy, tokenizer = toy.model(), toy.tokenizer()
    firsts = torch.tensor([c.ids[0] for c in sampler.sample(policy, tokenizer, ["ab"] * 4000, 1)])
    expected = policy(torch.tensor([[1, 2]])).logits[0, -1].softmax(-1)
    torch.testing.assert_close(firsts.bincount() / 4000, expected, atol=0.025, rtol=0)


@pytest.mark.parametrize("options", [{}, {"use_rslora": True}, {"use_dora": True}, {"lora_bias": True}])
def test_packed_layers_decode_alike_with_any_kind_of_lora(monkeypatch, options):
    monkeypatch.setattr(linear, "MIN_WEIGHTS", 0)
    config = LoraConfig(r=2, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM", **options)
    policy = get_peft_model(model("qwen2"), config)
    for name, weight in policy.named_parameters():
        if "lora_B" in name or name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    fast, plain = (sampler.sample(policy, toy.tokenizer(), PROMPTS, 8, fast=on) for on in (True, False))
    assert [x for c in fast for x in c.logps] == pytest.approx([x for c in plain for x in c.logps], abs=1e-4)


def test_models_that_do_not_fit():
    assert not fits(toy.model("mistral", sliding_window=4))
    for unlike_llama in (
        {"num_local_experts": 2},
        {"layer_types": ["full_attention", "linear_attention"]},
        {"position_embedding_type": "nope"},
    ):
        assert not fits(toy.model("granitemoehybrid", **unlike_llama))
    assert not fits(toy.model(is_causal=False))
    assert not fits(toy.model().to(torch.float16))


@pytest.mark.parametrize(
    ("cuda", "bf16", "mps", "expected"),
    [
        (True, True, False, ("cuda", "bfloat16")),
        (True, False, False, ("cuda", "float32")),
        (False, False, True, ("mps", "float32")),
        (False, False, False, ("cpu", "float32")),
    ],
)
def test_the_choice_of_device(monkeypatch, cuda, bf16, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bf16)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert place(Compute()) == expected


@pytest.mark.parametrize(
    ("flag", "fastest"), [("avx512_bf16", "bfloat16"), ("amx_bf16", "bfloat16"), ("avx2", "float32")]
)
def test_the_fastest_dtype_follows_the_processors_flags(monkeypatch, flag, fastest):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": False} | {flag: True})
    assert place(Compute(device="cpu", dtype="fastest")) == ("cpu", fastest)
    assert place(Compute(device="cpu")) == ("cpu", fastest)
