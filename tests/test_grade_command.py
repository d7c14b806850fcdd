"""`cosmo grade` on files like those that users have reported, and its limits. The verdicts are model-labelled."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cosmo.errors import CosmoError
from cosmo.run.compare import compare_files
from cosmo.run.evaluate import evaluate
from cosmo.run.grade import grade_file
from cosmo.run.metrics import Tally
from cosmo.run.settings import Evaluation, Run, Tasks
from cosmo.store.files import write_jsonl
from cosmo.store.records import read_records
from cosmo.tasks.benchmark import Benchmark

DATA = Path(__file__).parent / "data"
INPUTS, OWN = DATA / "inputs", Tasks(tasks=DATA / "tasks.jsonl")
RIGHT, WRONG = "    return 2 * x\n", "    return x\n"


@pytest.fixture
def grade(tmp_path):
    """Gives the output's rows, and what the command prints."""

    def run(samples, settings):
        if isinstance(samples, list):
            write_jsonl(tmp_path / "in", samples)
            samples = tmp_path / "in"
        score = grade_file(samples, tmp_path / "out", settings, workers=1)
        return [record.fields for record in read_records(tmp_path / "out")], score

    return run


def passes(rows):
    return [row["passed"] for row in rows]


def test_the_reported_task_files(grade, tmp_path):
    """Each holds one task, for which the first sample is right and the second wrong."""
    tasks, samples = [], []
    for path in sorted(INPUTS.glob("tasks-*")):
        tasks += [record.fields | {"task_id": path.stem} for record in read_records(path)]
        samples += [record.fields | {"task_id": path.stem} for record in read_records(INPUTS / "samples.jsonl")]
    write_jsonl(tmp_path / "tasks", tasks)
    rows, printed = grade(samples, Tasks(tasks=tmp_path / "tasks"))
    assert passes(rows) == [None, None] + [True, False] * 6
    assert "tasks-broken-test-scored: its tests are broken: ModuleNotFoundError" in printed


def test_bigcode_harness_lists_follow_the_tasks_order(grade):
    rows, _ = grade(INPUTS / "harness-samples.json", Tasks())
    assert [(row["task_id"], row["passed"]) for row in rows] == [("HumanEval/0", True), ("HumanEval/0", False)]


def test_lm_eval_outputs_count_once_whatever_its_filters(grade):
    logged = {"doc_id": 0, "doc": {"task_id": "own/double"}, "resps": [[RIGHT, WRONG]], "filtered_resps": [RIGHT]}
    rows, _ = grade([logged | {"filter": name} for name in ("first", "vote")], OWN)
    assert passes(rows) == [True, False] and rows[1]["completion"] == WRONG


def test_mbpp_numbers_match_evalplus_names(grade, tmp_path):
    write_jsonl(tmp_path / "tasks", [{"task_id": 7, "text": "Double it.", "test_list": ["assert f(2) == 4"]}])
    samples = [{"task_id": name, "solution": f"def f(x):\n{RIGHT}"} for name in (7, "Mbpp/7")]
    rows, printed = grade(samples, Tasks(tasks=tmp_path / "tasks"))
    assert passes(rows) == [True, True] and "on 1 tasks" in printed and "Warning" not in printed
    _, printed = grade([{"task_id": 7, "solution": f"def f(x):\n{WRONG}"}], Tasks(tasks=tmp_path / "tasks"))
    assert "the tests may be at fault" in printed  # since the task has no reference


def test_outputs_that_were_cut_off_are_named_by_the_setting(grade):
    _, printed = grade([{"task_id": "own/double", "completion": WRONG, "finish_reason": "length"}], OWN)
    assert "1 of 1 outputs reached the limit of new tokens. Raise max_new_tokens." in printed


def test_an_output_that_no_engine_can_run_is_in_no_score():
    tally = Tally()
    for task, outcome in [("a", "passed"), ("a", "timeout"), ("b", "passed"), ("b", "unscored"), ("c", "unscored")]:
        tally.add(task, outcome)
    printed = tally.report([1, 2], None)
    assert "pass@1: 0.7500 (over 2 tasks)" in printed and "pass@2: 1.0000 (over 1 tasks)" in printed
    assert "2 outputs could not be run" in printed


def test_what_did_not_become_a_task_is_listed(grade, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "m.py").write_text(f"def f(x):\n{RIGHT}def g(): pass\ndef test_f():\n    assert f(2) == 4\n")
    for tasks in (tmp_path / "code", tmp_path / "code" / "m.py"):
        assert "m/g: no test uses it" in grade([{"task_id": "m/f", "completion": RIGHT}], Tasks(tasks=tasks))[1]


def test_no_output_replaces_a_file_that_the_tasks_are_made_from(tmp_path):
    code, samples, tasks = tmp_path / "m.py", tmp_path / "in", Tasks(tasks=tmp_path)
    code.write_text(f"def f(x):\n{RIGHT}def test_f():\n    assert f(2) == 4\n")
    write_jsonl(samples, [{"task_id": "m/f", "completion": RIGHT, "passed": True}])
    for command in (
        lambda: grade_file(samples, code, tasks),
        lambda: compare_files(samples, samples, tasks, out=code),
        lambda: evaluate(Evaluation(tasks=tmp_path), code),
    ):
        with pytest.raises(CosmoError, match="also an input"):
            command()


def test_samples_may_come_through_a_pipe(grade, tmp_path):
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write(json.dumps({"task_id": "own/double", "completion": RIGHT}))
    with open(reading):
        assert passes(grade(Path(f"/dev/fd/{reading}"), OWN)[0]) == [True]


def test_each_benchmark_has_its_own_leaderboard():
    run = Run(benchmark="bigcodebench", tasks=OWN.tasks, leaderboard_limits=True)
    assert (run.max_new_tokens, Benchmark(run).get("own/double").leaderboard.seconds) == (1280, 240)
    assert Evaluation(leaderboard_limits=True).max_new_tokens == 768
    with pytest.raises(CosmoError, match="miniworld has no leaderboard"):
        Tasks(benchmark="miniworld", leaderboard_limits=True)


def test_ctrl_c_stops_at_once_and_the_same_command_resumes(tmp_path, capsys):
    sleeper = f"    import time\n    time.sleep(50)\n{RIGHT}"
    samples = [{"task_id": "own/double", "completion": text} for text in (RIGHT, WRONG, sleeper)]
    write_jsonl(tmp_path / "in", samples)
    out, progress = tmp_path / "out", tmp_path / "out.progress"
    options = ["--tasks", OWN.tasks, "--out", out, "--workers", "1"]
    (tmp_path / "temporary").mkdir()
    env = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    command = [sys.executable, "-m", "cosmo", "grade", tmp_path / "in", *options]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as first:
        while first.poll() is None and not (progress.exists() and progress.read_text().count("outcome") == 2):
            time.sleep(0.05)
        first.send_signal(signal.SIGTERM)  # handled as Ctrl-C is, which a test run in the background cannot get
        said = first.communicate(timeout=20)[1]
    assert first.returncode == 130 and "Traceback" not in said
    assert not out.exists() and not os.listdir(tmp_path / "temporary")

    with progress.open("a") as torn:
        torn.write('\n["3f')
    write_jsonl(tmp_path / "in", [*samples[:2], samples[0] | {"completion": "    return x + x\n"}])
    grade_file(tmp_path / "in", out, OWN)
    assert [record.fields["passed"] for record in read_records(out)] == [True, False, True]
    assert "2 of the programs had been run" in capsys.readouterr().err and not progress.exists()
