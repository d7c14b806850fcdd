"""A Python function to write, in HumanEval's or BigCodeBench's fields."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cosmo.errors import CosmoError
from cosmo.grading.extract import extract, parse, syntax_error
from cosmo.outcomes import Verdict
from cosmo.store.files import digest
from cosmo.store.records import Record, read_records

_USES_SCIENCE = re.compile(r"\b(numpy|pandas|matplotlib|scipy|sklearn|seaborn|faker)\b")


@dataclass(frozen=True)
class CodeTask:
    task_id: str
    preamble: str  # the prompt's imports, constants and helpers
    stub: str  # the function to finish, with its docstring
    instruction: str  # the task in words, where the data has that
    entry_point: str
    test: str
    harness: str  # 'check' for HumanEval's check(candidate), 'unittest' for BigCodeBench's cases
    reference: str

    @property
    def known_bad(self) -> str:
        return f"def {self.entry_point}(*args, **kwargs):\n    return no_such_name\n"

    @cached_property
    def runtime(self) -> str:
        return "science" if _USES_SCIENCE.search(self.preamble + self.stub + self.test) else "python"

    @cached_property
    def checksum(self) -> str:
        """Part of the name of every run. So a new field joins it only for the tasks that use that field."""
        prompt = [self.task_id, self.preamble, self.stub, self.instruction, self.entry_point]
        return digest([*prompt, self.test, self.harness, self.reference])

    def program(self, text: str) -> str:
        return extract(text, self.entry_point, self.stub)

    def job(self, code: str) -> dict[str, Any]:
        return {"code": code} | {name: getattr(self, name) for name in ("preamble", "entry_point", "test", "harness")}

    def verdict(self, reply: dict[str, Any]) -> Verdict:
        return Verdict(reply["outcome"], reply["error"], reply.get("seconds", 0.0))


def read_tasks(path: Path) -> list[CodeTask]:
    return to_tasks(read_records(path), str(path))


def to_tasks(records: Iterable[Record], source: str) -> list[CodeTask]:
    tasks: dict[str, CodeTask] = {}
    for record in records:
        if record.task_id in tasks:
            raise record.error(f"the task id {record.task_id!r} appears twice")
        tasks[record.task_id] = _to_task(record)
    if not tasks:
        raise CosmoError(f"{source}: holds no tasks.")
    return list(tasks.values())


def _to_task(record: Record) -> CodeTask:
    def text(name: str, default: str | None = None) -> str:
        return record.text(name, default).replace("\r\n", "\n")

    prompt = text("complete_prompt", "") or text("code_prompt", "") or text("prompt")
    entry_point, test, instruction = text("entry_point").strip(), text("test"), text("instruct_prompt", "")
    if not entry_point.isidentifier():
        raise record.error(f"the entry_point {entry_point!r} is not a Python name")
    if re.search(r"(?m)^def check\(", test) and not re.search(r"(?m)^class \w+\(.*TestCase", test):
        harness = "check"
    elif "TestCase" in test:
        harness = "unittest"
    else:
        hint = f" ({problem})" if (problem := syntax_error(test)) else ""
        raise record.error(f"the field 'test' defines neither check(candidate) nor a unittest.TestCase{hint}")
    if starts := list(re.finditer(rf"(?m)^(@.*\n)*((async )?def|class) +{entry_point}\b", prompt)):
        preamble, stub = prompt[: starts[-1].start()], prompt[starts[-1].start() :]
    elif parse(prompt):
        preamble, stub = prompt, ""
    else:  # a request in words
        preamble, stub, instruction = "", "", instruction or prompt
    return CodeTask(
        record.task_id, preamble, stub, instruction, entry_point, test, harness, text("canonical_solution", "")
    )
