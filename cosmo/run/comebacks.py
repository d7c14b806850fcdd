"""Posing a policy's own latest failures to it again, with their errors. Every arm of a run gets this alike."""

from collections.abc import Sequence

from cosmo.episode import Row
from cosmo.outcomes import Failure
from cosmo.run.journal import Journal
from cosmo.tasks.benchmark import AnyTask
from cosmo.tasks.prompts import Prompter
from cosmo.trainer import CosmoTrainer


class LatestFailures:
    """Fills a wake step's repair prompts. Where the step before had too few failures, the starting policy's stay."""

    def __init__(self, tasks: Sequence[AnyTask], prompter: Prompter, journal: Journal) -> None:
        self.tasks = {task.task_id: task for task in tasks}
        self.prompter, self.journal = prompter, journal

    def __call__(self, inputs: list[Row], trainer: CosmoTrainer) -> list[Row]:
        size, rows = trainer.num_generations, list(inputs)
        places = [start for start in range(0, len(rows), size) if rows[start]["is_repair"]]
        for start, failure in zip(places, self._failures(trainer), strict=False):
            prompt = self.prompter.prompt(self.tasks[failure.task_id], failure)
            rows[start : start + size] = [rows[start] | {"prompt": prompt, "task_id": failure.task_id}] * size
        return rows

    def _failures(self, trainer: CosmoTrainer) -> list[Failure]:
        """One for each task that had any."""
        logged = [episode.extra for episode in trainer.new_episodes]
        if not logged:  # the run has just resumed
            earlier = self.journal.read("episode", trainer.accelerator.process_index)
            logged = [episode for episode in earlier if episode["step"] == trainer.state.global_step]
        failures: dict[str, Failure] = {}
        for episode in logged:
            task = self.tasks[episode["task_id"]]
            if episode["outcome"] != "passed" and task.task_id not in failures:
                code = task.program(episode["text"])
                failures[task.task_id] = Failure(task.task_id, code, episode["outcome"], episode["error"])
        return list(failures.values())
