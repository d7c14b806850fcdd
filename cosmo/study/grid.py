"""Making a list of runs on this machine: as many at once as its cores and memory allow."""

import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.host import machine
from cosmo.host.hub import model_folder
from cosmo.run.settings import Run
from cosmo.study.pace import Job, Pace
from cosmo.study.profile import Options

_progress: Any = None  # in a worker, the queue to the progress bar


def memory_gb(run: Run) -> float:
    """A generous guess at a run's peak, with its graders."""
    engine = 1.5 if run.engine == "spark" else 0.4
    if not run.model:
        return 1.0 + engine
    weights = sum(path.stat().st_size for path in model_folder(run.model).glob("*.safetensors")) / 2**30
    if run.adapter == "activated":  # it keeps prompts, and no gradient passes through one
        return 1.25 + machine.prompt_cache_gb() + engine + weights * (2 + run.micro_batch * run.max_new_tokens / 1024)
    return 1.5 + engine + weights * (4 + run.micro_batch)


def count_workers(runs: Sequence[Run], options: Options) -> int:
    fit = int((options.memory_gb or machine.memory_gb()) // max(map(memory_gb, runs)))
    return max(1, min(len(runs), options.workers or min(machine.cores(), fit)))


def cost(run: Run) -> float:
    """A guess at a run's time, in steps of the tiny policy. It orders the runs, and weighs them for the time left."""
    steps = 0 if run.arm == "untrained" else run.steps
    if not run.model:
        return steps + 20
    return (steps + 8) * (12 if run.finish else 100)


def run_here(runs: Sequence[Run], out: Path, options: Options, title: str, on_done: Callable[[], None]) -> None:
    """Runs of which equally many fit at once share a pool of workers."""
    runs = _in_order(runs)
    jobs = [Job((run.benchmark, run.start), cost(run), count_workers([run] * len(runs), options)) for run in runs]
    pools: dict[int, dict[int, Run]] = defaultdict(dict)  # each has its runs by their place in `jobs`
    for index, run in enumerate(runs):
        pools[jobs[index].workers][index] = run
    pace = Pace(jobs)
    total = sum(job.cost for job in jobs)
    # With miniters=0 the clock moves during a warm-up too, when no work is reported.
    with tqdm(desc=title, total=total, mininterval=2, miniters=0, bar_format=_bar_format(pace)) as bar:
        for workers, alike in pools.items():
            _run_pool(alike, out, min(workers, len(alike)), pace, bar, on_done)


def _bar_format(pace: Pace) -> str:
    left = pace.seconds_left()
    finished = sum(job.share == 1 for job in pace.jobs)
    with_time = BAR.replace("{remaining}", "?" if left is None else tqdm.format_interval(left))
    return f"{with_time}, {finished} of {len(pace.jobs)} runs done"


def _in_order(runs: Sequence[Run]) -> list[Run]:
    """First one run of each start, which makes what the others would wait for. Then the long ones, to end together."""
    leaders: dict[tuple[Any, ...], Run] = {}
    for run in runs:
        leaders.setdefault((run.benchmark, run.start), run)
    rest = [run for run in runs if run not in leaders.values()]
    return [*leaders.values(), *sorted(rest, key=lambda run: run.policy_kind.threads or 0)]


def _run_pool(
    runs: dict[int, Run], out: Path, workers: int, pace: Pace, bar: tqdm, on_done: Callable[[], None]
) -> None:
    context = multiprocessing.get_context("spawn")
    progress, others = context.Queue(), set(multiprocessing.active_children())
    setup = (progress, max(1, machine.cores() // workers), context.Value("i", 0))
    with ProcessPoolExecutor(workers, context, _start_worker, setup) as pool:
        try:
            with _ctrl_c_held_back():  # the workers inherit that, until they have set themselves to ignore it
                pending = {pool.submit(_work, index, run, out): index for index, run in runs.items()}
            while pending:
                time.sleep(0.2)
                for index, share in _drain(progress):
                    pace.report(pace.jobs[index], share, time.monotonic())
                for future in [future for future in pending if future.done()]:
                    future.result()
                    pace.report(pace.jobs[pending.pop(future)], 1.0, time.monotonic())
                    on_done()
                bar.bar_format = _bar_format(pace)
                bar.update(min(pace.done, bar.total) - bar.n)
        except BrokenProcessPool:
            raise CosmoError(
                "A worker was killed, perhaps for lack of memory. Run the command again to resume."
            ) from None
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            raise


BAR = "{l_bar}{bar}| [{elapsed} gone, {remaining} left]"


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    _mask("SIG_BLOCK")
    try:
        yield
    finally:
        _mask("SIG_UNBLOCK")


def _mask(how: str) -> None:
    if os.name == "posix":
        signal.pthread_sigmask(getattr(signal, how), [signal.SIGINT])


def _drain(progress: Any) -> list[tuple[int, float]]:
    reports = []
    try:
        while True:
            reports.append(progress.get_nowait())
    except queue.Empty:
        return reports


def _start_worker(progress: Any, cores: int, started: Any) -> None:
    global _progress
    _progress = progress
    if sys.platform == "linux":
        from cosmo.grading.jail.confine import die_with_parent

        die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _mask("SIG_UNBLOCK")
    tqdm.set_lock(threading.RLock())  # its own lock would outlive a killed worker, with a warning
    os.environ |= dict.fromkeys(("COSMO_CORES", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), str(cores))
    with started.get_lock():
        number, started.value = started.value, started.value + 1
    import torch

    gpus = torch.cuda.device_count()
    if gpus:  # TRL's trainer wants to see one
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[number % gpus] if visible else str(number % gpus)


@cache
def shared_grader(engine: str, python: str | None) -> Grader:
    """A worker keeps its engines warm from run to run."""
    return Grader(engine, python)


def _work(index: int, run: Run, out: Path) -> None:
    from cosmo.run.train import train

    _progress.put((index, 0.0))
    train(run, out, shared_grader(run.engine, run.python), lambda step: _progress.put((index, 0.8 * step / run.steps)))
