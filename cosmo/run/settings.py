"""The settings of grading, evaluating and training. Each field is a command-line flag and a key in a profile."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from cosmo.arms import ArmLike, Learner, Replay, find_arm
from cosmo.errors import require
from cosmo.host.ranges import MOST, Count, Positive, Share, check_ranges
from cosmo.model.placement import place
from cosmo.model.settings import Compute
from cosmo.run import grpo_options
from cosmo.run import weights as saved
from cosmo.run.own import OwnLike, own_reward, own_tagger
from cosmo.tasks.benchmark import Benchmark, find_kind, kind_of
from cosmo.tasks.policies import PolicyKind
from cosmo.tasks.settings import Posing, Source, Splitting

Rate = Annotated[float, Gt(0), Le(100)]
Schedule = Literal[
    "constant", "linear", "cosine", "cosine_with_restarts", "cosine_with_min_lr", "polynomial", "inverse_sqrt"
]


@dataclass(kw_only=True)
class Tasks(Source):
    def __post_init__(self) -> None:
        check_ranges(self, type(self))
        self.tasks = Path(self.tasks).expanduser() if self.tasks else None  # a script may give it as text
        kind_of(self)
        leaderboard = find_kind(self.benchmark).leaderboard
        require(leaderboard or not self.leaderboard_limits, f"{self.benchmark} has no leaderboard_limits")

    @property
    def kind(self) -> type[Benchmark]:
        return kind_of(self)


@dataclass(kw_only=True)
class Evaluation(Compute, Posing, Tasks):
    samples: Count = 2
    """Programs sampled for each scored task, at temperature 1 unless `evaluate` is given another."""
    own_start: bool = False
    """Mini-World: warm a start up here, for this seed alone. By default all seeds share one, which may be shipped."""
    weights: Path | None = None
    """Saved weights to begin with: an adapter's folder, a finished run's folder, or its `model` folder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and saved.holds_trained_weights(Path(self.model).expanduser(), bool(self._tiny_starts)):
            require(not self.weights, f"{self.model} holds saved weights too. Give it as --weights, with no --model.")
            self.weights, self.model = Path(self.model), None
        if self.weights:
            self.weights = saved.find_weights(self.weights)
            self._fit_to(self.weights)
        starts = self.kind.starts
        self.start = self.start or ("pretrained" if self.model else next(iter(starts)))  # type: ignore[arg-type]
        require(
            self.start in starts and (self.policy_kind.default_model or not self.model),
            f"the {self.start} start is Mini-World's tiny policy: it takes no other benchmark or model",
        )
        self.model = self.model or self.policy_kind.default_model
        self.max_new_tokens = self.max_new_tokens or self.kind.new_tokens(self)
        leaderboard = find_kind(self.benchmark).leaderboard
        if leaderboard and self.leaderboard_limits:
            self.max_new_tokens = max(self.max_new_tokens, leaderboard.new_tokens)

    def _fit_to(self, weights: Path) -> None:
        """Saved weights bring their model and their adapter's shape or, for the tiny policy, their start."""
        if (weights / saved.ADAPTER).is_file():
            self.model = self.model or saved.base_model(weights)
            vars(self).update(saved.adapter_shape(weights))
            return
        made_by, tiny_starts = saved.run_that_made(weights), self._tiny_starts
        require(
            tiny_starts and not self.model and self.start in (None, *tiny_starts),
            f"{weights} holds a whole model, and no adapter. For the tiny policy, give --benchmark miniworld and no "
            "--model. Give a pretrained model as --model, with no --weights.",
        )
        if made_by and not self.start:
            self.start = made_by.settings.start  # type: ignore[assignment]

    @property
    def _tiny_starts(self) -> list[str]:
        return [name for name, kind in self.kind.starts.items() if not kind.default_model]

    @property
    def policy_kind(self) -> PolicyKind:
        return self.kind.starts[str(self.start)]

    @property
    def compute(self) -> Compute:
        """With what `auto` means on this machine."""
        chosen = Compute(**{field.name: getattr(self, field.name) for field in fields(Compute)})
        chosen.adapter = "lora"  # the only kind that is trained, whatever was asked for
        if not self.policy_kind.uses_gpu and chosen.device == "auto":
            chosen.device = "cpu"
        if not self.model:
            chosen.dtype = "float32"  # it trains whole, and bfloat16 would round its updates away
        if chosen.device == "auto" or chosen.dtype not in ("float32", "bfloat16"):
            chosen.device, chosen.dtype = place(chosen)  # type: ignore[assignment]
        return chosen


@dataclass(kw_only=True)
class Run(Evaluation, Splitting):
    arm: ArmLike = "cosmocore"
    """An arm or an ablation (docs/method.md), `untrained`, or your own as module:name."""
    steps: Positive = 20
    """Wake steps."""
    prompts_per_step: Positive = 4
    """For each process."""
    group_size: Annotated[int, Ge(2), Le(4096)] = 4
    """Programs sampled for each prompt."""
    micro_batch: Positive = 4
    """Rows in one backward pass. Fewer take less memory, and give the same gradient."""
    activation_checkpointing: bool = False
    """Compute each layer again in the backward pass. It takes less memory and more time, for the same gradient."""
    learning_rate: Rate = 1e-4
    """For wake and night steps alike."""
    schedule: Schedule = "constant"
    """`linear` takes the learning rate down to zero over the run. The others are those of transformers."""
    warmup_share: Share = 0.0
    """The share of the steps over which the learning rate first rises from zero."""
    whiten: bool = False
    """Keep an adapter's updates off the directions that all programs share, so that new tasks suffer less."""
    ratings: Path | None = None
    """A file of your ratings of programs. One rated down becomes less likely, and one rated up more."""
    repair_share: Share = 0.2
    """The share of training prompts that show a failing program of the starting policy, with its error."""
    repair_from: Literal["start", "latest"] = "start"
    """With `latest`, those prompts show the failures of the step before, as far as it had enough."""
    eval_every: Positive = 10
    """Wake steps between points of the learning curve."""
    save_every: Positive = 10
    """Wake steps between checkpoints."""
    repairs: Count = 8
    """Failing programs of the starting policy that the trained one tries to fix."""
    score_practised: bool = False
    """Score the training tasks too. With `finish` or `pool` they always are; Mini-World has them only with `pool`."""
    score_whole: bool = False
    """With `finish`: also write the held-out problems whole, greedily, before and after. It shows any harm done."""
    reward: OwnLike = "passed"
    """`passed` is 1 or 0, and `partial` the share of tests that pass. Or your own function, as module:name."""
    tagger: OwnLike = "mlp"
    """Or your own, as module:name: a function from an episode to its valence and arousal, or a `Tagger` subclass."""
    learner: Learner = "group"
    """What a reward is measured against: its group's mean, or with `value` a running estimate for its task."""
    grpo: grpo_options.Options = field(default_factory=dict)
    """Options of TRL's `GRPOConfig`, such as `beta=0.04 temperature=0.8`. They hold for training, not for scoring."""
    replay: Replay = field(default_factory=Replay)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.arm != "untrained":
            find_arm(self.arm)
        if self.reward not in ("passed", "partial"):
            self.reward = own_reward(self.reward)
        if self.tagger != "mlp":
            self.tagger = own_tagger(self.tagger)
        if self.grpo:
            self._check_options()
        if self.hold_out is not None or self.hold_out_ids:
            generated = f"{self.kind.title} makes new tasks to score on: leave out hold_out and hold_out_ids"
            require(self.kind.has_folds, generated)
            require(self.hold_out is None or not self.hold_out_ids, "give hold_out or hold_out_ids, not both")
            require(not self.fold or 0 < (self.hold_out or 0) <= 0.5, "fold 1 needs a hold_out above 0 and at most 0.5")
        require(self.finish or not self.score_whole, "score_whole is for runs with `finish`")
        require(self.samples, "samples must be at least 1, not 0")
        require(
            self.steps * self.prompts_per_step <= 4 * MOST, f"steps * prompts_per_step must be at most {4 * MOST:,}"
        )
        require(
            self.rows % self.micro_batch == 0,
            f"micro_batch must divide prompts_per_step * group_size, but they are {self.micro_batch} and {self.rows}",
        )

    def _check_options(self) -> None:
        self.grpo = options = grpo_options.checked(self.grpo)
        for name in options.keys() & {"scale_rewards", "multi_objective_aggregation"}:
            require(self.learner == "group", f"{name} shapes a group's advantages, so it needs the learner group")
        has_shape = self.schedule not in ("constant", "linear")
        require(has_shape or "lr_scheduler_kwargs" not in options, f"a {self.schedule} schedule has no kwargs")
        require(
            self.rows_sampled % self.group_size == 0,
            f"steps_per_generation * micro_batch must be a multiple of group_size, but they give {self.rows_sampled}",
        )

    @property
    def arm_name(self) -> str:
        return "untrained" if self.arm == "untrained" else find_arm(self.arm).name

    @property
    def scores_practised(self) -> bool:
        return bool(self.finish or self.pool or (self.score_practised and self.kind.has_folds))

    @property
    def rows(self) -> int:
        return self.prompts_per_step * self.group_size

    @property
    def rows_sampled(self) -> int:
        """At one time. It is a step's rows, unless TRL is told otherwise."""
        return self.micro_batch * self.grpo.get("steps_per_generation", self.rows // self.micro_batch)

    @property
    def rows_trained(self) -> int:
        """From one time of sampling to the next, since TRL may go over a batch several times."""
        return self.rows_sampled * self.grpo.get("num_iterations", 1)

    def programs_by(self, step: int) -> int:
        """How many programs each process has written in training by the end of this step."""
        return math.ceil(step * self.rows / self.rows_trained) * self.rows_sampled
