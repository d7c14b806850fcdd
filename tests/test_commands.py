"""`compare`, intervals, decoding and saved weights, with the examples in the docs."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pins
import pytest
import toy
from examples import block

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.model import sampler
from cosmo.run.compare import compare_files
from cosmo.run.identity import Identity
from cosmo.run.intervals import difference_interval, rate_interval
from cosmo.run.record import Record
from cosmo.run.settings import Run, Tasks
from cosmo.store.files import write_jsonl
from cosmo.store.records import read_records
from cosmo.tools.cli import main

SMALL = ["--max-level", "1", "--task-count", "4", "--max-new-tokens", "32"]


def example(page, holding):
    return [line.split()[1:] for line in block(page, "sh", holding).splitlines()]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compare(first, second, **options):
    """Each side has its verdicts by task id."""
    for name, side in (("a", first), ("b", second)):
        write_jsonl(Path(name), ({"task_id": task, "passed": one} for task, own in side.items() for one in own))
    return compare_files(Path("a"), Path("b"), Tasks(), **options)


def test_evaluate_twice_and_compare(capsys):
    *evaluations, comparison = example("docs/grading.md", "cosmo compare")
    for command in evaluations:
        main([*command, *SMALL, "--weights", str(pins.WEIGHTS.parent)])
    printed = capsys.readouterr().out
    assert len(re.findall(r"greedy pass@1: .* 95% interval", printed)) == 2
    assert re.search(r"\npass@1: .* 95% interval .*, sampled at temperature 0.3 with top-p 0.9", printed)
    hot, cool = (pd.read_json(name, lines=True) for name in comparison[1:])
    assert cool["completion"].nunique() < hot["completion"].nunique()
    main(comparison)
    printed = capsys.readouterr().out
    assert f"{cool['passed'].mean() - hot['passed'].mean():+.4f}" in printed and "not decoded alike" in printed


@pytest.mark.parametrize("fast", [True, False])
def test_a_narrow_top_p_is_greedy(fast):
    def written(**options):
        return [one.ids for one in sampler.sample(toy.model(), toy.tokenizer(), ["ab"] * 4, 5, fast=fast, **options)]

    assert written(top_p=0.01) == written(temperature=0) != written()


@pytest.mark.parametrize("flags", ["--temperature -1", "--temperature nan", "--top-p 0", "--samples 0 --top-p 0.5"])
def test_bad_decoding_is_refused(flags):
    with pytest.raises(SystemExit, match=r"temperature|top_p"):
        main(["evaluate", *flags.split()])


def test_unequal_tasks_and_counts():
    first = {"same": [True, False], "lost": [True], "won": [False], "mine": [True], "broken": [None], 7: [True]}
    second = {"same": [True, False] * 3, "lost": [True, False, False, False], "won": [True], "broken": [True]}
    printed = compare(first, second | {"Mbpp/7": [True]}, out=Path("out"))
    assert re.search(r"On the 4 tasks .*\n.*\npass@1 +0.6250 +0.6875 +\+0.0625 .* no clear difference", printed)
    assert "only A has them: 1 tasks, such as mine" in printed and "only B has them: 1 tasks, such as broken" in printed
    assert "unequal numbers of programs for 2 tasks" in printed and "1 more have no verdict" in printed
    assert re.search(r"2 tasks differ.*\n.*\nwon +0 of 1 +1 of 1\nlost +1 of 1 +1 of 4$", printed)
    assert [record.task_id for record in read_records(Path("out"))] == ["same", "lost", "won", "7"]


def test_pairing_finds_what_separate_intervals_miss():
    first, second = ({str(n): [n < solved] for n in range(100)} for solved in (50, 60))
    assert (
        rate_interval({n: v[0] for n, v in first.items()})[1] > rate_interval({n: v[0] for n, v in second.items()})[0]
    )
    assert "B is better" in compare(first, second) and "A is better" in compare(second, first)
    assert "No task differs" in compare(first, first)


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ({"other": [True]}, {}, "no graded task in common"),
        ({"one": ["maybe"]}, {}, "b, line 1: the field 'passed' must be"),
        ({"one": [None]}, {}, "empty throughout"),
        ({"one": [True]}, {"k": [2]}, "pass@2 needs"),
        ({"one": [True]}, {"out": Path("a")}, "also an input"),
    ],
)
def test_what_cannot_be_compared(second, options, message):
    with pytest.raises(CosmoError, match=message):
        compare({"one": [True, True]}, second, **options)


def test_a_file_with_no_verdicts_is_graded_and_a_spreadsheets_are_read(data, capsys):
    Path("b.csv").write_text("Task ID;Passed;Temperature\r\nown/double;TRUE;0\r\nown/shout;1;0\r\n", "utf-8-sig")
    main(["compare", str(data / "samples.jsonl"), "b.csv", "--tasks", str(data / "tasks.jsonl")])
    printed = capsys.readouterr().out
    assert re.search(r"pass@1 +0.2500 +1.0000", printed) and "; greedy;" in printed and "add --regrade" in printed


@pytest.mark.parametrize(("tasks", "samples", "rate"), [(8, 1, 0.5), (30, 1, 0.05), (40, 5, 0.2), (164, 1, 0.1)])
def test_the_intervals_hold_their_level(tasks, samples, rate):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        odds = rng.beta(rate, 1 - rate, tasks)  # most tasks are nearly always or nearly never solved
        a, b = (rng.binomial(samples, own) / samples for own in (odds, 0.7 * odds))
        low, high = rate_interval({str(n): score for n, score in enumerate(a.tolist())})
        least, most = difference_interval({str(n): gap for n, gap in enumerate((b - a).tolist())})
        covered.append([low <= rate <= high, least <= -0.3 * rate <= most])
    assert np.mean(covered, axis=0).min() > 0.92


def test_a_problems_endings_count_once():
    whole = {f"p/{n}": n % 2 for n in range(10)}
    endings = {f"{name}/last{lines}": score for name, score in whole.items() for lines in (1, 2, 3)}
    assert rate_interval(endings) == pytest.approx(rate_interval(whole))


def test_the_tiny_policy_goes_on_from_a_run(capsys, grader):
    small = [*SMALL, "--steps", "1", "--repairs", "0", "--learning-rate", "0.01", "--arm", "oracle"]
    first, second = example("docs/own-model.md", "first/runs")
    main([*first, *small, "--weights", str(pins.WEIGHTS), "--start", "misled"])  # which spares a warm-up
    (earlier,) = Path().glob("first/runs/*")
    main([*(str(earlier) if word == "first/runs/*" else word for word in second), *small, "--seed", "0"])
    (later,) = Path().glob("second/runs/*")
    before, after = Record.read(earlier), Record.read(later)
    assert after.before.entropy == before.after.entropy != before.before.entropy
    assert after.settings.start == "misled" and later.name != earlier.name
    assert re.search(r"Greedy: \d+% passed before", capsys.readouterr().out)

    def name(**settings):
        return Identity.of(Run(benchmark="miniworld", task_count=1, **settings), grader).name

    moved = shutil.copytree(earlier, "moved")
    assert name(weights=earlier) == name(weights=Path(moved, "model")) == name(model=f"{earlier}/model")
    assert name(weights=earlier) != name(weights=later)
    with pytest.raises(CosmoError, match="--benchmark miniworld"):
        Run(weights=earlier)


def test_valid_pyspark_that_sail_lacks_is_never_the_models_failure(monkeypatch, capsys):
    """On a machine with no Java, a policy writes only right programs. Half of them need what Sail lacks."""
    monkeypatch.setenv("JAVA_HOME", str(Path.cwd()))
    endings = ["", "spark.sql('SELECT id FROM range(2) GROUP BY ALL').collect()", "", "result = result.rdd.toDF()"]
    grade = Grader.grade

    def as_if_written(grader, tasks, texts):
        if not tasks or texts[-1] != tasks[-1].known_bad:  # which is the reward's check of itself
            texts = [f"{task.reference}\n{endings[row % 4]}" for row, task in enumerate(tasks)]
        return grade(grader, tasks, texts)

    monkeypatch.setattr(Grader, "grade", as_if_written)
    policy = ["--benchmark", "miniworld", "--weights", str(pins.WEIGHTS), "--max-level", "1", "--task-count", "1"]
    main(["evaluate", *policy, "--samples", "4", "--out", "samples.jsonl"])
    assert [record.fields["passed"] for record in read_records(Path("samples.jsonl"))] == [True, None] * 2
    printed = capsys.readouterr().out
    assert "\npass@1: 1.0000" in printed and "2 outputs could not be run by any engine here" in printed

    step = ["--steps", "1", "--prompts-per-step", "1", "--group-size", "4", "--micro-batch", "4"]
    main(["train", *policy, *step, "--samples", "4", "--arm", "cosmocore", "--out", "out"])
    (run,) = Path().glob("out/runs/*")
    record, (step,) = Record.read(run), read_records(run / "metrics.jsonl")
    assert (record.after.hallucination_rate, record.counts.dream_episodes, step.fields["grad_norm"]) == (0, 0, 0)
    assert step.fields["reward"] == 1
    assert {episode.fields["outcome"] for episode in read_records(run / "episodes.jsonl.gz")} == {"passed"}
