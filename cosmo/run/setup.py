"""From a run's settings and policy to its trainer. Studies and lessons both come this way."""

import math
import random
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch
from datasets import Dataset
from transformers import PrinterCallback

from cosmo.config import CosmoConfig
from cosmo.errors import BadSettings
from cosmo.grading.grader import Grader
from cosmo.host.hub import no_telemetry
from cosmo.model.whitening import Whitening
from cosmo.outcomes import Failure
from cosmo.run.own import Own
from cosmo.run.policy import Attempt, Policy
from cosmo.run.reward import Reward
from cosmo.run.settings import Run
from cosmo.store.ratings import Rated
from cosmo.tagger import Tagger
from cosmo.tasks.benchmark import AnyTask
from cosmo.trainer import CosmoTrainer

_T = TypeVar("_T")
WHITENING_TASKS = 64
_ONLY_ON_STOCK_PATHS = {"cache_implementation", "use_liger_kernel"}  # the fast paths have their own cache and kernels


def make_trainer(
    run: Run, policy: Policy, reward: Reward, prompts: Dataset, work: Path, ratings: Sequence[Rated] | None = None
) -> CosmoTrainer:
    no_telemetry()
    tagger = run.tagger.load() if isinstance(run.tagger, Own) else Tagger
    try:
        config = trainer_config(run, work, policy)
        trainer = CosmoTrainer(
            policy.model, reward, config, prompts, processing_class=policy.tokenizer, ratings=ratings, tagger=tagger
        )
    except (ValueError, ImportError, NotImplementedError, RuntimeError) as error:
        if not run.grpo:
            raise
        raise BadSettings(f"Training cannot start with {', '.join(run.grpo)} so set: {error}") from error
    if run.model:  # a run need not follow stock TRL's seed, and its way to draw is slow
        trainer.engine.draws_as_stock = False
    trainer.remove_callback(PrinterCallback)
    return trainer


def whitening(policy: Policy, tasks: Sequence[AnyTask], sampled: Sequence[Attempt], grader: Grader) -> Whitening:
    """From a program of the start's own for each task: one that was `sampled` to score it, if any were."""
    tasks = tasks[:WHITENING_TASKS]
    texts = {one.task_id: one.completion for one in sampled or policy.attempt(tasks, grader, policy.settings.seed)}
    prompts = policy.tokenizer([policy.prompter.prompt(task) for task in tasks])["input_ids"]
    return Whitening(policy.model, prompts, policy.prompter.answers([texts[task.task_id] for task in tasks]))


def training_prompts(
    policy: Policy, tasks: Sequence[AnyTask], failures: list[Failure], count: int, run: Run
) -> Dataset:
    """The whole run's prompts, in order. They depend on the seed and not on the arm."""
    rng, by_id = random.Random(run.seed), {task.task_id: task for task in tasks}

    def deal(items: Sequence[_T], number: int) -> list[_T]:
        """Each comes once before any comes twice."""
        dealt: list[_T] = []
        while items and len(dealt) < number:
            dealt += rng.sample(items, len(items))
        return dealt[:number]

    repairs = deal(failures, round(count * run.repair_share))
    rows: list[tuple[AnyTask, Failure | None]] = [(task, None) for task in deal(tasks, count - len(repairs))]
    # Shuffling them all would undo the dealing, and leave some tasks unmet until too late to be learned.
    for place, failure in zip(sorted(rng.sample(range(count), len(repairs))), repairs, strict=True):
        rows.insert(place, (by_id[failure.task_id], failure))
    return Dataset.from_list(
        [
            {"prompt": policy.prompter.prompt(task, failure), "task_id": task.task_id, "is_repair": bool(failure)}
            for task, failure in rows
        ]
    )


def trainer_config(run: Run, work: Path, policy: Policy) -> CosmoConfig:
    warms_up = run.schedule == "constant" and run.grpo.get("warmup_steps", run.warmup_share)  # `constant` ignores it
    batch_ends = run.rows_trained // math.gcd(run.rows_trained, run.rows)  # a checkpoint does not keep a batch
    settings: dict[str, Any] = dict(
        output_dir=str(work),
        arm="grpo" if run.arm == "untrained" else run.arm,
        learner=run.learner,
        reward_range=None if isinstance(run.reward, Own) else [0.0, 1.0],
        fast_paths=not run.grpo.keys() & _ONLY_ON_STOCK_PATHS,
        stop_strings=list(policy.prompter.stop_strings),
        max_steps=run.steps,
        num_generations=run.group_size,
        per_device_train_batch_size=run.micro_batch,
        gradient_accumulation_steps=run.rows // run.micro_batch,
        max_completion_length=run.max_new_tokens,
        learning_rate=run.learning_rate,
        lr_scheduler_type="constant_with_warmup" if warms_up else run.schedule,
        warmup_steps=round(run.warmup_share * run.steps),
        seed=run.seed,
        shuffle_dataset=False,
        disable_dropout=True,
        use_cpu=policy.model.device.type == "cpu",
        bf16=policy.model.dtype == torch.bfloat16,
        activation_checkpointing=run.activation_checkpointing,
        ddp_find_unused_parameters=False,
        logging_steps=1,
        save_steps=math.lcm(run.save_every, batch_ends),
        save_total_limit=2,
        disable_tqdm=True,
        episode_log=False,  # a run has its journal,
        verbose=False,  # and its reward function gives the warnings
        dataloader_pin_memory=False,
        **asdict(run.replay),
    )
    return CosmoConfig(**settings | run.grpo)
