"""A researcher's own reward function or tagger, as one of a run's settings."""

import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cosmo.errors import BadSettings, require
from cosmo.host.plugins import load_object
from cosmo.run.source import checksum, fingerprint, own_files

#: What a reward function may ask for by name: first what TRL gives it, then what the grader found.
REWARD_INPUTS = (
    *("prompts", "completions", "completion_ids", "task_id", "is_repair", "trainer_state", "log_extra", "log_metric"),
    *("passed", "share_passed", "outcome", "error", "code"),
)


@dataclass(frozen=True)
class Own:
    """It prints as its name and a hash of its code, and so enters a run's name and record."""

    name: str
    fingerprint: str  # taken once, where it was written: a worker's copy may hash differently
    files: str  # a checksum of the user's files that hold it
    source: str | bytes = field(repr=False, compare=False)  # "module:name", or the function itself, pickled

    @classmethod
    def of(cls, given: object, setting: str, built_in: str) -> "Own":
        if isinstance(given, Own):
            return given
        found = load_object(given) if isinstance(given, str) and ":" in given else given
        if not callable(found):
            raise BadSettings(f"{setting} must be {built_in}, a function or module:name, not {given!r:.60}")
        name = getattr(found, "__name__", type(found).__name__).strip("<>")
        source = given if isinstance(given, str) else pickled(found, f"The {setting} {name}")
        return cls(name, fingerprint(found), checksum(own_files([found])), source)

    def __str__(self) -> str:
        return f"{self.name}#{self.fingerprint[:8]}"

    def load(self) -> Callable[..., Any]:
        """A function that came as an object is copied afresh, so that no run sees what another left in it."""
        found = load_object(self.source) if isinstance(self.source, str) else pickle.loads(self.source)
        require(checksum(own_files([found])) == self.files, f"The code of {self.name} has just changed. Start again.")
        return found


if TYPE_CHECKING:
    OwnLike = str | Own | Callable[..., Any]
else:
    OwnLike = str  # what the parsers of command lines and profiles should expect


def pickled(value: object, what: str) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        raise BadSettings(
            f"{what} cannot be sent to the processes that train ({error}). "
            "Let it use only plain data, other functions and modules."
        ) from None


def own_reward(given: object) -> Own:
    own = Own.of(given, "reward", "'passed', 'partial'")
    reward_inputs(own.load())
    return own


def reward_inputs(function: Callable[..., object]) -> list[str]:
    """Those to call it with. Counting tests runs a failing program again, so `share_passed` must be named."""
    parameters = inspect.signature(function).parameters
    advice = f"A reward function takes any of {', '.join(REWARD_INPUTS)} by name, and returns a list of numbers."
    for name, one in parameters.items():
        is_needed = one.default is one.empty and one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
        require(name in REWARD_INPUTS or not is_needed, f"The reward asks for {name!r}, which it cannot get. {advice}")
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return [name for name in REWARD_INPUTS if name in parameters or (takes_any and name != "share_passed")]


def own_tagger(given: object) -> Own:
    from cosmo.tagger import check_tagger  # it needs torch

    own = Own.of(given, "tagger", "'mlp'")
    check_tagger(own.load())
    return own
