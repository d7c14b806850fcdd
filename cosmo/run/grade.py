"""`cosmo grade`: verdicts for a file of samples from any model."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cosmo.errors import CosmoError
from cosmo.grading.confirm import ConfirmingGrader
from cosmo.grading.grader import Grader
from cosmo.run.metrics import Tally, pass_at_k
from cosmo.run.settings import Tasks
from cosmo.store.files import check_writable, write_jsonl
from cosmo.store.records import Record, read_records
from cosmo.tasks.benchmark import AnyTask, Benchmark, nothing_gradable

BATCH_SAMPLES, BATCH_CHARS = 256, 4_000_000
USUAL_K = (1, 5, 10, 100)


@dataclass(frozen=True)
class Score:
    tally: Tally
    k: Sequence[int]
    left_out: dict[str, str]
    total_tasks: int | None  # in the benchmark; Mini-World has no end

    def __str__(self) -> str:
        tasks, samples = len(self.tally.samples), self.tally.outcomes.total()
        of = f" of the benchmark's {self.total_tasks}" if self.total_tasks else ""
        lines = [f"{samples} samples graded, on {tasks} tasks{of}"]
        lines += [f"pass@{k}: {self.tally.pass_at(k):.4f} (over {tasks} tasks)" for k in self.k]
        return "\n".join(
            filter(None, [*lines, self.tally.breakdown(), list_left_out(self.left_out), self.tally.warning()])
        )


def list_left_out(left_out: dict[str, str]) -> str:
    if not left_out:
        return ""
    lines = [f"  {name}: {reason}" for name, reason in left_out.items()]
    return "\n".join([f"Left out of every score, since they cannot be graded here: {len(lines)} tasks", *lines])


def usual_k(fewest_samples: int) -> list[int]:
    return [k for k in USUAL_K if k <= fewest_samples]


def grade_file(samples: Path, out: Path, settings: Tasks, k: Sequence[int] = (), workers: int | None = None) -> Score:
    """Write a line for each sample, in order. The whole file is checked before anything runs or is written."""
    check_writable(out, keep=[samples, settings.tasks])
    benchmark = Benchmark(settings)
    with _rereadable(samples) as path, ConfirmingGrader(settings.engine, settings.python, workers) as grader:
        counts = Counter(_read_sample(record, benchmark)[0].task_id for record in read_records(path))
        if not counts:
            raise CosmoError(f"{samples}: holds no samples.")
        for wanted in k:
            pass_at_k(min(counts.values()), 0, wanted)
        left_out = benchmark.vet([benchmark.get(name) for name in counts], grader)
        if len(left_out) == len(counts):
            raise nothing_gradable(left_out)
        tally = Tally()
        rows = _graded_rows(path, benchmark, grader, left_out, tally)
        write_jsonl(out, tqdm(rows, "grading", counts.total(), disable=None))
    return Score(tally, k or usual_k(min(tally.samples.values())), left_out, benchmark.size)


@contextmanager
def _rereadable(path: Path) -> Iterator[Path]:
    """A pipe can be read only once, so it is copied."""
    if not (path.is_fifo() or path.is_char_device()):
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="piped-samples-") as copy, path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


def _read_sample(record: Record, benchmark: Benchmark) -> tuple[AnyTask, str]:
    task = benchmark.find(record.task_id)
    if not task:
        raise record.error(f"unknown task_id {record.task_id!r} (this benchmark's look like {benchmark.example_id!r})")
    if "solution" not in record.fields and "completion" not in record.fields:
        raise record.error(f"the field 'completion' or 'solution' is missing (found: {', '.join(record.fields)})")
    whole = record.fields.get("solution") or "completion" not in record.fields
    return task, record.text("solution" if whole else "completion")


def _graded_rows(
    path: Path, benchmark: Benchmark, grader: Grader, left_out: dict[str, str], tally: Tally
) -> Iterator[dict[str, Any]]:
    for batch in _batches(path):
        samples = [_read_sample(record, benchmark) for record in batch if record.task_id not in left_out]
        results = iter(grader.grade([task for task, _ in samples], [text for _, text in samples]))
        for record in batch:
            if record.task_id in left_out:
                yield record.fields | {
                    "passed": None,
                    "outcome": None,
                    "executed": None,
                    "error": left_out[record.task_id],
                }
                continue
            graded = next(results)
            verdict = graded.verdict
            tally.add(record.task_id, verdict.outcome)
            yield record.fields | {
                "passed": verdict.passed,
                "outcome": verdict.outcome,
                "executed": graded.code,
                "error": verdict.error,
            }


def _batches(path: Path) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in read_records(path):
        batch.append(record)
        size += record.chars
        if len(batch) == BATCH_SAMPLES or size > BATCH_CHARS:
            yield batch
            batch, size = [], 0
    yield batch
