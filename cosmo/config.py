"""`GRPOConfig`, with the settings of replay."""

from dataclasses import dataclass
from typing import Any, get_args

from trl import GRPOConfig

from cosmo.arms import ArmLike, Learner, Replay, find_arm
from cosmo.errors import require


@dataclass(kw_only=True)
class CosmoConfig(Replay, GRPOConfig):
    """Takes every field of `GRPOConfig` and of `cosmo.arms.Replay`, and those below.

    `max_steps`, epochs and the learning-rate schedule count wake steps alone, so they mean what they mean in TRL.
    """

    arm: ArmLike = "cosmocore"
    """A key of `cosmo.arms.ARMS`, or your own: an `Arm`, a priority function, or "module:name". 'grpo' is no replay."""
    learner: Learner = "group"
    """What a reward is measured against: its group's mean, or with 'value' a running estimate for its task."""
    reward_range: list[float] | None = None
    """The lowest and highest total reward, which the tagger sees as -1 and +1. By default, each group's own."""
    stop_strings: list[str] | None = None
    """A completion ends with the token that completes one of these."""
    fast_paths: bool = True
    """Use the kit's own sampling and scoring where the model fits them. The results are the same within rounding."""
    episode_log: bool = True
    """Log every episode as text in `output_dir`, for `trainer.inspect` and the widgets."""
    verbose: bool = True
    """Warn of an empty Dream Queue and of outputs cut off, and say at the end whether replay acted."""

    def __post_init__(self) -> None:
        arm = find_arm(self.arm)
        if not isinstance(self.arm, str):
            self.arm = arm
        ends = self.reward_range or [0, 1]
        require(len(ends) == 2 and ends[0] < ends[1], f"reward_range must be [lowest, highest], not {ends}")
        Replay.__post_init__(self)
        GRPOConfig.__post_init__(self)
        require(self.learner in get_args(Learner), f"learner must be 'group' or 'value', not {self.learner!r}")
        by_groups = self.scale_rewards == "batch" or self.multi_objective_aggregation != "sum_then_normalize"
        require(
            self.learner == "group" or not by_groups,
            "scale_rewards and multi_objective_aggregation shape a group's advantages, so they need the learner group",
        )

    def to_dict(self) -> dict[str, Any]:
        """Trackers store this as JSON."""
        return super().to_dict() | {"arm": find_arm(self.arm).name}
