"""An adapter that is trained as if its inputs were whitened."""

import pytest
import torch
import toy

from cosmo.model import whitening
from cosmo.model.loading import add_adapter
from cosmo.model.packed import token_logps
from cosmo.model.settings import Compute

PROMPTS = toy.tokenizer()(["abcdef", "fed", "cab", "dd"] * 5)["input_ids"]
PROGRAMS = torch.randint(1, 7, (20, 9), generator=torch.Generator().manual_seed(0)).tolist()


def adapted(kind="llama", layers=1):
    return add_adapter(toy.model(kind), Compute(trained_layers=layers, lora_rank=2), seed=0)


@pytest.mark.parametrize(("kind", "layers"), [("llama", 1), ("llama", None), ("granitemoehybrid", 1)])
def test_each_matrix_is_made_from_its_own_layers_inputs_at_every_token(kind, layers, monkeypatch):
    monkeypatch.setattr(whitening, "OUTLIER", 1e9)
    policy, inputs = adapted(kind, layers), {}
    programs = [[number % 6 + 1, *program] for number, program in enumerate(PROGRAMS[:4])]
    matrices = whitening.Whitening(policy, PROMPTS[:4], programs).matrices
    for name, module in policy.named_modules():
        if name.endswith("lora_A.default"):
            module.register_forward_pre_hook(lambda own, given: inputs.setdefault(own, []).append(given[0][0]))
    for prompt, program in zip(PROMPTS[:4], programs, strict=True):
        policy(torch.tensor([prompt + program]))
    assert len(inputs) == len(matrices) >= 6
    for module, seen in inputs.items():
        expected = whitening.inverse_root(torch.cat(seen).T @ torch.cat(seen))
        torch.testing.assert_close(matrices[module.weight], expected, atol=2e-3, rtol=0)


def test_one_huge_input_does_not_take_the_matrix_over():
    """An MLP is made to answer the first token with a huge activation, as a pretrained model's do."""
    prompts, matrices = [[1], [2], [3]], []
    for factor in (1e3, 1e5):
        policy = adapted()
        mlp = policy.base_model.model.model.layers[-1].mlp

        def spiked(gate, factor=factor):
            return torch.cat([gate[:1] * factor, gate[1:]])

        del mlp.act_fn
        mlp.act_fn = spiked
        matrices.append(
            whitening.Whitening(policy, prompts, PROGRAMS[:3]).matrices[mlp.down_proj.lora_A.default.weight]
        )
    torch.testing.assert_close(*matrices, atol=1e-3, rtol=0)


def test_the_matrix_spreads_inputs_equally(monkeypatch):
    monkeypatch.setattr(whitening, "DAMPING", 0)
    torch.manual_seed(0)
    inputs = torch.randn(500, 6) @ torch.randn(6, 6) + 2
    whitened = inputs @ whitening.inverse_root(inputs.T @ inputs)
    torch.testing.assert_close(whitened.T @ whitened / inputs.square().mean() / 500, torch.eye(6), atol=1e-2, rtol=0)


@pytest.mark.parametrize("trained", [False, True])
def test_setting_it_up_changes_no_output(trained):
    policy = adapted()
    for name, weight in policy.named_parameters():
        if trained and "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    before = token_logps(policy, PROMPTS, PROGRAMS)
    whitening.Whitening(policy, PROMPTS, PROGRAMS)
    torch.testing.assert_close(token_logps(policy, PROMPTS, PROGRAMS), before)


def test_day_and_night_steps_are_whitened(tmp_path):
    """Plain descent in whitened coordinates takes the step -rate * gradient @ matrix @ matrix."""
    policy, steps = adapted(), []
    callback = whitening.Whitening(policy, PROMPTS, PROGRAMS)
    weight, matrix = next(iter(callback.matrices.items()))
    options = {"optim": "sgd", "learning_rate": 0.3, "lr_scheduler_type": "constant", "arm": "success", "max_steps": 3}
    trainer = toy.trainer(tmp_path, policy, extra={"callbacks": [callback]}, **options)
    trainer.create_optimizer().register_step_pre_hook(lambda *_: steps.append((weight.data.clone(), weight.grad)))
    trainer.train()
    assert len(steps) == 3 + trainer.night_steps_taken > 3
    moved = -0.3 * sum(gradient for _, gradient in steps) @ matrix @ matrix
    assert moved.abs().max() > 1e-3
    torch.testing.assert_close(weight.data - steps[0][0], moved)
