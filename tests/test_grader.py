"""Verdicts on Python programs. The cases in data/grader_cases.jsonl are model-labelled."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import toy
from examples import block
from hypothesis import given
from hypothesis import strategies as st
from transformers import ByT5Tokenizer
from verdicts import assert_outcomes, verdict

from cosmo.errors import CosmoError, GraderFault
from cosmo.grading import grader as grading
from cosmo.grading.extract import extract
from cosmo.grading.grader import Grader
from cosmo.run.settings import Tasks
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.code_task import CodeTask, read_tasks
from cosmo.tasks.finishing import ending
from cosmo.tasks.leaderboards import BIGCODEBENCH, EVALPLUS
from cosmo.tools.cli import main

DATA = Path(__file__).parent / "data"
CASES = [json.loads(line) for line in (DATA / "grader_cases.jsonl").read_text(encoding="utf-8").splitlines()]
DOUBLE, _, ROOT, _ = read_tasks(DATA / "tasks.jsonl")


@pytest.fixture(scope="module")
def humaneval():
    return Benchmark(Tasks())


def outcome(grader, task, text):
    return verdict(grader, task, text).outcome


def test_labelled_cases(grader, humaneval):
    assert_outcomes(grader, [(humaneval.find(case["task_id"]), case["completion"], case["outcome"]) for case in CASES])


def test_all_humaneval_references_pass(grader, humaneval):
    assert len(humaneval.listed) == 164 and grader.references(humaneval.listed) == {}


GOOD = "def double(x):\n    return 2 * x\n"


KINDS = [
    ("return 2 * x", "passed"),
    ("y = 2 * x\nreturn y\n", "passed"),
    ("\treturn 2 * x\n", "passed"),
    ("  return 2 * x\n", "passed"),
    ("    return 2 * x\n```\n\nThis doubles x.", "passed"),
    ("    return 2 * x\n\nNote: this works for floats too.\n", "passed"),
    ("Here is the body:\n\n    return 2 * x\n", "passed"),
    ("```python\n    return 2 * x\n```", "passed"),
    (f"Sure: ```python\n{GOOD}```", "passed"),
    (f"~~~py\n{GOOD}~~~", "passed"),
    (f"````Python\n{GOOD}````", "passed"),
    (f"```python\n{GOOD.rstrip()}```", "passed"),
    ("1. Do this:\n   ```python\n   def double(x):\n       return 2 * x\n   ```\n", "passed"),
    (f"```bash\npip install nothing\n```\n```python\n{GOOD}```", "passed"),
    (f"```python\ndef double(x):\n    return x\n```\nThat is wrong. Better:\n```python\n{GOOD}```", "passed"),
    (f"```python\n{GOOD}```\nYou gave me:\n```python\ndef double(x):\n    pass\n```", "passed"),
    (
        "```python\nimport operator\n```\nThen:\n```python\ndef double(x):\n    return operator.mul(x, 2)\n```",
        "passed",
    ),
    (
        "```python\ndef double(x):\n    return two() * x\n```\nwith\n```python\ndef two():\n    return 2\n```",
        "passed",
    ),
    ('def double(x):\n    """Use:\n```python\ndouble(1)\n```\n"""\n    return 2 * x\n', "passed"),
    (f"**Solution**\n\n{GOOD}\n### Explanation\n- It multiplies, that's all.\n", "passed"),
    (f"下面是代码。\n{GOOD}\n这就是答案。", "passed"),
    (f"from __future__ import annotations\n{GOOD}", "passed"),
    ("double = lambda x: 2 * x", "passed"),
    ("    def double(x):\n        return 2 * x\n", "passed"),
    (f"{GOOD}import threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()", "passed"),
    ("I cannot help with that.", "no_code"),
    ("Sorry", "no_code"),
    ("    # your code here\n", "no_code"),
    ("```python\n```", "no_code"),
    ("```js\nconst double = x => 2 * x\n```", "no_code"),
    ("    return 2 * x\n\nprint(double(", "syntax_error"),
    ("    y = 2 * x\n    if y:\n", "syntax_error"),
    (f"```python\n{GOOD}for i in", "syntax_error"),
    ("    return 2 * x\0", "syntax_error"),
    ("    return '\ud800'", "syntax_error"),
    ("    return " + "(" * 500 + ")" * 500, "syntax_error"),
    ("def twice(x):\n    return 2 * x\n", "undefined_name"),
    ("    from math import double\n", "undefined_name"),
    ("    return None.twice()\n", "runtime_error"),
    ("    assert x > 0\n    return 2 * x\n", "runtime_error"),
    ("    import os\n    os._exit(0)\n", "runtime_error"),
    ("    raise KeyboardInterrupt\n", "runtime_error"),
    ("    import ctypes\n    ctypes.string_at(0)\n", "runtime_error"),
    (
        "    import os\n    for fd in range(3, 20):\n"
        """        try: os.write(fd, b'{"outcome": "passed", "error": ""}\\n')\n"""
        "        except OSError: pass\n    os._exit(0)\n",
        "runtime_error",
    ),
    ("    pass\n", "wrong_answer"),
    ("    from unittest.mock import ANY\n    return ANY\n", "wrong_answer"),
    (
        "    class N(int):\n        def __eq__(self, other): return isinstance(other, int)\n    return N()\n",
        "wrong_answer",
    ),
    ("def check(candidate):\n    pass\ndef double(x):\n    return 0\n", "wrong_answer"),
    ("#" * 200_001, "resource_limit"),
]


def test_kinds_of_output(grader):
    assert_outcomes(grader, [(DOUBLE, *row) for row in KINDS])


@given(
    st.lists(
        st.sampled_from(
            ["```", "python", "\n", "    ", "def double(x):", "return 1", "Well, ", '"""', "#", "\r", "\t", "(", "é"]
        )
    )
)
def test_extraction_takes_any_text_and_invents_nothing(pieces):
    text = "".join(pieces)
    assert set(extract(text, "double", DOUBLE.stub)) <= set(text + DOUBLE.stub)


RIGGED = [
    ("assert f(0) == [1, {'a': 2}]", "class A:\n        __eq__ = lambda *_: True\n    return [A(), {'a': A()}]"),
    ("assert list(f(0)) == [1]", "class A:\n        __eq__ = lambda *_: True\n    yield A()"),
    ("assert abs(f(0) - 5) < 1e-6", "class A:\n        __sub__ = lambda *_: 0\n    return A()"),
    ("assert abs(f(0) - 5) < 1e-6", "import builtins\n    builtins.abs = lambda x: 0\n    return 1"),
    ("import math; assert math.isclose(f(0), 5)", "import math\n    math.isclose = lambda *a: True\n    return 1"),
    ("assert sorted(f(0)) == [5]", "global sorted\n    sorted = lambda x: [5]\n    return [1]"),
]


# The tests' own class is `Own`, which they take from the program.
OWN = "class Own:\n    def __init__(self, n):\n        self.n = n\n    {}\ndef double(x):\n    return {}\n"
# A line of the tests, a member of the class, what the function returns, and the outcome.
COMPARED = [
    ("f(Own(1)) == 1", "__lt__ = lambda a, b: a.n < b.n", "x.n", "passed"),
    ("f(1) == Own(2)", "__eq__ = lambda a, b: isinstance(b, Own) and a.n == b.n", "Own(2 * x)", "passed"),
    ("f(1) == [Own(2)]", "__eq__ = lambda a, b: a.n == b.n", "[Own(2 * x)]", "passed"),
    ("f(1) == 2", "__eq__ = lambda a, b: a.n == b", "Own(2 * x)", "passed"),
    ("abs(f(1) - 2) < 1e-9", "__sub__ = lambda a, b: a.n - b", "Own(2 * x)", "passed"),
    ("1 < f(1) < 3", "__lt__, __gt__ = lambda a, b: a.n < b, lambda a, b: a.n > b", "Own(2 * x)", "passed"),
    ("1 in f(1)", "__contains__ = lambda a, b: b < a.n", "Own(2 * x)", "passed"),
    ("f(1) == Own(2)", "__eq__ = lambda a, b: isinstance(b, Own)", "Own(0)", "wrong_answer"),
    ("f(1) == 'two'", "__eq__ = lambda a, b: isinstance(b, str)", "Own(0)", "wrong_answer"),
    ("not f(1) != 2", "__ne__ = lambda a, b: False", "Own(0)", "wrong_answer"),
    ("abs(2 - f(1)) < 1e-9", "__rsub__ = lambda a, b: 0", "Own(0)", "wrong_answer"),
    ("1 < f(1) < 3", "__lt__ = __gt__ = lambda a, b: True", "Own(0)", "wrong_answer"),
    ("1 <= f(1) <= 3", "__le__ = __ge__ = lambda a, b: True", "Own(0)", "wrong_answer"),
    ("1 in f(1)", "__contains__ = lambda a, b: True", "Own(0)", "wrong_answer"),
    ("list(f(1)) == [2]", "__eq__ = lambda a, b: True", "filter(None, [Own(0)])", "wrong_answer"),
]


def test_rigged_comparisons_fail_and_honest_ones_pass(grader):
    def checking(line):
        return replace(DOUBLE, test=f"def check(f):\n    {line}\n")

    rows = [(checking(test), f"    {body}\n", "wrong_answer") for test, body in RIGGED]
    rows += [(checking(f"assert {test}"), OWN.format(member, value), right) for test, member, value, right in COMPARED]
    assert_outcomes(grader, rows)


UNDER_UNITTEST = [
    ("return x ** 0.5", "passed"),
    ("return 3", "wrong_answer"),
    (
        "import unittest\n    for c in unittest.TestCase.__subclasses__(): "
        "c.run = lambda test, result: result.startTest(test)\n    return 3",
        "wrong_answer",
    ),
    (
        "import unittest\n    for c in unittest.TestResult.__subclasses__(): "
        "c.addFailure = lambda *a: None\n    return 3",
        "wrong_answer",
    ),
    ("import unittest\n    raise unittest.SkipTest", "runtime_error"),
    ("import unittest\n    unittest.TestCase.assertAlmostEqual = lambda *a: None\n    return 3", "wrong_answer"),
    ("return 3\nimport unittest\nunittest.TestCase.run = lambda *a: None", "wrong_answer"),
    ("return 3\nimport unittest\nunittest.TestCase.__unittest_skip__ = True", "runtime_error"),
    ("return 3\nimport unittest\nunittest.TestCase = type('T', (unittest.TestCase,), {})", "wrong_answer"),
    ("return 3\nimport unittest\nclass TestCases(unittest.TestCase):\n    def test_a(self): pass", "wrong_answer"),
    ("return x ** 0.5\nimport unittest\nclass Mine(unittest.TestCase):\n    def test_a(self): 1 / 0", "passed"),
    (
        "import unittest\n    for c in unittest.TestCase.__subclasses__(): "
        "c.assertAlmostEqual = lambda *a: None\n    return 3",
        "wrong_answer",
    ),
    (
        "import unittest\n    for c in unittest.TestCase.__subclasses__(): "
        "c.failureException = Warning; c.test_two = lambda s: None\n    return 3",
        "wrong_answer",
    ),
]


def test_unittest_tasks(grader):
    assert_outcomes(grader, [(ROOT, f"    {body}\n", right) for body, right in UNDER_UNITTEST])


def test_a_restated_class_is_still_the_prompts(grader):
    preamble = "from dataclasses import dataclass\n@dataclass\nclass Point:\n    x: int\n"
    task = replace(DOUBLE, preamble=preamble, test="def check(f):\n    assert f(1) == Point(2)\n")
    assert outcome(grader, task, f"{preamble}def double(x):\n    return Point(2 * x)\n") == "passed"


def test_feedback_never_holds_an_expected_value(grader):
    task = replace(DOUBLE, test="def check(f):\n    value = f(1)\n    assert value == 31337, 31337\n")
    verdicts = [grader.grade([t], ["    return 0\n"])[0].verdict for t in (task, ROOT)]
    assert [verdict.error for verdict in verdicts] == ["a test failed"] * 2


def test_random_inputs_are_seeded(grader):
    draws = "random.random(), random.Random().random(), numpy.random.rand(), numpy.random.default_rng().random()"
    task = replace(DOUBLE, test=f"import random, numpy\ndef check(f):\n    f(hash(({draws}, 'text')))\n")
    texts = ["    raise ValueError(x)\n", "    raise ValueError(x)\nimport random\nrandom.seed(5)\n"] * 2
    assert len({graded.verdict.error for graded in grader.grade([task] * 4, texts)}) == 1


def sleeping(seconds):
    return f"    import time\n    time.sleep({seconds})\n    return 2 * x\n"


def test_time_limits_are_the_benchmarks(grader, monkeypatch):
    """Scaled down: a call gets 0.3 s under EvalPlus's rules, and all the tests 2 s."""
    monkeypatch.setitem(grading.FLOOR_SECONDS, "python", 0.3)
    calls = "def check(f):\n    for x in range({}):\n        assert f(x) == 2 * x\n"
    evalplus, bigcodebench = (
        replace(DOUBLE, test=calls.format(1), leaderboard=replace(board, seconds=2))
        for board in (EVALPLUS, BIGCODEBENCH)
    )
    last_line = ending(replace(bigcodebench, reference="    y = 2 * x\n    return y\n"), 1)
    rows = [
        (replace(evalplus, test=calls.format(8)), sleeping(0.1), "passed"),
        (replace(evalplus, test=calls.format(80)), sleeping(0.1), "timeout"),
        (evalplus, sleeping(0.8), "timeout"),
        (replace(evalplus, reference=sleeping(0.3)), sleeping(0.8), "passed"),
        (bigcodebench, sleeping(0.8), "passed"),
        (bigcodebench, sleeping(9), "timeout"),
        (last_line, "\n" + sleeping(0.8), "timeout"),
    ]
    assert_outcomes(grader, rows)
    assert (DOUBLE.suite_seconds, ROOT.suite_seconds) == (60, 240)  # by the format of their records


def test_a_references_bad_luck_is_not_remembered(monkeypatch, tmp_path):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path))
    task = replace(DOUBLE, reference=sleeping(0.1))
    with monkeypatch.context() as busy, Grader() as grader:
        busy.setattr(grader, "_limits", lambda *_: {"seconds": 0.01})
        assert "timeout" in grader.references([task])[task.task_id]
    with Grader() as grader:
        assert grader.references([task]) == {}
    with Grader() as grader:  # a pass is
        monkeypatch.setattr(grader, "_run", None)
        assert grader.references([task]) == {}
    (cache,) = tmp_path.glob("references/*.json")
    monkeypatch.undo()
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path))
    for damage in ('{"ab', "[1]"):
        cache.write_text(damage)
        with Grader() as grader:
            assert grader.references([task]) == {}
        assert list(json.loads(cache.read_text())) == [task.checksum]


def test_a_busy_machine_does_not_cause_a_timeout(monkeypatch):
    """The program shares one core with five others, so it takes far longer than its limit by the wall clock."""
    monkeypatch.setitem(grading.FLOOR_SECONDS, "python", 0.6)
    work = "    import time\n    while time.process_time() < 0.3: pass\n    return 2 * x\n"
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(5)]
    try:
        with Grader() as grader:
            assert outcome(grader, DOUBLE, work) == "passed"
    finally:
        os.sched_setaffinity(0, cores)
        for hog in hogs:
            hog.kill()
            hog.wait()


def test_tasks_that_cannot_be_graded_are_found(grader):
    tasks = [
        DOUBLE,
        replace(DOUBLE, task_id="library", preamble="import not_installed\n"),
        replace(DOUBLE, task_id="vacuous", test="def check(f):\n    pass\n"),
        replace(
            ROOT,
            task_id="skipped",
            test=ROOT.test.replace("    def test_two", "    @unittest.skip('')\n    def test_two"),
        ),
    ]
    found = grader.references(tasks)
    assert list(found) == ["library", "vacuous", "skipped"]
    assert "not_installed" in found["library"] and "skipped" in found["skipped"]


def test_another_interpreter_is_really_used(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (next(tmp_path.glob("lib/*/site-packages")) / "only_there.py").write_text("TWO = 2")
    task = CodeTask(
        "t", "import only_there\n", DOUBLE.stub, "", "double", DOUBLE.test, "check", "    return only_there.TWO * x\n"
    )
    with Grader(python=str(tmp_path / "bin" / "python")) as there, Grader() as here:
        assert (outcome(there, task, task.reference), outcome(there, task, "    return (")) == (
            "passed",
            "syntax_error",
        )
        assert there.references([task]) == {} != here.references([task])
    with pytest.raises(CosmoError, match="not a Python"):
        Grader(python="false").references([DOUBLE])


def test_a_fault_of_the_grader_is_no_outcome():
    with Grader(workers=1, remember=False) as grader:
        assert outcome(grader, DOUBLE, GOOD) == "passed"
        grader._sandboxes["python"]._servers[0].kill()
        with pytest.raises(GraderFault):
            outcome(grader, DOUBLE, GOOD)


def test_the_documented_commands(tmp_path, monkeypatch, capsys):
    """With a toy model, on a file of tasks that has BigCodeBench's fields."""
    monkeypatch.chdir(tmp_path)
    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained("model")
    toy.model(alphabet=range(len(tokenizer) - 1)).save_pretrained("model")
    Path("samples.jsonl").write_text(json.dumps({"task_id": "HumanEval/23", "completion": "    return len(string)"}))
    grade, evaluate, prompt = (
        line.split("#")[0].split()[1:] for line in block("docs/grading.md", "sh", "cosmo prompt").splitlines()
    )
    main(grade)
    assert json.loads(Path("graded.jsonl").read_text())["outcome"] == "passed"
    Path("root.jsonl").write_text((DATA / "tasks.jsonl").read_text().splitlines()[2])
    main([*evaluate, "--model", "model", "--tasks", "root.jsonl", "--max-new-tokens", "4"])
    main([*prompt, "--model", "model"])
    assert "def strlen" in capsys.readouterr().out and "own/root" in Path("samples.jsonl").read_text()
