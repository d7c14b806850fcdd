"""From a model's text to a verdict."""

import os
import shutil
import subprocess
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeGuard

from filelock import FileLock
from tqdm import tqdm

from cosmo.errors import CosmoError, GraderFault
from cosmo.grading.extract import syntax_error
from cosmo.grading.gaps import SPARK_SECONDS, UNSCORED, Referee
from cosmo.grading.jail import Job, Reply
from cosmo.grading.progress import Progress
from cosmo.grading.sandbox import Sandbox, check_runnable, environment, isolation, require_spark
from cosmo.outcomes import OUTCOMES, Verdict
from cosmo.store.files import cache_dir, digest, read_json, write_json

ENGINES = ("sail", "spark")
MAX_PROGRAM_CHARS = 200_000
FLOOR_SECONDS = {"python": 4.0, "sail": 5.0, "spark": SPARK_SECONDS}  # for a call of a function, or for a pipeline
REFERENCE_FACTOR = 5  # a program may take this many times as long as the reference, if that is above the floor
REFERENCE_SECONDS = 20.0
_REMEMBERED_VERDICTS = 100_000
#: A table is put to four tests in turn: that there is one, its columns, its rows, and their order.
_TABLE_SHARES = {"wrong columns": 0.25, "wrong rows": 0.5, "wrong order": 0.75}
_USELESS_VALUES = ("object()", "None")  # tests that accept both do not look at the result
_COMMON = ("typing", "collections", "itertools", "functools", "re", "string", "copy", "heapq", "hashlib")
_PRELOADED = {
    "python": _COMMON,
    "pytest": (*_COMMON, "pytest", "_pytest.junitxml", "_pytest.logging", "pdb"),  # pytest loads these on each run
    "pandas": ("pandas", "pyarrow.csv", "pyarrow.dataset", "pyarrow.pandas_compat", "pyarrow.parquet"),
    "science": (
        *(*_COMMON, "unittest.mock", "numpy.random", "numpy.testing", "pandas", "matplotlib.pyplot", "scipy.stats"),
        *("sklearn.preprocessing", "sklearn.linear_model", "sklearn.cluster", "sklearn.decomposition"),
        *("seaborn", "faker"),
    ),
}
_LIST_PACKAGES = (
    "import sys, importlib.metadata as m; assert sys.version_info >= (3, 10), 'Python 3.10 or later is needed';"
    "print(sys.version, sorted((str(d.metadata['Name']), str(d.version)) for d in m.distributions()))"
)
#: Why a program runs. A probe is wrong on purpose, to put a task's tests to the test.
Role = Literal["answer", "reference", "probe"]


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

    def job(self, code: str) -> Job: ...

    def verdict(self, reply: Reply) -> Verdict: ...


class TestedTask(Task, Protocol):
    """A task that brings tests of its own, which may be faulty. `CodeTask` explains each member."""

    defect: str
    tests_in_words: str
    agreeable: str
    times_calls: bool
    suite_seconds: float
    has_spare_examples: bool

    def returning(self, value: str) -> str: ...


@dataclass(frozen=True)
class Graded:
    code: str  # the text that was executed
    verdict: Verdict


class _Sound(NamedTuple):
    """What is kept of a task that can be graded."""

    seconds: float = 0.0  # that its reference took
    stale_examples: bool = False  # the reference fails its own docstring's examples, so only the other tests count


class Grader(AbstractContextManager["Grader"]):
    """Grades programs in the sandbox. Identical programs for one task run once, unless `remember` is off.

    With `allow_list`, a machine that has no isolation runs the Mini-World programs that a strict allow-list admits.
    `rechecks` is how many times Apache Spark may be started only to confirm a wrong table of Sail's.
    """

    def __init__(
        self,
        engine: str = "sail",
        python: str | None = None,
        workers: int | None = None,
        remember: bool = True,
        allow_list: bool = False,
        rechecks: int = 20,
    ) -> None:
        if engine not in ENGINES:
            raise CosmoError(f"Unknown engine {engine!r}: choose {' or '.join(ENGINES)}.")
        if engine == "spark":
            require_spark()
        self.isolation = walls = isolation(allow_list)
        found = shutil.which(os.path.expanduser(python)) if python else sys.executable
        if not found:
            raise CosmoError(f"There is no Python interpreter at {python}.")
        self.engine, self.python, self.remember = engine, os.path.abspath(found), remember
        self._sandboxes = {name: Sandbox(walls, workers, self.python, some) for name, some in _PRELOADED.items()}
        self._sandboxes["pipeline"] = Sandbox(walls, workers, sys.executable, engine=engine)
        self._referee = Referee(engine, walls, rechecks)
        self._progress: Progress | None = None
        self._verdicts: OrderedDict[str, Verdict] = OrderedDict()
        # By a task's checksum:
        self._sound: dict[str, _Sound] = {}
        self._faults: dict[str, str] = {}
        self._results: dict[str, Reply] = {}  # of the references that programs are compared with
        self._test_counts: dict[str, int] = {}

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for sandbox in self._sandboxes.values():
            sandbox.close()
        self._referee.close()

    def keep_progress(self, path: Path) -> Progress:
        """From now on, note each finished program in `path`, and run none again that is noted there."""
        self._progress = self._referee.progress = Progress(path, self.fingerprint)
        return self._progress

    def grade(self, tasks: Sequence[Task], texts: Sequence[str]) -> list[Graded]:
        """Grade each text as an answer to the task at the same position."""
        self.references([task for task in tasks if task.runtime != "pipeline" or _brings_tests(task)])
        programs = [(task, _program(task, text)) for task, text in zip(tasks, texts, strict=True)]
        keys = [
            digest([task.checksum, self._limits(task, "answer"), code]) if self.remember else str(index)
            for index, (task, code) in enumerate(programs)
        ]
        known = self._verdicts if self.remember else OrderedDict()
        new = {key: program for key, program in zip(keys, programs, strict=True) if key not in known}
        known.update(zip(new, self._judge(list(new.values()), "answer"), strict=True))
        graded = [Graded(code, known[key]) for (_, code), key in zip(programs, keys, strict=True)]
        while len(known) > _REMEMBERED_VERDICTS:
            known.popitem(last=False)
        return graded

    def shares_passed(self, tasks: Sequence[Task], graded: Sequence[Graded]) -> list[float]:
        """For each graded program, the share of its task's tests that hold. Only a pass gets 1.

        Grading stops at the first failure, so a program that got as far as its tests runs again, to the end.
        """
        shares, again = [], {}
        for place, (task, one) in enumerate(zip(tasks, graded, strict=True)):
            outcome, cause = one.verdict.outcome, one.verdict.error.partition(":")[0]
            if _brings_tests(task) and outcome in ("wrong_answer", "runtime_error", "undefined_name"):
                again[place] = task, one.code
            shares.append(_TABLE_SHARES.get(cause, 0.0) if outcome == "wrong_answer" else float(one.verdict.passed))
        # A program may end the tests early, so one that does not shows how many there are.
        new = {task.checksum: task for task, _ in again.values() if task.checksum not in self._test_counts}
        whole = [(task, task.program(task.reference) if task.reference else task.agreeable) for task in new.values()]
        for key, reply in zip(new, self._run(whole, "reference", count=True), strict=True):
            self._test_counts[key] = reply.get("tried", 0)
        for place, reply in zip(again, self._run(list(again.values()), "answer", count=True), strict=True):
            held = reply.get("held", 0)  # one that ran out of time or memory has no count
            shares[place] = held / max(self._test_counts[tasks[place].checksum], reply.get("tried", 0), held + 1)
        return shares

    def inspect(self, task: Task, text: str) -> tuple[Verdict, Reply]:
        """One verdict, and the sandbox's reply. For a table that holds its columns and rows."""
        (reply,) = self._run([(task, _program(task, text))], "answer")
        return self._verdict(task, reply, "answer"), reply

    def references(self, tasks: Sequence[Task]) -> dict[str, str]:
        """Why each task that cannot be graded here cannot, by id: its reference fails, or its tests are faulty.

        That a task is sound is kept on disk. A failure may have been bad luck, so each new grader tries it again.
        """
        unknown = {task.checksum: task for task in tasks if task.checksum not in self._faults}
        if unknown.keys() - self._sound.keys():
            self._share_sound()
            missing = [task for key, task in unknown.items() if key not in self._sound]
            with tqdm(total=len(missing), desc="reference solutions", disable=len(missing) < 200) as bar:
                for start in range(0, len(missing), 64):
                    self._vet(chunk := missing[start : start + 64])
                    self._share_sound()
                    bar.update(len(chunk))
        return {task.task_id: self._faults[task.checksum] for task in tasks if task.checksum in self._faults}

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever a verdict might: with the interpreter, its packages, the isolation or the grader's code."""
        home, command = cache_dir("references"), [self.python, "-c", _LIST_PACKAGES]
        try:
            listed = subprocess.run(command, env=environment(str(home)), cwd=home, capture_output=True, text=True)
        except OSError as error:
            raise CosmoError(f"{self.python} cannot be run: {error.strerror}.") from None
        if listed.returncode or not listed.stdout:
            raise CosmoError(f"{self.python} is not a Python that can run tests: {listed.stderr.strip()[-200:]}")
        source = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.rglob("*.py"))]
        return digest([listed.stdout, self.isolation, self.engine, source])

    def _share_sound(self) -> None:
        """Where two processes ran one reference, both take the time that was stored first."""
        path = cache_dir("references") / f"{self.fingerprint[:16]}.json"
        with FileLock(f"{path}.lock"):
            try:
                stored = {key: _Sound(float(seconds), stale) for key, (seconds, stale) in read_json(path).items()}
            except (FileNotFoundError, ValueError, TypeError, AttributeError):  # a damaged cache is made again
                stored = {}
            self._sound |= stored
            if self._sound != stored:
                write_json(path, self._sound)

    def _vet(self, tasks: list[Task]) -> None:
        """Put each task among the sound or the faulty."""
        solved = [task for task in tasks if task.reference]
        self._sound |= {task.checksum: _Sound() for task in tasks}
        try:
            verdicts = self._judge([(task, task.program(task.reference)) for task in solved], "reference")
            faults = {t.checksum: self._fault_of_reference(t, v) for t, v in zip(solved, verdicts, strict=True)}
            faults |= self._faults_of_tests([task for task in tasks if not faults.get(task.checksum)])
            self._faults |= {key: fault for key, fault in faults.items() if fault}
            tasks = [task for task in tasks if task.checksum in self._faults]
        finally:  # after an interrupt, none of them is known to be sound
            for task in tasks:
                self._sound.pop(task.checksum, None)

    def _fault_of_reference(self, task: Task, verdict: Verdict) -> str:
        stale = _brings_tests(task) and task.has_spare_examples and verdict.outcome not in ("passed", "timeout")
        if stale:
            self._sound[task.checksum] = _Sound(stale_examples=True)
            (verdict,) = self._judge([(task, task.program(task.reference))], "reference")
        self._sound[task.checksum] = _Sound(verdict.seconds, stale)
        limit = {
            "timeout": f"{self._limits(task, 'reference')['seconds']:.0f} s",
            "resource_limit": "2 GiB of memory, and files of 256 MiB",
        }.get(verdict.outcome)
        hint = f". The sandbox allows {limit}: give it smaller inputs" if limit else ""
        return "" if verdict.passed else f"its reference gets {verdict.outcome}: {verdict.error}{hint}"

    def _faults_of_tests(self, tasks: list[Task]) -> dict[str, str]:
        """By checksum, for the tasks whose tests are broken or accept any result."""
        faults = {}
        raising = self._judge([(task, task.program(task.known_bad)) for task in tasks], "probe")
        for task, verdict in zip(tasks, raising, strict=True):
            if _lacks_expected_table(task) and not task.reference:
                faults[task.checksum] = "it needs a reference or an expected table"
            elif verdict.passed:
                tests = task.tests_in_words if _brings_tests(task) else "its tests"
                faults[task.checksum] = f"{tests} pass a program that only raises an error"
        tested = [task for task in tasks if _brings_tests(task) and task.checksum not in faults]
        faults |= {task.checksum: f"its tests are broken: {why}" for task in tested if (why := self._defect(task))}
        suspects = [task for task in tested if task.checksum not in faults]
        for value in _USELESS_VALUES:
            verdicts = self._judge([(task, task.returning(value)) for task in suspects], "probe")
            suspects = [task for task, verdict in zip(suspects, verdicts, strict=True) if verdict.passed]
        return faults | {task.checksum: f"{task.tests_in_words} cannot fail: any result passes" for task in suspects}

    def _defect(self, task: TestedTask) -> str:
        """What reading the tests shows, or an error that any program would meet. A reference would have met that."""
        if task.defect or task.reference:
            return task.defect
        return self._run([(task, task.agreeable)], "probe")[0].get("broken", "")

    def _judge(self, programs: list[tuple[Task, str]], role: Role) -> list[Verdict]:
        verdicts = []
        for (task, code), reply in zip(programs, self._run(programs, role), strict=True):
            verdict = self._verdict(task, reply, role)
            is_wrong_table = verdict.outcome == "wrong_answer" and "rows" in reply and task.runtime == "pipeline"
            if is_wrong_table and "on_spark" not in reply:
                second = self._referee.recheck(self._job(task, code, role))
                verdict = self._verdict(task, second, role) if second else verdict
            verdicts.append(verdict)
        return verdicts

    def _run(self, programs: Sequence[tuple[Task, str]], role: Role, count: bool = False) -> list[Reply]:
        replies: dict[int, Reply] = {}
        jobs: dict[str, dict[int, Job]] = defaultdict(dict)
        for index, (task, code) in enumerate(programs):
            same_grammar = self.python == sys.executable or task.runtime == "pipeline"
            if not code:
                replies[index] = {"outcome": "no_code", "error": "no code: the output holds no program"}
            elif len(code) > MAX_PROGRAM_CHARS:
                error = f"the output is over {MAX_PROGRAM_CHARS:,} characters"
                replies[index] = {"outcome": "resource_limit", "error": error}
            elif same_grammar and (error := syntax_error(code)):
                replies[index] = {"outcome": "syntax_error", "error": error}
            else:
                if _brings_tests(task):  # they are Python's, even where they use an engine
                    check_runnable(self.isolation, None)
                jobs[task.runtime][index] = self._job(task, code, role) | ({"count": True} if count else {})
        for runtime, batch in jobs.items():
            answered = self._sandboxes[runtime].run(list(batch.values()), self._progress)
            for (index, job), reply in zip(batch.items(), answered, strict=True):
                has_engine = runtime == "pipeline" and role != "probe" and not count
                replies[index] = self._referee.past_gaps(job, reply) if has_engine else reply
        return [replies[index] for index in range(len(programs))]

    def _job(self, task: Task, code: str, role: Role) -> Job:
        stale = self._sound.get(task.checksum, _Sound()).stale_examples
        return task.job(code) | self._limits(task, role) | {"trusted": role != "answer", "stale_examples": stale}

    def _limits(self, task: Task, role: Role) -> dict[str, float]:
        """The seconds for the whole job, and for one call of its function. The second is what stops an endless loop."""
        floor = FLOOR_SECONDS[self.engine if task.runtime == "pipeline" else "python"]
        usual = max(floor, getattr(task, "seconds", 0))  # a task may ask for more
        if role != "reference":
            usual = max(usual, REFERENCE_FACTOR * self._sound.get(task.checksum, _Sound()).seconds)
        whole = usual if role == "answer" else max(usual, REFERENCE_SECONDS)
        if _brings_tests(task) and role != "probe":
            whole = max(whole, task.suite_seconds)
            usual = usual if task.times_calls else whole
        return {"seconds": whole, "call_seconds": whole if role == "reference" else usual}

    def _verdict(self, task: Task, reply: Reply, role: Role) -> Verdict:
        reference = self._result_of(task) if "rows" in reply else None
        if reference and "rows" not in reference:
            return Verdict(UNSCORED, "the task's reference fails, so there is nothing to compare with")
        verdict = task.verdict(reply | {"trusted": role != "answer", "reference": reference})
        if verdict.outcome not in (*OUTCOMES, UNSCORED):
            raise GraderFault(f"The sandbox gave an outcome that does not exist: {reply}")
        return verdict

    def _result_of(self, task: Task) -> Reply | None:
        """The reference's reply, for a task that has nothing else to compare with. It runs in a sandbox of its own."""
        if not (_lacks_expected_table(task) and task.reference):
            return None
        if "rows" not in self._results.get(task.checksum, ()):
            (self._results[task.checksum],) = self._run([(task, task.program(task.reference))], "reference")
        return self._results[task.checksum]


def _program(task: Task, text: str) -> str:
    return task.program(text) if len(text) <= MAX_PROGRAM_CHARS else text


def _brings_tests(task: Task) -> TypeGuard[TestedTask]:
    return hasattr(task, "defect")


def _lacks_expected_table(task: Task) -> bool:
    return getattr(task, "expected_rows", True) is None
