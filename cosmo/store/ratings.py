"""A person's ratings of programs, as a file. `cosmo.feedback` teaches them."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from filelock import FileLock

from cosmo.errors import require
from cosmo.store.files import digest, write_jsonl
from cosmo.store.records import read_records
from cosmo.store.tabular import PARQUET, suffix

FORMAT = 1
#: A rating from -1 to 1, by task id and program.
Ratings = dict[tuple[str, str], float]


@dataclass(frozen=True)
class Rated:
    task_id: str
    program: str
    rating: float
    prompt: Any = None  # text or messages, once its task has been found
    left_out: str = ""  # why it is not taught


def key(task_id: str, program: str) -> tuple[str, str]:
    return task_id, program.replace("\r\n", "\n").strip()


def task_id_of(row: Mapping[str, object]) -> str:
    """What ratings call a row of a TRL dataset: its `task_id` or, with none, a checksum of its prompt."""
    if row.get("task_id") is None:
        return f"prompt/{digest(row.get('prompt'))[:12]}"
    return str(row["task_id"]).strip()


def is_rating(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -1 <= float(value) <= 1


def read_rated(path: Path) -> list[Rated]:
    """In an order that does not depend on the file's. Of two ratings of one program, the later counts."""
    rated = {}
    for record in read_records(path):
        version, rating = record.number("format"), record.number("rating")
        if version > FORMAT:
            raise record.error(f"it has format {version:g}, from a later release. Upgrade the kit.")
        if not is_rating(rating):
            raise record.error(f"the field 'rating' must be a number from -1 to 1, not {rating:g}")
        program = record.text("program").replace("\r\n", "\n")
        rated[key(record.task_id, program)] = Rated(record.task_id, program, rating)
    return [rated[name] for name in sorted(rated)]


def read_ratings(path: Path) -> Ratings:
    return by_key(read_rated(path))


def by_key(rated: list[Rated]) -> Ratings:
    return {key(one.task_id, one.program): one.rating for one in rated}


def rate(path: Path, task_id: str, program: str, rating: float | None) -> Ratings:
    """Save a rating or, with None, take it back. Returns all the file's ratings. Its other lines stay as they are."""
    require(suffix(path) not in PARQUET, f"{path}: ratings are saved as JSON Lines, so name a .jsonl file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        rated, rows = key(task_id, program), []
        if path.exists():
            read_ratings(path)  # a file that cannot be read is never replaced
            rows = [r.fields for r in read_records(path) if key(r.task_id, r.text("program")) != rated]
        if rating is not None:  # with its indentation, so that it can be taught just as it was written
            rows.append({"format": FORMAT, "task_id": task_id, "program": program, "rating": rating})
        write_jsonl(path, rows)
        return read_ratings(path)
