"""The log of episodes that a `CosmoTrainer` keeps in its `output_dir`.

Each process has a gzipped file. Its first line holds the settings, and each later one a step's new episodes and the
numbers of those that it replayed.
"""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from cosmo.errors import CosmoError
from cosmo.store.damage import writing_to
from cosmo.store.files import write_jsonl

FORMAT = 1
FOLDER = "_episodes"  # `push_to_hub` leaves out what begins with an underscore, and prompts may be private
#: Those that every episode has. What a reward function gave to `log_extra` comes after them.
COLUMNS = ["step", "task_id", "prompt", "text", "outcome", "error", "reward", "advantage", "td", "valence", "arousal"]
COLUMNS += ["entropy", "rating", "fate", "replays", "branched", "number", "process"]


def path_of(output_dir: Path, process: int = 0) -> Path:
    return output_dir / FOLDER / f"process-{process}.jsonl.gz"


def start(path: Path, settings: dict[str, Any], step: int) -> None:
    """A run that resumes from `step` keeps the lines up to it, since it takes the later steps again."""
    earlier = _steps(path) if step and path.exists() else ()
    write_jsonl(path, chain([{"format": FORMAT, **settings}], (line for line in earlier if line["step"] <= step)))


def append(path: Path, step: int, episodes: list[dict[str, Any]], replayed: list[int]) -> None:
    line = json.dumps({"step": step, "episodes": episodes, "replayed": replayed}) + "\n"
    with writing_to(path), path.open("ab") as file:
        file.write(gzip.compress(line.encode()))


def read_settings(output_dir: Path, process: int = 0) -> dict[str, Any]:
    path = path_of(output_dir, process)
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
        path = path_of(output_dir, process)
        steps = list(_steps(path)) if path.exists() else []  # another machine may hold it
        replays = Counter(number for line in steps for number in line["replayed"])
        for episode in chain.from_iterable(line["episodes"] for line in steps):
            rows.append(episode | {"replays": replays[episode["number"]], "process": process})
    return table(rows)


def table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    more = sorted({name for row in rows for name in row} - set(COLUMNS))
    return pd.DataFrame(rows, columns=COLUMNS + more)


def _steps(path: Path) -> Iterator[dict[str, Any]]:
    return (line for line in _lines(path) if "step" in line)


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with gzip.open(path) as lines:
            yield from map(json.loads, lines)
    except EOFError:  # the last step is still being written, or was when the run was killed
        return
    except (gzip.BadGzipFile, zlib.error, ValueError) as error:
        raise CosmoError(f"{path} is damaged ({error}). Delete it: training can go on without it.") from None
