"""What the lessons that train share: the tiny policy with its tasks and its grader, and a plot that follows it."""

import io
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from IPython.display import DisplayHandle, Image, display
from matplotlib.figure import Figure
from transformers import TrainerCallback, TrainerState

from cosmo.arms import PARENT, ArmLike
from cosmo.explore import lesson
from cosmo.grading.grader import Grader
from cosmo.host.machine import cores
from cosmo.model.anatomy import Model
from cosmo.run.policy import Policy
from cosmo.run.reward import Reward
from cosmo.run.settings import Run
from cosmo.run.setup import make_trainer, training_prompts
from cosmo.run.starts import load_policy
from cosmo.study.page import as_png
from cosmo.study.plots import look
from cosmo.tasks.miniworld.generator import PipelineTask, make_tasks
from cosmo.trainer import CosmoTrainer

MOST_TASKS = 500  # to train on
POINTS = 6  # of a curve, after its start
SAMPLES = 2  # programs for each task, at each of those


class Classroom:
    """Lessons are scored on the tuning tasks, so that trying things out cannot touch the study's held-out ones.

    `settings`, here and in `train`, are fields of `Run`, such as `start`, `seed` and `learning_rate`.
    """

    def __init__(self, task_count: int = 100, **settings: Any) -> None:
        self.run = Run(benchmark="miniworld", prompts_per_step=8, micro_batch=32, max_new_tokens=64, **settings)
        torch.set_num_threads(self.run.policy_kind.threads or cores())
        self.grader = Grader(allow_list=True)
        self.tasks = make_tasks("tune", task_count, self.run.max_level)
        self.policy = load_policy(self.run, self.grader)

    def failures(self, model: Model, tasks: Sequence[PipelineTask]) -> int:
        """How many programs fail, when the model writes one for each of these tasks."""
        attempts = Policy(model, self.policy.tokenizer, self.run).attempt(tasks, self.grader, seed=0)
        return sum(not attempt.verdict.passed for attempt in attempts)

    def train(
        self,
        arm: ArmLike,
        steps: int,
        curves: "LiveCurves | None" = None,
        tasks: Sequence[PipelineTask] = (),
        **settings: Any,
    ) -> CosmoTrainer:
        """Trains a new copy of the start, by default on tasks that seldom come twice."""
        run = replace(self.run, arm=arm, steps=steps, **settings)
        policy, count = load_policy(run, self.grader, trainable=True), steps * run.prompts_per_step
        tasks = tasks or make_tasks("train", min(count, MOST_TASKS), run.max_level)
        reward = Reward(tasks, self.grader, policy.prompter, function=run.reward)
        prompts = training_prompts(policy, tasks, [], count, run)
        # The warnings are for someone who sets up a run. Where a lesson wrecks a model, their advice would be wrong.
        with tempfile.TemporaryDirectory() as work, redirect_stderr(io.StringIO()):
            trainer = make_trainer(run, policy, reward, prompts, Path(work))
            trainer.args.save_strategy = "no"
            if curves:
                curves.programs = SAMPLES * len(self.tasks)
                trainer.add_callback(_Watcher(curves, run, partial(self.failures, policy.model, SAMPLES * self.tasks)))
            trainer.train()
        return trainer


class LiveCurves:
    """One picture, redrawn in place whenever a run that was given it adds a point."""

    def __init__(self) -> None:
        self.failures: dict[str, dict[int, int]] = {}  # by arm, then by step
        self.programs = 0  # that are tried for each point
        self._shown: DisplayHandle | None = None

    def draw(self) -> None:
        figure = Figure()
        axes = figure.subplots()
        dashes = cycle(("--", ":", "-."))  # ablations share their parent's colour
        for arm, curve in self.failures.items():
            rates = [count / self.programs for count in curve.values()]
            axes.plot(list(curve), rates, next(dashes) if arm in PARENT else "-", label=arm, **look(arm))
        axes.locator_params(axis="x", integer=True)
        lesson.label(axes, "steps of training", "programs that fail", percent="y")
        picture = Image(as_png(figure))
        if self._shown:
            self._shown.update(picture)
        else:
            self._shown = display(picture, display_id=True)


class _Watcher(TrainerCallback):
    def __init__(self, curves: LiveCurves, run: Run, count_failures: Callable[[], int]) -> None:
        self.curves, self.count_failures = curves, count_failures
        self.curve = curves.failures[run.arm_name] = {}
        self.due = {round(run.steps * point / POINTS) for point in range(POINTS + 1)}

    def on_step_end(self, args: object, state: TrainerState, control: object, **kwargs: object) -> None:
        if state.global_step in self.due:
            self.curve[state.global_step] = self.count_failures()
            self.curves.draw()

    on_train_begin = on_step_end
