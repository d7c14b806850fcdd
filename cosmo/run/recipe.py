"""The defaults of `cosmo train`, chosen on benchmarks/tuning_tasks. docs/own-model.md has the trials.

A study compares arms under the plainer defaults of `Run`.
"""

from dataclasses import dataclass, field

from cosmo.arms import ArmLike, Replay
from cosmo.host.ranges import Count, Positive, Share
from cosmo.run.settings import Rate, Run, Schedule


@dataclass(kw_only=True)
class Training(Run):
    arm: ArmLike = "lucid"
    steps: Positive = 16  # more learn more, but take longer and may cost new tasks
    prompts_per_step: Positive = 12
    learning_rate: Rate = 5e-5
    schedule: Schedule = "linear"
    warmup_share: Share = 0.3  # the first steps have only a few fixes, which a full rate would overfit
    whiten: bool = True
    lora_rank: Positive = 32
    trained_layers: Positive | None = 16
    repair_share: Share = 0.0
    repairs: Count = 0
    eval_every: Positive = 100  # scoring takes as long as several steps
    save_every: Positive = 4
    score_practised: bool = True
    replay: Replay = field(default_factory=lambda: Replay(night_steps=1, rehearsal_share=0.0))
