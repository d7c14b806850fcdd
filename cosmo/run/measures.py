"""Measuring a policy on held-out tasks. docs/results.md defines each measure."""

import copy
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

from cosmo.errors import Unavailable
from cosmo.grading.grader import Grader
from cosmo.model.forks import Forks
from cosmo.outcomes import Failure
from cosmo.run.metrics import REPAIR_TRIES, Tally, calibration_error
from cosmo.run.policy import Attempt, Policy
from cosmo.run.record import Point
from cosmo.tasks.benchmark import AnyTask
from cosmo.tasks.finishing import Ending

Feedback = Literal["own", "another", "none"]
#: What the policy is shown in each measure of repair.
REPAIRS: dict[str, Feedback] = {"failed_repairs": "own", "failed_resamples": "none", "failed_wrong_feedback": "another"}
_UNRELATED = Failure("", "", "undefined_name", "NameError: name 'data' is not defined")  # where all failed alike


def sample(policy: Policy, tasks: Sequence[AnyTask], grader: Grader) -> list[Attempt]:
    return policy.attempt(repeat(tasks, policy.settings.samples), grader, policy.settings.seed)


def _scored(attempts: Sequence[Attempt]) -> list[Attempt]:
    scored = [attempt for attempt in attempts if attempt.verdict.scored]
    if attempts and not scored:
        raise Unavailable(f"No program could be scored here: {attempts[0].verdict.error}")
    return scored


def pass_rate(attempts: Sequence[Attempt]) -> float:
    return fmean(attempt.verdict.passed for attempt in _scored(attempts))


def whole_passes(policy: Policy, endings: Sequence[AnyTask], grader: Grader) -> dict[str, float]:
    """For the problem of each finishing task, whether the policy's greedy whole function passes."""
    writer = copy.copy(policy)
    writer.settings = replace(policy.settings, finish=0, score_whole=False, max_new_tokens=0)  # type: ignore[call-arg]
    writer.prompter = writer.settings.kind.prompter(writer.settings, policy.tokenizer)
    problems = {task.whole.task_id: task.whole for task in endings if isinstance(task, Ending)}
    attempts = writer.attempt(list(problems.values()), grader, policy.settings.seed, temperature=0)
    return {attempt.task_id: float(attempt.verdict.passed) for attempt in _scored(attempts)}


def failure_rates(attempts: Sequence[Attempt], columns: dict[str, set[str]]) -> dict[str, dict[str, float]]:
    """For each column, each task's share of programs that end in one of its outcomes."""
    outcomes = defaultdict(list)
    for attempt in _scored(attempts):
        outcomes[attempt.task_id].append(attempt.verdict.outcome)
    return {
        name: {task: fmean(outcome in counted for outcome in own) for task, own in outcomes.items()}
        for name, counted in columns.items()
    }


def repeat(items: Sequence[AnyTask], times: int) -> list[AnyTask]:
    return [item for item in items for _ in range(times)]


def tally(attempts: Sequence[Attempt]) -> Tally:
    counts = Tally()
    for attempt in attempts:
        counts.add(attempt.task_id, attempt.verdict.outcome, attempt.cut_off)
    return counts


def summarise(attempts: Sequence[Attempt], step: int = 0, executions: int = 0) -> Point:
    """A point of the learning curve, from programs sampled at temperature 1."""
    attempts = _scored(attempts)
    counts, programs = tally(attempts), defaultdict(set)
    for attempt in attempts:
        programs[attempt.task_id].add(attempt.executed)
    unsolved = [len(distinct) for task, distinct in programs.items() if not counts.passed[task]]
    passes = [attempt.verdict.passed for attempt in attempts]
    return Point(
        step=step,
        executions=executions,
        hallucination_rate=1 - fmean(passes),
        outcomes=counts.shares(),
        pass_at_k=counts.pass_at(min(counts.samples.values())),
        entropy=fmean(attempt.entropy for attempt in attempts),
        distinct_programs=fmean(map(len, programs.values())),
        distinct_unsolved=fmean(unsolved) if unsolved else None,
        calibration_error=calibration_error([math.exp(attempt.logp) for attempt in attempts], passes),
    )


def first_failures(attempts: Sequence[Attempt]) -> list[Failure]:
    """One failing program for each task that has any."""
    failures: dict[str, Failure] = {}
    for attempt in attempts:
        if attempt.verdict.scored and not attempt.verdict.passed:
            failures.setdefault(attempt.task_id, attempt.failure)
    return list(failures.values())


def failed_tries(
    policy: Policy,
    tasks: Sequence[AnyTask],
    failures: Sequence[Failure],
    grader: Grader,
    kinds: Sequence[Feedback],
    tries: int = REPAIR_TRIES,
    temperature: float = 1.0,
) -> dict[Feedback, dict[str, float]]:
    """How many of its tries at each failure fail before one passes, by kind of feedback and task id.

    In the repair loop the policy is told its `own` latest error, or `another` program's, and writes the likeliest
    program that it has not tried yet. With `none` it samples again blindly, at `temperature`.
    The kinds share their batches, since a few rows cost hardly more than one.
    """
    by_id, rng = {task.task_id: task for task in tasks}, random.Random(policy.settings.seed)
    failed = {kind: dict.fromkeys((failure.task_id for failure in failures), 0.0) for kind in kinds}
    unfixed = {kind: list(failures) for kind in kinds}
    forks = {kind: {failure.task_id: Forks() for failure in failures} for kind in kinds}

    def shown(failure: Failure, kind: Feedback) -> Failure | None:
        if kind != "another":
            return failure if kind == "own" else None
        others = [other for other in failures if other.error != failure.error]
        other = rng.choice(others) if others else _UNRELATED
        return replace(failure, outcome=other.outcome, error=other.error)

    for number in range(1, tries + 1):
        rows = [(kind, place, failure) for kind in kinds for place, failure in enumerate(unfixed[kind])]
        attempts = policy.attempt(
            [by_id[failure.task_id] for _, _, failure in rows],
            grader,
            seed=policy.settings.seed + 2**31 * number,  # apart from every seed that a run can have
            temperature=temperature,
            failures=[shown(failure, kind) for kind, _, failure in rows],
            streams=[place for _, place, _ in rows],
            forks=[None if kind == "none" else forks[kind][failure.task_id] for kind, _, failure in rows],
        )
        unfixed = {kind: [] for kind in kinds}
        for (kind, _, failure), attempt in zip(rows, attempts, strict=True):
            if not attempt.verdict.scored:
                unfixed[kind].append(failure)
            elif not attempt.verdict.passed:
                unfixed[kind].append(attempt.failure)
                failed[kind][attempt.task_id] += 1
    return failed
