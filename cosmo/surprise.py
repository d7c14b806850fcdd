"""From rewards of any size to the two numbers that the tagger reads: how good an episode was, and how surprising."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cosmo.episode import Episode

STEP_SIZE = 0.25  # how far a group moves its task's estimate towards its own mean


class TaskValues:
    """The learner `value`: a running estimate of each task's scaled reward. A new task's is 0.

    Measured against that, a failure teaches and surprises even where its whole group failed, as in DQN or SAC.
    """

    def __init__(self) -> None:
        self.by_task: dict[str, float] = {}

    def surprise(self, tasks: Sequence[str], rewards: Tensor) -> Tensor:
        """Each reward less its task's estimate, which then learns from it. `rewards` has a row for each group."""
        expected = rewards.new_tensor([self.by_task.get(task, 0.0) for task in tasks])
        for task, mean in zip(tasks, rewards.nanmean(dim=1), strict=True):
            if mean.isfinite():  # some program of the group was scored
                estimate = self.by_task.get(task, 0.0)
                self.by_task[task] = estimate + STEP_SIZE * (mean.item() - estimate)
        return rewards - expected[:, None]


class RewardScale:
    """With no range given, a group's best answer is +1 and its worst -1.

    So one far-off reward cannot squeeze the others together, and a policy that improves still has failures.
    But `values` need one scale for all groups, so with them the range is that of the rewards so far.
    """

    def __init__(self, weights: Tensor, given: list[float] | None, values: TaskValues | None = None) -> None:
        self.weights, self.given, self.values = weights, given, values
        self.seen: list[float] = []  # the lowest and highest total so far, and one between them if there was any

    def __call__(self, rewards: Tensor, advantages: Tensor, tasks: Sequence[str] = ()) -> dict[str, Tensor]:
        """Fields of `Episode`, each [groups, rows] as `advantages` is. `rewards` is also by reward function.

        A row that no function scored gets NaN. `tasks` names each group's, for the learner `value`.
        """
        total = (rewards * self.weights.to(rewards.device)).nansum(dim=-1)
        total[rewards.isnan().all(dim=-1) | total.isinf()] = torch.nan
        seen = sorted({*self.seen, *total[total.isfinite()].tolist()})
        self.seen = seen[:2] + seen[2:][-1:]
        # The order within a group comes from TRL's advantages, so it holds however TRL combines several rewards.
        advantages = advantages.where(total.isfinite(), torch.nan)
        lowest, spread = _extent(advantages)
        # Rounding alone can part equal rewards, or leave them a little advantage.
        is_mixed = (spread > 0) & (_extent(total)[1] > 1e-6 * total.abs().nanmean(dim=1, keepdim=True))
        within = (2 * (advantages - lowest) / spread - 1).where(is_mixed, 0.0)
        td = within - within.nanmean(dim=1, keepdim=True)
        if self.given or (self.values and len(seen) > 1):
            low, high = self.given or (seen[0], seen[-1])
            scaled = (2 * (total - low) / (high - low) - 1).clamp(-1, 1)
            td = td * _extent(scaled)[1] / 2
        else:
            # A group that tied did well if nothing has done better. Until rewards differ, their sign must tell.
            did_well = total >= seen[-1] if len(seen) > 1 else total > 0
            scaled = within.where(is_mixed, 2.0 * did_well - 1).where(total.isfinite(), torch.nan)
        advantages = advantages.where(is_mixed, 0.0)
        if self.values:
            advantages = td = self.values.surprise(tasks, scaled)
        return {"raw_reward": total, "reward": scaled, "td": td, "advantage": advantages}

    def label(self, episode: Episode) -> str:
        """Its outcome. A reward that has more than two values does not say what passed, but only what did better."""
        if episode.outcome:
            return episode.outcome
        if len(self.seen) <= 2 and self.seen[-1] >= 0:
            return "passed" if episode.succeeded else "failed"
        return "tied" if episode.td == 0 else "better" if episode.td > 0 else "worse"


def _extent(groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's lowest value, and how far its highest lies above that."""
    lowest = groups.nan_to_num(torch.inf).amin(dim=1, keepdim=True)
    return lowest, groups.nan_to_num(-torch.inf).amax(dim=1, keepdim=True) - lowest
