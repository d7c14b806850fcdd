"""Training the default model on whole HumanEval functions, against stock `GRPOTrainer`.

Replay is off, and every row has a gradient. Both sides train the layers that `cosmo train` does.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from benchmarks import arithmetic
from benchmarks.common import Detail, Race, alone, must
from cosmo.config import CosmoConfig
from cosmo.grading.grader import Grader
from cosmo.host.hub import no_telemetry
from cosmo.model import sampler
from cosmo.model.stock import stopping
from cosmo.run.recipe import Training
from cosmo.run.reward import Reward
from cosmo.run.starts import load_policy
from cosmo.tasks.benchmark import Benchmark
from cosmo.trainer import CosmoTrainer

GROUP = 4


@dataclass(frozen=True)
class Work:
    """What both sides do."""

    steps: int
    prompts: int  # in a step
    pool: int  # of tasks, which are met in turn
    new_tokens: int
    stops: bool = True


@dataclass(frozen=True)
class Side:
    """How one side goes about it."""

    micro_batch: int
    dtype: str
    autocast: bool = False
    arm: str | None = None  # None is stock TRL

    def __str__(self) -> str:
        autocast = " with autocast" if self.autocast else ""
        return f"{self.dtype}{autocast}, micro-batch {self.micro_batch}"


@dataclass(frozen=True)
class Result:
    seconds: float
    peak_gb: float
    tokens: float  # in the mean completion
    operations: int
    gradient: Any


WORK = Work(steps=3, prompts=4, pool=6, new_tokens=192)  # each task comes twice, since a run comes back to its tasks


def measure(work: Work = WORK) -> Iterator[Race | Detail]:
    error = alone(_gradient_error)
    must(error < 1e-3, f"the gradients differ by {error:.2g} of their size")  # NaN, if there was no gradient
    yield Detail("train: gradient error in float32", error, "of the peer's norm")
    trials = alone(_try_peers)
    for side, seconds in trials.items():
        yield Detail(f"train: trial of the peer, {side}", seconds, "s")
    sides = {
        "ours": Side(work.prompts * GROUP, arithmetic.dtypes()[0], arm="grpo"),
        "peer": min(trials, key=trials.__getitem__),
    }
    results = {name: alone(_train, work, side) for name, side in sides.items()}
    speeds = {name: work.steps * work.prompts * GROUP / result.seconds for name, result in results.items()}
    yield Race("train", speeds["ours"], speeds["peer"], "graded completions/s")
    for name, result in results.items():
        yield Detail(f"train: a step, {name} ({sides[name]})", result.seconds / work.steps, "s")
        yield Detail(f"train: mean completion, {name}", result.tokens, "tokens")
        yield Detail(f"train: peak memory, {name}", result.peak_gb, "GB")
    yield arithmetic.share("train", results["ours"].operations, results["ours"].seconds, sides["ours"].dtype)


def _try_peers() -> dict[Side, float]:
    """The seconds for one short group: first in each dtype, and then in the best one at other micro-batches."""
    work = Work(steps=1, prompts=1, pool=1, new_tokens=8)
    sides = [Side(2, dtype) for dtype in arithmetic.dtypes()]
    sides += [replace(side, autocast=True) for side in sides if side.dtype == "bfloat16"]
    _train(work, sides[0])  # or the first would pay for warming the process up
    trials = {side: _train(work, side).seconds for side in sides}
    best = min(trials, key=trials.__getitem__)
    for size in (1, GROUP):
        side = replace(best, micro_batch=size)
        trials[side] = _train(work, side).seconds
    return trials


def _gradient_error() -> float:
    """Without stop strings: stock TRL appends an end token after one and trains on it, and the kit does not."""
    work = Work(steps=1, prompts=1, pool=1, new_tokens=12, stops=False)
    ours, stock = (torch.tensor(_train(work, Side(GROUP, "float32", arm=arm)).gradient) for arm in ("grpo", None))
    return ((ours - stock).norm() / stock.norm()).item()


class _KeepGradient(TrainerCallback):
    gradient: Any = None

    def on_pre_optimizer_step(self, *args: Any, model: Any, **kwargs: Any) -> None:
        if self.gradient is None:
            self.gradient = torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad]).numpy()


def _train(work: Work, side: Side) -> Result:
    """Loading is not timed. Packing weights and filling the prompt cache happen inside `train`, and are."""
    no_telemetry()
    settings = Training(task_count=work.pool, device="cpu", dtype=side.dtype)  # type: ignore[arg-type]
    with Grader(remember=False) as grader, tempfile.TemporaryDirectory() as folder:
        tasks = Benchmark(settings).select(settings, grader).tasks
        policy = load_policy(settings, grader, trainable=True)
        reward = Reward(tasks, grader, policy.prompter)
        reward.check()
        stops = list(policy.prompter.stop_strings) if work.stops else []
        options = _options(work, side, folder)
        if side.arm:
            kind, args = CosmoTrainer, CosmoConfig(**options, arm=side.arm, stop_strings=stops)
            args.verbose = False
        else:
            kind, args = GRPOTrainer, GRPOConfig(**options)
            policy.tokenizer.pad_token = policy.tokenizer.eos_token  # or TRL counts a stopped row's padding as written
            policy.model.generate = stopping(policy.model.generate, sampler.ending(policy.tokenizer, [], stops))
        met = islice(cycle(tasks), work.steps * work.prompts)
        dataset = Dataset.from_list([{"prompt": policy.prompter.prompt(t), "task_id": t.task_id} for t in met])
        kept = _KeepGradient()
        trainer = kind(policy.model, [reward, _spread], args, dataset, None, policy.tokenizer, callbacks=[kept])
        trainer.remove_callback(PrinterCallback)
        if side.arm and work.stops:
            trainer.engine.draws_as_stock = False  # as in a run. The gradients are compared on the same samples.
        with arithmetic.counting() as operations:
            started = time.perf_counter()
            trainer.train()
            seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    tokens = fmean(line["completions/mean_length"] for line in trainer.state.log_history[: work.steps])
    return Result(seconds, peak / 1e9, tokens, sum(operations), kept.gradient)


def _options(work: Work, side: Side, folder: str) -> dict[str, Any]:
    return {
        "output_dir": folder,
        "max_steps": work.steps,
        "num_generations": GROUP,
        "per_device_train_batch_size": side.micro_batch,
        "gradient_accumulation_steps": work.prompts * GROUP // side.micro_batch,
        "max_completion_length": work.new_tokens,
        "shuffle_dataset": False,
        "use_cpu": True,
        "bf16": side.autocast,
        "activation_checkpointing": False,
        "router_aux_loss_coef": 0.0,  # or TRL asks Granite for the loss of experts that it does not have
        "logging_steps": 1,
        "save_strategy": "no",
        "disable_tqdm": True,
    }


def _spread(completions: list[str], **_: Any) -> list[float]:
    """A little more reward, different for each row of a group, so that no row's advantage is zero."""
    return [0.01 * 2 ** (index % GROUP) for index in range(len(completions))]
