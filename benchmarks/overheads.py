"""What the method itself costs. The tiny policy is the hard case, since its steps are the shortest."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import psutil

from benchmarks.common import Detail, alone
from cosmo.arms import ARMS, Replay
from cosmo.dream_queue import ReplayBuffer
from cosmo.episode import Episode

SHORT, FULL, LONG, EPISODES = 30, 100, 150, 100_000


def measure() -> Iterator[Detail]:
    short, long = alone(_train, SHORT), alone(_train, LONG)
    yield Detail("tagging and queue upkeep", long["upkeep"], "share of a step")
    yield Detail(f"a step, in a run of {SHORT}", short["step"], "s")
    yield Detail(f"a step, in a run of {LONG}", long["step"], "s")
    yield Detail(f"memory at step {FULL}, with the buffer full", long["memory"][FULL - 1], "GB")
    yield Detail(f"memory at step {LONG}", long["memory"][-1], "GB")
    yield Detail(f"drawing 32 rows from {EPISODES:,} episodes", _draw_seconds() * 1000, "ms")


def _draw_seconds() -> float:
    buffer = ReplayBuffer(ARMS["no-pruning"], Replay(buffer_capacity=EPISODES))
    for td, valence, arousal in np.random.default_rng(0).uniform([-2, -1, 0], [2, 1, 1], (EPISODES, 3)).tolist():
        buffer.offer(Episode([1], [1], [0.0], td, valence, td, valence=valence, arousal=arousal))
    times = []
    for _ in range(200):
        started = time.perf_counter()
        buffer.draw(32)
        times.append(time.perf_counter() - started)
    return median(times)


def _train(steps: int) -> dict[str, Any]:
    from cosmo.grading.grader import Grader
    from cosmo.run.settings import Run
    from cosmo.run.train import train
    from cosmo.tagger import Tagger
    from cosmo.trainer import CosmoTrainer

    clock: list[float] = []
    upkeep, memory = [0.0], []

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any) -> Any:
            started = time.perf_counter()
            try:
                return method(*args)
            finally:
                upkeep[0] += (time.perf_counter() - started) * bool(clock)

        return wrapper

    def on_step(step: int) -> None:
        clock.append(time.perf_counter())
        memory.append(psutil.Process().memory_info().rss / 1e9)

    parts = [
        (Tagger, "tag"),
        (CosmoTrainer, "_remember"),
        *((ReplayBuffer, name) for name in ("offer", "draw", "metrics")),
    ]
    sizes = {"prompts_per_step": 8, "micro_batch": 32, "max_new_tokens": 64, "task_count": 8, "repairs": 0}
    run = Run(benchmark="miniworld", split="tune", steps=steps, eval_every=steps, **sizes)  # type: ignore[arg-type]
    with ExitStack() as stack:
        for owner, name in parts:
            stack.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        train(run, out, stack.enter_context(Grader(workers=1, remember=False)), on_step)
    seconds = clock[-1] - clock[0]
    return {"step": seconds / (steps - 1), "upkeep": upkeep[0] / seconds, "memory": memory}
