"""The two kinds of policy that a benchmark can start from, and what each asks of the machine."""

from dataclasses import dataclass

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # for short studies: it is small, and can barely code


@dataclass(frozen=True)
class PolicyKind:
    default_model: str | None
    threads: int | None  # the most that it gains from
    uses_gpu: bool
    keeps_samples: bool  # on disk, for other runs from the same weights
    plain_programs: bool  # it writes only what the allow-list admits, so it can run with no sandbox


PRETRAINED = PolicyKind(DEFAULT_MODEL, threads=None, uses_gpu=True, keeps_samples=True, plain_programs=False)
# On one thread its results also do not depend on the number of cores.
TINY = PolicyKind(None, threads=1, uses_gpu=False, keeps_samples=False, plain_programs=True)


@dataclass(frozen=True)
class Recipe:
    """A warm-up. It stops at the first check where no more than `failure_rate` of samples on the tuning tasks fail."""

    learning_rate: float
    rows: int
    check_every: int
    check_tasks: int
    most_steps: int
    failure_rate: float
    anneals: bool = False  # whether the learning rate falls to zero by the last step
