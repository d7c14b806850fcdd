"""The log of episodes that a `CosmoTrainer` keeps in its `output_dir`.

Each process has a gzipped file. Its first line holds the settings, and each later one a step's new episodes and the
numbers of those that it replayed.
"""

import gzip
import json
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from cosmo.errors import CosmoError
from cosmo.store.damage import writing_to
from cosmo.store.files import write_jsonl

FORMAT = 1
FOLDER = "_episodes"  # `push_to_hub` leaves out what begins with an underscore, and prompts may be private
EARLIER = "_earlier"  # holds a numbered folder for each log that a later run set aside
#: Those that every episode has. What a reward function gave to `log_extra` comes after them.
COLUMNS = ["step", "task_id", "prompt", "text", "outcome", "error", "raw_reward", "reward", "advantage", "td"]
COLUMNS += ["valence", "arousal", "entropy", "rating", "fate", "replays", "branched", "number", "process"]


def path_of(output_dir: Path, process: int = 0) -> Path:
    return output_dir / FOLDER / f"process-{process}.jsonl.gz"


def find(output_dir: Path, log_id: str) -> Path | None:
    """The folder that holds this log today. Two trainers in a notebook often share an `output_dir`."""
    for folder in (output_dir, *output_dir.glob(f"{EARLIER}/*")):
        with suppress(CosmoError):  # another run's damaged log is no concern of this one
            if read_settings(folder)["id"] == log_id:
                return folder
    return None


def make_room(output_dir: Path, step: int, log_id: str) -> tuple[str, Path | None]:
    """For a run that begins at `step`: the id of its log, and the folder with its steps so far, if there is one.

    The log in `output_dir` is set aside, unless the run goes on just where that ends.
    """
    if not (output_dir / FOLDER).exists():
        return uuid.uuid4().hex, None
    # Early checkpoints do not name their log.
    own = (find(output_dir, log_id) if log_id else output_dir) if step else None
    if own == output_dir and all(line["step"] <= step for line in _steps(path_of(output_dir))):
        return log_id or uuid.uuid4().hex, own
    aside = next(folder for number in count(1) if not (folder := output_dir / EARLIER / str(number)).exists())
    aside.mkdir(parents=True)
    (output_dir / FOLDER).rename(aside / FOLDER)
    return uuid.uuid4().hex, aside if own == output_dir else own


def start(path: Path, settings: dict[str, Any], step: int, earlier: Path | None) -> None:
    """A run that resumes from `step` copies the lines up to it, and takes the later steps again."""
    kept = (line for line in _steps(earlier) if line["step"] <= step) if earlier else ()
    write_jsonl(path, chain([{"format": FORMAT, **settings}], kept))


def append(path: Path, step: int, episodes: list[dict[str, Any]], replayed: list[int]) -> None:
    line = json.dumps({"step": step, "episodes": episodes, "replayed": replayed}) + "\n"
    with writing_to(path), path.open("ab") as file:
        file.write(gzip.compress(line.encode()))


def read_settings(output_dir: Path) -> dict[str, Any]:
    path = path_of(output_dir)
    settings = next(_lines(path), {}) if path.is_file() else {}
    if "format" not in settings:
        raise CosmoError(f"{path} is missing or damaged. A trainer writes it as it trains, unless episode_log=False.")
    if settings["format"] > FORMAT:
        raise CosmoError(f"{path} has format {settings['format']}, from a later release. Upgrade the kit.")
    return settings


def read_episodes(output_dir: Path) -> pd.DataFrame:
    """Those of every process, with how often each has been replayed."""
    rows = []
    for process in range(read_settings(output_dir)["processes"]):
        steps = list(_steps(path_of(output_dir, process)))
        replays = Counter(number for line in steps for number in line["replayed"])
        for episode in chain.from_iterable(line["episodes"] for line in steps):
            rows.append(episode | {"replays": replays[episode["number"]], "process": process})
    return table(rows)


def table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    more = sorted({name for row in rows for name in row} - set(COLUMNS))
    return pd.DataFrame(rows, columns=COLUMNS + more)


def _steps(path: Path) -> Iterator[dict[str, Any]]:
    """There are none if another machine holds the file."""
    return (line for line in (_lines(path) if path.exists() else ()) if "step" in line)


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with gzip.open(path) as lines:
            yield from map(json.loads, lines)
    except EOFError:  # the last step is still being written, or was when the run was killed
        return
    except (gzip.BadGzipFile, zlib.error, ValueError) as error:
        raise CosmoError(f"{path} is damaged ({error}). Delete it: training can go on without it.") from None
