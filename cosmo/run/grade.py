"""`cosmo grade`: verdicts for a file of samples from any model."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cosmo.errors import CosmoError
from cosmo.grading.confirm import ConfirmingGrader
from cosmo.grading.grader import FLOOR_SECONDS, Grader
from cosmo.run.decoding import UNKNOWN, decoding_of, together
from cosmo.run.intervals import rate_interval
from cosmo.run.metrics import Tally, pass_at_k
from cosmo.run.settings import Tasks
from cosmo.store.files import check_writable, write_jsonl
from cosmo.store.records import Record
from cosmo.tasks.benchmark import AnyTask, Benchmark, leaderboard_of, nothing_gradable
from cosmo.tasks.own import is_project
from cosmo.tasks.samples import program_text, read_samples, spellings

BATCH_SAMPLES, BATCH_CHARS = 256, 4_000_000
USUAL_K = (1, 5, 10, 100)


@dataclass(frozen=True)
class _Sample:
    record: Record
    task: AnyTask
    text: str


@dataclass(frozen=True)
class Score:
    tally: Tally
    k: Sequence[int]
    left_out: dict[str, str]
    total_tasks: int | None  # in the benchmark; Mini-World has no end
    note: str = ""
    decoding: str = UNKNOWN  # greedy or sampled, in words

    def __str__(self) -> str:
        tasks, samples = len(self.tally.samples), self.tally.outcomes.total()
        of = f" of the benchmark's {self.total_tasks}" if self.total_tasks else ""
        lines = [f"{samples} samples graded, on {tasks} tasks{of}; {self.decoding}"]
        for k in self.k:
            score = f"pass@{k}: {self.tally.pass_at(k):.4f} (over {tasks} tasks), {interval_in_words(self.tally, k)}"
            lines.append(score if self.decoding == UNKNOWN else f"{score}, {self.decoding}")
        lines += [self.tally.breakdown(), list_left_out(self.left_out)]
        lines += [self.tally.warning(), self.tally.limit_warning(), self.note]
        return "\n".join(filter(None, lines))


def interval_in_words(tally: Tally, k: int) -> str:
    scores = {task_id: pass_at_k(count, tally.passed[task_id], k) for task_id, count in tally.samples.items()}
    low, high = rate_interval(scores)
    return f"95% interval {low:.4f} to {high:.4f}"


def list_left_out(left_out: dict[str, str]) -> str:
    if not left_out:
        return ""
    lines = [f"  {name}: {reason}" for name, reason in left_out.items()]
    return "\n".join([f"Left out of every score, since they cannot be graded here: {len(lines)} tasks", *lines])


def note_on_limits(settings: Tasks) -> str:
    """That a score under the kit's own limits is not a leaderboard's."""
    leaderboard = leaderboard_of(settings)
    if not leaderboard or settings.leaderboard_limits or (settings.tasks and is_project(settings.tasks)):
        return ""
    return (
        f"Not comparable with {leaderboard.name}'s leaderboard, which allows {leaderboard.new_tokens:,} new tokens "
        f"and {leaderboard.seconds} s. Most programs get {FLOOR_SECONDS['python']:g} s here. "
        "--leaderboard-limits uses its limits."
    )


def usual_k(fewest_samples: int) -> list[int]:
    return [k for k in USUAL_K if k <= fewest_samples]


def grade_file(samples: Path, out: Path, settings: Tasks, k: Sequence[int] = (), workers: int | None = None) -> Score:
    """Write a line for each sample, in order. The whole file is checked before anything runs or is written.

    Until that is done, the verdicts so far are kept beside `out`, where the next call finds them.
    """
    check_writable(out, keep=[samples, settings.tasks])
    benchmark = Benchmark(settings)
    check_writable(out, keep=benchmark.inputs)
    with rereadable(samples) as path, ConfirmingGrader(settings.engine, settings.python, workers) as grader:
        counts = Counter(sample.task.task_id for sample in _samples(path, benchmark))
        if not counts:
            raise CosmoError(f"{samples}: holds no samples.")
        for wanted in k:
            pass_at_k(min(counts.values()), 0, wanted)
        left_out = benchmark.vet([benchmark.get(name) for name in counts], grader)
        if len(left_out) == len(counts):
            raise nothing_gradable(left_out)
        tally, decodings = Tally(), set[str]()
        progress = grader.keep_progress(out.with_name(f"{out.name}.progress"))
        rows = _graded_rows(_samples(path, benchmark), grader, left_out, tally, decodings)
        write_jsonl(out, tqdm(rows, "grading", counts.total(), disable=None))
    progress.path.unlink(missing_ok=True)
    if progress.reused:
        print(f"Resumed: {progress.reused} of the programs had been run already.", file=sys.stderr)
    k = k or usual_k(min(tally.samples.values()))
    notes = [_note_on_unproven(tally, benchmark), note_on_limits(settings)]
    return Score(tally, k, left_out, benchmark.size, "\n".join(filter(None, notes)), together(decodings))


def _note_on_unproven(tally: Tally, benchmark: Benchmark) -> str:
    """A test that expects the wrong value shows only when a correct program meets it."""
    names = [name for name in tally.samples if not tally.passed[name] and not benchmark.get(name).reference]
    if not names:
        return ""
    return (
        f"Warning: nothing has passed the tests of {len(names)} tasks, such as {names[0]}, so the tests may be at "
        "fault. Give each a reference (in a record, canonical_solution) to find out."
    )


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """A pipe can be read only once, so it is copied."""
    if not (path.is_fifo() or path.is_char_device()):
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="piped-", suffix=f"-{path.name}") as copy, path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


def _samples(path: Path, benchmark: Benchmark) -> Iterator[_Sample]:
    for record in read_samples(path, benchmark.listed):
        task = next(filter(None, map(benchmark.find, spellings(record.task_id))), None)
        if not task:
            example = benchmark.example_id
            raise record.error(f"unknown task_id {record.task_id!r} (this benchmark's look like {example!r})")
        yield _Sample(record, task, program_text(record))


def _graded_rows(
    samples: Iterable[_Sample], grader: Grader, left_out: dict[str, str], tally: Tally, decodings: set[str]
) -> Iterator[dict[str, Any]]:
    for batch in _batches(samples):
        gradable = [sample for sample in batch if sample.task.task_id not in left_out]
        results = iter(grader.grade([sample.task for sample in gradable], [sample.text for sample in gradable]))
        for sample in batch:
            fields, task_id = sample.record.fields, sample.task.task_id
            if task_id in left_out:
                yield fields | {"passed": None, "outcome": None, "executed": None, "error": left_out[task_id]}
                continue
            graded = next(results)
            verdict = graded.verdict
            tally.add(task_id, verdict.outcome, cut_off=fields.get("finish_reason") == "length")  # as servers say it
            decodings.add(decoding_of(fields))
            yield fields | {
                "passed": verdict.passed,
                "outcome": verdict.outcome,
                "executed": graded.code,
                "error": verdict.error,
            }


def _batches(samples: Iterable[_Sample]) -> Iterator[list[_Sample]]:
    batch, size = [], 0
    for sample in samples:
        batch.append(sample)
        size += sample.record.chars
        if len(batch) == BATCH_SAMPLES or size > BATCH_CHARS:
            yield batch
            batch, size = [], 0
    yield batch
