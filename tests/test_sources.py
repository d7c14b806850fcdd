"""Where tasks come from, against a stand-in for the Hub on loopback."""

import json
import shutil
import socket

import datasets
import pytest

from cosmo.errors import CosmoError, Unavailable
from cosmo.run.identity import Identity
from cosmo.run.settings import Evaluation, Run, Tasks
from cosmo.tasks import sources
from cosmo.tasks.benchmark import Benchmark
from cosmo.tools.cli import main


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.delenv("COSMO_DATA_DIR", raising=False)
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sources, "unreachable", lambda *_: "no route")
    sources._download.cache_clear()


def test_without_the_hub(offline, monkeypatch):
    assert (Benchmark(Tasks()).source, Benchmark(Tasks()).size) == ("wheel:human-eval-1.0.3", 164)
    with pytest.raises(Unavailable, match=r"no route.*COSMO_DATA_DIR"):
        Benchmark(Tasks(benchmark="bigcodebench"))
    monkeypatch.setattr(sources, "HUMANEVAL_SHA256", "0" * 64)
    with pytest.raises(CosmoError, match="SHA-256"):
        Benchmark(Tasks())


def test_the_data_folder_comes_first(offline, monkeypatch, data, tmp_path):
    shutil.copy(data / "tasks.jsonl", tmp_path / "BigCodeBench.jsonl")
    monkeypatch.setenv("COSMO_DATA_DIR", str(tmp_path))
    assert Benchmark(Tasks(benchmark="bigcodebench")).source == "COSMO_DATA_DIR/BigCodeBench.jsonl"


def test_the_hard_subset_is_asked_of_the_hub_once(offline, monkeypatch, data):
    asked, row = [], json.loads((data / "tasks.jsonl").read_text("utf-8").splitlines()[2])
    monkeypatch.setattr(sources, "unreachable", lambda *_: "")
    monkeypatch.setattr(
        datasets, "load_dataset", lambda repo, split: asked.append((repo, split)) or datasets.Dataset.from_list([row])
    )
    for _ in range(2):
        assert Benchmark(Tasks(benchmark="bigcodebench", subset="hard")).example_id == "own/root"
    assert asked == [("bigcode/bigcodebench-hard", "v0.1.4")]

    copy, _ = sources.locate("BigCodeBench-Hard")
    for length in (copy.stat().st_size // 2, 0):  # unless its copy is damaged
        copy.write_bytes(copy.read_bytes()[:length])
        sources._download.cache_clear()
        assert Benchmark(Tasks(benchmark="bigcodebench", subset="hard")).example_id == "own/root"


def test_a_hub_that_never_answers_is_given_up_on(cosmo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        env |= {"COSMO_DATA_DIR": "", "COSMO_CACHE_DIR": str(tmp_path)}
        done = cosmo("grade", "in", "--benchmark", "bigcodebench", "--out", "out", env=env, cwd=tmp_path, timeout=120)
    assert done.returncode == 1 and "cannot be reached" in done.stderr and "Traceback" not in done.stderr


def test_references_run_only_until_there_are_enough(data, grader, monkeypatch):
    vetted, references = [], grader.references
    monkeypatch.setattr(grader, "references", lambda tasks: vetted.extend(tasks) or references(tasks))
    settings = Evaluation(tasks=data / "tasks.jsonl", task_count=2, shortest=True)
    assert [task.task_id for task in Benchmark(settings).select(settings, grader).tasks] == ["own/double", "own/first"]
    assert len(vetted) == 2


def test_a_task_is_in_the_same_fold_whatever_else_can_be_graded(data, grader, monkeypatch):
    run = Run(tasks=data / "tasks.jsonl")
    whole = Identity.of(run, grader)
    first = whole.selection.tasks[0]
    monkeypatch.setattr(grader, "references", lambda tasks: {first.task_id: "no library"} if first in tasks else {})
    fewer = Identity.of(run, grader)
    assert (fewer.held_out, fewer.training) == (whole.held_out[1:], whole.training)


def test_real_bigcodebench_tasks(grader):
    settings = Evaluation(benchmark="bigcodebench", task_count=6)
    try:
        selection = Benchmark(settings).select(settings, grader)
    except Unavailable as error:
        pytest.skip(str(error))
    assert len(selection.left_out) < 5
    assert all(g.verdict.passed for g in grader.grade(selection.tasks, [task.reference for task in selection.tasks]))
    assert not any(g.verdict.passed for g in grader.grade(selection.tasks, ["    return None\n"] * 6))


def test_doctor(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(SystemExit) as ended:
        main(["doctor"])
    printed = capsys.readouterr().out
    status = {line[8:28].strip(): line[:8].strip() for line in printed.splitlines()}
    assert ended.value.code == 0 and status["engine: spark"] == "missing" and "Install Java" in printed
    for name in ("isolation", "python grader", "test libraries", "engine: sail", "device"):
        assert status[name] == "ok"
