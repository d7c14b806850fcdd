"""Teaching ratings. A rating takes the place of GRPO's advantage, so its sign says which way the answer moves.

That holds wherever the answer turns up: sampled by day, or replayed at night. But it may never turn up, so each night
ends with a lesson on the rated answers themselves.
"""

import math
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

from accelerate.utils import gather_object
from torch import Tensor

from cosmo.correction import Batch, loss_mask, truncated
from cosmo.episode import Episode
from cosmo.errors import require
from cosmo.feedback.matching import RatingsLike, match
from cosmo.feedback.spelling import Speller, log_probability
from cosmo.model.rollout import Rollout
from cosmo.store.ratings import Rated

Answer = tuple[tuple[int, ...], str]  # a prompt's tokens, and the gist of what followed
MOST_LOGGED = 64  # a reward function may rate every answer, so only its latest stay in the lesson
MOST_BOOST = 20.0
UNWRITABLE = "this model's tokenizer cannot write the answer"


def insistent(batch: Batch, logps: Tensor, args: Any) -> Batch:
    """A lesson's correction: the usual one, so that a bad answer stops counting once it is unlikely, and a boost.

    The gradient of log p vanishes as p nears 1, just where a scolding is needed most. Dividing by 1 - p makes it the
    gradient of the log-odds, which does not.
    """
    changes = truncated(batch, logps, args)
    probability = (logps * loss_mask(batch)).sum(dim=1).exp()
    boost = 1 / (1 - probability).clamp(min=1 / MOST_BOOST)
    return changes | {"advantages": changes["advantages"] * boost.where(batch["advantages"] < 0, 1.0)}


class Teacher:
    """Every process holds the same ratings and takes the same lessons, which keeps them in step."""

    def __init__(self, trainer: Any, ratings: RatingsLike | None) -> None:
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
        for answer, rated in self.given.items():
            if answer not in self.at_start:
                self.at_start[answer] = self.speller.scored(list(answer[0]), rated.program)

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

    def next_lesson(self, size: int) -> list[list[Episode]]:
        """All rated answers, in even batches of at most `size` rows. Each is for one optimiser step."""
        given = (_shared_out(rated.rating, self.at_start[answer]) for answer, rated in self.given.items())
        rows = [row for row in chain(*given, self.logged.values()) if row.rating and self._can_teach]
        count = math.ceil(len(rows) / size)
        self.steps_taken += count
        return [rows[part * len(rows) // count : (part + 1) * len(rows) // count] for part in range(count)]

    def _answer(self, episode: Episode) -> Answer:
        return tuple(episode.prompt_ids), self.speller.gist(self.speller.decode(episode.completion_ids))

    def state_dict(self) -> dict[str, Any]:
        return {
            "at_start": {answer: [asdict(row) for row in rows] for answer, rows in self.at_start.items()},
            "logged": {answer: asdict(episode) for answer, episode in self.logged.items()},
            "steps_taken": self.steps_taken,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.at_start = {answer: [Episode(**row) for row in rows] for answer, rows in state["at_start"].items()}
        self.logged = {answer: Episode(**fields) for answer, fields in state["logged"].items()}
        self.steps_taken = state["steps_taken"]


def _shared_out(rating: float, spellings: list[Episode]) -> list[Episode]:
    """Each spelling gets its share of the answer's probability, so that together they push on their sum."""
    total = log_probability(spellings)
    return [replace(row, rating=rating * math.exp(sum(row.logps) - total)) for row in spellings]
