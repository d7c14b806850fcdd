"""Training and sampling on CUDA."""

import pytest
import torch
import toy
from test_engine import ADAPTERS, SGD, adapted, check_against_stock
from trl import GRPOConfig, GRPOTrainer

from cosmo.arms import ARMS, MAIN_ARMS
from cosmo.model import sampler

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def on_gpu(dtype=torch.float32):
    return {"policy": toy.model().to(dtype), "use_cpu": False, "bf16": dtype == torch.bfloat16}


@pytest.mark.parametrize(("dtype", "fast"), [(torch.float32, True), (torch.float32, False), (torch.bfloat16, False)])
def test_with_replay_off_it_is_stock_grpo(tmp_path, dtype, fast):
    stock = toy.trained(tmp_path, kind=GRPOTrainer, config=GRPOConfig, extra=toy.lora(), **SGD, **on_gpu(dtype))
    ours = toy.trained(tmp_path, arm="grpo", fast_paths=fast, extra=toy.lora(), **SGD, **on_gpu(dtype))
    assert (ours.engine.fast_sampling, ours.engine.fast_scoring) == (fast, fast)
    assert toy.weights(ours).is_cuda and max(toy.logged(stock, "grad_norm")) > 0
    assert toy.logged(ours, "reward") == toy.logged(stock, "reward")
    torch.testing.assert_close(toy.weights(ours), toy.weights(stock), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 5e-2)])
@pytest.mark.parametrize(("adapter", "layers"), ADAPTERS)
def test_scores_gradients_and_samples_are_those_of_stock_peft(adapter, layers, dtype, tolerance):
    check_against_stock(adapted(adapter, layers, dtype).cuda(), tolerance)


def test_the_top_layers_train_with_top_p_on_the_fast_paths(tmp_path):
    options = on_gpu(torch.bfloat16) | {"policy": adapted(layers=2, dtype=torch.bfloat16), "top_p": 0.9}
    run = toy.trained(tmp_path, **options)
    assert run.engine.fast_sampling and run.engine.fast_scoring
    assert run.night_steps_taken == 12 and max(toy.logged(run, "grad_norm")) > 0


@pytest.mark.parametrize("arm", MAIN_ARMS)
def test_every_arm_learns_in_bfloat16(tmp_path, arm):
    options = {"max_steps": 30, "lr_scheduler_type": "constant", **on_gpu(torch.bfloat16)}
    run = toy.trained(tmp_path, arm=arm, reward=toy.starts_with_a, **options)
    assert toy.share_starting_with_a(run) > 0.4


@pytest.mark.parametrize("arm", [arm for arm in ARMS if arm not in MAIN_ARMS])
def test_every_ablation_trains_an_adapter(tmp_path, arm):
    options = {"reward": toy.has_a_with_repairs, "activation_checkpointing": True, **on_gpu(torch.bfloat16)}
    run = toy.trained(tmp_path, arm=arm, extra=toy.lora(), **options)
    assert run.night_steps_taken == 12 and toy.weights(run).isfinite().all()
    assert all(weight.any() for name, weight in run.model.named_parameters() if "lora_B" in name)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    options = {"max_steps": 9, "save_strategy": "steps", "save_steps": 4}
    options |= {"arm": "lucid", "reward": toy.has_a_with_repairs}
    whole = toy.trained(tmp_path / "whole", **options, **on_gpu())
    with pytest.raises(KeyboardInterrupt):
        toy.trained(tmp_path / "cut", extra={"callbacks": [toy.Kill()]}, **options, **on_gpu())
    resumed = toy.trainer(tmp_path / "cut", **options, **on_gpu())
    resumed.train(resume_from_checkpoint=True)
    assert [e.completion_ids for e in resumed.buffer.episodes] == [e.completion_ids for e in whole.buffer.episodes]
    torch.testing.assert_close(toy.weights(resumed), toy.weights(whole), atol=1e-4, rtol=0)


def test_a_seed_gives_the_samples_that_it_gives_on_the_cpu():
    arguments = (toy.tokenizer(), ["a", "bcd", "fedcbab"] * 6, 12, 0.9, ["ab"], 3)
    here, there = sampler.sample(toy.model(), *arguments), sampler.sample(toy.model().cuda(), *arguments)
    assert [c.ids for c in there] == [c.ids for c in here]
    assert [x for c in there for x in c.logps] == pytest.approx([x for c in here for x in c.logps], abs=1e-4)
