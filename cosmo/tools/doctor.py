"""`cosmo doctor`: what this machine can do, found by trying it, and how to fix the rest."""

import sys
from collections.abc import Callable
from functools import partial

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader, Task
from cosmo.grading.sandbox import ALLOW_LIST, isolation
from cosmo.host import machine
from cosmo.host.hub import check_model, local_model
from cosmo.model.placement import place
from cosmo.model.settings import Compute
from cosmo.run.settings import Tasks
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.miniworld.generator import make_task
from cosmo.tasks.policies import DEFAULT_MODEL

_LIBRARIES = "numpy, pandas, matplotlib, scipy, sklearn, seaborn, faker"


def doctor(python: str | None = None) -> None:
    """Report what this machine can do, and how to fix the rest.

    Args:
        python: Check this interpreter for running Python programs.
    """
    checks: list[tuple[str, bool, Callable[[], str]]] = [  # each with whether every study needs it
        ("isolation", True, check_isolation),
        ("python grader", True, partial(_python, python, "")),
        ("test libraries", False, partial(_python, python, _LIBRARIES)),
        ("engine: sail", True, partial(_engine, "sail")),
        ("engine: spark", False, partial(_engine, "spark")),
        ("data: humaneval", False, partial(_data, Tasks())),
        ("data: bigcodebench", False, partial(_data, Tasks(benchmark="bigcodebench"))),
        ("model", False, _model),
        ("device", True, _device),
    ]
    healthy = True
    for name, needed, check in checks:
        try:
            status, detail = "ok", check()
        except CosmoError as error:
            status, detail, healthy = "FAILED" if needed else "missing", str(error), healthy and not needed
        print(f"{status:<8}{name:<20}{detail}", flush=True)
    sys.exit(0 if healthy else 1)


def check_isolation() -> str:
    try:
        found = isolation()
    except CosmoError as error:
        still = "The lessons, the playground and the tiny policy's `train` and `evaluate` work without isolation."
        raise CosmoError(f"{error} {still}") from None
    if found == "none":
        return "NONE, since COSMO_ISOLATION=none: generated code runs with your rights. Unset it to be protected."
    return f"{found}: only Mini-World's plain DataFrame programs can run" if found == ALLOW_LIST else found


def _python(python: str | None, libraries: str) -> str:
    imports, test = f"import {libraries}\n" if libraries else "", "def check(f):\n    assert f() == 1\n"
    task = CodeTask("doctor", imports, "def one():\n", "", "one", test, "check", "    return 1\n")
    _try(Grader(python=python), task, wrong="    return 2\n")
    return libraries or "passes a correct program and fails a wrong one"


def _engine(engine: str) -> str:
    task = make_task("tune", 0)
    _try(Grader(engine, workers=1, allow_list=True), task, wrong=task.mutants[0])
    return "passes a correct pipeline and fails a wrong one"


def _try(grader: Grader, task: Task, wrong: str) -> None:
    with grader:
        good, bad = grader.grade([task] * 2, [task.reference, wrong])
        if not good.verdict.passed or bad.verdict.passed:
            remedy = "Reinstall the kit (`make install`), or install what is missing in the interpreter that you named."
            raise CosmoError(f"{grader.references([task]).get(task.task_id, 'its verdicts are wrong')}. {remedy}")


def _data(settings: Tasks) -> str:
    benchmark = Benchmark(settings)
    return f"{benchmark.size} tasks from {benchmark.source}"


def _model() -> str:
    check_model(DEFAULT_MODEL)
    state = "is on this machine" if local_model(DEFAULT_MODEL) else "will be downloaded on first use"
    return f"{DEFAULT_MODEL} {state}"


def _device() -> str:
    device, dtype = place(Compute())
    advice = ". For the `full` profile, use a GPU and a build of torch that supports it." if device == "cpu" else ""
    return f"{device}, {dtype}, {machine.cores()} cores, {machine.memory_gb():.0f} GB free{advice}"
