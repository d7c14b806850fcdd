"""Telling that stored files are cut short or missing, and that a disk is full."""

import json
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cosmo.errors import CosmoError

# The system's words for it, and PyTorch's, which hides the system's.
_NO_ROOM = re.compile("No space left|Disk quota exceeded|File too large|PytorchStreamWriter failed|unexpected pos")


def damage(folder: Path, needed: Iterable[str] = ()) -> str:
    """What is wrong with a folder of weights, or ''. Each of `needed` is a pattern that some file must match."""
    for pattern in needed:
        if not any(folder.glob(pattern)):
            return f"{folder / pattern} is missing"
    for path in sorted(folder.glob("[!.]*")):
        if not _opens(path):
            return f"{path} is damaged"
    return ""


def _opens(path: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            safe_open(path, "numpy")
        elif path.suffix in (".pt", ".pth"):
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
    except (ValueError, SafetensorError, zipfile.BadZipFile):
        return False
    return True


def tell(problem: str, remedy: str) -> None:
    print(f"cosmo: {problem}. {remedy}", file=sys.stderr, flush=True)


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    """Each library reports a full disk in its own way. Inside, all become one message."""
    try:
        yield
    except CosmoError:
        raise
    except Exception as error:
        if not _NO_ROOM.search(f"{error} {error.__context__}"):
            raise
        raise CosmoError(
            f"There is no room to write {place}. Free some disk space and run the command again: finished work is kept."
        ) from error
