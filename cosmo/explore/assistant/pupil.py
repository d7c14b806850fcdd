"""One model of an assistant's, with all that it has been taught."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from cosmo.episode import Episode
from cosmo.explore.assistant import memory, night, writing
from cosmo.explore.assistant.answers import Answer, Change
from cosmo.explore.assistant.night import TINY_NIGHT, Night
from cosmo.grading.grader import Grader
from cosmo.model.activated import make_plain


class Pupil:
    def __init__(self, model: str | Path | None, night: Night | None, grader: Grader, settings: dict[str, Any]) -> None:
        self.grader = grader
        self.policy, self.memory = memory.open_policy(model, grader, settings)
        self.night = night or self.memory.night or (TINY_NIGHT if self.is_tiny else Night())

    def __repr__(self) -> str:
        name = self.policy.settings.model or "the tiny policy"
        return f"Assistant on {name}. Dreams so far: {self.memory.dreams}. Ratings waiting: {len(self.memory.waiting)}."

    @property
    def is_tiny(self) -> bool:
        return not self.policy.settings.model

    def rate(self, answer: Answer, rating: float, correction: str | None) -> None:
        own, first_prompt = answer.episode, answer.tries[0].episode.prompt_ids

        def rated(role: str, prompt: list[int], ids: list[int], program: str, rating: float) -> Episode:
            episode = night.rated(self.policy.model, prompt, ids, rating, step=self.memory.dreams + 1)
            episode.extra = {"request": answer.question.request, "program": program, "as": role}
            return episode

        # A repair is rated as a first try too, so that asking again shows the lesson.
        new = [rated("first try", first_prompt, own.completion_ids, answer.program, rating)]
        if own.prompt_ids != first_prompt:
            new.append(rated("repair", own.prompt_ids, own.completion_ids, answer.program, rating))
        if correction is not None:
            ids, program = writing.correction(answer, correction, self.policy, self.grader)
            new[0].partner = rated("first try", first_prompt, ids, program, 1.0)
        elif rating < 0 and (other := self._second_thought(answer)):
            new[0].partner = rated("first try", first_prompt, other.episode.completion_ids, other.program, 1.0)
            new[0].partner.extra["rating"] = memory.SECOND_THOUGHT
        self.memory.add(new)

    def _second_thought(self, scolded: Answer) -> Answer | None:
        """What to write instead, unless the person has said. Pushed only away from an answer, a policy garbles it."""
        earlier = self.changes(self.ratings_of(scolded))
        if any(one.rating in ("praised", "correction") and one.program != scolded.program for one in earlier):
            return None
        barred = {scolded.program, *(one.program for one in earlier if one.rating == "scolded")}
        return writing.second_thought(scolded, barred, self.policy, self.grader)

    def ratings_of(self, answer: Answer) -> list[Episode]:
        """Of the first tries at its question."""
        return [one for one in self.memory.rated if one.prompt_ids == answer.tries[0].episode.prompt_ids]

    def dream(self) -> list[Change]:
        """Returns the changes of the newest ratings."""
        make_plain(self.policy.model)
        self.memory.anchors = self.memory.anchors or writing.anchors(self.policy, self.night.anchors)
        seed = [self.policy.settings.seed, self.memory.dreams]
        night.dream(self.policy.model, self.memory.rated, self.memory.anchors, self.night, seed)
        self.memory.dreams += 1
        return self.changes([episode for episode in self.memory.rated if episode.step == self.memory.rated[-1].step])

    def changes(self, episodes: list[Episode]) -> list[Change]:
        rows = []
        for episode in episodes:
            verb = "praised" if episode.advantage > 0 else "scolded"
            for usual, one in ((verb, episode), ("correction", episode.partner)):
                if one:
                    rating = one.extra.get("rating", usual)
                    before, now = math.exp(sum(one.logps)), night.probability(self.policy.model, one)
                    rows.append(
                        Change(one.extra["request"], one.extra["program"], one.extra["as"], rating, before, now)
                    )
        return rows

    def snapshot(self, with_weights: bool) -> "Snapshot":
        weights = night.trainable(self.policy.model) if with_weights else []
        return Snapshot(self, self.memory.model_copy(), [weight.detach().to("cpu", copy=True) for weight in weights])

    def save(self, folder: Path) -> None:
        self.memory.night = self.night
        memory.write(self.memory, self.policy, folder)


@dataclass(frozen=True)
class Snapshot:
    """What undoing an action brings back."""

    pupil: Pupil
    memory: memory.Memory
    weights: list[torch.Tensor]  # none, if the action did not move them

    @torch.no_grad()
    def restore(self) -> None:
        self.pupil.memory = self.memory.model_copy()
        if self.weights:
            for weight, old in zip(night.trainable(self.pupil.policy.model), self.weights, strict=True):
                weight.copy_(old)
