"""One run: a policy, an arm and a seed, from its settings to its finished folder."""

import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import PartialState
from filelock import FileLock

from cosmo.grading.grader import Grader
from cosmo.host.machine import cores
from cosmo.model.anatomy import fits
from cosmo.run import measures
from cosmo.run.comebacks import LatestFailures
from cosmo.run.identity import Identity
from cosmo.run.journal import Journal
from cosmo.run.metrics import REPAIR_TRIES
from cosmo.run.policy import Policy
from cosmo.run.rated import posed_ratings
from cosmo.run.record import RECORD, Counts, Point, Record, is_finished
from cosmo.run.resuming import drop_damaged, last_checkpoint, step_of
from cosmo.run.reward import Reward
from cosmo.run.scores import Start, measure_start, score
from cosmo.run.settings import Run
from cosmo.run.setup import make_trainer, training_prompts, whitening
from cosmo.run.starts import load_policy
from cosmo.run.status import Status, so_far
from cosmo.run.visits import by_visit, visit_measures
from cosmo.store.damage import tell, writing_to
from cosmo.store.files import cached_json, write_json, write_jsonl


def train(
    run: Run, out: Path, grader: Grader, on_step: Callable[[int], object] = lambda step: None, verbose: bool = False
) -> Path:
    """Make `out`/runs/<name>, and return it. A finished run is left as it is, and an interrupted one resumes.

    With `verbose`, it says on stderr what it is doing.
    """
    world = join_processes(run.compute.device)
    status = Status(shown=verbose and world.is_main_process)
    identity = Identity.of(run, grader, world.num_processes)
    folder = out / "runs" / identity.name
    folder.mkdir(parents=True, exist_ok=True)
    with writing_to(folder), FileLock(folder / ".lock") if world.is_main_process else nullcontext():
        world.wait_for_everyone()
        if is_finished(folder):
            status.say("This run was finished earlier, so nothing is trained now.")
        else:
            _train(identity, folder, grader, on_step, status)
        world.wait_for_everyone()
    return folder


def join_processes(device: str) -> PartialState:
    """The others wait while the first warms up or evaluates, for far longer than NCCL's own limit of ten minutes."""
    return PartialState(cpu=device == "cpu", timeout=timedelta(days=7))


def _train(identity: Identity, folder: Path, grader: Grader, on_step: Callable[[int], object], status: Status) -> None:
    run, work = identity.run, folder / "work"
    if (folder / RECORD).exists():
        tell(f"{folder / RECORD} is damaged", "The run is being made again.")

    # Tasks
    held_out, training = identity.held_out, identity.training

    # Policy
    threads = max(1, cores() // identity.processes)
    torch.set_num_threads(threads)  # a warm-up can use them all
    status.say(f"Loading {run.model or 'the tiny policy'}")
    policy = load_policy(run, grader, trainable=True)
    torch.set_num_threads(run.policy_kind.threads or threads)
    policy.check_fits([*held_out, *training], repairs=bool(run.repairs or run.repair_share))
    reward = Reward(training, grader, policy.prompter, identity.ratings, run.reward)
    reward.check()
    weights = policy.checksum()
    shared = folder.parents[1] / "starts" / f"{identity.start_key}-{weights}"
    start = _shared_start(identity, policy, grader, shared, status)

    # Trainer
    prompts = training_prompts(policy, training, start.to_practise, identity.prompt_count, run)
    met = set(prompts["task_id"])
    turns = Counter(row["task_id"] for row in prompts if not row["is_repair"])
    before = dict(start.by_task)
    if run.score_whole:
        with status.writing("Scoring the start on whole functions", policy, len(held_out)):
            before["whole_pass_at_1"] = measures.whole_passes(policy, held_out, grader)
    practised = [task for task in training if task.task_id in met] if run.scores_practised else []
    practised_curve = []
    if practised:
        first = score(policy, practised, grader, status, f"Scoring the start on {len(practised)} practised tasks")
        before |= first.by_task(practised=True)
        practised_curve.append(first.point())
    trainer = make_trainer(run, policy, reward, prompts, work, posed_ratings(identity, policy.prompter))
    is_main, programs_by = trainer.accelerator.is_main_process, identity.programs_by
    steps = 0 if run.arm == "untrained" else run.steps

    if steps and run.whiten and run.model and fits(policy.model):
        status.say("Measuring which directions the start's programs share")
        tasks = [task for task in training if task.task_id in met]
        trainer.add_callback(whitening(policy, tasks, first.sampled if practised else [], grader))

    def after_step(step: int) -> dict[str, Point]:
        on_step(step)
        bar.set_postfix_str(so_far(journal.tries), refresh=False)
        bar.update()
        if not is_main or step % run.eval_every or step == steps:
            return {}
        scored = {name: tasks for name, tasks in (("curve", held_out), ("practised", practised)) if tasks}
        with status.writing(f"Scoring step {step}", policy, sum(map(len, scored.values())) * run.samples):
            sampled = {name: measures.sample(policy, tasks, grader) for name, tasks in scored.items()}
        return {name: measures.summarise(attempts, step, programs_by(step)) for name, attempts in sampled.items()}

    if is_main:
        drop_damaged(work, identity.processes, weights)
    trainer.accelerator.wait_for_everyone()
    journal = Journal(trainer, work, after_step, weights)
    trainer.add_callback(journal)
    if run.repair_from == "latest":
        trainer.choosers.insert(0, LatestFailures(training, policy.prompter, journal))
    if steps:
        checkpoint = last_checkpoint(work)
        with status.steps(step_of(checkpoint) if checkpoint else 0, steps) as bar:
            trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    trainer.accelerator.wait_for_everyone()
    if not is_main:
        return

    # Record
    last = score(policy, held_out, grader, status, f"Scoring the trained model on {len(held_out)} tasks")
    final, by_task = last.point(steps, programs_by(steps)), last.by_task()
    if practised:
        title = f"Scoring the trained model on {len(practised)} practised tasks"
        again = last if practised == held_out else score(policy, practised, grader, status, title)
        by_task |= again.by_task(practised=True) | visit_measures(journal.episodes(), before["practised_rate"], turns)
        write_jsonl(folder / "practised.jsonl.gz", (attempt.row() for attempt in again.sampled))
        if steps:
            practised_curve += [*journal.read("practised"), again.point(steps, programs_by(steps))]
    if run.score_whole:
        with status.writing("Scoring the trained model on whole functions", policy, len(held_out)):
            by_task["whole_pass_at_1"] = measures.whole_passes(policy, held_out, grader)
    to_repair = start.to_repair[: run.repairs]
    with status.writing("Trying repairs", policy, len(to_repair) * len(measures.REPAIRS) * REPAIR_TRIES):
        tries = measures.failed_tries(policy, held_out, to_repair, grader, list(measures.REPAIRS.values()))
    by_task |= {name: tries[feedback] for name, feedback in measures.REPAIRS.items()}
    record = Record(
        settings=identity.settings,
        about=identity.about,
        provenance=identity.provenance(grader.isolation, weights),
        counts=Counts(
            training_tasks=len(training),
            held_out_tasks=len(held_out),
            executions=final.executions,
            optimizer_steps=steps + trainer.night_steps_taken + trainer.teacher.steps_taken,
            dream_episodes=trainer.buffer.counts["dream"],
            pruned_episodes=trainer.buffer.counts["pruned"],
            night_steps=trainer.night_steps_taken,
            draws=trainer.buffer.counts["dream_draws"] + trainer.buffer.counts["other_draws"],
            dream_draws=trainer.buffer.counts["dream_draws"],
            solved_tasks=len({one["task_id"] for one in journal.episodes() if one["outcome"] == "passed"}),
        ),
        left_out=identity.selection.left_out,
        before=start.point,
        after=final,
        curve=[start.point, *journal.read("curve"), final] if steps else [start.point],
        trace=journal.trace(steps),
        practised=practised_curve,
        visits=by_visit(journal.episodes(), before["practised_rate"], turns) if practised and steps and turns else [],
        by_task=by_task | {f"start_{name}": scores for name, scores in before.items()},
        seconds=round(journal.seconds, 1),
        trainer_seconds=round(journal.trainer_seconds, 1),
    )
    journal.publish(folder)
    write_jsonl(folder / "samples.jsonl.gz", (attempt.row() for attempt in last.sampled))
    write_jsonl(folder / "greedy.jsonl.gz", (attempt.row() for attempt in last.greedy))
    policy.save(folder / "model")
    write_json(folder / RECORD, record.model_dump())
    shutil.rmtree(work)


def _shared_start(identity: Identity, policy: Policy, grader: Grader, shared: Path, status: Status) -> Start:
    """The first arm of a seed to get here measures the start, for all of them."""
    run = identity.run
    if run.policy_kind.keeps_samples:
        policy.share_samples(shared)
    # Twice as many as are needed, since only the failures become repair prompts.
    practice = identity.training[: round(2 * run.repair_share * identity.prompt_count)]

    def measure() -> object:
        return measure_start(policy, identity.held_out, practice, grader, status).model_dump()

    return Start.model_validate(cached_json(shared.with_suffix(".json"), measure))
