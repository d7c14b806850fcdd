"""Scores from verdicts."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from cosmo.errors import CosmoError
from cosmo.outcomes import OUTCOMES

REPAIR_TRIES = 5
MANY = 0.1  # the share of outputs at which a limit begins to move a score
_FAILED = set(OUTCOMES) - {"passed"}
_INVENTED = {"no_code", "syntax_error", "undefined_name"}
#: Three meanings of "hallucination": the outcomes that each column of runs.csv counts, on new and on practised tasks.
NEW_RATES = {"hallucination_rate": _FAILED, "broken_rate": _FAILED - {"wrong_answer"}, "invented_rate": _INVENTED}
PRACTISED_RATES = {
    "practised_rate": _FAILED,
    "practised_broken_rate": NEW_RATES["broken_rate"],
    "practised_invented_rate": _INVENTED,
}


def pass_at_k(samples: int, passed: int, k: int) -> float:
    """The unbiased estimator of Chen et al. 2021."""
    if not 1 <= k <= samples:
        raise CosmoError(
            f"pass@{k} needs k of 1 or more, and at least k samples for every task; one task has {samples}."
        )
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def calibration_error(confidences: Sequence[float], passes: Sequence[bool], bins: int = 10) -> float:
    """The expected gap between the probability that the policy gave a program and the share of those that pass."""
    gaps = [0.0] * bins
    for confidence, passed in zip(confidences, passes, strict=True):
        gaps[min(int(confidence * bins), bins - 1)] += confidence - passed
    return sum(map(abs, gaps)) / len(confidences)


@dataclass
class Tally:
    """Counts alone, so that its size does not grow with the samples."""

    samples: Counter[str] = field(default_factory=Counter)  # by task id
    passed: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    cut_off: int = 0  # outputs that reached the limit of new tokens

    def add(self, task_id: str, outcome: str, cut_off: bool = False) -> None:
        self.cut_off += cut_off
        self.samples[task_id] += 1
        self.passed[task_id] += outcome == "passed"
        self.outcomes[outcome] += 1

    def pass_at(self, k: int) -> float:
        return sum(pass_at_k(n, self.passed[task], k) for task, n in self.samples.items()) / len(self.samples)

    def shares(self) -> dict[str, float]:
        return {outcome: self.outcomes[outcome] / self.outcomes.total() for outcome in OUTCOMES}

    def limit_warning(self, share: float = MANY) -> str:
        """About each limit that more than `share` of the outputs hit."""
        total = self.outcomes.total()
        limits = [
            (self.cut_off, "reached the limit of new tokens", "Raise --max-new-tokens, or use --leaderboard-limits."),
            (
                self.outcomes["timeout"],
                "ran out of time",
                "If they are slow and not endless, use --leaderboard-limits.",
            ),
            (self.outcomes["resource_limit"], "went over a limit of size or memory", "docs/sandbox.md lists those."),
        ]
        hit = [limit for limit in limits if limit[0] > share * total]
        return "\n".join(f"Warning: {count} of {total} outputs {what}. {remedy}" for count, what, remedy in hit)

    def breakdown(self) -> str:
        total = self.outcomes.total()
        return "\n".join(
            f"  {name:<15}{self.outcomes[name]:>7} of {total}  {share:6.1%}" for name, share in self.shares().items()
        )

    def warning(self) -> str:
        if self.outcomes["no_code"] * 2 <= self.outcomes.total():
            return ""
        return (
            f"Warning: {self.outcomes['no_code']} of {self.outcomes.total()} outputs hold no code. That usually means "
            "a wrong prompt or field, or a stop rule or token limit that ends outputs before their function, not a "
            "weak model. `cosmo prompt` shows what the kit sends."
        )
