"""Replaying, in place of an episode, the program with which the policy once passed that task."""

from dataclasses import replace
from typing import TYPE_CHECKING

from cosmo.arms import Replay
from cosmo.episode import Episode

if TYPE_CHECKING:
    from numpy.random import Generator

    from cosmo.trainer import CosmoTrainer


def remember(episodes: list[Episode], trainer: "CosmoTrainer") -> None:
    """Note each episode in the memory. Of a group's passes, the likeliest comes first and so is the one kept."""
    rollout = trainer.rollout
    written = {row: rollout.completions.get(row, episode) for row, episode in rollout.episodes.items()}
    for row in sorted(written, key=lambda row: -sum(written[row].logps)):
        trainer.memory.note(rollout.inputs[row], rollout.episodes[row])


def attach_fixes(episodes: list[Episode], trainer: "CosmoTrainer", repairs: bool) -> None:
    """Give each episode its task's fix as a partner, if there is one yet."""
    remember(episodes, trainer)
    rollout = trainer.rollout
    if repairs:
        _note_repair_prompts(trainer)
    for row, episode in rollout.episodes.items():
        case = trainer.memory.case(rollout.inputs[row])
        if case.fix:
            # With an advantage of 1, GRPO's gradient is that of supervised learning.
            fix = Episode(case.prompt_ids or episode.prompt_ids, case.fix, [0.0] * len(case.fix), 1.0, 1.0, 0.0)
            episode.partner = replace(fix, number=case.fix_number, repair_prompt_ids=case.repair_prompt_ids)


def _note_repair_prompts(trainer: "CosmoTrainer") -> None:
    """One for each group, since a large model pays for every distinct prompt.

    It shows the group's first failure, which the search makes the likeliest: the kind that the policy will meet again.
    """
    rollout, size = trainer.rollout, trainer.num_generations
    prompts = rollout.column("repair_prompt")
    failed = {row // size: row for row in reversed(rollout.episodes) if prompts.get(row)}
    for row, episode in rollout.episodes.items():
        case = trainer.memory.case(rollout.inputs[row])
        if rollout.inputs[row].get("is_repair"):
            case.repair_prompt_ids = episode.prompt_ids
        elif failed.get(row // size) == row:
            case.repair_prompt_ids = trainer.tokenize(prompts[row])


def has_fix(episode: Episode, rules: Replay) -> bool:
    return episode.partner is not None


def is_first_pass(episode: Episode) -> bool:
    return episode.partner is not None and episode.partner.number == episode.number


def the_fix(episode: Episode, rules: Replay, rng: "Generator") -> list[Episode]:
    fix = episode.partner or episode  # one from another arm's checkpoint may have none
    if fix.repair_prompt_ids and rng.random() < rules.rehearsal_share:
        return [replace(fix, prompt_ids=fix.repair_prompt_ids)]
    return [fix]
