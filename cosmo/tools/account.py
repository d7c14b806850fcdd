"""What `cosmo train` says at its end: what happened in a finished run, in plain words."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pandas as pd

from cosmo.run.card import loading_code
from cosmo.run.intervals import MADE_UP_PAIRS, by_problem, difference_interval
from cosmo.run.metrics import REPAIR_TRIES, list_left_out
from cosmo.run.record import Record
from cosmo.store.files import atomic
from cosmo.study import words
from cosmo.study.stats import improvement
from cosmo.tasks.benchmark import place
from cosmo.tasks.finishing import NOT_THE_BENCHMARKS
from cosmo.tools.curve import learning_curve

WIDTH, MOST_NAMED = 100, 30
BETTER, WORSE, UNCLEAR = "better", "worse", "no clear change"


@dataclass(frozen=True)
class Change:
    """Each task's share of programs that pass, before training and after. Both have the same tasks."""

    before: dict[str, float]
    after: dict[str, float]

    @classmethod
    def of(cls, record: Record, measure: str, counts_failures: bool = False) -> "Change":
        sides = record.by_task[f"start_{measure}"], record.by_task[measure]
        shared = [task for task in sides[1] if task in sides[0]]  # a program that no engine could run has no score
        return cls(*({task: 1 - side[task] if counts_failures else side[task] for task in shared} for side in sides))

    @property
    def interval(self) -> tuple[float, float]:
        return difference_interval({task: self.after[task] - self.before[task] for task in self.before})

    @property
    def finding(self) -> str:
        low, high = self.interval if self.before else (0, 0)
        return BETTER if low > 0 else WORSE if high < 0 else UNCLEAR

    def __str__(self) -> str:
        if not self.before:
            return "no task could be scored both before and after."
        before, after = fmean(self.before.values()), fmean(self.after.values())
        low, high = (_points(end) for end in self.interval)
        change = f"{_points(after - before)} points (95% interval {low} to {high})"
        return f"{before:.0%} passed before, {after:.0%} after. {self.finding.capitalize()}: {change}."

    @property
    def failures(self) -> str:
        """Such as '38% fewer failures (95% interval 25% to 50% fewer)', or '' if nothing failed before."""
        before, after = ({task: 1 - rate for task, rate in side.items()} for side in (self.before, self.after))
        if not any(before.values()):
            return ""
        # With the made-up tasks of `interval`, this one leaves out "no change" just when that one does.
        made_up_before, made_up_after = zip(*MADE_UP_PAIRS, strict=True)
        ends = improvement([*by_problem(after), *made_up_after], [*by_problem(before), *made_up_before])
        fewer = words.counted(1 - fmean(after.values()) / fmean(before.values()), "failures")
        if ends.low == -float("inf"):
            return f"{fewer} (there were too few for an interval)"
        return f"{fewer} (95% interval {words.span(ends.low, ends.high)})"

    @property
    def fixed(self) -> list[str]:
        return [task for task in self.before if self.after[task] > self.before[task]]

    @property
    def broke(self) -> list[str]:
        return [task for task in self.before if self.after[task] < self.before[task]]


@dataclass(frozen=True)
class Group:
    """The practised tasks, or the new ones."""

    name: str
    meaning: str
    sampled: Change
    greedy: Change

    @property
    def in_short(self) -> str:
        """Two chances to claim a gain would give twice the false claims, so only the sampled programs can."""
        said = self.sampled.finding
        if said != UNCLEAR and self.sampled.failures:
            said += f", with {self.sampled.failures}"
        if self.greedy.finding == WORSE and self.sampled.finding != WORSE:
            said += ", but its greedy programs are worse"
        return f"On {self.name} tasks: {said}."

    def in_full(self, samples: int) -> str:
        lines = [
            f"{words.plural(len(self.sampled.after), f'{self.name} task')}. {self.meaning}",
            f"  Sampled, {samples} a task: {self.sampled}",
            f"    That is {self.sampled.failures}." if self.sampled.failures else "",
            f"  Greedy: {self.greedy}",
            f"    Fixed {_named(self.greedy.fixed)}",
            f"    Broke {_named(self.greedy.broke)}",
        ]
        return "\n".join(filter(None, lines))


def account(folder: Path) -> str:
    """It also draws the learning curve, into the run's folder."""
    record, tries = Record.read(folder), _read_tries(folder)
    groups = _groups(record)
    paragraphs = [
        "\n".join(group.in_short for group in groups),
        _why_nothing_was_learned(record, tries),
        *(group.in_full(record.settings.samples) for group in groups),
        _other_scores(record),
        _dream_queue(record, tries),
        list_left_out(record.left_out) if record.settings.tasks else "",
    ]
    files = [f"The run is in {folder}"]
    if len(tries):
        with atomic(folder / "curve.png") as draft:
            learning_curve(record, tries).savefig(draft, dpi=120)
        files.append(f"Its learning curve is {folder / 'curve.png'}")
    files.append(f"The model is in {folder / 'model'}, whose README.md shows how to prompt it. To load it:")
    code = f"folder = {str((folder / 'model').absolute())!r}\n{loading_code(bool(record.settings.model))}"
    return "\n\n".join([*map(_wrapped, filter(None, paragraphs)), "\n".join(files), code])


def _read_tries(folder: Path) -> pd.DataFrame:
    """A row for each program that was written in training."""
    episodes = pd.read_json(folder / "episodes.jsonl.gz", lines=True, dtype=False)
    tries = episodes.reindex(columns=["step", "task_id", "outcome", "advantage"])
    return tries.assign(passed=tries["outcome"] == "passed")


def _groups(record: Record) -> list[Group]:
    held_out = Change.of(record, "hallucination_rate", counts_failures=True), Change.of(record, "pass_at_1")
    trained_on = "It trained on these, so a gain here is no evidence of general skill."
    if record.settings.hold_out == 0:
        return [Group("practised", f"{trained_on} None was held out.", *held_out)]
    groups = [Group("new", "This run held them out of training.", *held_out)]
    if record.practised:
        practised = Change.of(record, "practised_rate", counts_failures=True), Change.of(record, "practised_pass_at_1")
        groups.insert(0, Group("practised", trained_on, *practised))
    return groups


def _other_scores(record: Record) -> str:
    lines = []
    if record.about.setting == "finish":
        lines.append(NOT_THE_BENCHMARKS.format(place(record.about.experiment, "", "", "finish")))
    if "whole_pass_at_1" in record.by_task:
        lines.append(f"Whole functions, greedy: {Change.of(record, 'whole_pass_at_1')}")
    shown, blind = (record.by_task.get(name, {}) for name in ("failed_repairs", "failed_resamples"))
    if shown:
        lines.append(
            f"Repairs: of {words.plural(len(shown), 'program')} that failed before training, it fixed {_fixed(shown)} "
            f"within {REPAIR_TRIES} tries of the repair loop, and {_fixed(blind)} by simply trying again."
        )
    return "\n".join(lines)


def _why_nothing_was_learned(record: Record, tries: pd.DataFrame) -> str:
    """Or '' if the run had both passes and failures to learn from."""
    if record.settings.arm == "untrained":
        return "Nothing was trained: the arm `untrained` only scores the start."
    # Partial credit, the learner `value`, references and ratings can all teach where passes and failures cannot.
    taught = tries["advantage"].any() or record.counts.optimizer_steps > record.settings.steps
    count, passes = len(tries), int(tries["passed"].sum())
    easier = "--finish 1 (write only each function's last line)" if record.about.has_folds else "--max-level 1"
    if not count:
        return "Nothing could be learned: no try in training could be graded. Run `cosmo doctor`."
    if not passes:
        outcomes = tries["outcome"].value_counts()
        cause = f"all {count} tries in training failed ({outcomes.iloc[0]} as {outcomes.index[0]})"
        advice = (
            f"Try a stronger --model, --reward partial, or easier tasks with {easier}. If the programs in "
            "episodes.jsonl.gz are cut short, raise --max-new-tokens."
        )
    elif passes == count:
        cause = f"all {count} tries in training passed"
        advice = "Try harder tasks, stricter tests or a weaker --model."
    elif not taught:
        cause = "at each step, a task's tries all passed or all failed, so none was better than another"
        advice = "Try a larger --group-size, more --steps, or tasks that the model passes only sometimes."
    else:
        return ""
    return f"{'It had little to learn from' if taught else 'Nothing could be learned'}: {cause}. {advice}"


def _dream_queue(record: Record, tries: pd.DataFrame) -> str:
    counts, arm = record.counts, record.settings.arm
    if not len(tries):
        return ""
    solved, met = tries[tries["passed"]]["task_id"].nunique(), words.plural(tries["task_id"].nunique(), "task")
    training = f"In training, {tries['passed'].sum()} of {len(tries)} tries passed, and it solved {solved} of {met}."
    training += f"\nReplaying earlier tries made {words.plural(counts.night_steps, 'update')} to the weights."
    queue = "The Dream Queue, whose failures are drawn for replay more often,"
    if not record.about.has_dream_queue:
        return f"{training} The arm {arm} has no Dream Queue."
    if not counts.dream_episodes:
        return f"{training} {queue} did not act: no try entered it."
    entered = f"it took in {counts.dream_episodes} of the tries"
    if not (counts.dream_draws and counts.night_steps):
        return f"{training} {queue} did not act: {entered}, but they led to no update."
    return f"{training} {queue} acted: {entered}, and gave {counts.dream_draws} of the {counts.draws} draws."


def _fixed(failed_tries: Mapping[str, float]) -> int:
    return sum(failed < REPAIR_TRIES for failed in failed_tries.values())


def _points(difference: float) -> str:
    """An end of an interval must show which side of zero it is on."""
    return f"{100 * difference:+.1f}" if 0 < abs(difference) < 0.01 else f"{100 * difference:+.0f}"


def _named(tasks: list[str]) -> str:
    more = f", and {len(tasks) - MOST_NAMED} more (see by_task in run.json)" if len(tasks) > MOST_NAMED else ""
    return f"{len(tasks)}: {', '.join(tasks[:MOST_NAMED])}{more}" if tasks else "none."


def _wrapped(paragraph: str) -> str:
    """A long line goes on under itself, a little further in."""
    lines = []
    for line in paragraph.splitlines():
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        lines.append(textwrap.fill(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False))
    return "\n".join(lines)
