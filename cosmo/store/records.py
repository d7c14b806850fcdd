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

MAX_RECORD_CHARS = 4_000_000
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

    @property
    def task_id(self) -> str:
        value = self.fields.get("task_id")
        return str(value) if type(value) is int else self.text("task_id").strip()


def read_records(path: Path) -> Iterator[Record]:
    """Yield the objects of a JSON Lines file or a JSON array: plain or gzipped, in UTF-8, -16 or -32."""
    try:
        with path.open("rb") as raw:
            binary: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            head = binary.peek(4096)
            with io.TextIOWrapper(binary, json.detect_encoding(head)) as text:
                opening = head.decode(text.encoding, "ignore").replace("\r", "\n").lstrip(_BLANK)
                if opening.startswith("["):
                    yield from _laid_out(text, path, "item")
                elif opening.startswith("{\n"):  # as `jq` prints objects
                    yield from _laid_out(text, path, "")
                else:
                    yield from _one_a_line(text, path)
    except UnicodeError:
        raise CosmoError(f"{path}: the text is neither UTF-8 nor UTF-16; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise CosmoError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _one_a_line(text: TextIO, path: Path) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARS + 1), ""), 1):
        where = f"{path}, line {number}"
        _check_length(len(line.rstrip("\n")), where)
        if line.strip(_BLANK):
            try:
                yield _record(json.loads(line.strip(_BLANK)), where, len(line))
            except (ValueError, RecursionError) as error:
                raise CosmoError(f"{where}: this is not valid JSON ({getattr(error, 'msg', error)})") from None


def _laid_out(text: TextIO, path: Path, prefix: str) -> Iterator[Record]:
    """Objects that may span lines: those of an array, or with no `prefix` one after another."""
    utf8 = SimpleNamespace(read=lambda size: text.read(size).replace("\x1a", "").encode())
    number = 1
    try:
        for fields in ijson.items(utf8, prefix, multiple_values=True, use_float=True):
            where, chars = f"{path}, record {number}", len(json.dumps(fields, ensure_ascii=False))
            _check_length(chars, where)
            yield _record(fields, where, chars)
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
