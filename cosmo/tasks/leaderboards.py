"""The limits under which public scores are measured, and so the kit's too."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Leaderboard:
    new_tokens: int
    seconds: int  # for all of a task's tests
    times_calls: bool  # whether each call of the function has a short limit of its own


EVALPLUS = Leaderboard(new_tokens=768, seconds=60, times_calls=True)
BIGCODEBENCH = Leaderboard(new_tokens=1280, seconds=240, times_calls=False)
