"""A run's logs while it trains, kept so that a resumed run ends with the logs of an unbroken one."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from transformers import TrainerCallback, TrainerState

from cosmo.config import CosmoConfig
from cosmo.feedback.report import verdict
from cosmo.inspector import describe
from cosmo.run.metrics import Tally
from cosmo.run.record import Point
from cosmo.run.resuming import MARK, last_checkpoint
from cosmo.store.files import read_json, write_json, write_jsonl
from cosmo.trainer import CosmoTrainer


class Journal(TrainerCallback):
    """Appends a line for each event. A checkpoint notes how long the files were, and resuming cuts them back."""

    def __init__(
        self, trainer: CosmoTrainer, work: Path, after_step: Callable[[int], dict[str, Point]], start: str = ""
    ) -> None:
        """`start` is the checksum of the weights that the run began with."""
        self.trainer, self.work, self.after_step = trainer, work, after_step
        self.start = start
        self.path = self._path(trainer.accelerator.process_index)
        checkpoint = last_checkpoint(work)
        mark: Any = read_json(checkpoint / MARK) if checkpoint else {"sizes": {}, "seconds": 0.0}
        self.started = time.monotonic() - mark["seconds"]
        self.trainer_seconds = mark.get("trainer_seconds", 0.0)  # of the processor, without grading and evaluation
        work.mkdir(exist_ok=True)
        self.path.touch()
        os.truncate(self.path, mark["sizes"].get(self.path.name, 0))
        self.tries = Tally()  # this process's, since the run began
        for episode in self.read("episode", trainer.accelerator.process_index):
            self.tries.add(episode["task_id"], episode["outcome"])

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def on_step_begin(self, args: CosmoConfig, state: TrainerState, control: object, **_: object) -> None:
        self._step_began = time.process_time()

    def on_step_end(self, args: CosmoConfig, state: TrainerState, control: object, **_: object) -> None:
        self.trainer_seconds += time.process_time() - self._step_began
        buffer = self.trainer.buffer
        for episode in self.trainer.new_episodes:
            if episode.step == state.global_step:  # TRL may take several steps on one batch
                self._write("episode", describe(episode, buffer.fate(episode)))
                self.tries.add(episode.extra["task_id"], episode.extra["outcome"])
        self._write("replayed", [episode.number for episode in self.trainer.replayed])
        for curve, point in self.after_step(state.global_step).items():
            self._write(curve, point.model_dump())

    def on_log(
        self, args: CosmoConfig, state: TrainerState, control: object, logs: dict[str, float], **_: object
    ) -> None:
        if "train_runtime" not in logs:
            self._write("metrics", {"step": state.global_step, **logs})

    def on_save(self, args: CosmoConfig, state: TrainerState, control: object, **_: object) -> None:
        self.trainer.accelerator.wait_for_everyone()
        if state.is_world_process_zero:
            sizes = {path.name: path.stat().st_size for path in self.work.glob("journal-*.jsonl")}
            mark: dict[str, Any] = {"sizes": sizes, "seconds": self.seconds, "trainer_seconds": self.trainer_seconds}
            mark["start"] = self.start
            write_json(self.work / f"checkpoint-{state.global_step}" / MARK, mark)
        self.trainer.accelerator.wait_for_everyone()

    def read(self, kind: str, process: int = 0) -> Iterator[Any]:
        with self._path(process).open(encoding="utf-8") as lines:
            yield from (json.loads(line)[1] for line in lines if line.startswith(f'["{kind}"'))

    def trace(self, steps: int) -> list[dict[str, float]]:
        """The buffer's and the tagger's metrics, as means over up to 20 stretches of the run."""
        table = pd.DataFrame(self.read("metrics"), dtype=float).filter(regex="^(step|reward|cosmo/.*)$")
        if table.empty:
            return []
        means = table.groupby((table["step"] - 1) * 20 // steps).mean().round(4)
        return [{str(k).removeprefix("cosmo/"): v for k, v in row.dropna().items()} for _, row in means.iterrows()]

    def publish(self, folder: Path) -> None:
        write_jsonl(folder / "metrics.jsonl", self.read("metrics"))
        write_jsonl(folder / "episodes.jsonl.gz", self.episodes())
        ratings = self.trainer.inspect.ratings().drop(columns="prompt")
        if len(ratings):
            rows = ratings.astype(object).where(ratings.notna(), None)  # JSON has no NaN
            write_jsonl(folder / "rated.jsonl", rows.to_dict("records"))
            print(f"\n{verdict(ratings)} Each is in {folder / 'rated.jsonl'}", file=sys.stderr)

    def episodes(self) -> Iterator[dict[str, Any]]:
        for process in range(self.trainer.accelerator.num_processes):
            replays = Counter(number for night in self.read("replayed", process) for number in night)
            for episode in self.read("episode", process):
                yield episode | {"replays": replays[episode["number"]], "process": process}

    def _path(self, process: int) -> Path:
        return self.work / f"journal-{process}.jsonl"

    def _write(self, kind: str, value: object) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, value]) + "\n")
