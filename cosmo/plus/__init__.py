"""`cosmocore-plus`: the kit's own extension, which is no part of the paper. It adds five things to any arm."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from cosmo.arms import ARMS, COSMOCORE, Arm, Replay, equal, is_lucky, register
from cosmo.episode import Episode
from cosmo.plus import pairs

ADDITIONS = ("ageing", "pairing", "branching", "repairs", "retention")
RETAINED_ADVANTAGE, RETAINED_PRIORITY = 0.5, 2.0


def extend(arm: Arm, name: str, additions: Collection[str] = ADDITIONS) -> Arm:
    arm = replace(arm, name=name)
    if "ageing" in additions:
        arm = replace(arm, fading=halving)
    if "branching" in additions:
        arm = replace(arm, writer=brancher)
    if "pairing" in additions or "repairs" in additions:
        repairs = "repairs" in additions
        # An arm that keeps no failures could never draw a bug, so there a drawn fix brings one.
        rows = partial(pairs.rows, pairing="pairing" in additions, repairs=repairs, from_fixes=arm.keeps is is_lucky)
        arm = replace(arm, rows=rows, review=partial(pairs.link, repairs=repairs, first=arm.review))
    return with_retention(arm) if "retention" in additions else arm


def halving(ages: Any, rules: Replay) -> Any:
    """The policy has moved on from an old episode, so it has less to learn there."""
    return 2.0 ** (-ages / rules.half_life)


def brancher(trainer: Any) -> Any:
    from cosmo.plus.branching import Brancher  # it needs torch

    return Brancher(trainer)


def with_retention(arm: Arm) -> Arm:
    """Rehearse what is mastered, lest it be forgotten, and drop the failures that give no gradient."""

    def is_mastered(episode: Episode) -> bool:
        return episode.succeeded and episode.advantage == 0  # its whole group passed

    def keeps(episode: Episode, rules: Replay) -> bool:
        return is_mastered(episode) if episode.replay_advantage == 0 else arm.keeps(episode, rules)

    def prunes(episode: Episode, rules: Replay) -> bool:
        return episode.replay_advantage != 0 and arm.prunes(episode, rules)

    def dreams(episode: Episode, rules: Replay) -> bool:
        return not is_mastered(episode) and arm.dreams(episode, rules)

    def priority(episode: Episode, rules: Replay) -> float:
        return RETAINED_PRIORITY if is_mastered(episode) else arm.priority(episode, rules)

    def rows(episode: Episode, rules: Replay, rng: Any) -> list[Episode]:
        if is_mastered(episode):
            return [replace(episode, advantage=RETAINED_ADVANTAGE)]
        return arm.rows(episode, rules, rng)

    # An arm that draws uniformly, or has no Dream Queue, stays so.
    arm_with = replace(arm, keeps=keeps, prunes=prunes, rows=rows)
    arm_with = arm_with if arm.priority is equal else replace(arm_with, priority=priority)
    return replace(arm_with, dreams=dreams) if arm.has_dream_queue else arm_with


PLUS = register(extend(COSMOCORE, "cosmocore-plus"))
for _addition in ADDITIONS:
    register(extend(COSMOCORE, f"plus-no-{_addition}", set(ADDITIONS) - {_addition}), parent=PLUS.name)
for _name in ("uniform-nonzero", "success"):
    register(extend(ARMS[_name], f"{_name}-plus"), parent=PLUS.name)
