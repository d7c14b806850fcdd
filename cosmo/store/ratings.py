"""A person's ratings of programs, which replace the valence targets of the tagger: the method's link to RLHF."""

from pathlib import Path

from filelock import FileLock

from cosmo.store.files import write_jsonl
from cosmo.store.records import read_records

FORMAT = 1
#: A valence from -1 to 1, by task id and program.
Ratings = dict[tuple[str, str], float]


def key(task_id: str, program: str) -> tuple[str, str]:
    return task_id, program.replace("\r\n", "\n").strip()


def read_ratings(path: Path) -> Ratings:
    """Of two ratings of one program, the later counts."""
    ratings = {}
    for record in read_records(path):
        version, rating = record.fields.get("format"), record.fields.get("rating")
        if not isinstance(version, int | float):
            raise record.error(f"the field 'format' must be the number {FORMAT}, not {version!r}")
        if version > FORMAT:
            raise record.error(f"it has format {version}, from a later release. Upgrade the kit.")
        if not (isinstance(rating, int | float) and not isinstance(rating, bool) and -1 <= rating <= 1):
            raise record.error(f"the field 'rating' must be a number from -1 to 1, not {rating!r}")
        ratings[key(record.task_id, record.text("program"))] = float(rating)
    return ratings


def rate(path: Path, task_id: str, program: str, rating: float | None) -> Ratings:
    """Save a rating or, with None, take it back. Returns all the file's ratings. Its other lines stay as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        rated, rows = key(task_id, program), []
        if path.exists():
            read_ratings(path)  # a file that cannot be read is never replaced
            rows = [r.fields for r in read_records(path) if key(r.task_id, r.text("program")) != rated]
        if rating is not None:
            rows.append({"format": FORMAT, "task_id": task_id, "program": rated[1], "rating": rating})
        write_jsonl(path, rows)
        return read_ratings(path)
