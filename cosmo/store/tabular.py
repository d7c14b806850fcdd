"""Opening a user's file, and reading CSV. Tables, tasks, samples and ratings all come this way."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from cosmo.errors import CosmoError

PARQUET = (".parquet", ".parq", ".pq")
MAX_RECORD_CHARS = 4_000_000
MAX_PACKED_BYTES, MAX_PACKING = 32_000_000, 200  # a file is refused when it is past both
_SEPARATORS = ";\t|,"  # commas stand in text and numbers too, so they lose a tie
_FIRST_LINES, _MOST_TITLE_ROWS = 200, 20
_NUMBER = re.compile(r"\s*-?\d")


def suffix(path: Path) -> str:
    """What says a file's format. A .gz after it does not count."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def too_large(path: Path, max_bytes: int) -> CosmoError:
    return CosmoError(f"{path}: it holds more than the limit of {max_bytes / 1e6:,.0f} MB. Use a part of it.")


class _Unpacked(io.RawIOBase):
    """A file's bytes, counted, so that a small .gz cannot cost hours or all the memory."""

    def __init__(self, file: BinaryIO, path: Path, max_bytes: int | None) -> None:
        self._file, self._path, self._max_bytes, self._bytes = file, path, max_bytes, 0
        self._source = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        chunk = self._source.read(len(buffer))
        buffer[: len(chunk)] = chunk
        self._bytes += len(chunk)
        if self._max_bytes and self._bytes > self._max_bytes:
            raise too_large(self._path, self._max_bytes)
        if self._bytes > MAX_PACKED_BYTES and self._file.seekable() and self._bytes > MAX_PACKING * self._file.tell():
            raise CosmoError(f"{self._path}: it unpacks past the limit of {MAX_PACKING} times its size. Unpack it.")
        return len(chunk)


@contextmanager
def open_text(path: Path, max_bytes: int | None = None) -> Iterator[tuple[io.TextIOWrapper, str]]:
    """The text, and how it opens. `max_bytes` limits what it may unpack to."""
    try:
        with path.open("rb") as file:
            binary = io.BufferedReader(_Unpacked(file, path, max_bytes), 2**16)
            head = binary.peek()
            text = io.TextIOWrapper(binary, json.detect_encoding(head))
            yield text, head.decode(text.encoding, "ignore").replace("\r", "\n").lstrip()
    except UnicodeError:
        raise CosmoError(
            f"{path}: this is not text in UTF-8 or UTF-16; save the file as UTF-8. If it is gzipped or Parquet, end "
            "its name in .gz or .parquet."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise CosmoError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


class Csv:
    """The columns' `names`, and then each row with its line. Every cell is text, or None where a row ends early."""

    def __init__(self, lines: Iterable[str], path: Path) -> None:
        csv.field_size_limit(max(MAX_RECORD_CHARS, csv.field_size_limit()))
        lines = iter(lines)
        first = list(islice(lines, _FIRST_LINES))
        if not "".join(first).strip():
            raise CosmoError(f"{path}: it is empty, with not even the columns' names.")
        if first[0].startswith("```"):
            raise CosmoError(f"{path}: remove the lines of ``` above and below the table.")
        self._path = path
        self.separator, self._skipped = _layout(first)
        first = first[self._skipped :]
        # A space after a separator belongs to the value, such as a program's indentation, unless the header has it too.
        spaced = f"{self.separator} " in re.sub('"[^"]*"', '""', first[0])
        self._reader = csv.reader(chain(first, lines), delimiter=self.separator, skipinitialspace=spaced, strict=True)
        self._rows = self._numbered()
        self.names = [name.strip() for name in next(self._rows)[1]]

    def __iter__(self) -> Iterator[tuple[int, list[str | None]]]:
        width = len(self.names)
        for line, cells in self._rows:
            if len(cells) > width and "".join(cells[width:]).strip():
                raise CosmoError(
                    f"{self._path}, line {line}: it has {len(cells)} cells, and the header has {width}. Put quotes "
                    f"round a value that holds {self.separator!r}, and remove any title above the columns' names."
                )
            if len(cells) > 1 or cells == [""] or "".join(cells).strip(" \t\x1a"):  # an empty line is no row
                yield line, [*cells[:width], *[None] * (width - len(cells))]

    def _numbered(self) -> Iterator[tuple[int, list[str]]]:
        line = self._skipped + 1
        try:
            for cells in self._reader:
                yield line, cells
                line = self._skipped + self._reader.line_num + 1
        except csv.Error as error:
            problem = f"this is not valid CSV ({error}); is a quote out of place, or the file cut off?"
            raise CosmoError(f"{self._path}, line {line}: {problem}") from None


def _layout(lines: list[str]) -> tuple[str, int]:
    """The separator, and how many lines stand above the header: those with which the most rows fit the header."""
    stated = re.match(r'(?i)"?sep=(.)', lines[0])  # as Excel reads it
    top = next((number for number, line in enumerate(lines) if number >= bool(stated) and line.strip()), 0)
    fitting: dict[tuple[str, int], tuple[int, int]] = {}
    for separator in stated[1] if stated else _SEPARATORS:
        try:
            reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True)
            rows, ends = zip(*((row, top + reader.line_num) for row in reader), strict=True)
        except csv.Error:  # the real reading will name the line
            continue
        for start, header in enumerate(rows[:_MOST_TITLE_ROWS]):
            if _width(header) > 1 and (not start or _is_title(rows[:start], header, rows[start + 1 :])):
                lengths = [len(row) for row in rows[start:] if len(row) > 1 and _width(row) <= len(header)]
                fitting[separator, ends[start - 1] if start else top] = len(lengths), lengths.count(len(header))
    if fitting:
        return max(fitting, key=fitting.__getitem__)
    # There is one column. Where the comma is the decimal sign, nothing puts quotes round 2,5.
    ending = re.search(r"[;\t|,](?=\s*$)", lines[top].rstrip("\n"))
    has_commas = any(re.fullmatch(r"-?[\d.]+,\d+\s*", line) for line in lines)
    return stated[1] if stated else ending[0] if ending else "\t" if has_commas else ",", top


def _width(row: list[str]) -> int:
    """Without the empty cells at its end."""
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_title(above: tuple[list[str], ...], header: list[str], below: tuple[list[str], ...]) -> bool:
    """Whether the rows `above` are a title or an export's details, and not the table's own first rows."""
    if _NUMBER.match(header[0]) or max(map(_width, above)) >= _width(header):
        return False
    if not _width(above[-1]):  # an empty row sets them apart
        return True
    if max(map(_width, above)) > 1 or not below or _width(below[0]) < 2:
        return False
    # A lone word may instead name a single column, whose values hold the separator.
    is_word = len(above[0]) == 1 and above[0][0].isidentifier()
    return not is_word or (not _NUMBER.match(header[-1]) and any(map(_NUMBER.match, below[0]))) or "task_id" in header
