"""How hard to push on one rated answer, given its probability when it was rated and its probability now."""

import math
from dataclasses import dataclass, replace

from cosmo.correction import NEGLIGIBLE
from cosmo.episode import Episode
from cosmo.feedback.spelling import log_probability

GOAL = 10.0  # a rating of -1 is to divide its answer's odds by at least this, and +1 to multiply them
MOST_BOOST = 20.0


@dataclass(frozen=True)
class Lesson:
    rating: float
    before: list[Episode]  # the answer's spellings, as they were scored then...
    now: list[Episode]  # ...and by today's policy

    @property
    def shortfall(self) -> float:
        """How far its log-odds still have to move. At 0 or below, it has been learned."""
        moved = _log_odds(self.now) - _log_odds(self.before)
        return abs(self.rating) * math.log(GOAL) - (moved if self.rating > 0 else -moved)

    def rows(self) -> list[Episode]:
        """Each spelling gets its share of the answer's probability, so that together they push on their sum."""
        total = log_probability(self.now)
        shares = [(row, self._weight() * math.exp(sum(row.logps) - total)) for row in self.now]
        return [replace(row, rating=self.rating * share) for row, share in shares if share > NEGLIGIBLE]

    def _weight(self) -> float:
        if self.rating > 0:
            return 1.0
        now = log_probability(self.now)
        # As in replay, a bad answer stops counting once the policy has left it.
        left = math.exp(min(0.0, now - log_probability(self.before)))
        # The gradient of log p vanishes as p nears 1, just where a scolding is needed most. Dividing by 1 - p makes
        # it the gradient of the log-odds, which does not.
        return left / max(1 - math.exp(now), 1 / MOST_BOOST)


def _log_odds(spellings: list[Episode]) -> float:
    log_p = min(log_probability(spellings), -1e-6)  # a certain answer has no finite odds
    return log_p - math.log(-math.expm1(log_p))
