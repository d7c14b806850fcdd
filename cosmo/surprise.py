"""From rewards of any size to the two numbers that the tagger reads: how good an episode was, and how surprising."""

import torch
from torch import Tensor

from cosmo.episode import Episode


class RewardScale:
    """With no range given, a group's best answer is +1 and its worst -1.

    So one far-off reward cannot squeeze the others together, and a policy that improves still has failures.
    """

    def __init__(self, weights: Tensor, given: list[float] | None) -> None:
        self.weights, self.given = weights, given
        self.seen: list[float] = []  # the lowest and highest total so far, and one between them if there was any

    def __call__(self, rewards: Tensor, advantages: Tensor) -> dict[str, Tensor]:
        """Fields of `Episode`, each [groups, rows] as `advantages` is. `rewards` is also by reward function.

        A row that no function scored gets NaN.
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
        if self.given:
            low, high = self.given
            scaled = (2 * (total - low) / (high - low) - 1).clamp(-1, 1)
            td = td * _extent(scaled)[1] / 2
        else:
            # A group that tied did well if nothing has done better. Until rewards differ, their sign must tell.
            did_well = total >= seen[-1] if len(seen) > 1 else total > 0
            scaled = within.where(is_mixed, 2.0 * did_well - 1).where(total.isfinite(), torch.nan)
        return {"raw_reward": total, "reward": scaled, "td": td, "advantage": advantages.where(is_mixed, 0.0)}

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
