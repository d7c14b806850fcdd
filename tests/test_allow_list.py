"""Mini-World on a machine with no isolation."""

import re
from pathlib import Path

import pytest
from verdicts import assert_outcomes

from cosmo.errors import CosmoError, Unavailable
from cosmo.grading import grader as grading
from cosmo.grading.grader import Grader
from cosmo.grading.jail.allow_list import refusal
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy
from cosmo.tasks.code_task import read_tasks
from cosmo.tasks.miniworld.generator import make_task, make_tasks


@pytest.fixture(scope="module")
def listed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("landlockpy.supported", lambda: False)
        with pytest.raises(CosmoError, match="cannot be isolated"):
            Grader()
        unisolated = Grader(allow_list=True, remember=False, workers=1)
    with unisolated:
        yield unisolated


def test_it_grades_as_the_sandbox_does(listed, grader, data):
    tasks = make_tasks("tune", 45)
    weights = next(data.glob("released/**/model/model.safetensors")).parent  # a tiny policy that needs no warm-up
    policy = load_policy(Evaluation(benchmark="miniworld", max_level=1, max_new_tokens=48, weights=weights), grader)
    programs = [task.reference for task in tasks] + [task.mutants[-1] for task in tasks]
    programs += [attempt.completion for attempt in policy.attempt(tasks, grader, seed=0)]
    ours, theirs = ([graded.verdict.passed for graded in side.grade(tasks * 3, programs)] for side in (listed, grader))
    assert listed.isolation == "allow-list" and ours == theirs and ours[:90] == [True] * 45 + [False] * 45


NOT_ADMITTED = [
    "result = open({path!r}, 'w')",
    "result = orders.write.csv({path!r})",
    "result = spark.range(1).write.csv({path!r})",
    "import os\nresult = os.mkdir({path!r})",
    "result = orders\nopen({path!r}, 'w')",
    "result = orders.sparkSession",
    "result = orders.__class__",
    "result = F.sys",
    "result = orders.select(F.expr('id'))",
    "result = orders.filter('length(city) > 1')",
    "result = orders.filter('length%c' % 40)",
    "result = orders.filter(f'{{orders}}')",
    "result = [row for row in orders]",
    "result = (lambda: orders)()",
    "result = (F := orders)",
    "result = orders.limit(9 ** 9)",
    "result = F.col = orders",
    "import pyspark.sql.functions\nresult = pyspark",
    "from pyspark.sql.functions import expr as col\nresult = orders.select(col('id'))",
    "from pyspark.sql import SparkSession\nresult = SparkSession.active()",
    "from pyspark.sql import SparkSession as Window\nresult = Window.builder",
    "spark = SparkSession.builder.getOrCreate()\nresult = spark.read.csv({path!r})",
    "out = orders.write\nresult = out.csv({path!r})",
    "result = orders.agg({{'id': 'reflect'}})",
]


def test_anything_else_is_not_run(listed, tmp_path):
    programs = [program.format(path=str(tmp_path / "made")) for program in NOT_ADMITTED]
    for program, graded in zip(programs, listed.grade([make_task("tune", 0)] * len(programs), programs), strict=True):
        assert "not on the allow-list" in graded.verdict.error and refusal(program, ["orders"]), program
    assert not list(tmp_path.iterdir())


def test_a_refused_program_fails_only_if_it_is_plainly_broken(listed):
    task = make_task("tune", 0)
    table = task.pipeline.domain.table
    rows = [
        (f"result = {table}.merge()", "undefined_name"),
        (f"result = {table}.select(id)", "runtime_error"),
        (f"result = {table}.cache()", "unscored"),
        (f"for _ in [0]:\n    {task.reference}", "unscored"),
    ]
    assert_outcomes(listed, [(task, *row) for row in rows])


def test_a_slow_program_is_stopped_and_the_next_one_runs(listed, monkeypatch):
    task = make_task("tune", 0)
    table = task.pipeline.domain.table
    with monkeypatch.context() as patch:
        patch.setitem(grading.FLOOR_SECONDS, "sail", 0.2)
        (slow,) = listed.grade([task], [f"result = {table}" + f".join({table})" * 9 + ".distinct()"])
    assert slow.verdict.outcome in ("timeout", "resource_limit")
    assert listed.grade([task], [task.reference])[0].verdict.passed


def test_python_programs_are_refused(listed, data):
    task = read_tasks(data / "tasks.jsonl")[0]
    with pytest.raises(Unavailable, match="only Mini-World"):
        listed.grade([task], [task.reference])


def test_only_the_sandboxs_server_imports_the_unix_only_code():
    package = Path(grading.__file__).parents[1]
    unix_only = re.compile(r"(?m)^from (cosmo.grading.jail|\.)\S*( import .*)?\b(cell|confine|engines|server)\b")
    importers = {path.stem for path in package.rglob("*.py") if unix_only.search(path.read_text(encoding="utf-8"))}
    assert importers == {"cell", "engines", "server"}
