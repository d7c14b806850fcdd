"""Replaying a bug beside its fix, under their own prompt or under one that shows the bug and its error."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cosmo.arms import Replay
from cosmo.episode import Episode


def link(episodes: list[Episode], trainer: Any, repairs: bool, first: Callable[..., None] | None) -> None:
    """Give each episode a partner that ended the other way, where its prompt has one. They are dealt in turn."""
    if first:
        first(episodes, trainer)
    if repairs:
        _keep_repair_prompts(trainer)
    sides = defaultdict(list)
    for episode in episodes:
        sides[tuple(episode.prompt_ids), episode.succeeded].append(episode)
    for (prompt, passed), side in sides.items():
        others = sides.get((prompt, not passed))
        if others:
            for index, episode in enumerate(side):
                episode.partner = replace(others[index % len(others)], partner=None)


def _keep_repair_prompts(trainer: Any) -> None:
    prompts = trainer.rollout.column("repair_prompt")
    if prompts and trainer.args.beta:
        raise ValueError("Repairs cannot be rehearsed with a KL penalty. Use beta=0 or 'plus-no-repairs'.")
    for row, episode in trainer.rollout.episodes.items():
        if prompts and prompts[row]:
            episode.repair_prompt_ids = trainer.tokenize(prompts[row])


def rows(episode: Episode, rules: Replay, rng: Any, pairing: bool, repairs: bool, from_fixes: bool) -> list[Episode]:
    if not episode.partner or (episode.succeeded and not from_fixes):
        return [episode]
    fix, bug = (episode, episode.partner) if episode.succeeded else (episode.partner, episode)
    size = abs(episode.replay_advantage)  # equal and opposite, so that the tokens that they share cancel
    fix, bug = replace(fix, advantage=size), replace(bug, advantage=-size)
    if repairs and bug.repair_prompt_ids and rng.random() < rules.rehearsal_share:
        shown = [fix, bug] if pairing else [fix]
        return [replace(row, prompt_ids=bug.repair_prompt_ids) for row in shown]
    return [fix, bug] if pairing else [episode]
