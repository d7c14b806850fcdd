"""What a scolding does to the tiny policy, beside a plain gradient step: `python -m benchmarks.scolding`."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
import tyro

from cosmo.errors import CosmoError
from cosmo.explore.assistant import night, writing
from cosmo.explore.assistant.answers import Answer
from cosmo.explore.assistant.core import Assistant
from cosmo.grading.jail import Reply
from cosmo.model import sampler
from cosmo.outcomes import Verdict
from cosmo.study.stats import margin
from cosmo.tasks.miniworld.generator import PipelineTask, make_tasks

Method = Literal["dream", "no-anchors", "plain-step"]
WANTED_FALL = 0.9
STEP_SIZES = [1e-4 * 2 ** (half / 2) for half in range(24)]
TASKS_PER_MISTAKE = 6  # enough, for a policy that fails about half
TASKS_PER_SOLVABLE = 20  # it can solve about a third of those
SAMPLES = 16  # that decide whether it can sometimes solve a task


class Unchecked(PipelineTask):
    """As a request on a user's own tables: any table passes, so only the scolding says that an answer is wrong."""

    def verdict(self, reply: Reply) -> Verdict:
        return Verdict("passed") if "rows" in reply else super().verdict(reply)


class Subject(Assistant):
    """An assistant that can be put back to its start, and can take a plain gradient step in place of a dream."""

    step_size: float | None = None

    def __init__(self, **settings: Any) -> None:
        super().__init__(max_new_tokens=64, **settings)
        [self.pupil] = self.pupils
        self.policy = self.pupil.policy
        self.pupil.memory.anchors = writing.anchors(self.policy, self.pupil.night.anchors)
        self.reset = self.pupil.snapshot(with_weights=True).restore

    def step(self, step_size: float) -> None:
        newest = self.pupil.memory.rated[-1]
        rows = [row for row in (newest, newest.partner) if row]
        logps = night.token_logps(self.policy.model, rows).sum(dim=1)
        optimizer = torch.optim.SGD(night.trainable(self.policy.model), step_size)
        (-logps @ torch.tensor([row.advantage for row in rows])).backward()
        optimizer.step()
        optimizer.zero_grad()

    def solvable(self, tasks: Sequence[PipelineTask]) -> Iterator[PipelineTask]:
        """Those for which one of the policy's samples is the reference."""
        for seed, task in enumerate(tasks):
            prompts = [self.policy.prompter.prompt(task)] * SAMPLES
            written = sampler.sample(self.policy.model, self.policy.tokenizer, prompts, 64, seed=seed)
            if task.reference in {self.policy.prompter.text(one.ids) for one in written}:
                yield task

    def mistakes(self, tasks: Iterable[PipelineTask], count: int) -> Iterator[Answer]:
        """Each is asked for only when the one before has been dealt with."""
        found = 0
        for task in tasks:
            answer = self.ask(task, repairs=0)
            if answer.outcome != "passed":
                yield answer
                found += 1
            if found == count:
                return
        raise CosmoError(f"These tasks gave only {found} of the {count} mistakes that are needed.")

    def teach(self, answer: Answer, corrected: bool) -> float:
        """Returns the share by which the scolded program's probability fell."""
        task = answer.question.task
        assert isinstance(task, PipelineTask)
        unchecked = self.ask(Unchecked(task.task_id, task.pipeline, task.tables, task.expected), repairs=0)
        self.scold(unchecked, task.reference if corrected else None)
        if self.step_size:
            self.step(self.step_size)
        else:
            self.dream()
        scolded = self.pupil.changes(self.pupil.memory.rated[-1:])[0]
        return 1 - scolded.now / scolded.before

    def failures(self, tasks: Sequence[PipelineTask]) -> dict[str, np.ndarray]:
        """100 for each task that fails. The seed is fixed, so that before and after are paired."""
        rates = {}
        for name, temperature in (("greedy", 0.0), ("sampled", 1.0)):
            attempts = self.policy.attempt(tasks, self.grader, seed=0, temperature=temperature)
            rates[name] = np.array([100.0 * (not attempt.verdict.passed) for attempt in attempts])
        return rates


def measure(
    split: Literal["test", "tune"] = "test",
    mistakes: int = 45,
    in_a_row: int = 20,
    sequences: int = 2,
    other_tasks: int = 300,
    methods: tuple[Method, ...] = ("dream",),
    corrections: tuple[bool, ...] = (False, True),
    max_level: int = 3,
) -> pd.DataFrame:
    """A row for each method, with and without a correction.

    Args:
        split: The Mini-World tasks to use. Try settings on `tune` alone.
        mistakes: Wrong first tries at tasks that the policy can sometimes solve. Each is scolded once, from the start.
        in_a_row: Scoldings in one sequence, each followed by its dream or step.
        sequences: How many such sequences, on tasks of their own.
        other_tasks: Tasks that are never asked for, whose failure rate is taken before and after each sequence.
        methods: A dream, a dream with no anchors, or the smallest plain gradient step that gives a fall of 90%.
        corrections: Whether the reference comes with the scolding.
    """
    block = TASKS_PER_MISTAKE * in_a_row
    tasks = make_tasks(split, other_tasks + max(TASKS_PER_SOLVABLE * mistakes, block * sequences), max_level)
    others, pool = tasks[:other_tasks], tasks[other_tasks:]
    blocks = [pool[number * block :][:block] for number in range(sequences)]
    rows = []
    with Subject(max_level=max_level) as subject:
        usual, before = subject.pupil.night, subject.failures(others)
        wrong = list(subject.mistakes(subject.solvable(pool), mistakes))
        tuning = make_tasks("tune", TASKS_PER_MISTAKE * mistakes, max_level) if "plain-step" in methods else []
        for method in methods:
            for corrected in corrections:
                subject.pupil.night = replace(usual, anchors_per_step=0) if method == "no-anchors" else usual
                subject.step_size = (
                    _least_step(subject, tuning, mistakes, corrected) if method == "plain-step" else None
                )
                row = {"method": method, "corrected": corrected, "step_size": subject.step_size}
                row |= one_scolding(subject, wrong, corrected)
                after = [after_many(subject, asked, in_a_row, corrected, others) for asked in blocks]
                rows.append(row | harm(before, after))
    return pd.DataFrame(rows)


def one_scolding(subject: Subject, wrong: list[Answer], corrected: bool) -> dict[str, float]:
    falls, seconds, next_answers = [], [], []
    for answer in wrong:
        subject.reset()
        began = time.process_time()
        falls.append(subject.teach(answer, corrected))
        seconds.append(time.process_time() - began)
        next_answers.append(subject.ask_again(answer))
    return {
        "median_fall": median(falls),
        "fell_enough": fmean(fall >= WANTED_FALL for fall in falls),
        "next_same": fmean(new.tries[0].program == old.program for old, new in zip(wrong, next_answers, strict=True)),
        "next_right": fmean(answer.tries[0].outcome == "passed" for answer in next_answers),
        "right_with_repairs": fmean(answer.outcome == "passed" for answer in next_answers),
        "seconds": median(seconds),
    }


def _least_step(subject: Subject, tasks: list[PipelineTask], count: int, corrected: bool) -> float:
    """The gentlest plain step that attains the wanted fall on tuning tasks, so that it does no needless harm."""
    subject.reset()
    tuning = list(subject.mistakes(tasks, count))

    def attains(step_size: float) -> bool:
        subject.step_size, falls = step_size, []
        for answer in tuning:
            subject.reset()
            falls.append(subject.teach(answer, corrected))
        return median(falls) >= WANTED_FALL

    return STEP_SIZES[bisect_left(STEP_SIZES[:-1], True, key=attains)]


def after_many(
    subject: Subject, tasks: list[PipelineTask], count: int, corrected: bool, others: list[PipelineTask]
) -> dict[str, np.ndarray]:
    subject.reset()
    for answer in subject.mistakes(tasks, count):
        subject.teach(answer, corrected)
    return subject.failures(others)


def harm(before: dict[str, np.ndarray], after: list[dict[str, np.ndarray]]) -> dict[str, float]:
    """The margin is half of a 95% interval over the other tasks. It leaves out the luck of the sequences."""
    figures: dict[str, float] = {}
    for name, start in before.items():
        rises = np.array([rates[name] - start for rates in after])  # [sequences, tasks]
        figures |= {
            f"{name}_before": start.mean(),
            f"{name}_rise": rises.mean(),
            f"{name}_margin": margin(rises.mean(axis=0)),
            f"{name}_worst_rise": rises.mean(axis=1).max(),
        }
    return figures


if __name__ == "__main__":
    torch.set_num_threads(1)  # so that the figures do not depend on the number of cores
    print(tyro.cli(measure).round(4).T.to_string(header=False))
