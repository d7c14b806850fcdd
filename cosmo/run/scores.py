"""A policy's scores on some tasks, which a run takes before training and after it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure
from cosmo.run import measures
from cosmo.run.metrics import NEW_RATES, PRACTISED_RATES
from cosmo.run.policy import Attempt, Policy
from cosmo.run.record import Point
from cosmo.run.status import Status
from cosmo.tasks.benchmark import AnyTask

ByTask = dict[str, dict[str, float]]  # by measure, then by task id


@dataclass(frozen=True)
class Scores:
    sampled: list[Attempt]
    greedy: list[Attempt]

    def point(self, step: int = 0, executions: int = 0) -> Point:
        point = measures.summarise(self.sampled, step, executions)
        return point.model_copy(update={"pass_at_1": measures.pass_rate(self.greedy)})

    def by_task(self, practised: bool = False) -> ByTask:
        rates = measures.failure_rates(self.sampled, PRACTISED_RATES if practised else NEW_RATES)
        passes = {one.task_id: float(one.verdict.passed) for one in self.greedy if one.verdict.scored}
        return rates | {"practised_pass_at_1" if practised else "pass_at_1": passes}


def score(policy: Policy, tasks: Sequence[AnyTask], grader: Grader, status: Status, title: str) -> Scores:
    with status.writing(title, policy, len(tasks) * (policy.settings.samples + 1)):
        sampled = measures.repeat(tasks, policy.settings.samples)
        attempts = policy.attempt([*sampled, *tasks], grader, policy.settings.seed, greedy=len(tasks))
    return Scores(attempts[: len(sampled)], attempts[len(sampled) :])


class Start(BaseModel):
    """The starting policy's scores and failures, which every arm of a seed shares."""

    point: Point
    by_task: ByTask
    to_repair: list[Failure]  # of held-out tasks
    to_practise: list[Failure]  # of training tasks


def measure_start(
    policy: Policy, held_out: Sequence[AnyTask], practice: Sequence[AnyTask], grader: Grader, status: Status
) -> Start:
    scores = score(policy, held_out, grader, status, f"Scoring the start on {len(held_out)} tasks")
    with status.writing("Collecting failures to practise repairs on", policy, len(practice)):
        tried = policy.attempt(practice, grader, policy.settings.seed)
    return Start(
        point=scores.point(),
        by_task=scores.by_task(),
        to_repair=measures.first_failures(scores.sampled),
        to_practise=measures.first_failures(tried),
    )
