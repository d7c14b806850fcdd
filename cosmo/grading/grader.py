"""From a model's text to a verdict."""

import subprocess
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, TypeGuard

from filelock import FileLock
from tqdm import tqdm

from cosmo.errors import CosmoError, GraderFault
from cosmo.grading import vetting
from cosmo.grading.extract import syntax_error
from cosmo.grading.progress import Progress
from cosmo.grading.sandbox import MEMORY_BYTES, Sandbox, check_runnable, environment, interpreter, isolation
from cosmo.grading.spark import require_spark
from cosmo.outcomes import OUTCOMES, Verdict
from cosmo.store.files import cache_dir, digest, read_json, write_json

ENGINES = ("sail", "spark")
MAX_PROGRAM_CHARS = 200_000
FLOOR_SECONDS = {"python": 3.0, "sail": 5.0, "spark": 30.0}
REFERENCE_FACTOR = 5  # a program may take this many times as long as the reference, if that is above the floor
REFERENCE_SECONDS = 20.0
_REMEMBERED_VERDICTS = 100_000
_COMMON = ("typing", "collections", "itertools", "functools", "re", "string", "copy", "heapq", "hashlib")
_PYTEST = ("pytest", "_pytest.junitxml", "_pytest.logging", "pdb")  # pytest loads the last three on each run
_PANDAS = ("pandas", "pyarrow.csv", "pyarrow.dataset", "pyarrow.pandas_compat", "pyarrow.parquet")
_SCIENCE = (
    *("unittest.mock", "numpy.random", "numpy.testing", "pandas", "matplotlib.pyplot", "scipy.stats"),
    *("sklearn.preprocessing", "sklearn.linear_model", "sklearn.cluster", "sklearn.decomposition", "seaborn", "faker"),
)
_LIST_PACKAGES = (
    "import sys, importlib.metadata as m; assert sys.version_info >= (3, 10), 'Python 3.10 or later is needed';"
    "print(sys.version, sorted((str(d.metadata['Name']), str(d.version)) for d in m.distributions()))"
)


class Task(Protocol):
    """What the grader needs from a task."""

    @property
    def task_id(self) -> str: ...

    @property
    def reference(self) -> str:
        """A correct answer, in the form that a model would give it, or '' if there is none."""

    @property
    def known_bad(self) -> str:
        """An answer that no sound test accepts."""

    @property
    def runtime(self) -> str:
        """Where its programs run: 'pipeline', 'python', or with libraries loaded 'pytest', 'pandas' or 'science'."""

    @property
    def checksum(self) -> str: ...

    def program(self, text: str) -> str:
        """The program in a model's output, or ''."""

    def job(self, code: str) -> dict[str, Any]: ...

    def verdict(self, reply: dict[str, Any]) -> Verdict: ...


class TestedTask(Task, Protocol):
    """A task that brings tests of its own, which may be faulty."""

    @property
    def entry_point(self) -> str: ...

    @property
    def defect(self) -> str:
        """What reading its tests shows to be wrong with them, or ''."""

    @property
    def agreeable(self) -> str:
        """A program that takes its tests past their assertions, to any error of their own."""


@dataclass(frozen=True)
class Graded:
    code: str  # the text that was executed
    verdict: Verdict


class Grader:
    """Grades programs in the sandbox. Identical programs for one task run once, unless `remember` is off.

    With `allow_list`, a machine that has no isolation runs the Mini-World programs that a strict allow-list admits.
    """

    def __init__(
        self,
        engine: str = "sail",
        python: str | None = None,
        workers: int | None = None,
        remember: bool = True,
        allow_list: bool = False,
    ) -> None:
        if engine not in ENGINES:
            raise CosmoError(f"Unknown engine {engine!r}: choose {' or '.join(ENGINES)}.")
        if engine == "spark":
            require_spark()
        self.isolation = isolation(allow_list)
        self.engine, self.python, self.remember = engine, interpreter(python), remember
        self._sandboxes = {
            "python": Sandbox(self.python, _COMMON, workers=workers, walls=self.isolation),
            "pytest": Sandbox(self.python, _COMMON + _PYTEST, workers=workers, walls=self.isolation),
            "pandas": Sandbox(self.python, _PANDAS, workers=workers, walls=self.isolation),
            "science": Sandbox(self.python, _COMMON + _SCIENCE, workers=workers, walls=self.isolation),
            "pipeline": Sandbox(engine=engine, workers=workers, walls=self.isolation),
        }
        self._verdicts: OrderedDict[str, Verdict] = OrderedDict()
        self._references: dict[str, Verdict] = {}
        self._results: dict[str, dict[str, Any]] = {}  # of the references that programs are compared with

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for sandbox in self._sandboxes.values():
            sandbox.close()

    def keep_progress(self, path: Path) -> Progress:
        """From now on, note each finished program in `path`, and run none again that is noted there."""
        progress = Progress(path, self.fingerprint)
        for sandbox in self._sandboxes.values():
            sandbox.progress = progress
        return progress

    def grade(self, tasks: Sequence[Task], texts: Sequence[str]) -> list[Graded]:
        """Grade each text as an answer to the task at the same position."""
        self.references([task for task in tasks if task.runtime != "pipeline" or _brings_tests(task)])
        codes = [
            t.program(text) if len(text) <= MAX_PROGRAM_CHARS else text for t, text in zip(tasks, texts, strict=True)
        ]
        keys = [
            digest([t.checksum, code]) if self.remember else str(i)
            for i, (t, code) in enumerate(zip(tasks, codes, strict=True))
        ]
        known = self._verdicts if self.remember else OrderedDict()
        new = {key: (task, code) for key, task, code in zip(keys, tasks, codes, strict=True) if key not in known}
        known.update(zip(new, self._execute(list(new.values()), trusted=False), strict=True))
        graded = [Graded(code, known[key]) for code, key in zip(codes, keys, strict=True)]
        while len(known) > _REMEMBERED_VERDICTS:
            known.popitem(last=False)
        return graded

    def inspect(self, task: Task, text: str) -> tuple[Verdict, dict[str, Any]]:
        """One verdict, and the sandbox's reply if the program ran. For a table that holds its columns and rows."""
        replies: list[dict[str, Any]] = []
        code = task.program(text) if len(text) <= MAX_PROGRAM_CHARS else text
        return self._execute([(task, code)], False, replies.append)[0], replies[0] if replies else {}

    def references(self, tasks: Sequence[Task]) -> dict[str, str]:
        """Why each task that cannot be graded here cannot, by id: its reference fails, or its tests are faulty.

        The verdicts are kept on disk, by the task's content, the installed packages and the grader's own code.
        """
        wanted = {task.checksum: task for task in tasks}
        if wanted.keys() - self._references.keys():
            self._merge_references({})
            missing = [task for key, task in wanted.items() if key not in self._references]
            with tqdm(total=len(missing), desc="reference solutions", disable=len(missing) < 200) as bar:
                for start in range(0, len(missing), 64):
                    chunk = missing[start : start + 64]
                    self._merge_references(self._vet(chunk))
                    bar.update(len(chunk))
        verdicts_by_id = {task.task_id: self._references[key] for key, task in wanted.items()}
        return {name: v.error for name, v in verdicts_by_id.items() if not v.passed}

    def _merge_references(self, new: dict[str, Verdict]) -> None:
        """Where two processes ran one reference, both take the verdict that was stored first."""
        path = cache_dir("references") / f"{self.fingerprint[:16]}.json"
        with FileLock(f"{path}.lock"):
            self._references |= new | _stored_verdicts(path)
            if new:
                write_json(path, {key: asdict(verdict) for key, verdict in self._references.items()})

    def _vet(self, tasks: list[Task]) -> dict[str, Verdict]:
        verdicts = {task.checksum: Verdict("passed") for task in tasks}
        for task in tasks:
            if _lacks_expected_table(task) and not task.reference:
                verdicts[task.checksum] = Verdict("wrong_answer", "it needs a reference or an expected table")
        solved = [task for task in tasks if task.reference]
        for task, verdict in zip(
            solved, self._execute([(t, t.program(t.reference)) for t in solved], True), strict=True
        ):
            reason = f"its reference gets {verdict.outcome}: {verdict.error}{self._hint_on_limit(task, verdict)}"
            verdicts[task.checksum] = replace(verdict, error=reason)
        sound = [task for task in tasks if verdicts[task.checksum].passed]
        for task, verdict in zip(sound, self._execute([(t, t.program(t.known_bad)) for t in sound], True), strict=True):
            if verdict.passed:
                verdicts[task.checksum] = Verdict("wrong_answer", "its tests pass a program that only raises an error")
        tested = [task for task in tasks if _brings_tests(task) and verdicts[task.checksum].passed]
        for key, fault in self._faults_of_tests(tested).items():
            verdicts[key] = Verdict("wrong_answer", fault)
        return verdicts

    def _hint_on_limit(self, task: Task, verdict: Verdict) -> str:
        limits = {
            "timeout": f"{self._seconds(task, trusted=True):.0f} s",
            "resource_limit": f"{MEMORY_BYTES // 2**30} GiB of memory, and files of 256 MiB",
        }
        limit = limits.get(verdict.outcome)
        return f". The sandbox allows {limit}: give it smaller inputs" if limit else ""

    def _faults_of_tests(self, tasks: list[TestedTask]) -> dict[str, str]:
        """By checksum, for the tasks whose tests are broken or accept any result."""
        suspects = tasks
        for value in vetting.USELESS_VALUES:
            verdicts = self._execute([(t, vetting.returning(value, t.entry_point)) for t in suspects], True)
            suspects = [task for task, verdict in zip(suspects, verdicts, strict=True) if verdict.passed]
        faults = {task.checksum: "its tests cannot fail: they accept any result" for task in suspects}
        for task in tasks:
            defect = task.defect or self._error_of_tests(task)
            if defect:
                faults[task.checksum] = f"its tests are broken: {defect}"
        return faults

    def _error_of_tests(self, task: TestedTask) -> str:
        """An error that any program would meet. Where a reference has passed, there is none."""
        replies: list[dict[str, Any]] = []
        if not task.reference:
            self._execute([(task, task.agreeable)], True, replies.append)
        return replies[0].get("broken", "") if replies else ""

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever a verdict might: with the interpreter, its packages, the isolation or the grader's code."""
        home = cache_dir("references")
        try:
            listed = subprocess.run(
                [self.python, "-c", _LIST_PACKAGES],
                env=environment(str(home)),
                cwd=home,
                capture_output=True,
                text=True,
            )
        except OSError as error:
            raise CosmoError(f"{self.python} cannot be run: {error.strerror}.") from None
        if listed.returncode or not listed.stdout:
            raise CosmoError(f"{self.python} is not a Python that can run tests: {listed.stderr.strip()[-200:]}")
        source = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.rglob("*.py"))]
        return digest([listed.stdout, self.isolation, self.engine, source])

    def _execute(
        self,
        programs: list[tuple[Task, str]],
        trusted: bool,
        on_reply: Callable[[dict[str, Any]], object] = lambda reply: None,
    ) -> list[Verdict]:
        verdicts: dict[int, Verdict] = {}
        jobs: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
        for index, (task, code) in enumerate(programs):
            same_grammar = self.python == sys.executable or task.runtime == "pipeline"
            if not code:
                verdicts[index] = Verdict("no_code", "no code: the output holds no program")
            elif len(code) > MAX_PROGRAM_CHARS:
                verdicts[index] = Verdict("resource_limit", f"the output is over {MAX_PROGRAM_CHARS:,} characters")
            elif same_grammar and syntax_error(code):
                verdicts[index] = Verdict("syntax_error", syntax_error(code))
            else:
                if _brings_tests(task):  # they are Python's, even where they use an engine
                    check_runnable(self.isolation, None)
                seconds = self._seconds(task, trusted)
                jobs[task.runtime][index] = {**task.job(code), "seconds": seconds, "trusted": trusted}
        for runtime, batch in jobs.items():
            for index, reply in zip(batch, self._sandboxes[runtime].run(list(batch.values())), strict=True):
                on_reply(reply)
                task = programs[index][0]
                verdicts[index] = task.verdict(reply | {"trusted": trusted, "reference": self._result_of(task)})
                if verdicts[index].outcome not in OUTCOMES:
                    raise GraderFault(f"The sandbox gave an outcome that does not exist: {reply}")
        return [verdicts[index] for index in range(len(programs))]

    def _result_of(self, task: Task) -> dict[str, Any] | None:
        """The reference's reply, for a task that has nothing else to compare with. It runs in a sandbox of its own."""
        if not (_lacks_expected_table(task) and task.reference):
            return None
        if task.checksum not in self._results:
            job = {**task.job(task.program(task.reference)), "seconds": self._seconds(task, True), "trusted": True}
            self._results[task.checksum] = self._sandboxes[task.runtime].run([job])[0]
        return self._results[task.checksum]

    def _seconds(self, task: Task, trusted: bool) -> float:
        floor = FLOOR_SECONDS[self.engine if task.runtime == "pipeline" else "python"]
        floor = max(floor, getattr(task, "seconds", 0))  # a task may ask for more
        if trusted:
            return max(floor, REFERENCE_SECONDS)
        reference = self._references.get(task.checksum)
        return max(floor, REFERENCE_FACTOR * reference.seconds) if reference else floor


def _brings_tests(task: Task) -> TypeGuard[TestedTask]:
    return hasattr(task, "defect")


def _lacks_expected_table(task: Task) -> bool:
    return getattr(task, "expected_rows", True) is None


def _stored_verdicts(path: Path) -> dict[str, Verdict]:
    """A cache that is missing or damaged counts as empty, and so is made again."""
    try:
        return {key: Verdict(**saved) for key, saved in read_json(path).items()}
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return {}
