"""Last lines, the arm `oracle`, and the measures on practised tasks."""

import json
from dataclasses import replace

import pytest
import toy
from transformers import ByT5Tokenizer

from cosmo.errors import CosmoError
from cosmo.model.decode import Completion
from cosmo.outcomes import Failure
from cosmo.run.identity import Identity
from cosmo.run.measures import whole_passes
from cosmo.run.settings import Evaluation, Run
from cosmo.run.starts import load_policy
from cosmo.run.visits import by_visit, visit_measures
from cosmo.store.records import read_records
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.finishing import ending, parse_id
from cosmo.tools.cli import main

STUB = 'def f(x):\n    """Add {n}."""\n'
BODIES = {
    "plain": "    x = int(x)\n    y = x + {n}\n\n    # the answer\n    return y  # done\n",
    "idle": "    x = int(x)\n    return x + {n}\n    x = 0\n",  # its last line does nothing
    "short": "    x = int(x)\n    return x + {n}\n",
}


@pytest.fixture
def tasks(tmp_path):
    rows = [
        {
            "task_id": f"{kind}/{n}",
            "prompt": STUB.format(n=n),
            "entry_point": "f",
            "canonical_solution": body.format(n=n),
            "test": f"def check(f):\n    assert f(1) == {n + 1}\n",
        }
        for kind, body in BODIES.items()
        for n in (1, 2)
    ]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "tasks.jsonl"


@pytest.fixture
def model(tmp_path):
    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained(tmp_path / "model")
    toy.model(alphabet=range(len(tokenizer) - 1)).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_any_ending_that_passes_counts_and_one_that_is_not_needed_is_dropped(tasks, grader):
    settings = Evaluation(tasks=tasks, finish=2)
    benchmark = Benchmark(settings)
    selection = benchmark.select(settings, grader)
    assert selection.left_out == dict.fromkeys(("idle/1/last1", "idle/2/last1"), "its given lines pass alone")
    assert len(selection.tasks) == 8 and benchmark.find("short/1/last2") is None
    task = benchmark.get("plain/1/last1")
    assert task.given.endswith("y = x + 1\n\n    # the answer") and task.reference == "\n    return y  # done"
    endings = {
        task.reference: "passed",
        "    return 1 + x\n```\nDone.": "passed",
        "\n    return x": "wrong_answer",
        "\n    return (y": "syntax_error",
        "\n": "no_code",
    }
    assert [one.verdict.outcome for one in grader.grade([task] * 5, list(endings))] == list(endings.values())


def test_a_humaneval_problem_is_its_given_lines_and_its_ending():
    def code(text):
        return [line.rstrip() for line in text.splitlines() if line.strip()]

    benchmark, count = Benchmark(Evaluation()), 0
    for problem in (benchmark.get(f"HumanEval/{number}") for number in range(0, 164, 2)):
        for task in filter(None, (ending(problem, lines) for lines in (1, 2, 3))):
            whole, ours = code(problem.program(problem.reference)), code(task.program(task.reference))
            assert ours == whole[: len(ours)] and all(line.lstrip()[0] == "#" for line in whole[len(ours) :])
            assert sum(line.lstrip()[0] != "#" for line in code(task.reference)) == task.lines
            count += 1
    assert count > 150


@pytest.mark.parametrize("how", [{"finish": 2}, {"split_by_seed": True, "task_count": 6}])
def test_each_seed_splits_by_problem_in_its_own_way(tasks, grader, how):
    splits = set()
    for seed in range(6):
        identity = Identity.of(Run(tasks=tasks, seed=seed, **how), grader)
        new, practised = ({parse_id(t.task_id)[0] for t in side} for side in (identity.held_out, identity.training))
        assert len(new) == len(practised) == 3 and not new & practised
        splits.add(frozenset(new))
    assert len(splits) > 2


def test_bigcodebench_keeps_problems_apart_for_tuning(tasks, grader, monkeypatch):
    monkeypatch.setattr("cosmo.tasks.sources.locate", lambda name: (tasks, "a stand-in"))
    settings = Evaluation(benchmark="bigcodebench", finish=2)
    used, tuning = (
        {task.task_id for task in Benchmark(settings).select(replace(settings, split=split), grader).tasks}
        for split in ("test", "tune")
    )
    assert used and tuning and not used & tuning


@pytest.mark.parametrize("prompt", ["complete", "instruct"])
def test_a_repair_prompt_keeps_the_given_lines(tasks, prompt):
    settings = Evaluation(tasks=tasks, finish=1, prompt=prompt)
    task = Benchmark(settings).get("plain/2/last1")
    failure = Failure(task.task_id, task.program("\n    return z"), "undefined_name", "NameError: z")
    text = settings.kind.prompter(settings, toy.tokenizer()).prompt(task, failure)
    assert "Avoid this bug: NameError: z\n" in text and "return z" not in text
    assert text.endswith("y = x + 2\n\n    # the answer")


def test_the_commands(tasks, model, tmp_path, capsys):
    common = ["--tasks", str(tasks), "--model", str(model), "--finish", "2", "--max-new-tokens", "4"]
    main(["prompt", *common, "--task-id", "plain/1"])
    assert capsys.readouterr().out == STUB.format(n=1) + "    x = int(x)"
    main(["train", *common, "--steps", "1", "--repairs", "1", "--out", str(tmp_path)])
    (run,) = tmp_path.glob("runs/*")
    trained, practised, new = (
        {record.task_id for record in read_records(run / f"{name}.jsonl.gz")}
        for name in ("episodes", "practised", "samples")
    )
    assert trained == practised and not trained & new
    main(["grade", str(run / "samples.jsonl.gz"), *common[:2], "--out", str(tmp_path / "again")])
    before, again = (
        [one.fields for one in read_records(path)] for path in (run / "samples.jsonl.gz", tmp_path / "again")
    )
    assert before == again


def test_whole_functions_are_written_from_the_stub_and_graded(tasks, model, grader, monkeypatch):
    run = Run(tasks=tasks, model=str(model), finish=2, max_new_tokens=4, score_whole=True)
    policy, endings = load_policy(run, grader), Benchmark(run).select(run, grader).tasks

    def always_adds_one(model, tokenizer, prompts, *_, **__):
        assert not any("int(x)" in prompt for prompt in prompts)  # no line of a reference is given
        ids = tokenizer("\n    return x + 1", add_special_tokens=False)["input_ids"]
        return [Completion(ids, [0.0] * len(ids), [0.0] * len(ids)) for _ in prompts]

    monkeypatch.setattr("cosmo.model.sampler.sample", always_adds_one)
    assert whole_passes(policy, endings, grader) == {f"{kind}/{n}": n == 1 for kind in BODIES for n in (1, 2)}
    assert policy.settings.finish == 2


def test_the_oracle_learns_answers_that_it_would_never_sample(tmp_path):
    def never_pleased(completions, log_extra, **_):
        log_extra("reference", ["abc"] * len(completions))
        return [0.0] * len(completions)

    run = toy.trained(tmp_path, arm="oracle", reward=never_pleased, max_steps=8)
    assert toy.share_starting_with_a(run) > 0.6 and (len(run.replayed), run.night_steps_taken) == (3 * 8, 24)
    with pytest.raises(CosmoError, match=r"needs .* reference"):
        toy.trained(tmp_path, arm="oracle")


def test_visits_to_fix_and_repeated_failures():
    visits = {
        "at once": ["x+", "++"],
        "unlucky": ["xy", "+x"],
        "second": ["xy", "x+"],
        "third": ["xx", "yz", "+y"],
        "never": ["xx", "xx"],
        "met once": ["xy"],
    }
    rows = [
        {"task_id": task, "step": step, "text": text, "outcome": "passed" if text == "+" else "timeout"}
        for task, groups in visits.items()
        for step, group in enumerate(groups)
        for text in group
    ]
    rows.append({"task_id": "never", "step": 5, "text": "+", "outcome": "passed", "is_repair": True})
    assert visit_measures(rows, dict.fromkeys(visits, 1) | {"unlucky": 0.5}) == {
        "visits_to_fix": {"at once": 0, "never": 2, "second": 1, "third": 2},
        "repeated_failures": {"never": 1, "second": 1, "third": pytest.approx(1 / 3), "unlucky": 1},
    }
    fixed_and_skipped = [{"task_id": "a", "step": 1, "text": "+", "outcome": "passed", "is_repair": False}]
    assert visit_measures(fixed_and_skipped, {"a": 1}, {"a": 3})["visits_to_fix"] == {"a": 0}
    assert visit_measures(fixed_and_skipped, {"a": 1}, {"a": 1})["visits_to_fix"] == {}
    first, second = by_visit(rows, {"never": 1, "second": 1, "at once": 1, "third": 0.5}, dict.fromkeys(visits, 2))
    assert (first.tasks, first.unfixed, second.unfixed) == (3, pytest.approx(2 / 3), pytest.approx(1 / 3))
