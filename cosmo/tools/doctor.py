"""`cosmo doctor`: what this machine can do, found by trying it, and how to fix the rest."""

from collections.abc import Callable
from functools import partial

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.grading.sandbox import ALLOW_LIST, isolation
from cosmo.host import machine
from cosmo.host.hub import check_model, local_model
from cosmo.run.settings import Tasks
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.miniworld.generator import make_task
from cosmo.tasks.policies import DEFAULT_MODEL

_LIBRARIES = "numpy, pandas, matplotlib, scipy, sklearn, seaborn, faker"


def examine(python: str | None = None) -> bool:
    """Print a line for each check. True if those that every study needs went well."""
    checks: list[tuple[str, bool, Callable[[], str]]] = [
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
    return healthy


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
    imports = f"import {libraries}\n" if libraries else ""
    task = CodeTask(
        "doctor", imports, "def one():\n", "", "one", "def check(f):\n    assert f() == 1\n", "check", "    return 1\n"
    )
    with Grader(python=python) as grader:
        good, bad = grader.grade([task] * 2, [task.reference, "    return 2\n"])
        if not good.verdict.passed or bad.verdict.passed:
            remedy = "Reinstall the kit (`make install`), or install what is missing in the interpreter that you named."
            raise CosmoError(f"{grader.references([task]).get('doctor') or good.verdict.error}. {remedy}")
    return libraries or "passes a correct program and fails a wrong one"


def _engine(engine: str) -> str:
    task = make_task("tune", 0)
    with Grader(engine, workers=1, allow_list=True) as grader:
        good, bad = grader.grade([task] * 2, [task.reference, task.mutants[0]])
    if not good.verdict.passed or bad.verdict.passed:
        raise CosmoError(
            f"it gives wrong verdicts ({good.verdict.error}). Reinstall the pinned versions: `make install`."
        )
    return "passes a correct pipeline and fails a wrong one"


def _data(settings: Tasks) -> str:
    benchmark = Benchmark(settings)
    return f"{benchmark.size} tasks from {benchmark.source}"


def _model() -> str:
    check_model(DEFAULT_MODEL)
    return f"{DEFAULT_MODEL} " + (
        "is on this machine" if local_model(DEFAULT_MODEL) else "will be downloaded on first use"
    )


def _device() -> str:
    from cosmo.model.placement import place
    from cosmo.model.settings import Compute

    device, dtype = place(Compute())
    found = f"{device}, {dtype}, {machine.cores()} cores, {machine.memory_gb():.0f} GB free"
    return found + (
        ". For the `full` profile, use a GPU and a build of torch that supports it." if device == "cpu" else ""
    )
