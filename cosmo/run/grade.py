"""`cosmo grade`: verdicts for a file of samples from any model."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm
from tyro.conf import OmitArgPrefixes, Positional

from cosmo.errors import CosmoError, require
from cosmo.grading.grader import Grader
from cosmo.run.metrics import Tally, chosen_k, decoding_of, list_left_out
from cosmo.run.settings import Tasks
from cosmo.store.files import check_writable, write_jsonl
from cosmo.tasks.benchmark import Benchmark, nothing_gradable
from cosmo.tasks.samples import Sample, read_samples

BATCH_SAMPLES, BATCH_CHARS = 256, 4_000_000


def grade_file(
    samples: Positional[Path],
    out: Path,
    settings: OmitArgPrefixes[Tasks],
    k: Sequence[int] = (),
    workers: int | None = None,
) -> str:
    """Grade any model's samples.

    Args:
        samples: JSON Lines, JSON, CSV or Parquet, with `task_id` and `completion` or `solution`. Or the generations
            of bigcode-evaluation-harness, or the samples that lm-eval logs.
        out: Gets a line for each sample: its own fields, `passed`, `outcome`, `executed` and `error`.
        k: The k of pass@k. By default those of 1, 5, 10 and 100 that the samples allow.
        workers: Programs to run at once. By default one for each core.
    """
    require(workers is None or workers > 0, "workers must be at least 1")
    benchmark = Benchmark(settings)
    check_writable(out, keep=[samples, *benchmark.inputs])
    with rereadable(samples) as path, Grader(settings.engine, settings.python, workers) as grader:
        counts = Counter(sample.task.task_id for sample in read_samples(path, benchmark))  # checks it whole
        if not counts:
            raise CosmoError(f"{samples}: holds no samples.")
        chosen_k(k, min(counts.values()))
        left_out = benchmark.vet([benchmark.get(name) for name in counts], grader)
        if len(left_out) == len(counts):
            raise nothing_gradable(left_out)
        tally = Tally()
        progress = grader.keep_progress(out.with_name(f"{out.name}.progress"))  # where the same command resumes
        rows = _graded_rows(read_samples(path, benchmark), grader, left_out, tally)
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


def _graded_rows(
    samples: Iterable[Sample], grader: Grader, left_out: dict[str, str], tally: Tally
) -> Iterator[dict[str, object]]:
    for batch in _batches(samples):
        gradable = [sample for sample in batch if sample.task.task_id not in left_out]
        results = iter(grader.grade([sample.task for sample in gradable], [sample.text for sample in gradable]))
        for task, _, fields in batch:
            if task.task_id in left_out:
                yield fields | {"passed": None, "outcome": None, "executed": None, "error": left_out[task.task_id]}
                continue
            graded = next(results)
            verdict, cut_off = graded.verdict, fields.get("finish_reason") == "length"  # as servers say it
            tally.add(task.task_id, verdict.outcome, cut_off, decoding_of(fields))
            added = {"outcome": verdict.outcome, "executed": graded.code, "error": verdict.error}
            yield fields | {"passed": verdict.passed if verdict.scored else None} | added


def _batches(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    batch, size = [], 0
    for sample in samples:
        batch.append(sample)
        size += len(str(sample.fields))
        if len(batch) == BATCH_SAMPLES or size > BATCH_CHARS:
            yield batch
            batch, size = [], 0
    yield batch
