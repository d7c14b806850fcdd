"""Writing files so that a reader sees all of one or none of it, and the kit's cache."""

import gzip
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import platformdirs
from filelock import FileLock, Timeout

from cosmo.errors import CosmoError
from cosmo.store.damage import tell, writing_to


def cache_dir(*parts: str) -> Path:
    """A folder for what can be made again: warm starts, downloaded tasks, the references' verdicts."""
    path = Path(os.environ.get("COSMO_CACHE_DIR") or platformdirs.user_cache_dir("cosmocore-kit"), *parts)
    path.mkdir(parents=True, exist_ok=True)
    return path


def shipped(name: str) -> Path:
    """A folder of the repository, which a wheel carries inside the package."""
    package = Path(__file__).parents[1]
    return package / name if (package / "notebooks").is_dir() else package.parent / name


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        with writing_to(path):
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path, keep: Iterable[Path | None] = ()) -> None:
    """Refuse now, and not after the work, an output that cannot be written or would replace an input."""
    if path.exists() and not path.is_file():
        raise CosmoError(f"The output {path} must be an ordinary file.")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in keep):
        raise CosmoError(f"The output {path} is also an input. Choose another name.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise CosmoError(f"The output {path} cannot be written: {folder} is not a writable folder.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_jsonl(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Write JSON Lines, gzipped if the name ends in .gz."""
    opener: Callable[..., TextIO] = gzip.open if path.suffix == ".gz" else open
    with atomic(path) as draft, opener(draft, "wt", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def cached_json(path: Path, compute: Callable[[], object]) -> Any:
    """Read `path`, computing it first if need be. Of several processes, one computes and the rest wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        try:
            return read_json(path)
        except ValueError:
            tell(f"{path} is damaged", "It is being made again.")
        except FileNotFoundError:
            pass
        write_json(path, compute())
    return read_json(path)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a folder against other commands. The lock ends with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise CosmoError(f"Another command is writing to {folder}. Wait for it, or choose another folder.") from None
    with held:
        yield
