"""Getting an arm from a notebook's cell, or from a script, to the workers of a study."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cloudpickle

from cosmo.arms import ARMS, Arm, ArmLike, find_arm
from cosmo.run.own import pickled
from cosmo.run.source import fingerprint


@dataclass(frozen=True)
class SentArm(Arm):
    """A worker's copy of a function may hash differently, and would then give its run another name."""

    fingerprint: str = ""  # so this is taken once, where the arm was written

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (cloudpickle.dumps(vars(self)),)


def _arrive(rules: bytes) -> SentArm:
    return SentArm(**pickle.loads(rules))


def ready_to_send(given: ArmLike) -> str | Arm:
    arm = find_arm(given)
    if arm.name in ARMS:
        return arm.name
    pickled(arm, f"The arm {arm.name}")
    return SentArm(**vars(arm), fingerprint=fingerprint(arm))


@contextmanager
def script_not_rerun() -> Iterator[None]:
    """A new worker first runs the script that started it, unless it cannot tell which that was.

    An arm travels whole, so the worker does not need the script, and the script needs no `if __name__ ...` guard.
    """
    script = vars(sys.modules["__main__"])
    whereabouts: dict[str, Any] = {name: script[name] for name in ("__file__", "__spec__") if name in script}
    script.update(dict.fromkeys(whereabouts))
    try:
        yield
    finally:
        script.update(whereabouts)
