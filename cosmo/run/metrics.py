"""Scores from verdicts."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cosmo.errors import CosmoError
from cosmo.grading.gaps import UNSCORED
from cosmo.outcomes import OUTCOMES
from cosmo.run.intervals import rate_interval

REPAIR_TRIES = 5
MANY = 0.1  # the share of outputs at which a limit begins to move a score
USUAL_K = (1, 5, 10, 100)
UNKNOWN = "not known to be greedy or sampled"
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


def chosen_k(asked: Sequence[int], fewest_samples: int) -> Sequence[int]:
    """Those asked for, once it is sure that there are samples enough. Or else the usual ones."""
    for k in asked:
        pass_at_k(fewest_samples, 0, k)
    return asked or [k for k in USUAL_K if k <= fewest_samples]


def decoding_of(sample: Mapping[str, object]) -> str:
    """Greedy or sampled, in words. The two differ so much that no score should go without it."""
    try:
        temperature = float(str(sample["temperature"]).replace(",", "."))
        top_p = float(str(sample.get("top_p") or 1).replace(",", "."))
    except (KeyError, ValueError):  # it is only a label, and no reason to refuse a file
        return UNKNOWN
    if temperature == 0:
        return "greedy"
    return f"sampled at temperature {temperature:g}" + (f" with top-p {top_p:g}" if top_p < 1 else "")


def list_left_out(left_out: dict[str, str]) -> str:
    heading = f"Left out of every score, since they cannot be graded here: {len(left_out)} tasks"
    return "\n".join([heading, *(f"  {name}: {reason}" for name, reason in left_out.items())]) if left_out else ""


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
    unscored: int = 0  # outputs with no verdict, which are in no other count
    decodings: set[str] = field(default_factory=set)

    def add(self, task_id: str, outcome: str, cut_off: bool = False, decoding: str = UNKNOWN) -> None:
        self.decodings.add(decoding)
        if outcome == UNSCORED:
            self.unscored += 1
            return
        self.cut_off += cut_off
        self.samples[task_id] += 1
        self.passed[task_id] += outcome == "passed"
        self.outcomes[outcome] += 1

    @property
    def decoding(self) -> str:
        return next(iter(self.decodings)) if len(self.decodings) == 1 else "decoded in several ways"

    def scores(self, k: int) -> dict[str, float]:
        """The pass@k of each task that has k scored samples."""
        return {task: pass_at_k(count, self.passed[task], k) for task, count in self.samples.items() if count >= k}

    def pass_at(self, k: int) -> float:
        scores = self.scores(k).values()
        return sum(scores) / len(scores)

    def interval(self, k: int) -> str:
        return "95% interval {:.4f} to {:.4f}".format(*rate_interval(self.scores(k)))

    def shares(self) -> dict[str, float]:
        return {outcome: self.outcomes[outcome] / max(self.outcomes.total(), 1) for outcome in OUTCOMES}

    def report(self, k: Sequence[int], total_tasks: int | None) -> str:
        of = f" of the benchmark's {total_tasks}" if total_tasks else ""
        lines = [f"{self.outcomes.total()} samples graded, on {len(self.samples)} tasks{of}; {self.decoding}"]
        for tries in filter(self.scores, k):
            score = f"pass@{tries}: {self.pass_at(tries):.4f} (over {len(self.scores(tries))} tasks)"
            lines.append(", ".join([score, self.interval(tries), *{self.decoding} - {UNKNOWN}]))
        return "\n".join([*lines, self.breakdown()])

    def breakdown(self) -> str:
        """The count of each outcome, and what to beware of in them."""
        total = self.outcomes.total()
        lines = [
            f"  {name:<15}{self.outcomes[name]:>7} of {total}  {part:6.1%}" for name, part in self.shares().items()
        ]
        if self.unscored:
            lines.append(f"{self.unscored} outputs could not be run by any engine here, and are in no score.")
        return "\n".join(filter(None, [*lines, self.warning(), self.limit_warning()]))

    def limit_warning(self, share: float = MANY) -> str:
        """About each limit that more than `share` of the outputs hit."""
        total = self.outcomes.total()
        limits = [
            (self.cut_off, "reached the limit of new tokens. Raise max_new_tokens."),
            (self.outcomes["timeout"], "ran out of time. docs/grading.md lists the limits."),
            (self.outcomes["resource_limit"], "went over a limit of size or memory. docs/grading.md lists those."),
        ]
        return "\n".join(f"Warning: {hit} of {total} outputs {what}" for hit, what in limits if hit > share * total)

    def warning(self) -> str:
        if self.outcomes["no_code"] * 2 <= self.outcomes.total():
            return ""
        return (
            f"Warning: {self.outcomes['no_code']} of {self.outcomes.total()} outputs hold no code. That usually means "
            "a wrong prompt or field, or a stop rule or max_new_tokens that ends outputs before their function, not a "
            "weak model. `cosmo prompt` shows what the kit sends."
        )
