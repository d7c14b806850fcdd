"""Spending a wake step's programs on tasks that are neither solved nor hopeless."""

from typing import TYPE_CHECKING

from cosmo.episode import Row

if TYPE_CHECKING:
    from cosmo.trainer import CosmoTrainer

HOPELESS = 64  # failures, after which a task gets only its own turns


def unsolved_first(inputs: list[Row], trainer: "CosmoTrainer") -> list[Row]:
    """A solved task gives its turn to the unsolved one that has had the fewest tries. The library rehearses it."""
    memory, size = trainer.memory, trainer.num_generations
    if len(inputs) % size:
        raise ValueError("The focus of `lucid` does not support groups that span processes. 'lucid-no-focus' does.")
    posed = {id(memory.case(row)) for row in inputs}
    waiting = [case for case in memory.cases.values() if case.row and 0 < len(case.failed) < HOPELESS]
    waiting = sorted((case for case in waiting if id(case) not in posed), key=lambda case: len(case.failed))
    rows = list(inputs)
    free = [start for start in range(0, len(rows), size) if memory.case(rows[start]).fix]
    free = [start for start in free if not rows[start].get("is_repair")]
    for start, case in zip(free, waiting, strict=False):
        rows[start : start + size] = [case.row] * size
    return rows
