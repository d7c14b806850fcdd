"""How far a list of runs has got, and how long the rest will take."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

ENOUGH_SECONDS = 8  # of measured work, before a speed is believed


@dataclass
class Job:
    kind: Hashable  # jobs of one kind share their preparation, and go at one speed
    cost: float  # a guess, in any unit
    workers: int  # how many such jobs run at once
    share: float = 0.0  # that is done
    heard_at: float | None = None
    is_preparing: bool = False


class Pace:
    """Time gone over work done would be far too slow at first, since the imports and a warm-up come before any step.

    They happen once, so the time up to the first step of a kind is left out. Each kind's speed is measured apart,
    which mends a poor guess at its cost.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        self._prepared: set[Hashable] = set()
        self._seconds: dict[Hashable, float] = defaultdict(float)  # by kind: the time that was measured...
        self._work: dict[Hashable, float] = defaultdict(float)  # ...and what got done in it

    def report(self, job: Job, share: float, now: float) -> None:
        """A job reports 0 as it begins, and 1 when it is done."""
        if job.heard_at is None:
            job.is_preparing = job.kind not in self._prepared
        elif share <= job.share:
            return
        elif job.is_preparing:
            job.is_preparing = False
            self._prepared.add(job.kind)
        else:
            self._seconds[job.kind] += now - job.heard_at
            self._work[job.kind] += (share - job.share) * job.cost
        job.share, job.heard_at = share, now

    @property
    def done(self) -> float:
        return sum(job.share * job.cost for job in self.jobs)

    def seconds_left(self) -> float | None:
        """None while it is too early to say."""
        waiting = [job for job in self.jobs if job.share < 1]
        if not waiting:
            return 0.0
        if sum(self._seconds.values()) < ENOUGH_SECONDS:
            return None
        usual = sum(self._seconds.values()) / sum(self._work.values())
        own = {kind: spent / self._work[kind] for kind, spent in self._seconds.items() if spent >= ENOUGH_SECONDS}
        alone = [(1 - job.share) * job.cost * own.get(job.kind, usual) for job in waiting]
        shared_out = sum(seconds / job.workers for seconds, job in zip(alone, waiting, strict=True))
        return max(shared_out, *alone)  # the last job keeps only one worker busy
