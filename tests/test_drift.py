"""Mini-World's drifted tasks, on the real engines."""

import shutil

import pytest

from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure
from cosmo.run.settings import Evaluation
from cosmo.run.starts import tokenizer_of
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.miniworld import drift
from cosmo.tasks.miniworld.generator import make_tasks

PLAIN = make_tasks("tune", 60, 2)
DRIFTED = [drift.drifted(task) for task in PLAIN]
MOVED = [(plain, task) for plain, task in zip(PLAIN, DRIFTED, strict=True) if task.column]
SETTINGS = Evaluation(benchmark="miniworld", start="drift")


def stale_verdicts(grader, pairs):
    """What becomes of the program that was right before the column was renamed."""
    graded = grader.grade([task for _, task in pairs], [plain.reference for plain, _ in pairs])
    return [one.verdict for one in graded]


def test_the_reference_passes_and_the_request_gives_nothing_away(grader):
    assert 10 < len(MOVED) < len(PLAIN)
    assert all(one.verdict.passed for one in grader.grade(DRIFTED, [task.reference for task in DRIFTED]))
    tokenizer = tokenizer_of(SETTINGS)
    prompter = SETTINGS.kind.prompter(SETTINGS, tokenizer)
    assert [prompter.prompt(task) for task in DRIFTED] == [prompter.prompt(task) for task in PLAIN]
    assert not any(tokenizer.unk_token_id in tokenizer(task.reference)["input_ids"] for task in DRIFTED)


@pytest.mark.parametrize(("start", "names_it"), [("drift", True), ("skills", False)])
def test_the_policy_is_shown_the_column_that_the_engine_misses(grader, start, names_it):
    settings = Evaluation(benchmark="miniworld", start=start)
    prompter = settings.kind.prompter(settings, tokenizer_of(settings))
    for (plain, task), verdict in zip(MOVED, stale_verdicts(grader, MOVED), strict=True):
        assert not verdict.passed
        if "fillna" not in plain.reference:  # it ignores a column that is not there
            shown = prompter.prompt(task, Failure(task.task_id, plain.reference, verdict.outcome, verdict.error))
            assert (f'failed: missing "{task.column}"' in shown) == names_it, verdict.error
            assert f'"{drift.RENAMED[task.column]}"' not in shown


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_spark_names_the_same_column(grader):
    with Grader("spark", workers=1) as spark:
        named = [[drift.missing_column(v.error) for v in stale_verdicts(one, MOVED[:6])] for one in (grader, spark)]
    assert named[0] == named[1] and any(named[0])


def test_a_drifted_task_is_found_by_its_id():
    _, task = MOVED[0]
    assert Benchmark(SETTINGS).get(task.task_id) == task
