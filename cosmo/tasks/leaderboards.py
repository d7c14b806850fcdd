"""The limits under which public scores are measured. The kit's own are far lower, so that it runs on a laptop."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Leaderboard:
    name: str
    new_tokens: int
    seconds: int  # for all of a task's tests


EVALPLUS = Leaderboard("EvalPlus", new_tokens=768, seconds=60)
BIGCODEBENCH = Leaderboard("BigCodeBench", new_tokens=1280, seconds=240)
