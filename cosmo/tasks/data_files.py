"""The files that a task names, which are the only ones of the user's that its programs may read."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from cosmo.errors import CosmoError, require
from cosmo.store.files import digest

MAX_FILES = 10_000  # in a folder


@dataclass(frozen=True)
class DataFile:
    name: str  # by which a program finds it from its working folder
    path: str  # where it really is
    checksum: str  # of its content, so that new data makes a new run and a moved folder does not
    size: int


def data_file(named: str | Path, folder: Path, secrets: Iterable[Path] = ()) -> DataFile:
    """A file or a folder, from `folder`. It must not be, or hold, any of the `secrets`."""
    named = Path(named).expanduser()
    path = (folder / named).resolve()
    if not (path.is_file() or path.is_dir()):
        raise CosmoError(f"there is no file {path}")
    for secret in secrets:
        if secret.resolve().is_relative_to(path):
            raise CosmoError(f"naming {named} as data would let programs read {secret.name}, which gives answers away")
    parts = sorted(islice(filter(Path.is_file, path.rglob("*")), MAX_FILES + 1)) if path.is_dir() else [path]
    require(len(parts) <= MAX_FILES, f"{path} holds more than the limit of {MAX_FILES:,} files. Name fewer")
    try:
        checksum = digest([[part.relative_to(path).as_posix(), _checksum(part, _stamp(part))] for part in parts])
    except OSError as error:
        raise CosmoError(f"{error.filename} cannot be read: {error.strerror}") from None
    name = named.name if named.is_absolute() else os.path.normpath(named)
    return DataFile(name, str(path), checksum, sum(part.stat().st_size for part in parts))


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


@lru_cache(maxsize=2 * MAX_FILES)  # many tasks may name one file
def _checksum(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
