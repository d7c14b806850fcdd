"""One run: a policy, an arm and a seed, from the first sample to the finished folder."""

import random
import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers
from accelerate import PartialState
from datasets import Dataset
from filelock import FileLock

from cosmo.config import CosmoConfig
from cosmo.grading.grader import Grader
from cosmo.host.hub import no_telemetry
from cosmo.host.machine import cores
from cosmo.model.placement import place
from cosmo.outcomes import Failure
from cosmo.run import evaluate
from cosmo.run.identity import FORMAT, RECORD, Identity, is_finished
from cosmo.run.journal import Journal, last_checkpoint
from cosmo.run.policy import Attempt, Policy
from cosmo.run.reward import Reward
from cosmo.run.settings import Run
from cosmo.run.starts import load_policy, warm_start
from cosmo.store.files import cached_json, write_json, write_jsonl
from cosmo.tasks.benchmark import AnyTask
from cosmo.trainer import CosmoTrainer


def train(run: Run, out: Path, grader: Grader, on_step: Callable[[int], object] = lambda step: None) -> Path:
    """Make `out`/runs/<name>, and return it. A finished run is left as it is, and an interrupted one resumes."""
    no_telemetry()
    world = PartialState(cpu=place(run)[0] == "cpu")
    identity = Identity.of(run, grader, world.num_processes)
    folder = out / "runs" / identity.name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock") if world.is_main_process else nullcontext():
        world.wait_for_everyone()
        if not is_finished(folder):
            torch.set_num_threads(max(1, cores() // world.num_processes))
            if run.tiny:  # it gains little from threads, and on one its results do not depend on the number of cores
                warm_start(run, grader)
                torch.set_num_threads(1)
            _train(identity, folder, grader, on_step)
        world.wait_for_everyone()
    return folder


def _train(identity: Identity, folder: Path, grader: Grader, on_step: Callable[[int], object]) -> None:
    run, benchmark, work = identity.run, identity.benchmark, folder / "work"
    prompt_count = run.steps * run.prompts_per_step * identity.processes
    held_out = benchmark.held_out(run, identity.selection)
    training = benchmark.training(run, identity.selection, prompt_count)
    policy = load_policy(run, grader, trainable=True)
    policy.check_fits([*held_out, *training])
    reward = Reward(training, grader, policy.prompter, identity.ratings)
    reward.check()
    weights = policy.checksum()
    shared = folder.parent.parent / "starts" / f"{identity.start_key}-{weights}"
    if not run.tiny:  # the tiny policy samples too quickly to be worth the disk
        policy.share_samples(shared)
    start = cached_json(
        shared.with_suffix(".json"),
        lambda: _measure_start(policy, held_out, training[: round(2 * run.repair_share * prompt_count)], grader),
    )
    dataset = training_prompts(policy, training, [Failure(**f) for f in start["to_practise"]], prompt_count, run)
    trainer = CosmoTrainer(
        policy.model, reward, trainer_config(run, work, policy), dataset, processing_class=policy.tokenizer
    )
    trainer.remove_callback(transformers.PrinterCallback)
    is_main, steps = trainer.accelerator.is_main_process, 0 if run.arm == "untrained" else run.steps

    def point(step: int, attempts: Sequence[Attempt]) -> dict[str, Any]:
        return {"step": step, "executions": step * run.rows * identity.processes, **evaluate.summarise(attempts)}

    def after_step(step: int) -> dict[str, Any] | None:
        on_step(step)
        due = is_main and step % run.eval_every == 0 and step < steps
        return point(step, _sample(policy, held_out, grader)) if due else None

    work.mkdir(exist_ok=True)
    journal = Journal(trainer, work, after_step)
    trainer.add_callback(journal)
    if steps:
        checkpoint = last_checkpoint(work)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    trainer.accelerator.wait_for_everyone()
    if not is_main:
        return

    sampled, greedy = _sample(policy, held_out, grader), policy.attempt(held_out, grader, run.seed, temperature=0)
    to_repair = [Failure(**failure) for failure in start["to_repair"][: run.repairs]]
    repairs, blind = (
        evaluate.failed_tries(policy, held_out, to_repair, grader, feedback) for feedback in (True, False)
    )
    final, counts = point(steps, sampled), evaluate.tally(sampled)
    journal.publish(folder)
    write_jsonl(folder / "samples.jsonl.gz", (attempt.row() for attempt in sampled))
    write_jsonl(folder / "greedy.jsonl.gz", (attempt.row() for attempt in greedy))
    policy.model.save_pretrained(folder / "model")
    policy.tokenizer.save_pretrained(folder / "model")
    record = {
        "format": FORMAT,
        "settings": asdict(run)
        | {name: path and str(path) for name, path in (("tasks", run.tasks), ("ratings", run.ratings))},
        "provenance": identity.provenance(grader.isolation, str(policy.model.device)) | {"start_checksum": weights},
        "counts": {
            "training_tasks": len(training),
            "held_out_tasks": len(held_out),
            "executions": final["executions"],
            "optimizer_steps": steps + trainer.night_steps_taken,
            "dream_episodes": trainer.buffer.counts["dream"],
            "pruned_episodes": trainer.buffer.counts["pruned"],
        },
        "left_out": identity.selection.left_out,
        "before": start["point"] | {"pass_at_1": start["pass_at_1"]},
        "after": final | {"pass_at_1": _pass_rate(greedy)},
        "curve": [start["point"], *journal.read("curve"), final] if steps else [start["point"]],
        "trace": journal.trace(steps),
        "by_task": {
            "hallucination_rate": {task: 1 - counts.passed[task] / n for task, n in counts.samples.items()},
            "failed_repairs": repairs,
            "failed_resamples": blind,
        },
        "seconds": round(journal.seconds, 1),
        "trainer_seconds": round(journal.trainer_seconds, 1),
    }
    write_json(folder / RECORD, record)
    shutil.rmtree(work)


def _sample(policy: Policy, tasks: Sequence[AnyTask], grader: Grader) -> list[Attempt]:
    return policy.attempt(evaluate.repeat(tasks, policy.settings.samples), grader, policy.settings.seed)


def _pass_rate(attempts: Sequence[Attempt]) -> float:
    return fmean(attempt.verdict.passed for attempt in attempts)


def _measure_start(
    policy: Policy, held_out: Sequence[AnyTask], practice: Sequence[AnyTask], grader: Grader
) -> dict[str, Any]:
    """The starting policy's scores and failures, which every arm of a seed shares."""
    seed, sampled = policy.settings.seed, _sample(policy, held_out, grader)
    return {
        "point": {"step": 0, "executions": 0, **evaluate.summarise(sampled)},
        "pass_at_1": _pass_rate(policy.attempt(held_out, grader, seed, temperature=0)),
        "to_repair": [asdict(failure) for failure in evaluate.first_failures(sampled)],
        "to_practise": [asdict(failure) for failure in evaluate.first_failures(policy.attempt(practice, grader, seed))],
    }


def training_prompts(
    policy: Policy, tasks: Sequence[AnyTask], failures: list[Failure], count: int, run: Run
) -> Dataset:
    """The whole run's prompts, in order. They depend on the seed and not on the arm."""
    rng, by_id = random.Random(run.seed), {task.task_id: task for task in tasks}

    def deal(items: Sequence[Any], number: int) -> list[Any]:
        return [item for _ in range(0, number, len(items) or 1) for item in rng.sample(items, len(items))][:number]

    repairs = deal(failures, round(count * run.repair_share))
    rows = [(by_id[f.task_id], f) for f in repairs] + [(task, None) for task in deal(tasks, count - len(repairs))]
    rng.shuffle(rows)
    return Dataset.from_list([{"prompt": policy.prompter.prompt(*row), "task_id": row[0].task_id} for row in rows])


def trainer_config(run: Run, work: Path, policy: Policy) -> CosmoConfig:
    return CosmoConfig(
        output_dir=str(work),
        arm="grpo" if run.arm == "untrained" else run.arm,
        reward_range=[0.0, 1.0],
        stop_strings=list(policy.prompter.stop_strings),
        max_steps=run.steps,
        num_generations=run.group_size,
        per_device_train_batch_size=run.micro_batch,
        gradient_accumulation_steps=run.rows // run.micro_batch,
        max_completion_length=run.max_new_tokens,
        learning_rate=run.learning_rate,
        lr_scheduler_type=run.schedule,
        seed=run.seed,
        shuffle_dataset=False,
        disable_dropout=True,
        pad_to_multiple_of=None,
        use_cpu=policy.model.device.type == "cpu",
        bf16=policy.model.dtype == torch.bfloat16,
        activation_checkpointing=False,
        ddp_find_unused_parameters=False,
        logging_steps=1,
        save_steps=run.save_every,
        save_total_limit=2,
        disable_tqdm=True,
        dataloader_pin_memory=False,
        **asdict(run.replay),
    )
