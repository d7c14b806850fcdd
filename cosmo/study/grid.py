"""Making a list of runs on this machine: as many at once as its cores and memory allow."""

import multiprocessing
import os
import queue
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.queues import Queue
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from tqdm import tqdm

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.host import machine
from cosmo.host.hub import model_folder
from cosmo.run.settings import Run
from cosmo.study.profile import Options

#: What a way of making runs yields as it goes: a run's name, and the share of it that is done or why it failed.
Report = tuple[str, float | Exception]
Reports = Generator[Report, None, None]
_progress: "Queue[Report]"  # in a worker, the way to the progress bar


def memory_gb(run: Run) -> float:
    """A generous guess at a run's peak, with its graders."""
    engine = 1.5 if run.engine == "spark" else 0.4
    if not run.model:
        return 1.0 + engine
    weights = sum(path.stat().st_size for path in model_folder(run.model).glob("*.safetensors")) / 2**30
    if run.trained_layers:  # it keeps what the layers below those compute for prompts
        learning = 0.3 * run.trained_layers + run.micro_batch * run.max_new_tokens / 1024
        return 1.25 + machine.prompt_cache_gb() + engine + weights * (2 + learning)
    return 1.5 + engine + weights * (10 + run.micro_batch * max(1, run.max_new_tokens / 320))


def count_workers(runs: Sequence[Run], options: Options) -> int:
    needed = max(map(memory_gb, runs))
    fit = int((options.memory_gb or machine.memory_gb()) // needed)
    if any(run.compute.device == "cuda" for run in runs):
        fit = min(fit, _fit_on_cards(needed))
    return max(1, min(len(runs), options.workers or min(machine.cores(), fit)))


def _fit_on_cards(needed_gb: float) -> int:
    """Workers are dealt out to the cards in turn, so the smallest card decides how many each gets."""
    import torch

    sizes = [torch.cuda.get_device_properties(card).total_memory / 2**30 for card in range(torch.cuda.device_count())]
    return len(sizes) * max(1, int(min(sizes, default=0) // needed_gb))


def seconds(run: Run) -> float:
    """A guess at a run's time on one core of a recent processor. It orders the runs, and weighs their progress."""
    trained = 0 if run.arm == "untrained" else run.steps * run.rows
    scored = (run.task_count or 160) * run.samples * (1 + run.steps // run.eval_every)
    if not run.model:
        return 3 + 0.008 * trained + 0.002 * scored
    return 15 + (0.004 * trained + 0.002 * scored) * run.max_new_tokens


def run_here(runs: dict[str, Run], out: Path, options: Options) -> Reports:
    """Runs of which equally many fit at once share a pool of workers. The long ones go first, to end together."""
    pools: dict[int, dict[str, Run]] = {}
    for name, run in sorted(runs.items(), key=lambda named: not named[1].model):
        pools.setdefault(count_workers([run] * len(runs), options), {})[name] = run
    for workers, alike in pools.items():
        yield from _run_pool(alike, out, min(workers, len(alike)))


def _run_pool(runs: dict[str, Run], out: Path, workers: int) -> Reports:
    context = multiprocessing.get_context("spawn")
    progress, others = context.Queue(), set(multiprocessing.active_children())
    last = len(runs) % workers  # so many runs have the machine to themselves at the end, and share all its cores
    sharing = [workers] * (len(runs) - last) + [last] * last
    with ProcessPoolExecutor(workers, context, _start_worker, (progress, context.Value("i", 0))) as pool:
        try:
            with _ctrl_c_held_back():  # the workers inherit that, until they have set themselves to ignore it
                pending = {
                    name: pool.submit(_work, name, run, out, max(1, machine.cores() // among))
                    for (name, run), among in zip(runs.items(), sharing, strict=True)
                }
            while pending:
                wait(pending.values(), 0.5, FIRST_COMPLETED)
                with suppress(queue.Empty):
                    while True:
                        yield progress.get_nowait()
                for name in [name for name in pending if pending[name].done()]:
                    error = pending.pop(name).exception()
                    if isinstance(error, BrokenProcessPool):
                        raise CosmoError("A worker was killed, perhaps for lack of memory. Run it again to resume.")
                    yield name, error if isinstance(error, Exception) else 1.0
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            raise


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


def _start_worker(progress: "Queue[Report]", started: "Synchronized[int]") -> None:
    global _progress
    _progress = progress
    if sys.platform == "linux":
        from cosmo.grading.jail.confine import die_with_parent

        die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _mask("SIG_UNBLOCK")
    tqdm.set_lock(threading.RLock())  # its own lock would outlive a killed worker, with a warning
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")  # a run sets torch's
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


def _work(name: str, run: Run, out: Path, cores: int) -> None:
    from cosmo.run.train import train

    os.environ["COSMO_CORES"] = str(cores)
    grader = shared_grader(run.engine, run.python)
    # Its last scores take about a fifth of a run.
    made = train(run, out, grader, lambda step: _progress.put((name, 0.8 * step / run.steps)))
    if made.name != name:
        raise CosmoError("The code has changed since it was imported here. Restart the kernel or the command.")
