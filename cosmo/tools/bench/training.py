"""Training SmolLM2-135M with LoRA on HumanEval, with real rewards and replay off, against stock `GRPOTrainer`."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from cosmo.config import CosmoConfig
from cosmo.grading.grader import Grader
from cosmo.host.hub import no_telemetry
from cosmo.run.reward import Reward
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy
from cosmo.tools.bench.common import Detail, Race, alone, humaneval, must
from cosmo.trainer import CosmoTrainer

STEPS, PROMPTS, GROUP, NEW_TOKENS = 2, 4, 4, 64
PEER_MICRO_BATCHES, OUR_MICRO_BATCH = (1, 2), 4  # the peer is slower, and far larger, at 4


def measure() -> Iterator[Race | Detail]:
    gradients = [torch.tensor(alone(_train, ours, 4, "gradient")["gradient"]) for ours in (True, False)]
    error = ((gradients[0] - gradients[1]).norm() / gradients[1].norm()).item()
    must(error < 1e-3, f"the gradients differ by {error:.2g} of their size")  # NaN, if there was no gradient
    ours, dense = (alone(_train, True, OUR_MICRO_BATCH, mode) for mode in ("real", "dense"))
    peers = {size: alone(_train, False, size, "real") for size in PEER_MICRO_BATCHES}
    peer = max(peers.values(), key=lambda result: result["speed"])
    yield Race("train", ours["speed"], peer["speed"], "graded completions/s")
    yield Detail("train: gradient error", error, "of the peer's norm")
    yield Detail("train: groups with no gradient", ours["flat"], "share")
    yield Detail("train: our peak memory", ours["memory"], "GB")
    yield Detail("train: ours if every row had a gradient", dense["speed"], "graded completions/s")
    yield Detail("train: our peak memory if every row had a gradient", dense["memory"], "GB")
    for size, result in peers.items():
        yield Detail(f"train: peer at micro-batch {size}", result["speed"], "graded completions/s")
        yield Detail(f"train: peer's peak memory at micro-batch {size}", result["memory"], "GB")


class _KeepGradient(TrainerCallback):
    gradient: Any = None

    def on_pre_optimizer_step(self, *args: Any, model: Any, **kwargs: Any) -> None:
        self.gradient = torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad]).numpy()


def _train(ours: bool, micro_batch: int, mode: str) -> dict[str, Any]:
    """`dense` adds a little to each reward, so that no row can be skipped.

    `gradient` is one step on short tasks, where some programs pass, without stop strings: stock TRL appends an end
    token after a stop string and trains on it, and the kit does not.
    """
    no_telemetry()
    steps, new_tokens = (1, 24) if mode == "gradient" else (STEPS, NEW_TOKENS)
    with Grader(remember=False) as grader, tempfile.TemporaryDirectory() as folder:
        tasks = humaneval(grader, steps * PROMPTS, shortest=mode == "gradient")
        policy = load_policy(Evaluation(), grader, trainable=True)
        reward, stops = Reward(tasks, grader, policy.prompter), list(policy.prompter.stop_strings)
        reward.check()
        options: dict[str, Any] = {
            "output_dir": folder,
            "max_steps": steps,
            "num_generations": GROUP,
            "per_device_train_batch_size": micro_batch,
            "gradient_accumulation_steps": PROMPTS * GROUP // micro_batch,
            "max_completion_length": new_tokens,
            "pad_to_multiple_of": None,
            "use_cpu": True,
            "bf16": False,
            "activation_checkpointing": False,
            "logging_steps": 1,
            "save_strategy": "no",
            "disable_tqdm": True,
        }
        if ours:
            args = CosmoConfig(**options, arm="grpo", stop_strings=None if mode == "gradient" else stops)
        else:
            args = GRPOConfig(**options)
            if mode != "gradient":
                policy.model.generate = partial(policy.model.generate, stop_strings=stops, tokenizer=policy.tokenizer)
        rewards = [reward, _spread] if mode == "dense" else [reward]
        dataset = Dataset.from_list([{"prompt": policy.prompter.prompt(t), "task_id": t.task_id} for t in tasks])
        kept, kind = _KeepGradient(), CosmoTrainer if ours else GRPOTrainer
        trainer = kind(policy.model.float().cpu(), rewards, args, dataset, None, policy.tokenizer, callbacks=[kept])
        trainer.remove_callback(PrinterCallback)
        started = time.perf_counter()
        trainer.train()
        seconds = time.perf_counter() - started
    return {
        "speed": steps * PROMPTS * GROUP / seconds,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "flat": fmean(line["frac_reward_zero_std"] for line in trainer.state.log_history[:steps]),
        "gradient": kept.gradient,
    }


def _spread(completions: list[str], **_: Any) -> list[float]:
    return [0.01 * 2 ** (index % GROUP) for index in range(len(completions))]
