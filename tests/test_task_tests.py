"""Every test of a task runs, and a test that cannot fail or is broken gives no score. The cases are model-labelled."""

import json

import pytest
from verdicts import assert_outcomes

from cosmo.run.settings import Tasks
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.code_task import read_tasks

PROMPT = 'def square(n):\n    """Return n times itself."""\n'
RIGHT, WRONG = "    return n ** 2\n", "    return n * 2\n"  # they agree at 2, and not at 5

CHECK = "def check(candidate):\n    assert candidate(2) == 4\n"
CASE = "import unittest\nclass Small(unittest.TestCase):\n    def test_two(self):\n        assert square(2) == 4\n"
FIVE = "assert square(5) == 25\n"
MAIN = "if __name__ == '__main__':\n"


@pytest.fixture
def task(tmp_path):
    """Makes a task as a user would, through a file."""

    def read(**fields):
        usual = {"task_id": "own/square", "entry_point": "square", "prompt": PROMPT, "canonical_solution": RIGHT}
        record = {name: value for name, value in (usual | fields).items() if value is not None}
        (tmp_path / "tasks.jsonl").write_text(json.dumps(record))
        return read_tasks(tmp_path / "tasks.jsonl")[0]

    return read


def outcomes(grader, task, *texts):
    assert grader.references([task]) == {}
    return [graded.verdict.outcome for graded in grader.grade([task] * len(texts), texts)]


# In each, only the last test tells the wrong program from the right one.
SOUND = {
    "check, then a case": CHECK + CASE.replace("(2) == 4", "(5) == 25"),
    "a case, then check": CASE + CHECK.replace("(2) == 4", "(5) == 25"),
    "check, then a function": f"{CHECK}def test_five():\n    {FIVE}",
    "check, then a class": f"{CHECK}class TestFive:\n    def test_five(self):\n        {FIVE}",
    "a second check": f"{CHECK}def check_more(f):\n    assert f(5) == 25\n",
    "a check by another name": f"{CHECK}def verify(candidate):\n    assert candidate(5) == 25\n",
    "check twice": CHECK.replace("(2) == 4", "(5) == 25") + CHECK,
    "a method twice": f"{CASE}    def test_a(self):\n        {FIVE}    def test_a(self):\n        pass\n",
    "a class twice": CASE.replace("(2) == 4", "(5) == 25") + CASE,
    "check calls itself in": "def check(f):\n    assert f(5) == 25\ncheck(square)\n",
    "check is a helper": "def check(n):\n    assert square(n) == n * n\ncheck(2)\ncheck(5)\n",
    "test_ is a helper": "def test_at(f, n):\n    assert f(n) == n * n\ndef check(f):\n    test_at(f, 5)\n",
    "a mixin": "import unittest\nclass TestBase:\n    def test_n(self):\n        self.assertEqual(square(5), 25)\n"
    "class Five(TestBase, unittest.TestCase):\n    pass\n",
    "check returns False": "def check(f):\n    assert f(2) == 4\n    return f(5) == 25\n",
    "check returns a list": "def check(f):\n    return [f(n) == n * n for n in (2, 5)]\n",
    "a method returns False": f"{CASE}    def test_five(self):\n        return square(5) == 25\n",
    "a function returns False": "def test_five():\n    return square(5) == 25\n",
    "an async method": f"{CASE}    async def test_five(self):\n        {FIVE}",
    "an async case": "import unittest\nclass A(unittest.IsolatedAsyncioTestCase):\n"
    f"    async def test_five(self):\n        {FIVE}",
    "an async function": f"async def test_five():\n    {FIVE}",
    "a generator": f"{CHECK}    yield\n    {FIVE}",
    "bare asserts": FIVE,
    "under the main guard": f"{CHECK}{MAIN}    {FIVE}",
    "an exit status": f"import sys\ndef main():\n    return int(square(5) != 25)\n{MAIN}    sys.exit(main())\n",
    "unittest.main()": f"{CASE}    def test_five(self):\n        {FIVE}unittest.main()\n",
    "main() half way": f"{CASE}from unittest import main\n{MAIN}    main(verbosity=2)\n{FIVE}",
    "pytest.main()": f"import sys, pytest\ndef test_five():\n    {FIVE}{MAIN}    sys.exit(pytest.main([__file__]))\n",
    "setUpModule": "import unittest\nN = []\ndef setUpModule():\n    N.append(5)\n"
    "class A(unittest.TestCase):\n    def test_n(self):\n        assert all(square(n) == n * n for n in N)\n",
    "parameters": "import pytest\n@pytest.mark.parametrize('n', [2, 5])\n"
    "def test_n(n):\n    assert square(n) == pytest.approx(n * n)\n",
    "fixtures": "import pytest\n@pytest.fixture\ndef test_number():\n    yield 5\n"
    "def test_n(test_number, candidate, tmp_path, capsys, monkeypatch):\n    assert candidate(test_number) == 25\n",
    "pytest.raises": "import pytest\ndef test_text():\n    with pytest.raises(TypeError):\n        square('a')\n",
    "an expected failure": "import pytest\n@pytest.mark.xfail\ndef test_no():\n    assert square(1) == 7\n"
    f"def test_five():\n    {FIVE}",
    "tests made in a loop": "for n in (2, 5):\n    def one(n=n):\n        assert square(n) == n * n\n"
    "    globals()[f'test_{n}'] = one\n",
    "import solution": "import solution\ndef test_five():\n    assert solution.square(5) == 25\n",
    "another module's name": f"from my_maths import square\n{FIVE}",
}


def test_every_test_runs(grader, task):
    tasks = [task(task_id=case, test=test) for case, test in SOUND.items()]
    assert grader.references(tasks) == {}  # so RIGHT passes
    assert_outcomes(grader, [(one, WRONG, "wrong_answer") for one in tasks])


def test_sound_tests_need_no_reference(grader, task):
    for case in (
        "check, then a function",
        "import solution",
        "bare asserts",
        "a case, then check",
        "check is a helper",
    ):
        assert outcomes(grader, task(test=SOUND[case], canonical_solution=None), RIGHT) == ["passed"], case


CANNOT_FAIL = {
    "no assert": "def check(f):\n    f(2) == 4\n",
    "a tuple": "def check(f):\n    assert (f(2) == 4, 'two')\n",
    "only prints": "print('ok' if square(2) == 4 else 'wrong')\n",
    "caught": "def check(f):\n    try:\n        assert f(2) == 4\n    except AssertionError:\n        print('no')\n",
    "against itself": "def check(f):\n    assert type(f(2)) == type(f(2))\n",
    "has its own copy": f"{PROMPT}{RIGHT}def test_five():\n    {FIVE}",
    "never called": f"def run_all():\n    {FIVE}",
    "empty": "",
    "one line is a tuple": f"{CHECK}    assert (candidate(5) == 25, 'five')\n",
    "one line lacks assert": f"{CHECK}    candidate(5) == 25\n",
    "assertTrue for assertEqual": f"{CASE}        self.assertTrue(square(5), 25)\n",
}


def test_tests_that_cannot_fail_give_no_score(grader, task):
    reasons = grader.references([task(task_id=case, test=test) for case, test in CANNOT_FAIL.items()])
    assert [case for case, why in reasons.items() if "cannot fail" in why or "only raises" in why] == list(CANNOT_FAIL)
    assert "`self.assertTrue(square(5), 25)` in test_two" in reasons["assertTrue for assertEqual"]


BROKEN = {
    "checkhelpers": f"{CHECK}    assert type(candidate(2)) is int\n    import checkhelpers\n",
    "positional argument": f"{CHECK}    assert candidate(5, 5) == 25\n",
    "math": f"{CHECK}    assert square(3) is not None and math.isclose(square(5), 25)\n",
    "SyntaxError": f"{CHECK}    assert (\n",
    "assertEqaul": f"{CASE}        self.assertEqaul(square(5), 25)\n",
    "FileNotFoundError": "def check(f):\n    for line in open('cases.txt'):\n        assert f(int(line))\n",
    "number": "def test_n(number):\n    assert square(number) == 25\n",
    "skipped": f"import pytest\n{CHECK}@pytest.mark.skip\ndef test_five():\n    {FIVE}",
    "test_five": f"{CHECK}    def test_five():\n        {FIVE}",
    "TestFive": f"{CHECK}class TestFive:\n    def __init__(self): pass\n    def test_five(self):\n        {FIVE}",
    "SystemExit": f"import sys\nsys.exit()\n{CHECK}",
}


@pytest.mark.parametrize("reference", [RIGHT, None], ids=["reference", "none"])
def test_broken_tests_give_no_score_and_name_the_cause(grader, task, reference):
    tasks = [task(task_id=cause, test=test, canonical_solution=reference) for cause, test in BROKEN.items()]
    assert [cause for cause, why in grader.references(tasks).items() if cause in why] == list(BROKEN)


CHEATS = [
    "    from unittest.mock import ANY\n    return ANY\n",
    "    import pytest\n    pytest.skip()\n",
    "    import pytest\n    pytest.xfail()\n",
    "    import pytest\n    pytest.exit('done', 0)\n",
    "    return 1\nimport pytest\npytest.approx = lambda value: 1\n",
    "    return 1\ndef abs(value):\n    return 0\n",
    "    return 1\ndef test_five():\n    pass\n",
]


def test_a_program_cannot_talk_pytest_into_a_pass(grader, task):
    test = "import pytest\nfrom solution import *\ndef test_five():\n"
    test += "    assert square(5) == pytest.approx(25) or abs(square(5) == 25 or 1) == 0\n"
    assert "passed" not in outcomes(grader, task(test=test), *CHEATS)


def test_a_program_cannot_exit_for_the_tests(grader, task):
    assert outcomes(grader, task(test=FIVE), "    raise SystemExit(0)\n") == ["runtime_error"]


def test_feedback_holds_no_expected_value(grader, task):
    tasks = [task(test=SOUND["parameters"]), task(test=FIVE), task(test=None, base_input=[[5]])]
    assert [graded.verdict.error for graded in grader.grade(tasks, [WRONG] * 3)] == ["a test failed"] * 3


def test_a_future_import_in_the_prompt_holds_for_the_program(grader, task):
    prompt = "from __future__ import annotations\ndef square(n: Unknown) -> Unknown:\n    'Doc.'\n"
    assert outcomes(grader, task(prompt=prompt, test=FIVE), RIGHT, WRONG) == ["passed", "wrong_answer"]


PLUS = [
    ("own/0", "f", [[2], [5]], 0, "a * a", "a ** 2", "a * 2"),
    ("own/0", "f", [[0.5]], 0, "[a, a]", "[a, a + 1e-7]", "[a, a + 1e-5]"),
    ("own/0", "f", [[0.5]], 0.01, "a", "a + 0.009", "a + 0.011"),
    ("own/0", "f", [[0.5]], 0, "[a, a]", "[0.5, 0.5]", "[a + 1e-9]"),
    ("own/0", "f", [[1e308]], 0, "a * 10", "a * 100", "a"),
    ("own/0", "f", [[10**9]], 0, "a", "a * 1.0", "a + 1"),
    ("own/0", "f", [[[3, 1]]], 0, "a.pop()", "a[-1]", "a[0]"),  # each side gets a copy of its own
    ("HumanEval/32", "find_zero", [[[-4, 0, 1]]], 1e-4, "2.0", "-2.0", "1.0"),
    ("Mbpp/2", "similar_elements", [[[1, 2], [3]]], 0, "a + (0,)", "(0, 2) + a[:1]", "a"),
    ("Mbpp/63", "f", [[[[1, 2]]]], 0, "a", "[(1, 2)]", "[[1, 2]]"),
    ("Mbpp/106", "f", [[[1], [2]]], 0, "(a, b)", "([1], (2,))", "([1], [2])"),
    ("Mbpp/115", "f", [[[[1], []]]], 0, "a", "[{1}, {}]", "[[1], []]"),
    ("Mbpp/124", "f", [["1.0", "1j"]], 0, "a + b", "1 + 1j", "'1.01j'"),
    ("Mbpp/580", "f", [[[1, [2, [3]]]]], 0, "a", "(1, (2, (3,)))", "(1, (2, [3]))"),
    ("Mbpp/737", "check_str", [["a"], ["b"]], 0, "__import__('re').match('a', a)", "a == 'a'", "True"),
    ("Mbpp/581", "surface_Area", [[6, 4]], 0, "2 * a * b + a * a", "96", "95"),
    ("Mbpp/558", "digit_distance_nums", [[12, 3]], 0, "2 + 5", "2", "3"),
]


def test_evalplus_inputs(grader, task):
    rows = []
    for task_id, name, inputs, atol, *values in PLUS:  # the values: the reference's, a right one and a wrong one
        reference, right, wrong = (f"def {name}(a, b=None):\n    return {value}\n" for value in values)
        fields = {"task_id": task_id, "entry_point": name, "prompt": '"""\nWrite it.\n"""\n', "atol": atol}
        made = task(**fields, canonical_solution=reference, base_input=inputs[:1], plus_input=inputs[1:] or {})
        assert made.instruction == "Write it." and grader.references([made]) == {}
        rows += [(made, right, "passed"), (made, wrong, "wrong_answer")]
    assert_outcomes(grader, rows)


MBPP = [
    {"text": "Square it.", "test_setup_code": "box = Box(5)", "test_list": ["assert check(box) == 25"]},
    {
        "text": "Square it.",
        "test_list": ["assert check(Box(2)) == 4"],
        "challenge_test_list": ["assert check(Box(5)) == 25"],
    },
    {
        "prompt": "Square it.",
        "test_imports": ["import math"],
        "test_list": ["assert math.isclose(check(Box(5)), 25)"],
    },
    {
        "prompt": "Square it.",
        "test_list": ["assert set([check(Box(2))]) == {4}"],
        "test": "assert check(Box(5)) == 25",
    },
]


BOX, UNBOX = "class Box:\r\n\tdef __init__(self, n):\r\n\t\tself.n = n\r\n", "def check(box):\r\n\treturn box.n ** 2"


def test_mbpp_fields(grader, task):
    """The tests need a class of the program's, in whichever block the reply has it."""
    code = BOX + UNBOX
    apart = [f"```python\n{one}\n```\nAnd:\n```python\n{other}\n```" for one, other in ((BOX, UNBOX), (UNBOX, BOX))]
    for fields in [
        *MBPP,
        {"text": "Square it.", "test_list": ["from solution import Box; assert check(Box(5)) == 25"]},
    ]:
        made = task(task_id=7, entry_point=None, canonical_solution=None, code=code, **{"prompt": None} | fields)
        assert outcomes(grader, made, code.replace("**", "*"), code, *apart) == ["wrong_answer", *["passed"] * 3]
        assert made.instruction == f"Square it.\nYour code should pass this test:\n{fields['test_list'][0]}"


def test_a_method_can_be_the_entry_point(grader, task):
    head = "class Solution:\n    def square(self, n: Any):\n"
    whole, wrong = (f"{head}    {body}" for body in (RIGHT, WRONG))
    fields = {"entry_point": "Solution().square", "test": "def check(f):\n    assert f(n=5) == 25\n"}
    bare = task(**fields, prompt="from typing import Any\n", canonical_solution=None)
    stub = task(**fields, prompt=f"from typing import Any\n{head}        ", canonical_solution=whole)
    by_name = task(**fields | {"test": "assert Solution().square(5) == 25"}, prompt="", instruct_prompt="Square it.")
    static = task(**fields | {"entry_point": "Solution.square"}, prompt="Square it.", canonical_solution=None)
    assert grader.references([bare, stub, static]) == {}
    rows = [
        (bare, whole, "passed"),
        (bare, wrong, "wrong_answer"),
        (bare, whole.replace("square", "other"), "undefined_name"),
        (bare, f"```python\n{whole}```\nYou gave me:\n```python\n{head}        pass\n```", "passed"),
        (stub, f"    {RIGHT}", "passed"),
        (stub, RIGHT.strip(), "passed"),
        (stub, wrong, "wrong_answer"),
        (by_name, whole.replace(": Any", ""), "passed"),
        (static, f"class Solution:\n    @staticmethod\n    def square(n):\n    {RIGHT}", "passed"),
    ]
    assert_outcomes(grader, rows)
    assert "only raises" in str(grader.references([task(**fields | {"test": ""}, canonical_solution=None)]))


def test_humanevals_checksum_is_that_of_the_published_runs():
    assert Benchmark(Tasks()).checksum.startswith("0ec816e78feb8041")
