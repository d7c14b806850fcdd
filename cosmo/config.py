"""`GRPOConfig`, with the settings of replay."""

from dataclasses import dataclass

from trl import GRPOConfig

from cosmo.arms import ARMS, Replay


@dataclass(kw_only=True)
class CosmoConfig(Replay, GRPOConfig):
    """Takes every field of `GRPOConfig` and of `cosmo.arms.Replay`, and those below.

    `max_steps`, epochs and the learning-rate schedule count wake steps alone, so they mean what they mean in TRL.
    """

    arm: str = "cosmocore"
    """A key of `cosmo.arms.ARMS`. 'grpo' turns replay off."""
    reward_range: list[float] | None = None
    """The lowest and highest total reward, which the tagger sees as -1 and +1. By default, the extremes so far."""
    stop_strings: list[str] | None = None
    """A completion ends with the token that completes one of these."""
    fast_paths: bool = True
    """Use `cosmo.model` where the model fits it. The results are the same within rounding."""

    def __post_init__(self) -> None:
        if self.arm not in ARMS:
            raise ValueError(f"Unknown arm {self.arm!r}: choose one of {', '.join(ARMS)}")
        if self.reward_range and not (len(self.reward_range) == 2 and self.reward_range[0] < self.reward_range[1]):
            raise ValueError(f"reward_range must be [lowest, highest], not {self.reward_range}")
        Replay.__post_init__(self)
        GRPOConfig.__post_init__(self)
