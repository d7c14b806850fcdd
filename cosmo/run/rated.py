"""A run's ratings, posed as its policy meets their tasks."""

import re
from dataclasses import replace

from cosmo.feedback.matching import HELD_OUT, UNKNOWN
from cosmo.run.identity import Identity
from cosmo.store.ratings import Rated
from cosmo.tasks.benchmark import AnyTask
from cosmo.tasks.prompts import Prompter

NOT_IN_THIS_RUN = "the task is not one that this run may train on"


def posed_ratings(identity: Identity, prompter: Prompter) -> list[Rated]:
    """Each has its prompt, or the reason why it is left out."""
    training = {task.task_id: task for task in identity.training}
    held_out = {task.task_id for task in identity.held_out}

    def posed(rated: Rated) -> Rated:
        task = training.get(rated.task_id) or identity.benchmark.find(rated.task_id)
        if not task:
            return replace(rated, left_out=UNKNOWN)
        if rated.task_id in training or identity.benchmark.is_never_held_out(task):
            return replace(rated, prompt=prompter.prompt(task), program=_as_written(rated.program, task, prompter))
        return replace(rated, left_out=HELD_OUT if rated.task_id in held_out else NOT_IN_THIS_RUN)

    return [posed(rated) for rated in identity.rated]


def _as_written(program: str, task: AnyTask, prompter: Prompter) -> str:
    """Early ratings files lack a program's first indent, and a line break may belong to the prompt or the answer."""
    if getattr(task, "stub", "") and re.match(r"(?!def )\w", program):
        indented = re.match(r"\n*([ \t]+)", task.reference)
        program = (indented[1] if indented else "    ") + program
    if prompter.line_break:
        return program.removeprefix("\n")
    return f"\n{program}" if program.startswith(("  ", "\t")) else program
