"""A Python function to write, with its tests."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from cosmo.errors import CosmoError
from cosmo.grading.extract import extract, parse
from cosmo.grading.jail import Job, Reply
from cosmo.grading.suite import Suite, free_names, imported_names, late_imports, read_suite
from cosmo.outcomes import Verdict
from cosmo.store.files import digest
from cosmo.store.records import Record, read_records
from cosmo.tasks.data_files import DataFile
from cosmo.tasks.leaderboards import EVALPLUS, Leaderboard
from cosmo.tasks.task_fields import task_fields

MAX_TASKS, MAX_TASK_FILE_BYTES = 200_000, 250_000_000  # they are held in memory
_Task = TypeVar("_Task")
_USES_SPARK = re.compile(r"(?m)^\s*(from|import) pyspark\b")
_USES_SCIENCE = re.compile(r"\b(numpy|pandas|matplotlib|scipy|sklearn|seaborn|faker)\b")
_USES_PYTEST = re.compile(r"(?m)\bpytest\b|^(async )?def test|^class Test\w*:")
# It agrees with whatever it is asked, so the tests run on past their assertions and meet their own errors.
_AGREEABLE = """
class Agreeable:
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda *_: True
    __ne__ = lambda *_: False
    __getattr__ = __getitem__ = __sub__ = __rsub__ = __abs__ = __round__ = lambda self, *_: self
    __iter__ = lambda self: iter(())
    __hash__ = None
"""
_CLASS = """class {name}:
    def __init__(self, *args, **kwargs):
        pass

    @staticmethod
    def {method}(*args, **kwargs):
        return {value}
"""


@dataclass(frozen=True)
class CodeTask:
    task_id: str
    preamble: str  # the prompt's imports, constants and helpers
    stub: str  # the function to finish, with its docstring
    instruction: str  # the task in words, where the data has that
    entry_point: str  # the function or class to define
    test: str
    harness: str  # the tests' main style: 'check', 'unittest' or 'plain'. Those in another style run too
    reference: str
    plus: str = field(default="", kw_only=True)  # EvalPlus's inputs, tolerance and special rules, as JSON
    call: str = field(default="", kw_only=True)  # for a method, what the tests are given, such as `Solution().solve`
    leaderboard: Leaderboard = field(default=EVALPLUS, kw_only=True)  # whose limits of time hold
    visible_test: str = field(default="", kw_only=True)  # more tests, whose inputs and assertions an error may show
    data_files: tuple[DataFile, ...] = field(default=(), kw_only=True)  # all of the user's that a program may read

    tests_in_words = "its tests"  # for a message
    has_spare_examples = False  # whether its docstring's examples are tests, and it has others too

    @property
    def suite_seconds(self) -> float:
        return self.leaderboard.seconds

    @property
    def times_calls(self) -> bool:
        return self.leaderboard.times_calls

    @property
    def named_files(self) -> tuple[DataFile, ...]:
        return self.data_files

    @property
    def known_bad(self) -> str:
        return self.returning("no_such_name")

    def returning(self, value: str, parameters: str = "*args, **kwargs") -> str:
        """A program that gives this value, whatever it is asked. It is wrong on purpose, to test the tests."""
        if self.call:
            return _CLASS.format(name=self.entry_point, method=self.call.rpartition(".")[2], value=value)
        return f"def {self.entry_point}({parameters}):\n    return {value}\n"

    @cached_property
    def runtime(self) -> str:
        return runtime_of(self.preamble + self.stub, f"{self.test}\n{self.visible_test}")

    @cached_property
    def suite(self) -> Suite:
        # Three of BigCodeBench's tasks have two tests of one name. Its harness runs only the last, and so does ours.
        return read_suite(self.test, self.entry_point, as_published=self.task_id.startswith("BigCodeBench/"))

    @cached_property
    def visible_suite(self) -> Suite:
        return read_suite(self.visible_test, self.entry_point)

    @property
    def defect(self) -> str:
        """What is wrong with the tests, as far as reading them shows."""
        defect = self.suite.defect or self.visible_suite.defect
        if defect or self.reference:  # running a reference shows the rest
            return defect
        prompt = "\n".join([self.preamble, self.stub, self.instruction, self.entry_point])
        names = free_names(self._sources, prompt)
        return f"nothing defines {min(names)}" if names and "import *" not in self._sources + prompt else ""

    @cached_property
    def names_for_tests(self) -> frozenset[str]:
        """What the tests expect the program to define beside its function."""
        imported = imported_names(self._sources, self.suite.modules + self.visible_suite.modules)
        return frozenset(free_names(self._sources, self.preamble) | imported) - {self.entry_point}

    @property
    def _sources(self) -> str:
        return f"{self.suite.source}\n{self.visible_suite.source}"

    @cached_property
    def checksum(self) -> str:
        """Part of the name of every run. So a new field joins it only for the tasks that use that field."""
        prompt = [self.task_id, self.preamble, self.stub, self.instruction, self.entry_point]
        files = [[file.name, file.checksum] for file in self.data_files]
        added = [value for value in (self.plus, self.visible_test, files, self.call) if value]
        return digest([*prompt, self.test, self.harness, self.reference, *added])

    @property
    def agreeable(self) -> str:
        """A program that takes the tests past their assertions, to any error of their own."""
        stub = parse(self.stub) or parse(f"{self.stub.rstrip()}\n    pass") or ast.parse("")
        signatures = [ast.unparse(node.args) for node in stub.body[:1] if isinstance(node, ast.FunctionDef)]
        # It imports at once what the tests would import late.
        imports = [f"__import__({name!r})" for name in late_imports(self.test) if name not in self.suite.modules]
        return "\n".join([*imports, _AGREEABLE, self.returning("Agreeable()", *signatures)])

    def program(self, text: str) -> str:
        return extract(text, self.entry_point, self.stub, self.names_for_tests)

    def job(self, code: str) -> Job:
        return {
            "code": code,
            "preamble": self.preamble,
            "entry_point": self.entry_point,
            "call": self.call,
            "harness": self.harness,
            "suite": vars(self.suite),
            "visible": vars(self.visible_suite) if self.visible_test else None,
            "files": [asdict(file) for file in self.data_files],
            "plus": self.plus,
            "reference": self.program(self.reference) if self.plus else "",
        }

    def verdict(self, reply: Reply) -> Verdict:
        return Verdict(reply["outcome"], reply["error"], reply.get("seconds", 0.0))


def runtime_of(code: str, tests: str) -> str:
    """The sandbox that has their libraries loaded."""
    if _USES_SPARK.search(f"{code}\n{tests}"):
        return "pipeline"
    if _USES_SCIENCE.search(code + tests):
        return "science"
    return "pytest" if _USES_PYTEST.search(tests) else "python"


def read_tasks(path: Path) -> list[CodeTask]:
    return to_tasks(read_records(path, MAX_TASK_FILE_BYTES), str(path), lambda record: CodeTask(**task_fields(record)))


def to_tasks(records: Iterable[Record], source: str, make: Callable[[Record], _Task]) -> list[_Task]:
    tasks: dict[str, _Task] = {}
    for record in records:
        if record.task_id in tasks:
            raise record.error(f"the task id {record.task_id!r} appears twice")
        if len(tasks) == MAX_TASKS:
            raise CosmoError(f"{source}: it holds more than the limit of {MAX_TASKS:,} tasks. Split it.")
        tasks[record.task_id] = make(record)
    if not tasks:
        raise CosmoError(f"{source}: holds no tasks.")
    return list(tasks.values())
