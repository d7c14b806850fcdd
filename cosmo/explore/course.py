"""What the lessons share: the tiny policy with its tasks and its grader, and curves that update as it trains."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from IPython.display import Image, display
from matplotlib.figure import Figure
from transformers import TrainerCallback

from cosmo.arms import PARENT, ArmLike
from cosmo.explore import markup
from cosmo.explore.ready_made import load_start
from cosmo.grading.grader import Grader
from cosmo.host.machine import cores
from cosmo.run import measures
from cosmo.run.policy import Policy
from cosmo.run.reward import Reward
from cosmo.run.settings import Run
from cosmo.run.setup import make_trainer, training_prompts
from cosmo.study.figures.style import look, percent, tidy
from cosmo.tasks.benchmark import AnyTask, Benchmark
from cosmo.trainer import CosmoTrainer

_SIZES: dict[str, Any] = {"prompts_per_step": 8, "micro_batch": 32, "max_new_tokens": 64}


class Classroom:
    """Lessons are scored on the tuning tasks, so that trying things out cannot touch the study's held-out ones."""

    def __init__(self, start: Any = "undertrained", max_level: int = 3, task_count: int = 100) -> None:
        self.run = Run(
            benchmark="miniworld", start=start, split="tune", max_level=max_level, task_count=task_count, **_SIZES
        )
        torch.set_num_threads(self.run.policy_kind.threads or cores())
        self.grader = Grader(allow_list=True)
        self.world = Benchmark(self.run)
        self.selection = self.world.select(self.run, self.grader)
        self.tasks = self.selection.tasks
        self.policy = load_start(self.run, self.grader)

    def hallucination_rate(self, policy: Policy, tasks: Sequence[AnyTask] | None = None, samples: int = 2) -> float:
        """The share of programs that fail, by default on the room's own tasks, which it never trains on."""
        return 1 - measures.pass_rate(
            policy.attempt(measures.repeat(tasks or self.tasks, samples), self.grader, seed=0)
        )

    def practised(self, pool: int) -> Sequence[AnyTask]:
        """The tasks that `train(..., pool=pool)` comes back to."""
        return self.world.training(self.run, self.selection, pool)

    def policy_of(self, trainer: CosmoTrainer) -> Policy:
        return Policy(trainer.model, self.policy.tokenizer, self.run)

    def train(self, arm: ArmLike, steps: int, curves: "LiveCurves | None" = None, **settings: Any) -> CosmoTrainer:
        """Trains a new copy of the start. `settings` are fields of `Run`, such as `seed` and `learning_rate`."""
        run = replace(self.run, arm=arm, steps=steps, **settings)
        policy, count = load_start(run, self.grader, trainable=True), steps * run.prompts_per_step
        tasks = self.world.training(run, self.selection, min(count, 500))
        reward, prompts = Reward(tasks, self.grader, policy.prompter), training_prompts(policy, tasks, [], count, run)
        with tempfile.TemporaryDirectory() as work, redirect_stderr(sys.stdout):  # stderr would be painted red
            trainer = make_trainer(run, policy, reward, prompts, Path(work))
            trainer.args.save_strategy = "no"
            if curves:
                trainer.add_callback(_Watcher(self, policy, curves, run))
            trainer.train()
        return trainer

    def episodes(self, trainer: CosmoTrainer) -> pd.DataFrame:
        """Those of the trainer's latest wake step."""
        tags = ("td", "valence", "arousal")
        return pd.DataFrame(
            episode.extra | {name: getattr(episode, name) for name in tags} | {"fate": trainer.buffer.fate(episode)}
            for episode in trainer.new_episodes
        )


class LiveCurves:
    """One picture, redrawn in place whenever a run that was given it adds a point."""

    def __init__(self, points: int = 6) -> None:
        self.points = points  # for each run, after its start
        self.rates: dict[tuple[str, int], dict[int, float]] = {}  # by arm and seed, then by programs graded
        self._shown: Any = None

    def ends(self, arm: str, seed: int = 0) -> tuple[float, float]:
        """A curve's first and last rates."""
        rates = list(self.rates[arm, seed].values())
        return rates[0], rates[-1]

    def add(self, arm: str, seed: int, executions: int, rate: float) -> None:
        curve = self.rates.setdefault((arm, seed), {})
        if not executions:
            curve.clear()
        curve[executions] = rate
        figure = Figure(figsize=(7, 3.2), layout="constrained")
        axes = figure.subplots()
        dashes = cycle(("--", ":", "-."))  # ablations share their parent's colour
        several_seeds = len({number for _, number in self.rates}) > 1
        for (name, number), rates in self.rates.items():
            line = next(dashes) if name in PARENT else "-"
            axes.plot(
                list(rates),
                list(rates.values()),
                line,
                label=f"{name}, seed {number}" if several_seeds else name,
                **look(name),
            )
        axes.set(xlabel="programs graded in training", ylabel="hallucination rate\n(programs that fail)")
        figure.legend(loc="outside right center", frameon=False, handlelength=4)
        percent(axes.yaxis)
        tidy(axes)
        picture = Image(markup.png(figure))
        if self._shown:
            self._shown.update(picture)
        else:
            self._shown = display(picture, display_id=True)


class _Watcher(TrainerCallback):
    def __init__(self, room: Classroom, policy: Policy, curves: LiveCurves, run: Run) -> None:
        self.room, self.policy, self.curves, self.run = room, policy, curves, run
        self.due = {round(run.steps * point / curves.points) for point in range(curves.points + 1)}

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        step = state.global_step
        if step in self.due:
            rate = self.room.hallucination_rate(self.policy)
            self.curves.add(self.run.arm_name, self.run.seed, step * self.run.rows, rate)

    on_train_begin = on_step_end
