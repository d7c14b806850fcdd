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
from cosmo.grading.gaps import UNSCORED
from cosmo.grading.grader import Grader
from cosmo.run.metrics import Tally, chosen_k, decoding_of, list_left_out
from cosmo.run.settings import Tasks
from cosmo.store.files import check_writable, write_jsonl
from cosmo.store.records import Record
from cosmo.tasks.benchmark import AnyTask, Benchmark, nothing_gradable
from cosmo.tasks.samples import program_text, read_samples, spellings

BATCH_SAMPLES, BATCH_CHARS = 256, 4_000_000


@dataclass(frozen=True)
class _Sample:
    record: Record
    task: AnyTask
    text: str


def grade_file(samples: Path, out: Path, settings: Tasks, k: Sequence[int] = (), workers: int | None = None) -> str:
    """Write a line for each sample, in order, and give the scores. The whole file is checked before anything runs.

    Until `out` is written, the verdicts so far are kept beside it, where the next call finds them.
    """
    check_writable(out, keep=[samples, settings.tasks])
    benchmark = Benchmark(settings)
    check_writable(out, keep=benchmark.inputs)
    with rereadable(samples) as path, Grader(settings.engine, settings.python, workers) as grader:
        counts = Counter(sample.task.task_id for sample in _samples(path, benchmark))
        if not counts:
            raise CosmoError(f"{samples}: holds no samples.")
        chosen_k(k, min(counts.values()))
        left_out = benchmark.vet([benchmark.get(name) for name in counts], grader)
        if len(left_out) == len(counts):
            raise nothing_gradable(left_out)
        tally = Tally()
        progress = grader.keep_progress(out.with_name(f"{out.name}.progress"))
        rows = _graded_rows(_samples(path, benchmark), grader, left_out, tally)
        write_jsonl(out, tqdm(rows, "grading", counts.total(), disable=None))
    progress.path.unlink(missing_ok=True)
    if progress.reused:
        print(f"Resumed: {progress.reused} of the programs had been run already.", file=sys.stderr)
    scores = tally.report(k or chosen_k((), min(counts[name] for name in counts.keys() - left_out)), benchmark.size)
    notes = [list_left_out(left_out | benchmark.omitted), _note_on_unproven(tally, benchmark)]
    return "\n".join(filter(None, [scores, *notes]))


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
    samples: Iterable[_Sample], grader: Grader, left_out: dict[str, str], tally: Tally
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
            cut_off = fields.get("finish_reason") == "length"  # as servers say it
            tally.add(task_id, verdict.outcome, cut_off, decoding_of(fields))
            yield fields | {
                "passed": None if verdict.outcome == UNSCORED else verdict.passed,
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
