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
from cosmo.tasks.data_files import data_file
from cosmo.tasks.folder_task import FolderTask, folder_tasks, omitted
from cosmo.tasks.prompts import FolderPrompter, Prompter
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
        kinds = set() if settings.finish else {type(task) for task in cls(settings).listed}
        if TableTask in kinds:
            return TablePrompter(settings, tokenizer)
        if FolderTask in kinds:
            return FolderPrompter(settings, tokenizer)
        return super().prompter(settings, tokenizer)

    def load(self) -> list[AnyTask]:
        self._path = Path(self.settings.tasks or "")
        self.source = f"file:{self._path.absolute().name}"
        tasks = load_tasks(self._path)
        if any(task.runtime == "pipeline" for task in tasks):
            self.engine = self.settings.engine
        return tasks

    @property
    def inputs(self) -> list[Path]:
        path, folder = self._path, self._path if self._path.is_dir() else self._path.parent
        has_code = path.is_dir() or path.suffix.lower() in (".py", ".toml")
        named = {file for task in self.listed if isinstance(task, CodeTask | TableTask) for file in task.named_files}
        return [path, folder / LIST, *(python_files(folder) if has_code else ()), *(Path(file.path) for file in named)]

    @property
    def omitted(self) -> dict[str, str]:
        path = self._path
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
    named = _names(Record({"data_files": listed.pop("data_files", [])}, str(path)))
    jobs = []
    for name, fields in listed.items():
        record = Record(fields, f"{path}, [{name}]")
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
        files = tuple(data_file(name, path.parent, secrets=[path]) for name in names)
    return CodeTask(**task_fields(record), data_files=files)


def _names(record: Record) -> list[str]:
    names = record.items("data_files")
    if not all(isinstance(name, str) for name in names):
        raise record.error("data_files must be a list of paths")
    return names


def _job(name: str, record: Record, path: Path) -> TableTask:
    request, library = record.text("request"), record.text("library").strip().lower()
    reference, expected, tables = record.text("reference", ""), record.text("expected", ""), record.fields.get("tables")
    names_keys = str(record.fields.get("ordered")).startswith("[")
    ordered = [str(key) for key in record.items("ordered")] if names_keys else bool(record.flag("ordered"))
    visible = bool(record.flag("visible"))
    with _blaming(record.where):
        require(request.strip(), "its request is empty")
        require(reference or expected, "a job needs a reference or an expected table, to tell right from wrong")
        if reference.endswith(".py") and "\n" not in reference:
            reference = read_source(path.parent / reference)
        tables = literal(tables) if isinstance(tables, str) and tables.startswith("{") else tables  # as CSV keeps them
        if not (isinstance(tables, dict) and all(isinstance(file, str | None) for file in tables.values())):
            raise CosmoError('tables must give each file a name, as in { orders = "orders.csv" }')
        files = {table: file for table, file in tables.items() if file}  # Parquet adds the other records' names
        return TableTask(
            name, request, files, library, reference, expected, ordered=ordered, visible=visible, folder=path.parent
        )


@contextmanager
def _blaming(where: str | Path) -> Iterator[None]:
    try:
        yield
    except (CosmoError, ValueError, RecursionError) as error:
        raise CosmoError(f"{where}: {error}") from None
    except OSError as error:
        raise CosmoError(f"{error.filename}: cannot be read: {error.strerror}") from None
