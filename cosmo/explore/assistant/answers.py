"""One try at a question, with what came of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from cosmo.episode import Episode
from cosmo.explore.assistant.questions import Question, Ran
from cosmo.outcomes import Failure
from cosmo.tagger import targets


class Change(NamedTuple):
    """A row of `Assistant.changes`."""

    request: str
    program: str
    role: str  # "first try" or "repair"
    rating: str  # "scolded", "praised", "correction" or "second thought"
    before: float  # its probability when it was rated
    now: float


@dataclass(eq=False, repr=False)
class Answer:
    """In a notebook it shows every try, with buttons to rate them."""

    question: Question
    episode: Episode  # its tokens, and how likely each was
    ran: Ran
    failed_tries: list["Answer"] = field(default_factory=list)  # those that came before it
    notes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # of the programs that were rated for this question
    show: Callable[["Answer"], None] = print

    @property
    def tries(self) -> list["Answer"]:
        return [*self.failed_tries, self]

    @property
    def program(self) -> str:
        return self.ran.program

    @property
    def outcome(self) -> str:
        """One of the kit's outcomes, or `ran` for a program whose result there was nothing to compare with."""
        return "ran" if self.ran.verdict.passed and not self.question.is_checked else self.ran.verdict.outcome

    @property
    def error(self) -> str:
        return self.ran.verdict.error

    @property
    def result(self) -> pd.DataFrame | None:
        """A pipeline's rows, or the values of a function's examples. None if the program did not get that far."""
        return pd.DataFrame(self.ran.rows, columns=self.ran.columns) if self.ran.columns else None

    @property
    def probability(self) -> float:
        """That the policy would write it, at the time and at temperature 1."""
        return math.exp(sum(self.episode.logps))

    @property
    def tags(self) -> dict[str, float]:
        """Those that the tagger is taught to give, since a few answers are too few to train one."""
        if self.outcome in ("ran", "unscored"):  # nobody knows yet whether it is good
            return {"valence": 0.0, "arousal": 0.0}
        # A lone answer has no group whose mean could be its expected reward. How sure it was of itself stands in.
        reward, expected = 1.0 if self.outcome == "passed" else -1.0, 2 * self.probability - 1
        valence, arousal = targets(Episode([], [], [], 0.0, reward, reward - expected, outcome=self.outcome))
        return {"valence": valence, "arousal": arousal}

    @property
    def failure(self) -> Failure:
        return Failure("", self.program, self.outcome, self.error)

    def __repr__(self) -> str:
        return "\n".join(f"{one.program}\n# {one.outcome} {one.error}".rstrip() for one in self.tries)

    def _ipython_display_(self) -> None:
        self.show(self)
