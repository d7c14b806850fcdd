"""Grading, against stock human-eval and local PySpark. Verdicts are not remembered, and start-up is not timed."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.common import Detail, Race, humaneval, must
from benchmarks.peers import ask
from cosmo.grading.grader import Grader
from cosmo.run.settings import Evaluation
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.miniworld.generator import make_tasks

MODEL_TASKS, MODEL_SAMPLES, ROUNDS = 41, 4, 3
PIPELINES, WARM_UP = 160, 60


def stock_human_eval(tasks: Sequence[CodeTask], completions: Sequence[str]) -> dict[str, Any]:
    """Its verdicts, as `passed`, and its time, as `elapsed`."""
    problems = [
        {"task_id": t.task_id, "prompt": t.preamble + t.stub, "test": t.test, "entry_point": t.entry_point}
        for t in tasks
    ]
    return _ask("stock-human-eval", {"samples": list(zip(problems, completions, strict=True))})


def _ask(peer: str, job: dict[str, Any]) -> dict[str, Any]:
    reply = ask(peer, job)
    must("elapsed" in reply, f"{peer} failed ({reply.get('error')})")
    return reply


def _timed(grader: Grader, tasks: Sequence[Any], texts: Sequence[str]) -> tuple[float, list[Any]]:
    started = time.perf_counter()
    graded = grader.grade(tasks, texts)
    return time.perf_counter() - started, [one.verdict for one in graded]


def measure_python() -> Iterator[Race | Detail]:
    from cosmo.run.starts import load_policy

    with Grader(workers=2, remember=False) as grader:
        tasks = humaneval(grader)
        asked = [task for task in tasks[:MODEL_TASKS] for _ in range(MODEL_SAMPLES)]
        written = load_policy(Evaluation(), grader).attempt(asked, grader, seed=0)
        tasks, texts = tasks + asked, [task.reference for task in tasks] + [attempt.completion for attempt in written]
        race, verdicts, agreed = _race("grade", grader, tasks, texts)
        yield race
        # A program that never ends costs each side its whole limit, which says nothing of either's speed.
        ending = [i for i, verdict in enumerate(verdicts) if verdict.outcome != "timeout"]
        yield _race("grade-ending", grader, [tasks[i] for i in ending], [texts[i] for i in ending])[0]
    yield Detail("grade: programs", len(texts), "count")
    yield Detail("grade: same verdict", agreed, "count")
    yield Detail("grade: programs that time out", len(texts) - len(ending), "count")


def _race(name: str, grader: Grader, tasks: Sequence[CodeTask], texts: Sequence[str]) -> tuple[Race, list[Any], int]:
    """The two sides take turns. Also gives our verdicts, and on how many of them the sides agree."""
    ours = peer = 0.0
    for _ in range(ROUNDS):
        seconds, verdicts = _timed(grader, tasks, texts)
        stock = stock_human_eval(tasks, texts)
        ours += seconds
        peer += stock["elapsed"]
    agreed = sum(verdict.passed == passed for verdict, passed in zip(verdicts, stock["passed"], strict=True))
    must(agreed > 0.97 * len(texts), f"they agree on only {agreed} of {len(texts)} verdicts")
    programs = ROUNDS * len(texts)
    return Race(name, programs / ours, programs / peer, "programs/s"), verdicts, agreed


def measure_pipelines() -> Iterator[Race | Detail]:
    """Half are references and half near misses."""
    pairs = {
        task.mutants[-1] if i % 2 else task.reference: task for i, task in enumerate(make_tasks("train", 2 * PIPELINES))
    }
    texts = list(pairs)[: WARM_UP + PIPELINES]
    tasks = [pairs[text] for text in texts]
    jobs = [task.job(text) for task, text in zip(tasks, texts, strict=True)]
    with Grader(workers=2, remember=False) as grader:
        grader.grade(tasks[:WARM_UP], texts[:WARM_UP])
        seconds, verdicts = _timed(grader, tasks[WARM_UP:], texts[WARM_UP:])
    for name, tuned in (("miniworld", False), ("miniworld-tuned", True)):
        reply = _ask("stock-pyspark", {"tuned": tuned, "warm_up": jobs[:WARM_UP], "programs": jobs[WARM_UP:]})
        theirs = [task.verdict(answer) for task, answer in zip(tasks[WARM_UP:], reply["replies"], strict=True)]
        differing = [b for a, b in zip(verdicts, theirs, strict=True) if a.passed != b.passed]
        must(not differing, f"PySpark's verdicts differ: {differing[:1]}")
        yield Race(name, PIPELINES / seconds, PIPELINES / reply["elapsed"], "distinct programs/s")
