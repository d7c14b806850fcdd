"""A file of samples, as human-eval, EvalPlus, BigCodeBench, bigcode-evaluation-harness or lm-eval writes it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cosmo.errors import CosmoError
from cosmo.store.records import GENERATIONS, Record, read_records
from cosmo.tasks.benchmark import AnyTask, Benchmark


class Sample(NamedTuple):
    task: AnyTask
    text: str
    fields: dict[str, object]  # all that its file says of it


def read_samples(path: Path, benchmark: Benchmark) -> Iterator[Sample]:
    for record in _one_for_each_program(path, benchmark.listed):
        task, fields = next(filter(None, map(benchmark.find, spellings(record.task_id))), None), record.fields
        if not task:
            raise record.error(f"unknown task_id {record.task_id!r} (the tasks look like {benchmark.example_id!r})")
        if "solution" not in fields and "completion" not in fields:
            raise record.error(f"the field 'completion' or 'solution' is missing (found: {', '.join(fields)})")
        is_whole = fields.get("solution") or "completion" not in fields  # with both, EvalPlus grades `solution`
        yield Sample(task, record.text("solution" if is_whole else "completion"), fields)


def _one_for_each_program(path: Path, tasks: Sequence[AnyTask]) -> Iterator[Record]:
    """The two harnesses keep several programs in a record. `tasks` are in their file's order."""
    filters: list[object] = []  # lm-eval's
    lists = misplaced = 0
    for record in read_records(path):
        if list(record.fields) == [GENERATIONS]:
            if lists == len(tasks):
                raise record.error(f"a list of programs has no task_id, and there are only {len(tasks)} tasks to match")
            texts, task = record.items(GENERATIONS), tasks[lists]
            yield from _each(record, {"task_id": task.task_id}, texts)
            lists += 1
            misplaced += _belongs_elsewhere(texts, task, tasks)
        elif "doc" in record.fields and "completion" not in record.fields and "solution" not in record.fields:
            filters = filters or [record.fields.get("filter")]
            if record.fields.get("filter") in filters:  # it logs the same outputs again for each further filter
                yield from _logged_by_lm_eval(record)
        else:
            yield record
    if misplaced * 2 > lists:
        raise CosmoError(
            f"{path}: its lists are matched with the tasks in order, but {misplaced} of {lists} define another task's "
            "function. Give --tasks the tasks that they were made for, in that order."
        )


def spellings(task_id: str) -> list[str]:
    """MBPP numbers its tasks, and EvalPlus calls the same ones Mbpp/N."""
    benchmark, _, number = task_id.rpartition("/")
    if number.isdigit() and benchmark.lower() in ("", "mbpp"):
        return [task_id, number, f"Mbpp/{number}"]
    return [task_id]


def _belongs_elsewhere(texts: list[str], task: AnyTask, tasks: Sequence[AnyTask]) -> bool:
    text = "\n".join(texts)
    own, *others = (getattr(one, "entry_point", "") for one in (task, *tasks))
    return own not in text and any(f"def {other}(" in text for other in others)


def _logged_by_lm_eval(record: Record) -> Iterator[Record]:
    """The model's own outputs are graded. lm-eval's filters may have dropped or cut some."""
    doc = record.fields["doc"]
    if not isinstance(doc, dict) or "task_id" not in doc:
        raise record.error("lm-eval's field 'doc' holds no task_id, so this is not the log of a coding task")
    requests = record.items("resps") or record.items("filtered_resps")
    if not requests:
        raise record.error("lm-eval's field 'resps' is missing or empty")
    texts = [text for request in requests for text in (request if isinstance(request, list) else [request])]
    return _each(record, {"task_id": doc["task_id"], "doc_id": record.fields.get("doc_id")}, texts)


def _each(record: Record, shared: dict[str, object], texts: list[object]) -> Iterator[Record]:
    for text in texts:
        if not isinstance(text, str):
            raise record.error(f"expected the text of a program, found {type(text).__name__}")
        yield Record(shared | {"completion": text}, record.where)
