"""`cosmo.runs` of release 0.1, whose records were dictionaries."""

from pathlib import Path
from typing import Any

from cosmo.run.identity import Identity, source_commit  # noqa: F401
from cosmo.run.record import FORMAT, RECORD, Record, is_finished  # noqa: F401


def read_run(folder: Path) -> dict[str, Any]:
    return Record.read(folder).model_dump(exclude_unset=True)


def before_and_after(record: dict[str, Any]) -> str:
    return Record.model_validate(record).before_and_after()
