"""What can happen to a program."""

from dataclasses import dataclass

#: Each outcome, with the valence that the tagger is taught to give it.
VALENCE = {
    "passed": 1.0,
    "wrong_answer": -0.6,
    "runtime_error": -0.8,
    "timeout": -0.8,
    "resource_limit": -0.8,
    "undefined_name": -1.0,
    "syntax_error": -1.0,
    "no_code": -1.0,
}
OUTCOMES = tuple(VALENCE)


@dataclass(frozen=True)
class Verdict:
    outcome: str
    error: str = ""  # may be shown to the policy, so it never holds a test's expected value
    seconds: float = 0.0  # running or sleeping, without time spent waiting for a core

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def scored(self) -> bool:
        """A program that no engine here can run has neither passed nor failed."""
        return self.outcome != "unscored"


@dataclass(frozen=True)
class Failure:
    """A program that did not pass, to show in a repair prompt."""

    task_id: str
    code: str
    outcome: str
    error: str
