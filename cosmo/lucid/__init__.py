"""`lucid`: the kit's own arm, which is no part of the paper. It looks for one pass of each task, and rehearses it."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cosmo.arms import COSMOCORE, Arm, Replay, register, surprise
from cosmo.episode import Episode
from cosmo.lucid import focus, library
from cosmo.lucid.memory import Memory

if TYPE_CHECKING:
    from cosmo.lucid.search import Searcher
    from cosmo.trainer import CosmoTrainer

ADDITIONS = ("library", "repairs", "search", "focus")
FLOOR = 1.0  # added to every priority, so that the whole library is rehearsed


def extend(arm: Arm, name: str, additions: Collection[str] = ADDITIONS) -> Arm:
    arm = replace(arm, name=name, memory=Memory, review=library.remember)
    if "search" in additions:
        arm = replace(arm, writer=searcher)
    if "focus" in additions:
        arm = replace(arm, chooser=focus.unsolved_first)
    return with_library(arm, "repairs" in additions) if "library" in additions else arm


def searcher(trainer: "CosmoTrainer") -> "Searcher":
    from cosmo.lucid.search import Searcher  # it needs torch

    return Searcher(trainer)


def with_library(arm: Arm, repairs: bool) -> Arm:
    """The arm's own rules still say how often each episode is drawn. A draw then gives its task's fix."""

    def prunes(episode: Episode, rules: Replay) -> bool:
        return arm.prunes(episode, rules) and not library.is_first_pass(episode)

    def priority(episode: Episode, rules: Replay) -> float:
        return FLOOR + arm.priority(episode, rules)

    review = partial(library.attach_fixes, repairs=repairs)
    return replace(arm, keeps=library.has_fix, prunes=prunes, priority=priority, rows=library.the_fix, review=review)


def passed_as_expected(episode: Episode, rules: Replay) -> bool:
    """What the Prune Bin is after, told from the rewards alone."""
    return episode.succeeded and episode.td == 0


LUCID = register(extend(COSMOCORE, "lucid"))
register(extend(Arm(prunes=passed_as_expected, priority=surprise), "lucid-no-tags"))
for _addition in ADDITIONS:
    register(extend(COSMOCORE, f"lucid-no-{_addition}", set(ADDITIONS) - {_addition}), parent=LUCID.name)
