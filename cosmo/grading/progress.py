"""The sandbox's replies so far, on disk, so that an interrupted command runs no program twice."""

import contextlib
import json
import threading
from collections.abc import Callable
from pathlib import Path

from cosmo.grading.jail import Job, Reply
from cosmo.store.files import digest


class Progress:
    """A line for each finished job. `setting` stands for all else that a reply depends on."""

    def __init__(self, path: Path, setting: str) -> None:
        self.path, self._setting = path, setting
        self._earlier: dict[str, Reply] = {}
        self._lock = threading.Lock()
        self.reused = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):  # a damaged line costs only its own program
                    key, reply = json.loads(line)
                    self._earlier[key] = reply

    def reply(self, job: Job, engine: str | None, run: Callable[[Job], Reply]) -> Reply:
        files = [file | {"path": ""} for file in job.get("files", ())]  # a copy's path changes; its checksum says all
        key = digest([self._setting, engine, job | {"files": files}])
        if key in self._earlier:
            with self._lock:
                self.reused += 1
            return self._earlier[key]
        reply = run(job)
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([key, reply]))  # the newline comes first, to close a line that was cut off
        return reply
