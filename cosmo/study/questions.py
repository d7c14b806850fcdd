"""What a study asks beyond the paper's claims: its `questions.toml`."""

import tomllib
from pathlib import Path

from pydantic import BaseModel

STUDIES = Path(__file__).parents[1] / "studies"


class Question(BaseModel, extra="forbid"):
    pairs: list[tuple[str, str]]  # each an arm and its baseline
    asks: str = ""  # with this, the report answers it in words: yes if each arm is clearly better
    starts: list[str] = []  # the answer is about these alone; by default all
    practised: bool = False  # whether it is asked of practised tasks too
    reach_paper_against: str = ""  # against this baseline, it must reach the paper's figure instead


class Questions(BaseModel, extra="forbid"):
    also_judged: list[str] = []
    questions: dict[str, Question] = {}
    kept_policies: list[tuple[str, str]] = []  # each a setting and an arm, whose weights are published for one seed


def usual_questions() -> Questions:
    return Questions(**tomllib.loads((STUDIES / "standard" / "questions.toml").read_text(encoding="utf-8")))
