"""`cosmo evaluate`: one policy on one benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tyro.conf import OmitArgPrefixes

from cosmo.errors import require
from cosmo.grading.grader import Grader
from cosmo.run.metrics import chosen_k, decoding_of, list_left_out
from cosmo.run.settings import Evaluation
from cosmo.run.weights import note_on_seen_tasks
from cosmo.store.files import check_writable, write_jsonl
from cosmo.tasks.benchmark import Benchmark, place
from cosmo.tasks.finishing import NOT_THE_BENCHMARKS


def evaluate(
    settings: OmitArgPrefixes[Evaluation],
    out: Path = Path("results/samples.jsonl"),
    k: Sequence[int] = (),
    greedy: bool = True,
    temperature: float = 1.0,
    top_p: float = 1.0,
) -> str:
    """Sample one model on one benchmark, and grade it.

    Args:
        out: Gets the graded samples; with `--samples 0`, the greedy programs.
        k: The k of pass@k. By default those of 1, 5, 10 and 100 that the samples allow.
        greedy: Also measure greedy pass@1.
        temperature: Of the sampled programs. At 0 there are only the greedy ones.
        top_p: Sample each token from the likeliest ones that together have this probability.
    """
    require(
        temperature == 0 or 0.001 <= temperature <= 100, f"temperature must be 0 or 0.001 to 100, not {temperature}"
    )
    require(0 < top_p <= 1, f"top_p must be above 0 and at most 1, not {top_p}")
    # At temperature 0, every sample would be the greedy program.
    settings = replace(settings, samples=settings.samples if temperature else 0)
    require(
        settings.samples or (temperature in (0, 1) and top_p == 1),
        "With no samples, or at temperature 0, there is only the greedy program: temperature and top_p cannot act.",
    )
    k = chosen_k(k, settings.samples or 1)
    benchmark = Benchmark(settings)
    check_writable(out, keep=benchmark.inputs)
    from cosmo.run.measures import repeat, tally  # these import PyTorch, which bad input need not wait for
    from cosmo.run.starts import load_policy
    from cosmo.run.status import Status

    with Grader(settings.engine, settings.python, allow_list=settings.policy_kind.plain_programs) as grader:
        selection = benchmark.select(settings, grader)
        tasks = selection.tasks
        policy = load_policy(settings, grader)
        policy.check_fits(tasks)
        to_sample, greedily = repeat(tasks, settings.samples), tasks if greedy or not settings.samples else []
        asked = [*to_sample, *greedily]
        with Status(shown=True).writing("Writing programs", policy, len(asked)):
            attempts = policy.attempt(asked, grader, settings.seed, temperature, top_p=top_p, greedy=len(greedily))
    sampled, best = attempts[: len(to_sample)], attempts[len(to_sample) :]
    write_jsonl(out, (attempt.row() for attempt in sampled or best))
    lines, greedy_counts, counts = [], tally(best), tally(sampled)
    if greedy_counts.samples:
        passed = f"{greedy_counts.passed.total()} of {len(greedy_counts.samples)} tasks"
        lines.append(f"greedy pass@1: {greedy_counts.pass_at(1):.4f} ({passed}), {greedy_counts.interval(1)}")
    counts.decodings = {decoding_of({"temperature": temperature, "top_p": top_p})}
    lines.append(
        counts.report(k, None if settings.finish else benchmark.size) if sampled else greedy_counts.breakdown()
    )
    lines.append(list_left_out(selection.left_out))
    lines.append(note_on_seen_tasks(settings.weights, [task.task_id for task in tasks]))
    if settings.finish:
        lines.append(NOT_THE_BENCHMARKS.format(place(benchmark.name, "", "", "finish")))
    return "\n".join(filter(None, lines))
