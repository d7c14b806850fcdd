"""Reading users' files of tasks, samples and ratings one record at a time."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import ijson
from pydantic import TypeAdapter, ValidationError

from cosmo.errors import CosmoError
from cosmo.store.literals import literal
from cosmo.store.tabular import MAX_RECORD_CHARS, PARQUET, Csv, open_text, suffix, too_large

GENERATIONS = "generations"  # the one field of a record that was a list in its file
_YES_OR_NO = TypeAdapter(bool)  # it also takes what a table makes of one, such as TRUE or 1
_TOO_LONG = f"the record is longer than the limit of {MAX_RECORD_CHARS:,} characters"
_BLANK = " \t\n\ufeff\x1a"  # joined files leave byte-order marks, and DOS an end-of-file mark


@dataclass(frozen=True)
class Record:
    fields: dict[str, Any]
    where: str  # its file and its place there, for messages

    def error(self, problem: str) -> CosmoError:
        return CosmoError(f"{self.where}: {problem}")

    def text(self, name: str, default: str | None = None) -> str:
        value = self.fields.get(name)
        if value is None:
            if default is None:
                raise self.error(f"the field {name!r} is missing or null (found: {', '.join(self.fields)})")
            return default
        if not isinstance(value, str):
            raise self.error(f"the field {name!r} must be text, not {type(value).__name__}")
        return value

    def items(self, name: str) -> list[Any]:
        """A list, which a table may keep as text. A field that is missing or empty is an empty list."""
        value = self.fields.get(name) or []
        if isinstance(value, str):
            try:
                listed = literal(value) or []
                if json.loads(json.dumps(listed, default=str)) != listed:
                    raise ValueError("it holds a tuple, or another value that JSON lacks")
            except ValueError:
                raise self.error(f"the field {name!r} must be a list, written as JSON: {value[:30]!r}") from None
            value = listed
        if not isinstance(value, list):
            raise self.error(f"the field {name!r} must be a list, not {type(value).__name__}")
        return value

    def number(self, name: str, default: float | None = None) -> float:
        """No field is so large that it has thousands, so a comma in one is the decimal sign."""
        value = self.fields.get(name)
        if value in (None, "") and default is not None:
            return default
        try:
            return float(str(value).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            found = f"not {value!r:.40}" if name in self.fields else f"but is missing (found: {', '.join(self.fields)})"
            raise self.error(f"the field {name!r} must be a number, {found}") from None

    def flag(self, name: str) -> bool | None:
        value = self.fields.get(name)
        value = value.strip() if isinstance(value, str) else value
        try:
            return None if value in (None, "") else _YES_OR_NO.validate_python(value)
        except ValidationError:
            raise self.error(f"the field {name!r} must be true, false or empty, not {value!r:.40}") from None

    @property
    def task_id(self) -> str:
        value = self.fields.get("task_id")
        return str(value) if type(value) is int else self.text("task_id").strip()


def read_records(path: Path, max_bytes: int | None = None) -> Iterator[Record]:
    """A file's suffix says whether it is Parquet or CSV. Any other is JSON. `max_bytes` limits what it unpacks to."""
    if suffix(path) in PARQUET:
        yield from _parquet(path, max_bytes)
        return
    with open_text(path, max_bytes) as (text, opening):
        # The kit writes JSON Lines under whatever name it is given, such as that of a CSV file of ratings.
        if suffix(path) in (".csv", ".tsv") and opening and not opening.startswith('{"'):
            yield from _csv(Csv(text, path), path)
        elif opening.startswith(("[", "{\n")):  # an array, or objects as `jq` prints them
            yield from _laid_out(text, path, "item" if opening.startswith("[") else "")
        else:
            yield from _one_a_line(text, path)


def _csv(table: Csv, path: Path) -> Iterator[Record]:
    """Every cell stays text, so that an id such as 007 or a program such as None is left as it is."""
    names = [re.sub(r"[ -]+|(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in table.names]  # `Task ID` is `task_id`
    for name in filter(None, names):
        if names.count(name) > 1:
            raise CosmoError(f"{path}: the column {name!r} appears twice")
    for line, cells in table:
        if any(cell and cell.strip() for cell in cells) and cells != table.names:  # joined files repeat the header
            yield _record({name: cell for name, cell in zip(names, cells, strict=True) if name}, f"{path}, line {line}")


def _parquet(path: Path, max_bytes: int | None) -> Iterator[Record]:
    import pyarrow.parquet  # slow to import

    number = size = 0
    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(16):  # a small file may hold very long rows
            size += batch.nbytes
            if max_bytes and size > max_bytes:
                raise too_large(path, max_bytes)
            for row in batch.to_pylist():
                number += 1
                yield _record(json.loads(json.dumps(row, default=str)), f"{path}, row {number}")  # a date becomes text
    except (pyarrow.ArrowException, OSError) as error:
        raise CosmoError(f"{path}: cannot be read as Parquet ({str(error)[:120]})") from None


def _one_a_line(text: TextIO, path: Path) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARS + 1), ""), 1):
        if line == "\n":  # there may be millions
            continue
        where, content = f"{path}, line {number}", line.strip(_BLANK)
        if len(line.rstrip("\n")) > MAX_RECORD_CHARS:
            raise CosmoError(f"{where}: {_TOO_LONG}")
        if content:
            try:
                yield _record(json.loads(content), where)
            except (ValueError, RecursionError) as error:
                hint = "" if content.startswith("{") else ". If it is CSV, end the file's name in .csv"
                raise CosmoError(f"{where}: this is not valid JSON ({getattr(error, 'msg', error)}){hint}") from None


def _laid_out(text: TextIO, path: Path, prefix: str) -> Iterator[Record]:
    """Objects that may span lines: those of an array, or with no `prefix` one after another."""
    utf8 = SimpleNamespace(read=lambda size: text.read(size).replace("\x1a", "").encode())
    number = 1
    try:
        for fields in ijson.items(utf8, prefix, multiple_values=True, use_float=True, buf_size=2**20):
            # bigcode-evaluation-harness saves a bare list of programs for each task.
            yield _record({GENERATIONS: fields} if isinstance(fields, list) else fields, f"{path}, record {number}")
            number += 1
    except (ijson.JSONError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise CosmoError(f"{path}, record {number}: this is not valid JSON ({cause}); is the file cut off?") from None


def _record(fields: object, where: str) -> Record:
    if not isinstance(fields, dict):
        raise CosmoError(f"{where}: expected a JSON object, found {json.dumps(fields)[:30]}")
    if len(json.dumps(fields, ensure_ascii=False, separators=(",", ":"))) > MAX_RECORD_CHARS:
        raise CosmoError(f"{where}: {_TOO_LONG}")
    return Record(fields, where)
