"""Teaching ratings. A rating takes the place of GRPO's advantage, so its sign says which way the answer moves.

That holds wherever the answer turns up: sampled by day, or replayed at night. But it may never turn up, so each night
ends with lessons on the rated answers themselves.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from accelerate.utils import broadcast_object_list, gather_object

from cosmo.episode import Episode
from cosmo.errors import require
from cosmo.feedback.lesson import Lesson
from cosmo.feedback.matching import RatingsLike, match
from cosmo.feedback.spelling import Speller
from cosmo.model.rollout import Rollout
from cosmo.store.ratings import Rated

if TYPE_CHECKING:
    from cosmo.trainer import CosmoTrainer

Answer = tuple[tuple[int, ...], str]  # a prompt's tokens, and the gist of what followed
MOST_LOGGED = 64  # a reward function may rate every answer, so only its latest stay in the lessons
MOST_REPEATS = 8
UNWRITABLE = "this model's tokenizer cannot write the answer"


class Teacher:
    """Every process holds the same ratings and takes the same lessons, which keeps them in step."""

    def __init__(self, trainer: "CosmoTrainer", ratings: RatingsLike | None) -> None:
        self.speller = Speller(trainer)
        self.given: dict[Answer, Rated] = {}
        self.left_out: list[Rated] = []
        self.at_start: dict[Answer, list[Episode]] = {}  # the given answers' spellings, scored before training
        self.logged: dict[Answer, Episode] = {}  # those that a reward function rated, oldest first
        self.steps_taken = 0
        self._can_teach = not (trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled)
        require(self._can_teach or ratings is None, "`ratings` do not support DeepSpeed or FSDP.")
        for rated in match(ratings, trainer.train_dataset, trainer.eval_dataset):
            prompt_ids = [] if rated.left_out else trainer.tokenize(rated.prompt)
            if prompt_ids and self.speller.spellings(prompt_ids, rated.program):
                self.given[tuple(prompt_ids), self.speller.gist(rated.program)] = rated
            else:
                self.left_out.append(replace(rated, left_out=rated.left_out or UNWRITABLE))

    def begin(self) -> None:
        """A resumed run keeps the scores of its checkpoint, and adds those of any new ratings."""
        new = [answer for answer in self.given if answer not in self.at_start]
        spelled = [self.speller.rows(list(answer[0]), self.given[answer].program) for answer in new]
        self.at_start |= zip(new, self._scored(spelled), strict=True)

    def mark(self, rollout: Rollout) -> None:
        """By day: a sampled answer that has a rating gets it as its advantage, whatever its reward."""
        logged = []
        for row, episode in rollout.episodes.items():
            given = self.given.get(self._answer(episode)) if self.given else None
            if given:
                episode.rating = given.rating
            elif episode.rating:
                logged.append(replace(episode, extra={}))
            if episode.rating:  # 0 leaves it to the reward
                episode.advantage = rollout.batch["advantages"][row] = episode.rating
        for episode in gather_object(logged):
            answer = self._answer(episode)
            self.logged.pop(answer, None)
            self.logged[answer] = episode
        self.logged = dict(list(self.logged.items())[-MOST_LOGGED:])

    def overrule(self, rows: list[Episode]) -> list[Episode]:
        """At night: a row may be older than its rating, or be of an arm's own making, as the oracle's are."""
        known: dict[Answer, Episode | Rated] = {**self.logged, **self.given}
        if not known:
            return rows
        found = [known.get(self._answer(row)) for row in rows]
        return [replace(row, rating=one.rating) if one else row for row, one in zip(rows, found, strict=True)]

    def batches(self, size: int) -> Iterator[list[Episode]]:
        """Tonight's lessons, in batches of at most `size` rows. Take an optimiser step on each before the next."""
        if not self._can_teach:
            return
        logged = self._lessons([(episode.rating or 0.0, [episode]) for episode in self.logged.values()])
        rows = [row for lesson in [*self.progress(), *logged] if lesson.rating for row in lesson.rows()]
        rows = _agreed(rows) if self.given or logged else []
        count = math.ceil(len(rows) / size)
        for part in range(count):
            self.steps_taken += 1
            yield rows[part * len(rows) // count : (part + 1) * len(rows) // count]
        # The reward had several steps to pull the other way, so one push may not be enough.
        for _ in range(MOST_REPEATS if self.given else 0):
            behind = [lesson for lesson in self.progress() if lesson.rating and lesson.shortfall > 0]
            behind.sort(key=lambda lesson: -lesson.shortfall)
            rows = _agreed([row for lesson in behind for row in lesson.rows()][:size])
            if not rows:
                return
            self.steps_taken += 1
            yield rows

    def progress(self) -> list[Lesson]:
        """Where each of the given ratings stands today."""
        return self._lessons([(rated.rating, self.at_start[answer]) for answer, rated in self.given.items()])

    def _lessons(self, rated: list[tuple[float, list[Episode]]]) -> list[Lesson]:
        scored = self._scored([before for _, before in rated])
        return [Lesson(rating, before, now) for (rating, before), now in zip(rated, scored, strict=True)]

    def _scored(self, answers: list[list[Episode]]) -> list[list[Episode]]:
        rows = iter(self.speller.scored([row for spellings in answers for row in spellings]))
        return [list(islice(rows, len(spellings))) for spellings in answers]

    def _answer(self, episode: Episode) -> Answer:
        return tuple(episode.prompt_ids), self.speller.gist(self.speller.decode(episode.completion_ids))

    def state_dict(self) -> dict[str, Any]:
        return {
            "at_start": {answer: [asdict(row) for row in rows] for answer, rows in self.at_start.items()},
            "logged": {answer: asdict(episode) for answer, episode in self.logged.items()},
            "steps_taken": self.steps_taken,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.at_start = {answer: [Episode.from_dict(row) for row in rows] for answer, rows in state["at_start"].items()}
        self.logged = {answer: Episode.from_dict(fields) for answer, fields in state["logged"].items()}
        self.steps_taken = state["steps_taken"]


def _agreed(rows: list[Episode]) -> list[Episode]:
    """The first process decides. If rounding gave another one more step to take, it would wait for ever."""
    return broadcast_object_list([rows])[0]
