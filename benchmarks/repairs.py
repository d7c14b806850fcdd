"""Whether a failed program is mended sooner by the repair loop than by blind tries: `python -m benchmarks.repairs`."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean

import pandas as pd
import tyro

from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure
from cosmo.run import measures
from cosmo.run.intervals import difference_interval
from cosmo.run.policy import Policy
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy
from cosmo.tasks.benchmark import AnyTask, Benchmark
from cosmo.tasks.policies import DEFAULT_MODEL
from cosmo.tasks.prompts import Prompter, signature

TUNING_TASKS = Path(__file__).parent / "tuning_tasks"
SAMPLES = 4  # of each prompt
ALIKE = 0.8  # the share of its text that a near copy has in common with the failed program
#: What the policy is told, and the temperature of a blind try. The loop draws nothing, so it has none.
METHODS: dict[str, tuple[measures.Feedback, float]] = {
    "repair loop": ("own", 1.0),
    "blind, at 1": ("none", 1.0),
    "blind, at 0.5": ("none", 0.5),
}


def _body(task: AnyTask, program: str) -> str:
    return program.removeprefix(task.stub.rstrip())


def _with_program(task: AnyTask, failure: Failure) -> str:
    shown = signature(task.stub) + _body(task, failure.code).rstrip()
    return f"This attempt failed ({failure.error}):\n{shown}\nWrite a correct version."


def _with_error(task: AnyTask, failure: Failure) -> str:
    return f"An earlier attempt failed ({failure.error}). Write a correct version."


class Rival(Prompter):
    """It puts a failure in the request, in the words that `says` gives."""

    def __init__(self, policy: Policy, says: Callable[[AnyTask, Failure], str]) -> None:
        super().__init__(policy.settings, policy.tokenizer)
        self.says = says

    def prompt(self, task: AnyTask, failure: Failure | None = None) -> str:
        assert failure
        request = f"Complete the Python function.\n{self.says(task, failure)}"
        return self.render(request, (task.preamble + task.stub).rstrip())


def prompts(
    model: str = DEFAULT_MODEL, files: tuple[str, ...] = ("games", "office", "readings", "shop", "text")
) -> str:
    """One try under each prompt, at temperature 1, on the tuning tasks that the model both passes and fails."""
    settings = Evaluation(tasks=TUNING_TASKS, model=model, samples=SAMPLES, max_new_tokens=160)
    by_id = {task.task_id: task for task in Benchmark(settings).listed if task.task_id.startswith(files)}
    with Grader() as grader:
        policy = load_policy(settings, grader)
        first = measures.sample(policy, list(by_id.values()), grader)
        solved = {attempt.task_id for attempt in first if attempt.verdict.passed}
        failures = [one for one in measures.first_failures(first) if one.task_id in solved for _ in range(SAMPLES)]
        tasks, rows = [by_id[failure.task_id] for failure in failures], {}
        for name, prompter, shown in (
            ("nothing", policy.prompter, None),
            ("program and error", Rival(policy, _with_program), failures),
            ("error, in the request", Rival(policy, _with_error), failures),
            ("error, in the docstring", policy.prompter, failures),
        ):
            policy.prompter = prompter
            attempts = policy.attempt(tasks, grader, seed=1, failures=shown)
            likeness = [
                SequenceMatcher(None, _body(task, new.executed).strip(), _body(task, old.code).strip()).ratio()
                for task, new, old in zip(tasks, attempts, failures, strict=True)
            ]
            rows[name] = {
                "programs": len(attempts),
                "fixed": measures.pass_rate(attempts),
                "copies": fmean(share == 1 for share in likeness),
                "near copies": fmean(share > ALIKE for share in likeness),
            }
    return pd.DataFrame(rows).T.round(3).to_string()


def loop(model: str = DEFAULT_MODEL, task_count: int = 82, tries: int = 3, max_new_tokens: int = 256) -> str:
    """Up to `tries` programs by each method, for every HumanEval task whose one sample at temperature 1 fails."""
    settings = Evaluation(model=model, task_count=task_count, samples=1, max_new_tokens=max_new_tokens)
    with Grader() as grader:
        tasks, policy = Benchmark(settings).select(settings, grader).tasks, load_policy(settings, grader)
        failures = measures.first_failures(measures.sample(policy, tasks, grader))
        failed = {
            name: measures.failed_tries(policy, tasks, failures, grader, [kind], tries, temperature)[kind]
            for name, (kind, temperature) in METHODS.items()
        }
    return summary(pd.DataFrame(failed), range(1, tries + 1))


def summary(failed: pd.DataFrame, tries: Sequence[int]) -> str:
    """From each task's failed tries, by method. The intervals are paired, over tasks."""
    rows = []
    for number in tries:
        fixed = failed.lt(number).astype(float)
        for name in fixed:
            low, high = difference_interval((fixed["repair loop"] - fixed[name]).to_dict())
            lead = "" if name == "repair loop" else f"{low:+.0%} to {high:+.0%}"
            rows.append({"by try": number, "method": name, "fixed": int(fixed[name].sum()), "the loop's lead": lead})
    return f"Of {len(failed)} failures:\n{pd.DataFrame(rows).to_string(index=False)}"


if __name__ == "__main__":
    print(tyro.extras.subcommand_cli_from_dict({"prompts": prompts, "loop": loop}))
