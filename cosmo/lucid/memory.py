"""What `lucid` remembers of each task: a program of its own that passed, or else those that did not."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from cosmo.episode import Episode, Row


@dataclass
class Case:
    row: Row | None = None  # the task as it is plainly posed, once it has been
    prompt_ids: list[int] | None = None  # that row's
    repair_prompt_ids: list[int] | None = None  # a prompt that shows one of its failures, and the error
    fix: list[int] | None = None  # the tokens of a program that passed...
    fix_number: int = -1  # ...and the number of its episode
    fix_reward: float | None = None  # a pass that earns more takes its place
    failed: list[list[int]] = field(default_factory=list)  # until it has a fix: the tokens of each program so far

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Case":
        """Earlier checkpoints hold `failures`, each with its log-probabilities."""
        fields = {name: value for name, value in stored.items() if name != "failures"}
        fields.setdefault("failed", [ids for ids, _ in stored.get("failures", [])])
        return cls(**fields)


class Memory:
    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}

    def case(self, row: Row) -> Case:
        """Rows with one `task_id` are one task. Without that column, each prompt is a task."""
        return self.cases.setdefault(str(row.get("task_id", row["prompt"])), Case())

    def note(self, row: Row, episode: Episode) -> None:
        case = self.case(row)
        if not row.get("is_repair"):
            case.row, case.prompt_ids = row, episode.prompt_ids
        reward = episode.raw_reward or 0.0
        is_better = not case.fix or (case.fix_reward is not None and reward > case.fix_reward)
        if is_better and episode.succeeded and not episode.scolded:
            case.fix, case.fix_number, case.fix_reward = episode.completion_ids, episode.number, reward
            case.failed = []
        elif not case.fix:
            case.failed.append(episode.completion_ids)

    def state_dict(self) -> dict[str, Any]:
        cases = {name: asdict(case) for name, case in self.cases.items()}
        return json.loads(json.dumps(cases, default=str))  # a checkpoint can hold only plain values

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.cases = {name: Case.from_dict(fields) for name, fields in state.items()}
