"""Measuring a policy on held-out tasks. docs/metrics.md defines each measure."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tqdm import tqdm

from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure
from cosmo.run.grade import Score, list_left_out, usual_k
from cosmo.run.metrics import REPAIR_TRIES, Tally, calibration_error, pass_at_k
from cosmo.run.policy import Attempt, Policy
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy, load_trained
from cosmo.store.files import check_writable, write_jsonl
from cosmo.tasks.benchmark import AnyTask, Benchmark


def repeat(items: Sequence[Any], times: int) -> list[Any]:
    return [item for item in items for _ in range(times)]


def tally(attempts: Sequence[Attempt]) -> Tally:
    counts = Tally()
    for attempt in attempts:
        counts.add(attempt.task_id, attempt.verdict.outcome)
    return counts


def summarise(attempts: Sequence[Attempt]) -> dict[str, Any]:
    """A point of the learning curve, from programs sampled at temperature 1."""
    counts, programs = tally(attempts), defaultdict(set)
    for attempt in attempts:
        programs[attempt.task_id].add(attempt.executed)
    unsolved = [len(distinct) for task, distinct in programs.items() if not counts.passed[task]]
    passes = [attempt.verdict.passed for attempt in attempts]
    return {
        "hallucination_rate": 1 - fmean(passes),
        "outcomes": counts.shares(),
        "pass_at_k": counts.pass_at(min(counts.samples.values())),
        "entropy": fmean(attempt.entropy for attempt in attempts),
        "distinct_programs": fmean(map(len, programs.values())),
        "distinct_unsolved": fmean(unsolved) if unsolved else None,
        "calibration_error": calibration_error([math.exp(attempt.logp) for attempt in attempts], passes),
    }


def first_failures(attempts: Sequence[Attempt]) -> list[Failure]:
    """One failing program for each task that has any."""
    failures: dict[str, Failure] = {}
    for attempt in attempts:
        if not attempt.verdict.passed:
            failures.setdefault(attempt.task_id, attempt.failure)
    return list(failures.values())


def failed_tries(
    policy: Policy, tasks: Sequence[AnyTask], failures: Sequence[Failure], grader: Grader, feedback: bool
) -> dict[str, int]:
    """How many of its tries at each failure fail before one passes, by task id.

    With `feedback` the policy sees its latest program and that program's error. Without, it just samples again.
    """
    by_id, unfixed = {task.task_id: task for task in tasks}, list(failures)
    failed = dict.fromkeys((failure.task_id for failure in failures), 0)
    for number in range(1, REPAIR_TRIES + 1):
        seed = policy.settings.seed + 2**31 * number  # apart from every seed that a run can have
        attempts = policy.attempt(
            [by_id[f.task_id] for f in unfixed], grader, seed, failures=unfixed if feedback else None
        )
        unfixed = [attempt.failure for attempt in attempts if not attempt.verdict.passed]
        failed |= {failure.task_id: number for failure in unfixed}
    return failed


def evaluate(
    settings: Evaluation, out: Path, k: Sequence[int] = (), greedy: bool = True, weights: Path | None = None
) -> str:
    """`cosmo evaluate`. The file holds the sampled programs or, if there are none, the greedy ones."""
    check_writable(out, keep=[settings.tasks])
    for wanted in k:
        pass_at_k(settings.samples or 1, 0, wanted)
    benchmark = Benchmark(settings)
    with Grader(settings.engine, settings.python, allow_list=settings.tiny) as grader:
        selection = benchmark.select(settings, grader)
        tasks, policy = selection.tasks, load_trained(settings, weights) if weights else load_policy(settings, grader)
        policy.check_fits(tasks)
        greedy = greedy or not settings.samples
        with tqdm(desc="generating", total=len(tasks) * (greedy + settings.samples)) as bar:
            best = policy.attempt(tasks if greedy else [], grader, settings.seed, temperature=0, on_batch=bar.update)
            sampled = policy.attempt(repeat(tasks, settings.samples), grader, settings.seed, on_batch=bar.update)
    write_jsonl(out, (attempt.row() for attempt in sampled or best))
    passed = sum(attempt.verdict.passed for attempt in best)
    lines = [f"greedy pass@1: {passed / len(tasks):.4f} ({passed} of {len(tasks)} tasks)"] * greedy
    if sampled:
        score = Score(tally(sampled), k or usual_k(settings.samples), selection.left_out, benchmark.size)
        lines.append(f"At temperature 1: {score}")
    else:
        lines += [tally(best).breakdown(), list_left_out(selection.left_out), tally(best).warning()]
    return "\n".join(filter(None, lines))
