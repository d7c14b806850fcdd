"""`cosmo evaluate`: one policy on one benchmark."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from cosmo.grading.grader import Grader
from cosmo.run.grade import Score, list_left_out, note_on_limits, usual_k
from cosmo.run.measures import repeat, tally
from cosmo.run.metrics import pass_at_k
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy, load_trained
from cosmo.store.files import check_writable, write_jsonl
from cosmo.tasks.benchmark import Benchmark, place
from cosmo.tasks.finishing import NOT_THE_BENCHMARKS


def evaluate(
    settings: Evaluation, out: Path, k: Sequence[int] = (), greedy: bool = True, weights: Path | None = None
) -> str:
    """The file holds the sampled programs or, if there are none, the greedy ones."""
    check_writable(out, keep=[settings.tasks])
    for wanted in k:
        pass_at_k(settings.samples or 1, 0, wanted)
    benchmark = Benchmark(settings)
    check_writable(out, keep=benchmark.inputs)
    with Grader(settings.engine, settings.python, allow_list=settings.policy_kind.plain_programs) as grader:
        selection = benchmark.select(settings, grader)
        tasks = selection.tasks
        policy = load_trained(settings, weights) if weights else load_policy(settings, grader)
        policy.check_fits(tasks)
        greedy = greedy or not settings.samples
        with tqdm(desc="generating", total=len(tasks) * (int(greedy) + settings.samples)) as bar:
            best = policy.attempt(tasks if greedy else [], grader, settings.seed, temperature=0, on_batch=bar.update)
            sampled = policy.attempt(repeat(tasks, settings.samples), grader, settings.seed, on_batch=bar.update)
    write_jsonl(out, (attempt.row() for attempt in sampled or best))
    passed = sum(attempt.verdict.passed for attempt in best)
    lines = [f"greedy pass@1: {passed / len(tasks):.4f} ({passed} of {len(tasks)} tasks)"] if greedy else []
    if sampled:
        score = Score(
            tally(sampled),
            k or usual_k(settings.samples),
            selection.left_out,
            None if settings.finish else benchmark.size,
        )
        lines.append(f"At temperature 1: {score}")
    else:
        lines += [tally(best).breakdown(), list_left_out(selection.left_out), tally(best).warning()]
        lines.append(tally(best).limit_warning())
    if settings.finish:
        lines.append(NOT_THE_BENCHMARKS.format(place(benchmark.name, "", "", "finish")))
    else:
        lines.append(note_on_limits(settings))
    return "\n".join(filter(None, lines))
