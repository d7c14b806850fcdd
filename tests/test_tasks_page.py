"""The examples of docs/tasks.md, at small sizes, and the default limit of new tokens."""

import re
from pathlib import Path

import pytest
import toy
from examples import ROOT, block, blocks
from transformers import AutoTokenizer, ByT5Tokenizer

from cosmo.errors import Unavailable
from cosmo.host.hub import model_folder
from cosmo.run.settings import Evaluation, Run
from cosmo.store.files import write_jsonl
from cosmo.store.records import read_records
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.miniworld.generator import find_task, make_tasks
from cosmo.tasks.policies import DEFAULT_MODEL
from cosmo.tools.cli import main

PAGE = "docs/tasks.md"
TEXT = (ROOT / PAGE).read_text(encoding="utf-8")
SMALL = {
    "prompt": "--model model",
    "evaluate": "--model model --task-count 2 --max-new-tokens 4",
    "train": "--model model --task-count 2 --max-new-tokens 4 --steps 1 --repairs 0",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the page's files, and a model of random weights."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))  # so that no wrong answer starts Spark for a second opinion
    Path("my_tasks").mkdir()
    for name, text in re.findall(r"(?s)`(my_tasks[/.][\w.]+)`:\n\n```\w+\n(.*?)```", TEXT):
        Path(name).write_text(text)
    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained("model")
    toy.model(alphabet=range(len(tokenizer) - 1)).save_pretrained("model")


@pytest.mark.parametrize(("holding", "printed"), [("--finish", "HumanEval, last lines"), ("my_tasks", "None was held")])
def test_the_commands(folder, capsys, holding, printed):
    for line in block(PAGE, "sh", holding).splitlines():
        words = line.split()[1:]
        main([*words, *SMALL[words[0]].split()])
    assert printed in " ".join(capsys.readouterr().out.split())


def test_a_policys_samples_are_graded_again(folder, data):
    """On Sail again, which saves starting Java. test_miniworld.py compares the two engines."""
    evaluate, grade = (line.split()[1:] for line in block(PAGE, "sh", "sail.jsonl").splitlines())
    (weights,) = data.glob("released/study/runs/*/model")
    main([*evaluate, "--task-count", "3", "--max-level", "1", "--weights", str(weights)])
    main([*grade, "--engine", "sail"])
    first, again = ([one.fields["passed"] for one in read_records(Path(f"{name}.jsonl"))] for name in ("sail", "spark"))
    assert first == again and len(first) == 12


def test_your_own_tasks_from_python(folder, capsys):
    names = {}
    exec(block(PAGE, "python", "load_tasks"), names)
    assert capsys.readouterr().out == block(PAGE, "text", "test_spaces")
    assert list(names["tasks"]) == ["text/slugify", "revenue", "large"]


def test_a_benchmark_of_your_own(folder, grader):
    settings = Evaluation(benchmark="my_tasks.py:Multiples")
    selection = Benchmark(settings).select(settings, grader)
    assert (len(selection.tasks), selection.left_out) == (8, {})


def test_the_shown_task_is_the_generators():
    task = find_task("miniworld/train/60")
    assert f"{task.instruction}\n{task.reference}\n" in blocks(PAGE, "text")


@pytest.fixture(scope="module")
def tokens():
    try:
        tokenizer = AutoTokenizer.from_pretrained(model_folder(DEFAULT_MODEL))
    except Unavailable as error:
        pytest.skip(str(error))
    return lambda tasks: max(map(len, tokenizer([task.reference for task in tasks])["input_ids"]))


@pytest.mark.parametrize("finish", [0, 3])
@pytest.mark.parametrize("name", ["humaneval", "bigcodebench"])
def test_every_reference_fits_the_default_limit(tokens, name, finish):
    settings = Evaluation(benchmark=name, finish=finish)
    try:
        benchmark = Benchmark(settings)
    except Unavailable as error:
        pytest.skip(str(error))
    problems = sorted(benchmark.listed, key=lambda task: -len("".join(task.reference.splitlines()[-finish:])))
    tasks = [task for problem in problems[:100] for task in benchmark.posed(problem, settings)]
    assert tokens(tasks) < settings.max_new_tokens


def test_your_own_references_fit_too_and_a_given_limit_stays(tokens, tmp_path):
    body = "".join(f"    größe_{n} = [{n * 7919}, '数据']\n" for n in range(60))
    task = {"task_id": "t", "prompt": "def f():\n", "entry_point": "f", "test": "f()", "canonical_solution": body}
    write_jsonl(tmp_path / "tasks", [task])
    run = Run(tasks=tmp_path / "tasks")
    assert run.max_new_tokens / 3 < tokens(Benchmark(run).listed) < run.max_new_tokens
    assert Run(tasks=run.tasks, max_new_tokens=7).max_new_tokens == 7
    assert tokens(make_tasks("tune", 90)) < Run(benchmark="miniworld").max_new_tokens == 128
