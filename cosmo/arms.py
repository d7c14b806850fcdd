"""The paper's rules, and the baselines that they are compared with.

An arm is one way of choosing what to replay. It is a few small functions, and a user's is written the same way.
"""

import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Ge, Le

from cosmo.correction import truncated
from cosmo.episode import Episode
from cosmo.errors import require
from cosmo.host.plugins import load_object
from cosmo.host.ranges import Count, Positive, Share, Weight, check_ranges


@dataclass(kw_only=True)
class Replay:
    """The numbers that steer replay. Every rule gets them as `rules`."""

    night_steps: Count = 3
    """Optimiser steps on replayed rows after each wake step."""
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
    """The tagger's own optimiser steps in each wake step. By default 4, and in a run of finishing tasks 64."""
    half_life: Annotated[float, Ge(1)] = 32.0
    """For an arm whose priorities fade: they halve in this many wake steps."""
    rehearsal_share: Share = 0.3
    """For an arm that replays a bug with its error and its fix: the share of drawn bugs."""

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


def itself(episode: Episode, rules: Replay, rng: Any) -> list[Episode]:
    return [episode]


@dataclass(frozen=True)
class Arm:
    """With no rule given, it keeps every episode and replays them uniformly."""

    name: str = ""
    keeps: Callable[[Episode, Replay], bool] = always  # whether the buffer takes it
    prunes: Callable[[Episode, Replay], bool] = never  # whether it goes to the Prune Bin first
    dreams: Callable[[Episode, Replay], bool] = never  # whether it is in the Dream Queue
    priority: Callable[[Episode, Replay], float] = equal  # its odds of being drawn
    rows: Callable[[Episode, Replay, Any], list[Episode]] = itself  # what a draw of it puts in the night's batch
    # Few arms need these. docs/architecture.md says what each is given.
    replay_factor: float | None = None  # in place of the setting
    priority_share: float | None = None  # likewise
    fading: Callable[..., Any] | None = None  # a factor on each priority, from the episodes' ages
    review: Callable[..., None] | None = None  # may change a wake step's episodes once they are tagged
    correction: Callable[..., dict[str, Any]] = truncated  # changes a night batch, for being off-policy
    writer: Callable[..., Any] | None = None  # makes a function that writes the wake step's programs
    chooser: Callable[..., Any] | None = None  # may put other prompts in place of the wake step's
    memory: Callable[[], Any] | None = None  # makes what the arm remembers beside the buffer

    @property
    def has_dream_queue(self) -> bool:
        return self.dreams is not never

    def __reduce__(self) -> tuple[Any, ...]:
        """A trainer pickles its settings with each checkpoint, and plain pickle cannot save a lambda."""
        import cloudpickle

        return _unpickle, (cloudpickle.dumps(vars(self)),)


def _unpickle(rules: bytes) -> Arm:
    return Arm(**pickle.loads(rules))


MAIN_ARMS: dict[str, Arm] = {}
ABLATIONS: dict[str, dict[str, Arm]] = {}  # by the arm that they change, whose settings they take in a study
PARENT: dict[str, str] = {}
ARMS: dict[str, Arm] = {}  # all of them


def register(arm: Arm, parent: str | None = None) -> Arm:
    ARMS[arm.name] = arm
    if parent:
        ABLATIONS.setdefault(parent, {})[arm.name] = arm
        PARENT[arm.name] = parent
    else:
        MAIN_ARMS[arm.name] = arm
    return arm


register(Arm("grpo", keeps=never))  # no replay at all
register(Arm("uniform"))  # the paper's baseline
register(Arm("uniform-nonzero", keeps=has_gradient))
register(Arm("per", priority=surprise))  # prioritised experience replay
register(Arm("success", keeps=is_lucky, priority=surprise))
COSMOCORE = register(Arm("cosmocore", prunes=is_dull, dreams=is_cringe, priority=affect))


if TYPE_CHECKING:
    ArmLike = str | Arm | Callable[[Episode, Replay], float]
else:
    ArmLike = str  # what the parsers of command lines and profiles should expect


def find_arm(given: Any) -> Arm:
    """From an arm's name, an `Arm`, a bare priority function, or "module:attribute" for one of the last two."""
    if isinstance(given, str) and given in ARMS:
        return ARMS[given] if ARMS[given].name == given else replace(ARMS[given], name=given)
    name = getattr(given, "__name__", "own").strip("<>")
    if isinstance(given, str):
        require(":" in given, f"unknown arm {given!r}: choose one of {', '.join(ARMS)}, or your own as module:name")
        name = given.rpartition(":")[2]
        given = load_object(given)
    require(isinstance(given, Arm) or callable(given), f"an arm must be an Arm or a function, not {given!r}")
    arm = given if isinstance(given, Arm) else Arm(priority=given)
    # A changed copy of one of the kit's arms must not pass for the original.
    if not arm.name or arm != ARMS.get(arm.name, arm):
        arm = replace(arm, name=f"own-{name}" if name in ARMS else name)
    require(re.fullmatch(r"\w[\w.+-]*", arm.name), f"an arm's name is part of a folder's, so it cannot be {arm.name!r}")
    return arm
