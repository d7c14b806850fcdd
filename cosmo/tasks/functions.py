"""The benchmarks whose tasks are Python functions to write."""

from cosmo.store.files import digest
from cosmo.tasks import sources
from cosmo.tasks.benchmark import AnyTask, Benchmark
from cosmo.tasks.code_task import CodeTask, read_tasks
from cosmo.tasks.leaderboards import BIGCODEBENCH


class HumanEval(Benchmark):
    name, title = "humaneval", "HumanEval"
    must_all_work = True
    longest_answer = 384  # the longest reference has 268 of SmolLM2's tokens

    def load(self) -> list[CodeTask]:
        path, self.source = sources.locate("HumanEval")
        return read_tasks(path)


class BigCodeBench(Benchmark):
    name, title = "bigcodebench", "BigCodeBench"
    subsets = ("full", "hard")
    leaderboard = BIGCODEBENCH
    longest_answer = 640  # the longest reference has 556 of SmolLM2's tokens

    def load(self) -> list[CodeTask]:
        path, self.source = sources.locate("BigCodeBench-Hard" if self.settings.subset == "hard" else "BigCodeBench")
        return read_tasks(path)

    def is_for_tuning(self, problem: AnyTask) -> bool:
        return int(digest(["tune", problem.task_id]), 16) % 4 == 0
