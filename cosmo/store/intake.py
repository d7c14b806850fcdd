"""Counting the bytes that a file unpacks to, so that a small file cannot cost hours or all the memory."""

import io
from pathlib import Path
from typing import Any, BinaryIO

from cosmo.errors import CosmoError

MAX_BLANK_BYTES, MAX_BLANK_SHARE = 4_000_000, 0.95  # a file is refused when it is past both
MAX_PACKED_BYTES, MAX_PACKING = 32_000_000, 200  # and likewise
MAX_BYTES_WITHOUT_RECORD = 100_000_000
_BLANK = b" \t\r\n\0\x1a,;"  # with UTF-16's zeros, and the separators of a table's empty rows


class Intake(io.RawIOBase):
    """Reads `unpacked`, which draws on `raw`. Whoever finds a record in it calls `found_record`."""

    def __init__(self, unpacked: Any, raw: BinaryIO, path: Path, max_bytes: int | None) -> None:
        self._unpacked, self._raw, self._path, self._max_bytes = unpacked, raw, path, max_bytes
        self._bytes = self._blank = self._last_record = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._unpacked.read(len(buffer))
        buffer[: len(chunk)] = chunk
        self._bytes += len(chunk)
        self._blank += len(chunk) - len(chunk.translate(None, _BLANK))
        problem = self._problem()
        if problem:
            raise CosmoError(f"{self._path}: {problem}")
        return len(chunk)

    def found_record(self) -> None:
        self._last_record = self._bytes

    def _problem(self) -> str:
        if self._blank > max(MAX_BLANK_BYTES, MAX_BLANK_SHARE * self._bytes):
            return f"it is nearly all blank, past the limit of {_mb(MAX_BLANK_BYTES)}. Remove the blank lines."
        if self._max_bytes and self._bytes > self._max_bytes:
            return too_large(self._max_bytes)
        if self._bytes - self._last_record > MAX_BYTES_WITHOUT_RECORD:
            return f"no record ends within the limit of {_mb(MAX_BYTES_WITHOUT_RECORD)}. Is a quote or bracket open?"
        if self._bytes > MAX_PACKED_BYTES and self._raw.seekable() and self._bytes > MAX_PACKING * self._raw.tell():
            return f"it unpacks past the limit of {MAX_PACKING} times its size. If that is meant, unpack it first."
        return ""


def too_large(max_bytes: int) -> str:
    return f"it holds more than the limit of {_mb(max_bytes)}. Split it into smaller files."


def _mb(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
