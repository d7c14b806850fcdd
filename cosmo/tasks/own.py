"""A user's own tasks: a folder, its tasks.toml, or a file of records. docs/tasks.md describes each."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cosmo.errors import CosmoError, require
from cosmo.store.literals import literal
from cosmo.store.records import Record, read_records
from cosmo.store.tabular import MAX_RECORD_CHARS
from cosmo.tasks.benchmark import AnyTask, Benchmark
from cosmo.tasks.code_task import MAX_TASK_FILE_BYTES, CodeTask, to_tasks
from cosmo.tasks.data_files import DataFile, data_file
from cosmo.tasks.folder_task import folder_tasks, omitted
from cosmo.tasks.prompts import Prompter
from cosmo.tasks.settings import Posing, Source
from cosmo.tasks.source_files import python_files, read_source
from cosmo.tasks.table_task import TablePrompter, TableTask
from cosmo.tasks.task_fields import task_fields

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

LIST = "tasks.toml"
_JOB_FIELDS = ("request", "library", "tables", "reference", "expected", "ordered", "visible")


class OwnTasks(Benchmark):
    """What the setting `tasks` names."""

    name, title = "own", "Your tasks"

    @classmethod
    def check(cls, settings: Source) -> None:
        require(settings.tasks, "name the file or folder of your own tasks in `tasks`")

    @classmethod
    def prompter(cls, settings: Posing, tokenizer: "PreTrainedTokenizerBase") -> Prompter:
        if not settings.finish and any(isinstance(task, TableTask) for task in cls(settings).listed):
            return TablePrompter(settings, tokenizer)
        return super().prompter(settings, tokenizer)

    def load(self) -> list[AnyTask]:
        assert self.settings.tasks
        self.source = f"file:{Path(self.settings.tasks).absolute().name}"
        tasks = load_tasks(self.settings.tasks)
        if any(task.runtime == "pipeline" for task in tasks):
            self.engine = self.settings.engine
        return tasks

    @property
    def inputs(self) -> list[Path]:
        assert self.settings.tasks
        path = Path(self.settings.tasks)
        folder = path if path.is_dir() else path.parent
        sources = (
            [*python_files(folder), folder / LIST] if path.is_dir() or path.suffix.lower() in (".py", ".toml") else []
        )
        tasks = [task for task in self.listed if isinstance(task, CodeTask | TableTask)]
        return [*sources, *{Path(file.path) for task in tasks for file in task.named_files}]

    @property
    def omitted(self) -> dict[str, str]:
        path = Path(self.settings.tasks or "")
        if path.suffix.lower() == ".py":
            found = omitted(path.parent, python_files(path.parent))
            return {name: reason for name, reason in found.items() if name.rpartition("/")[0] == path.stem}
        return omitted(path, python_files(path)) if path.is_dir() else {}


def load_tasks(path: str | Path) -> list[AnyTask]:
    """The tasks of a folder, of one .py or .toml file, or of a file of records."""
    path = Path(path).expanduser()
    if path.is_dir():
        return _of_folder(path)
    if path.suffix.lower() == ".py" and path.is_file():
        return _some([task for task in _of_folder(path.parent) if path.name in getattr(task, "paths", ())], path)
    if path.suffix.lower() == ".toml":
        return _some([*_of_list(path)[0]], path)
    return to_tasks(read_records(path, MAX_TASK_FILE_BYTES), str(path), lambda record: _of_record(record, path))


def _of_folder(folder: Path) -> list[AnyTask]:
    jobs, named = _of_list(folder / LIST) if (folder / LIST).exists() else ([], [])
    paths = python_files(folder)
    with _blaming(folder / LIST):
        files = tuple(data_file(name, folder, secrets=paths) for name in named)
    return _some([*folder_tasks(folder, paths, files), *jobs], folder)


def _some(tasks: list[AnyTask], path: Path) -> list[AnyTask]:
    if not tasks:
        raise CosmoError(
            f"{path}: holds no tasks. A task is a top-level function that has doctests, or that a pytest test calls "
            f"(not a class or a method, and not in a test_*.py file), or a job in a file {LIST}."
        )
    return tasks


def _of_list(path: Path) -> tuple[list[TableTask], list[str]]:
    """Its jobs, and the data files that it names for the folder's functions."""
    with _blaming(path):
        require(path.stat().st_size <= MAX_RECORD_CHARS, f"it is over the limit of {MAX_RECORD_CHARS:,} bytes")
        listed = tomllib.loads(path.read_text(encoding=json.detect_encoding(path.read_bytes())))
    named = _names(Record({"data_files": listed.pop("data_files", [])}, str(path), 0))
    jobs = []
    for name, fields in listed.items():
        record = Record(fields, f"{path}, [{name}]", 0)
        if not isinstance(fields, dict):
            raise CosmoError(f"{path}: {name} must lie under a job's heading, such as [revenue]")
        for key in fields.keys() - _JOB_FIELDS:
            raise record.error(f"a job has no field {key!r}, only {', '.join(_JOB_FIELDS)}")
        jobs.append(_job(name, record, path))
    return jobs, named


def _of_record(record: Record, path: Path) -> AnyTask:
    if record.fields.get("tables") and not record.fields.get("entry_point"):
        return _job(record.task_id, record, path)
    names = _names(record)
    with _blaming(record.where):
        files: tuple[DataFile, ...] = tuple(data_file(name, path.parent, secrets=[path]) for name in names)
    return CodeTask(**task_fields(record), data_files=files)


def _names(record: Record) -> list[str]:
    names = record.items("data_files")
    if not all(isinstance(name, str) for name in names):
        raise record.error("data_files must be a list of paths")
    return names


def _job(name: str, record: Record, path: Path) -> TableTask:
    request, library = record.text("request"), record.text("library").strip().lower()
    reference, expected = record.text("reference", ""), record.text("expected", "")
    with _blaming(record.where):
        require(request.strip(), "its request is empty")
        require(reference or expected, "a job needs a reference or an expected table, to tell right from wrong")
        if reference.endswith(".py") and "\n" not in reference:
            reference = read_source(path.parent / reference)
        return TableTask(
            name,
            request,
            _tables(record.fields.get("tables")),
            library,
            reference,
            Path(expected) if expected else None,
            ordered=_ordered(record),
            visible=_is_on(record, "visible"),
            folder=path.parent,
        )


def _tables(given: object) -> dict[str, Path]:
    """A CSV file keeps them as JSON, and a Parquet file adds the other records' names with no value."""
    given = literal(given) if isinstance(given, str) and given.startswith("{") else given
    if not (isinstance(given, dict) and all(isinstance(file, str | None) for file in given.values())):
        raise CosmoError('tables must give each file a name, as in { orders = "orders.csv" }')
    return {name: Path(file) for name, file in given.items() if file}


def _ordered(record: Record) -> bool | list[str]:
    is_list = str(record.fields.get("ordered")).startswith("[")
    return [str(name) for name in record.items("ordered")] if is_list else _is_on(record, "ordered")


def _is_on(record: Record, name: str) -> bool:
    value = str(record.fields.get(name) or False).strip().lower()
    require(value in ("true", "false"), f"{name} must be true or false, not {value!r}")
    return value == "true"


@contextmanager
def _blaming(where: str | Path) -> Iterator[None]:
    try:
        yield
    except (CosmoError, ValueError, RecursionError) as error:
        raise CosmoError(f"{where}: {error}") from None
    except OSError as error:
        raise CosmoError(f"{error.filename}: cannot be read: {error.strerror}") from None
