"""A file of samples, as human-eval, EvalPlus, BigCodeBench, bigcode-evaluation-harness or lm-eval writes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosmo.errors import CosmoError
from cosmo.store.records import GENERATIONS, Record, read_records
from cosmo.tasks.benchmark import AnyTask


def read_samples(path: Path, tasks: Sequence[AnyTask]) -> Iterator[Record]:
    """A record for each program, with `task_id` and `completion` or `solution`. `tasks` are in their file's order."""
    filters: list[Any] = []  # lm-eval's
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


def program_text(record: Record) -> str:
    """With both fields, `solution` is the one that EvalPlus and BigCodeBench grade."""
    if "solution" not in record.fields and "completion" not in record.fields:
        raise record.error(f"the field 'completion' or 'solution' is missing (found: {', '.join(record.fields)})")
    whole = record.fields.get("solution") or "completion" not in record.fields
    return record.text("solution" if whole else "completion")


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


def _each(record: Record, shared: dict[str, Any], texts: list[Any]) -> Iterator[Record]:
    for text in texts:
        if not isinstance(text, str):
            raise record.error(f"expected the text of a program, found {type(text).__name__}")
        yield replace(record, fields=shared | {"completion": text}, chars=len(text))
