"""The paper's rules, and the baselines that they are compared with.

An arm is one way of choosing what to replay. It is a few small functions, and a user's is written the same way.
"""

import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from annotated_types import Ge, Le

from cosmo.correction import Batch, truncated
from cosmo.episode import Episode, Row
from cosmo.errors import BadSettings, require
from cosmo.host.plugins import load_object
from cosmo.host.ranges import Count, Positive, Share, Weight, check_ranges

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.random import Generator
    from torch import Tensor

    from cosmo.config import CosmoConfig
    from cosmo.trainer import CosmoTrainer

Learner = Literal["group", "value"]  # it is the same for every arm that is compared: see `surprise`


@dataclass(kw_only=True)
class Replay:
    """The numbers that steer replay. Every rule gets them as `rules`."""

    night_steps: Count = 3
    """Optimiser steps on replayed rows for each wake step. One with nothing to learn from is not taken."""
    buffer_capacity: Annotated[int, Ge(1), Le(10**7)] = 2048
    """Episodes kept by each process. When it is full, the oldest goes."""
    replay_factor: Weight = 5.0
    """A Dream Queue episode's priority is multiplied by this."""
    priority_weight: Weight = 0.6
    """Priority is abs(TD) + priority_weight * abs(valence) * arousal."""
    priority_share: Share = 0.8
    """The share of a night batch that is drawn by priority. The rest is uniform."""
    cringe_valence: Annotated[float, Ge(-1), Le(1)] = -0.5
    """The Dream Queue takes an episode with a valence below this..."""
    cringe_arousal: Share = 0.7
    """...and an arousal above this."""
    prune_arousal: Share = 0.3
    """The Prune Bin takes a success with an arousal below this..."""
    prune_entropy: Annotated[float, Ge(0)] = 0.3
    """...unless its mean token entropy, in nats, is above this."""
    tagger_updates: Positive | None = None
    """The tagger takes at least this many optimiser steps in each wake step. It always takes as many as it needs."""
    half_life: Annotated[float, Ge(1)] = 32.0
    """For your own arm's `fading` rule: priorities are to halve in this many wake steps."""
    rehearsal_share: Share = 0.3
    """For `lucid`: the share of draws that rehearse a fix under a prompt that shows a bug and its error."""

    def __post_init__(self) -> None:
        check_ranges(self, Replay)


# The paper's three rules.


def is_cringe(episode: Episode, rules: Replay) -> bool:
    """A failure that came as a surprise. It enters the Dream Queue, like the scolding that a puppy remembers."""
    return episode.valence < rules.cringe_valence and episode.arousal > rules.cringe_arousal


def is_dull(episode: Episode, rules: Replay) -> bool:
    """A success that was expected has nothing to teach, unless the policy was still unsure of its tokens."""
    return episode.succeeded and episode.arousal < rules.prune_arousal and episode.entropy <= rules.prune_entropy


def affect(episode: Episode, rules: Replay) -> float:
    """The priority: surprise, and more of it for a strong feeling, whether good or bad."""
    return abs(episode.td) + rules.priority_weight * abs(episode.valence) * episode.arousal


# The baselines' rules, which use no tags.


def always(episode: Episode, rules: Replay) -> bool:
    return True


def never(episode: Episode, rules: Replay) -> bool:
    return False


def has_gradient(episode: Episode, rules: Replay) -> bool:
    """In a group that all passed or all failed no row has an advantage, and replaying one changes nothing."""
    return episode.replay_advantage != 0


def is_lucky(episode: Episode, rules: Replay) -> bool:
    return episode.succeeded and episode.td > 0


def equal(episode: Episode, rules: Replay) -> float:
    return 1.0


def surprise(episode: Episode, rules: Replay) -> float:
    return abs(episode.td)


def itself(episode: Episode, rules: Replay, rng: "Generator") -> list[Episode]:
    return [episode]


class Stateful(Protocol):
    """What a checkpoint can keep."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Arm:
    """With no rule given, it keeps every episode and replays them uniformly."""

    name: str = ""
    keeps: Callable[[Episode, Replay], bool] = always  # whether the buffer takes it
    prunes: Callable[[Episode, Replay], bool] = never  # whether it goes to the Prune Bin first
    dreams: Callable[[Episode, Replay], bool] = never  # whether it is in the Dream Queue
    priority: Callable[[Episode, Replay], float] = equal  # its odds of being drawn
    rows: Callable[[Episode, Replay, "Generator"], list[Episode]] = itself  # what a draw adds to the night's batch
    # Few arms need these. docs/method.md says what each does.
    replay_factor: float | None = None  # in place of the setting
    priority_share: float | None = None  # likewise
    fading: Callable[["ndarray", Replay], "ndarray"] | None = None
    review: Callable[[list[Episode], "CosmoTrainer"], None] | None = None
    correction: Callable[[Batch, "Tensor", "CosmoConfig"], Batch] = truncated
    writer: Callable[["CosmoTrainer"], Callable[[list[list[int]]], None]] | None = None
    chooser: Callable[[list[Row], "CosmoTrainer"], list[Row]] | None = None
    memory: Callable[[], Stateful] | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.name, str), f"An Arm's first argument is its name, not {self.name!r}")
        for field in fields(Arm)[1:]:
            given = getattr(self, field.name)
            if given is field.default:
                continue
            if hasattr(Replay, field.name):
                Replay(**{field.name: given})  # which checks its range
            else:
                require(callable(given), f"An Arm's {field.name} must be a function, not {given!r}: see docs/method.md")

    def setting(self, name: str, rules: Replay) -> float:
        """Its own `replay_factor` or `priority_share`, or else the run's."""
        return getattr(rules if getattr(self, name) is None else self, name)

    @property
    def has_dream_queue(self) -> bool:
        return self.dreams is not never

    def __reduce__(self) -> tuple[Callable[[bytes], "Arm"], tuple[bytes]]:
        """A trainer pickles its settings with each checkpoint, and plain pickle cannot save a lambda."""
        import cloudpickle

        return _unpickle, (cloudpickle.dumps(vars(self)),)


def _unpickle(rules: bytes) -> Arm:
    return Arm(**pickle.loads(rules))


MAIN_ARMS: dict[str, Arm] = {}
PARENT: dict[str, str] = {}  # for each ablation, the arm that it changes, whose settings it takes in a study
ARMS: dict[str, Arm] = {}  # all of them


def register(arm: Arm, parent: str | None = None) -> Arm:
    ARMS[arm.name] = arm
    if parent:
        PARENT[arm.name] = parent
    else:
        MAIN_ARMS[arm.name] = arm
    return arm


register(Arm("grpo", keeps=never))  # no replay at all
register(Arm("uniform"))  # replay at random: the kit's baseline
register(Arm("uniform-nonzero", keeps=has_gradient))
register(Arm("per", priority=surprise))  # prioritised experience replay
register(Arm("success", keeps=is_lucky, priority=surprise))
COSMOCORE = register(Arm("cosmocore", prunes=is_dull, dreams=is_cringe, priority=affect))


if TYPE_CHECKING:
    ArmLike = str | Arm | Callable[[Episode, Replay], float]
else:
    ArmLike = str  # what the parsers of command lines and profiles should expect


def find_arm(given: object) -> Arm:
    """From an arm's name, an `Arm`, a bare priority function, or "module:attribute" for one of the last two."""
    if isinstance(given, str) and given in ARMS:
        return ARMS[given]
    name = getattr(given, "__name__", "own").strip("<>")
    if isinstance(given, str):
        require(not re.fullmatch(r"[\w-]+-plus|plus-no-\w+", given), f"the arm {given} is gone: use lucid")
        require(":" in given, f"unknown arm {given!r}: choose one of {', '.join(ARMS)}, or your own as module:name")
        name = given.rpartition(":")[2]
        given = load_object(given)
    if not (isinstance(given, Arm) or callable(given)):
        raise BadSettings(f"an arm must be an Arm or a function, not {given!r}")
    arm = given if isinstance(given, Arm) else Arm(priority=given)
    # A changed copy of one of the kit's arms must not pass for the original.
    if not arm.name or arm != ARMS.get(arm.name, arm):
        arm = replace(arm, name=f"own-{name}" if name in ARMS else name)
    require(re.fullmatch(r"\w[\w.+-]*", arm.name), f"an arm's name is part of a folder's, so it cannot be {arm.name!r}")
    return arm
