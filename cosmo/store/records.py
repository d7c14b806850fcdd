"""Reading users' task and sample files, however they were saved, one record at a time."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import ijson

from cosmo.errors import CosmoError
from cosmo.store import tabular
from cosmo.store.intake import Intake

MAX_RECORD_CHARS = 4_000_000
GENERATIONS = "generations"  # the one field of a record that was a list in its file
_BLANK = " \t\n\ufeff\x1a"  # joined files leave byte-order marks, and DOS an end-of-file mark


@dataclass(frozen=True)
class Record:
    fields: dict[str, Any]
    where: str  # its file and its place there, for messages
    chars: int  # its length in the file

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
                value = tabular.list_in(value.strip()) or []
            except (ValueError, RecursionError):
                raise self.error(f"the field {name!r} must be a list, written as JSON: {value[:30]!r}") from None
        if not isinstance(value, list):
            raise self.error(f"the field {name!r} must be a list, not {type(value).__name__}")
        return value

    @property
    def task_id(self) -> str:
        value = self.fields.get("task_id")
        return str(value) if type(value) is int else self.text("task_id").strip()


def read_records(path: Path, max_bytes: int | None = None) -> Iterator[Record]:
    """Yield the records of a Parquet file, or of JSON Lines, a JSON array or CSV, which may be gzipped.

    A file's content says which it is, not its name. `max_bytes` limits what it may unpack to.
    """
    try:
        with path.open("rb") as raw:
            if raw.peek(4).startswith(b"PAR1"):
                yield from _rows(tabular.parquet_rows(raw, path, max_bytes), path)
                return
            unpacked = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            intake = Intake(unpacked, raw, path, max_bytes)
            for record in _in_text(io.BufferedReader(intake, 2**16), path):
                intake.found_record()
                yield record
    except UnicodeError:
        raise CosmoError(f"{path}: the text is neither UTF-8 nor UTF-16; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise CosmoError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _in_text(binary: io.BufferedReader, path: Path) -> Iterator[Record]:
    head = binary.peek(4096)[:4096]
    text = io.TextIOWrapper(binary, json.detect_encoding(head))
    opening = head.decode(text.encoding, "ignore").replace("\r", "\n").lstrip(_BLANK)
    if opening.startswith("["):
        return _laid_out(text, path, "item")
    if opening.startswith("{\n"):  # as `jq` prints objects
        return _laid_out(text, path, "")
    if not opening.startswith("{") and tabular.HEADER.search(opening):
        return _rows(tabular.csv_rows(text, path, MAX_RECORD_CHARS), path)
    return _one_a_line(text, path)


def _rows(rows: tabular.Rows, path: Path) -> Iterator[Record]:
    for number, fields in rows:
        where, chars = f"{path}, row {number}", len(json.dumps(fields, ensure_ascii=False))
        _check_length(chars, where)
        yield Record(fields, where, chars)


def _one_a_line(text: TextIO, path: Path) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARS + 1), ""), 1):
        if line == "\n":  # there may be millions
            continue
        where, content = f"{path}, line {number}", line.strip(_BLANK)
        _check_length(len(line.rstrip("\n")), where)
        if content:
            try:
                yield _record(json.loads(content), where, len(line))
            except (ValueError, RecursionError) as error:
                problem = f"this is not valid JSON ({getattr(error, 'msg', error)})"
                if number == 1 and not content.startswith("{"):
                    problem += ", nor the header of a CSV file with a column task_id"
                raise CosmoError(f"{where}: {problem}") from None


def _laid_out(text: TextIO, path: Path, prefix: str) -> Iterator[Record]:
    """Objects that may span lines: those of an array, or with no `prefix` one after another."""
    utf8 = SimpleNamespace(read=lambda size: text.read(size).replace("\x1a", "").encode())
    number = 1
    try:
        for fields in ijson.items(utf8, prefix, multiple_values=True, use_float=True, buf_size=2**20):
            where, chars = f"{path}, record {number}", len(json.dumps(fields, ensure_ascii=False))
            _check_length(chars, where)
            # bigcode-evaluation-harness saves a bare list of programs for each task.
            yield _record({GENERATIONS: fields} if isinstance(fields, list) else fields, where, chars)
            number += 1
    except (ijson.JSONError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise CosmoError(f"{path}, record {number}: this is not valid JSON ({cause}); is the file cut off?") from None


def _record(fields: Any, where: str, chars: int) -> Record:
    if not isinstance(fields, dict):
        raise CosmoError(f"{where}: expected a JSON object, found {json.dumps(fields)[:30]}")
    return Record(fields, where, chars)


def _check_length(chars: int, where: str) -> None:
    if chars > MAX_RECORD_CHARS:
        raise CosmoError(f"{where}: the record is longer than the limit of {MAX_RECORD_CHARS:,} characters")
