"""What makes replay safe. A replayed program was written by an earlier policy, which GRPO's loss does not know."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor
    from trl import GRPOConfig

Batch = dict[str, Any]  # TRL's padded rows. At night they also have `behaviour_logps`, from when they were written.
NEGLIGIBLE = 1e-3  # a row that is weighted by less than this has nothing left to teach
SPENT = 0.05  # under the learner `value`, a failure that was weighted by less than this is not drawn again


def loss_mask(batch: Batch) -> "Tensor":
    return batch["completion_mask"] * batch.get("tool_mask", 1)


def truncated_ratio(batch: Batch, logps: "Tensor") -> "Tensor":
    """For each row, min(1, its probability now / its probability when it was written)."""
    log_ratio = ((logps.detach() - batch["behaviour_logps"]) * loss_mask(batch)).sum(dim=1)
    return log_ratio.clamp(max=0).exp()


def truncated_weight(batch: Batch, logps: "Tensor") -> "Tensor":
    """min(1, current / behaviour probability of the whole sequence) for a negative advantage, else 1.

    A failure stops counting once the policy has left it (TOPR, arXiv 2503.14286). Without this it would be pushed
    down for ever, and take the policy with it.
    """
    return truncated_ratio(batch, logps).where(batch["advantages"] < 0, 1.0)


def truncated(batch: Batch, logps: "Tensor", args: "GRPOConfig") -> Batch:
    """The changes to a night batch, given its log-probabilities under today's policy."""
    weight = truncated_weight(batch, logps)
    changes = {"advantages": batch["advantages"] * weight, "replay_weights": weight[batch["advantages"] < 0]}
    if args.beta:
        # A KL penalty is about what the policy writes now, so a row that it has left must count less there too.
        # TRL takes no weight for that term, but its gradient is -gap, or -expm1(gap): moving the reference scales it.
        ratio = truncated_ratio(batch, logps)[:, None]
        gap = (batch["ref_per_token_logps"] - logps) * loss_mask(batch)
        gap = ratio * gap if args.use_bias_correction_kl else (ratio * gap.expm1()).log1p()
        changes["ref_per_token_logps"] = logps + gap
    return changes
