"""`cosmo compare`: two files of samples, paired by task."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from tabulate import tabulate
from tyro.conf import OmitArgPrefixes, Positional

from cosmo.errors import CosmoError
from cosmo.grading.gaps import UNSCORED
from cosmo.run.grade import grade_file, rereadable
from cosmo.run.intervals import difference_interval
from cosmo.run.metrics import UNKNOWN, Tally, chosen_k, decoding_of
from cosmo.run.settings import Tasks
from cosmo.store.files import check_writable, write_jsonl
from cosmo.store.records import read_records
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.samples import spellings

MOST_LISTED = 20
_OUTCOMES = {True: "passed", False: "wrong_answer", None: UNSCORED}  # other graders say only whether a sample passed


@dataclass
class Side(Tally):
    """One file's verdicts."""

    graded_here: bool = False

    def __str__(self) -> str:
        fewest, most = min(self.samples.values()), max(self.samples.values())
        each = fewest if fewest == most else f"{fewest} to {most}"
        parts = [
            f"{self.samples.total()} programs for {len(self.samples)} tasks ({each} for each)",
            self.decoding,
            "graded here" if self.graded_here else "with the file's own verdicts",
        ]
        if self.unscored:
            parts.append(f"{self.unscored} more have no verdict, and are left out")
        return "; ".join(parts)


def compare_files(
    first: Positional[Path],
    second: Positional[Path],
    settings: OmitArgPrefixes[Tasks],
    k: Sequence[int] = (),
    regrade: bool = False,
    out: Path | None = None,
) -> str:
    """Compare two files of samples, paired by task.

    Args:
        first: A: any file that `grade` reads or writes, or a run's folder. With no field `passed`, it is graded first.
        second: B: the same. The difference is B - A.
        k: The k of pass@k. By default those of 1, 5, 10 and 100 that both files allow.
        regrade: Grade both files here, whatever verdicts they hold.
        out: Gets a JSON line for each task that both have, with its counts.
    """
    first, second = (path / "samples.jsonl.gz" if path.is_dir() else path for path in (first, second))
    if out:
        check_writable(out, keep=[first, second, *(Benchmark(settings).inputs if settings.tasks else ())])
    a = _read(first, settings, regrade, known=Counter())
    b = _read(second, settings, regrade, known=a.samples)
    shared = [task_id for task_id in a.samples if task_id in b.samples]
    if not shared:
        raise CosmoError(
            f"The files have no graded task in common. {first} has ids such as {next(iter(a.samples))!r}, "
            f"and {second} such as {next(iter(b.samples))!r}."
        )
    fewest = min(side.samples[task_id] for side in (a, b) for task_id in shared)
    paragraphs = [
        f"A is {first}\n  {a}\nB is {second}\n  {b}",
        "\n".join(_cautions(a, b, shared)),
        _scores(a, b, shared, chosen_k(k, fewest)),
        _tasks_that_differ(a, b, shared),
    ]
    if out:
        counts = {"a_passed": a.passed, "a_samples": a.samples, "b_passed": b.passed, "b_samples": b.samples}
        write_jsonl(out, ({"task_id": task} | {name: own[task] for name, own in counts.items()} for task in shared))
    return "\n\n".join(filter(None, paragraphs))


def _read(path: Path, settings: Tasks, regrade: bool, known: Counter[str]) -> Side:
    """`known` has the other file's task ids, whose spelling this one takes."""
    with rereadable(path) as readable, tempfile.TemporaryDirectory() as work:
        side = Side(graded_here=regrade or not any("passed" in record.fields for record in read_records(readable)))
        graded = readable
        if side.graded_here:
            graded = Path(work, "graded.jsonl")
            grade_file(readable, graded, settings)
        for record in read_records(graded):
            task_id = next((name for name in spellings(record.task_id) if name in known), record.task_id)
            if "passed" not in record.fields:
                raise record.error("it has no field 'passed', though others do. Add --regrade to grade them all here.")
            side.add(task_id, _OUTCOMES[record.flag("passed")], decoding=decoding_of(record.fields))
    if not side.samples:
        raise CosmoError(f"{path}: its field 'passed' is empty throughout. Add --regrade to grade it here.")
    return side


def _cautions(a: Side, b: Side, shared: list[str]) -> list[str]:
    lines = []
    for name, side, other in (("A", a, b), ("B", b, a)):
        alone = [task_id for task_id in side.samples if task_id not in other.samples]
        if alone:
            lines.append(f"Left out, since only {name} has them: {len(alone)} tasks, such as {', '.join(alone[:3])}.")
    unequal = sum(a.samples[task_id] != b.samples[task_id] for task_id in shared)
    if unequal:
        lines.append(
            f"The files have unequal numbers of programs for {unequal} tasks. Every program is used, and every task "
            "weighs the same."
        )
    if UNKNOWN not in a.decodings | b.decodings and a.decodings != b.decodings:
        lines.append("Warning: the files were not decoded alike, and that alone can make a difference.")
    if a.graded_here != b.graded_here:
        lines.append("Only one file was graded here. If another grader made the other's verdicts, add --regrade.")
    return lines


def _scores(a: Side, b: Side, shared: list[str], k: Sequence[int]) -> str:
    rows = []
    for tries in k:
        first, second = a.scores(tries), b.scores(tries)
        means = [f"{fmean(scores[task_id] for task_id in shared):.4f}" for scores in (first, second)]
        differences = {task_id: second[task_id] - first[task_id] for task_id in shared}
        low, high = difference_interval(differences)
        finding = "B is better" if low > 0 else "A is better" if high < 0 else "no clear difference"
        difference = f"{fmean(differences.values()):+.4f}"
        rows.append([f"pass@{tries}", *means, difference, f"{low:+.4f} to {high:+.4f}", finding])
    table = tabulate(rows, ["", "A", "B", "B - A", "95% interval", ""], "plain", disable_numparse=True)
    return f"On the {len(shared)} tasks that both have, paired by task:\n{table}"


def _tasks_that_differ(a: Side, b: Side, shared: list[str]) -> str:
    # Whole numbers are divided, so that equal shares such as 1 of 3 and 2 of 6 give a gap of exactly 0.
    gaps = {name: b.passed[name] / b.samples[name] - a.passed[name] / a.samples[name] for name in shared}
    differing = sorted((name for name in shared if gaps[name]), key=lambda name: -abs(gaps[name]))
    if not differing:
        return "No task differs."
    ahead = sum(gaps[name] > 0 for name in differing)
    rows = [
        [name, *(f"{side.passed[name]} of {side.samples[name]}" for side in (a, b))] for name in differing[:MOST_LISTED]
    ]
    lines = [
        f"{len(differing)} tasks differ: B passes more often on {ahead}, and A on {len(differing) - ahead}.",
        tabulate(rows, ["task", "A passed", "B passed"], "plain", disable_numparse=True),
    ]
    if len(differing) > MOST_LISTED:
        lines.append(f"These are the {MOST_LISTED} largest gaps. --out FILE lists every task.")
    return "\n".join(lines)
