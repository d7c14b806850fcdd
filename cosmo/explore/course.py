"""What the lessons share: the tiny policy with its tasks and its grader, and curves that update as it trains."""

import io
import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from IPython.display import Image, display
from matplotlib.figure import Figure
from transformers import PrinterCallback, TrainerCallback

from cosmo.arms import PARENT
from cosmo.grading.grader import Grader
from cosmo.host.hub import no_telemetry
from cosmo.run import evaluate
from cosmo.run.policy import Policy
from cosmo.run.reward import Reward
from cosmo.run.settings import Run
from cosmo.run.starts import load_policy
from cosmo.run.train import trainer_config, training_prompts
from cosmo.study.figures.style import look, percent, tidy
from cosmo.tasks.miniworld.generator import make_tasks
from cosmo.trainer import CosmoTrainer

_SIZES: dict[str, Any] = {"prompts_per_step": 8, "micro_batch": 32, "max_new_tokens": 64}


class Classroom:
    """Lessons are scored on the tuning tasks, so that trying things out cannot touch the study's held-out ones."""

    def __init__(self, start: Any = "undertrained", max_level: int = 3, task_count: int = 100) -> None:
        no_telemetry()
        torch.set_num_threads(1)  # the tiny policy gains nothing from more
        self.run = Run(benchmark="miniworld", start=start, max_level=max_level, **_SIZES)
        self.grader = Grader(allow_list=True)
        self.tasks = make_tasks("tune", task_count, max_level)
        self.policy = load_policy(self.run, self.grader)

    def hallucination_rate(self, policy: Policy) -> float:
        attempts = policy.attempt(evaluate.repeat(self.tasks, 2), self.grader, seed=0)
        return evaluate.summarise(attempts)["hallucination_rate"]

    def train(self, arm: str, steps: int, curves: "LiveCurves | None" = None, **settings: Any) -> CosmoTrainer:
        """Trains a new copy of the start. `settings` are fields of `Run`, such as `seed` and `learning_rate`."""
        run = replace(self.run, arm=arm, steps=steps, **settings)
        policy, count = load_policy(run, self.grader), steps * run.prompts_per_step
        tasks = make_tasks("train", min(count, 500), run.max_level)
        reward, prompts = Reward(tasks, self.grader, policy.prompter), training_prompts(policy, tasks, [], count, run)
        with tempfile.TemporaryDirectory() as work:
            config = trainer_config(run, Path(work), policy)
            config.save_strategy = "no"
            trainer = CosmoTrainer(policy.model, reward, config, prompts, processing_class=policy.tokenizer)
            trainer.remove_callback(PrinterCallback)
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

    def add(self, arm: str, seed: int, executions: int, rate: float) -> None:
        curve = self.rates.setdefault((arm, seed), {})
        if not executions:
            curve.clear()
        curve[executions] = rate
        figure, picture = Figure(figsize=(7, 3.4), layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        dashes = cycle(("--", ":", "-."))  # ablations share their parent's colour
        for (name, number), rates in self.rates.items():
            line = next(dashes) if name in PARENT else "-"
            axes.plot(list(rates), list(rates.values()), line, label=f"{name}, seed {number}", **look(name))
        axes.set(xlabel="programs graded in training", ylabel="hallucination rate", ylim=(0, 1.03))
        figure.legend(loc="outside right center", frameon=False, handlelength=4)
        percent(axes.yaxis)
        tidy(axes)
        figure.savefig(picture, format="png", dpi=100)
        if self._shown:
            self._shown.update(Image(picture.getvalue()))
        else:
            self._shown = display(Image(picture.getvalue()), display_id=True)


class _Watcher(TrainerCallback):
    def __init__(self, room: Classroom, policy: Policy, curves: LiveCurves, run: Run) -> None:
        self.room, self.policy, self.curves, self.run = room, policy, curves, run
        self.due = {round(run.steps * point / curves.points) for point in range(curves.points + 1)}

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if (step := state.global_step) in self.due:
            rate = self.room.hallucination_rate(self.policy)
            self.curves.add(self.run.arm, self.run.seed, step * self.run.rows, rate)

    on_train_begin = on_step_end
