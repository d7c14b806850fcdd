"""A folder of .py files as tasks, visible tests, and the split."""

import json
import textwrap
from pathlib import Path

import pytest
import toy
from transformers import ByT5Tokenizer

from cosmo.errors import CosmoError
from cosmo.run.identity import Identity
from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.run.train import train
from cosmo.study.variants import label_unlike
from cosmo.tasks import load_tasks
from cosmo.tasks.folder_task import omitted
from cosmo.tasks.source_files import python_files
from cosmo.tools.account import account

DOUBLE = 'def double(x):\n    """Twice x."""\n    return 2 * x\n'
TEST = "def test_it():\n    assert double(2) == 4\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return {task.task_id: task for task in load_tasks(folder)}


def error(grader, task, text):
    return grader.grade([task], [text])[0].verdict.error


def test_it_trains_on_all_its_tasks_and_says_so(grader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = '[all]\nrequest = "Keep all."\nlibrary = "pandas"\ntables = { t = "t.csv" }\nreference = "result = t"\n'
    write(tmp_path / "my_tasks", {"m.py": DOUBLE + TEST, "t.csv": "a\n1\n", "tasks.toml": job})
    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained("model")
    toy.model(alphabet=range(len(tokenizer) - 1)).save_pretrained("model")
    run = Run(tasks=Path("my_tasks"), model="model", hold_out=0, steps=1, repairs=1, max_new_tokens=4)
    record = Record.read(folder := train(run, tmp_path / "out", grader))
    assert (record.counts.training_tasks, record.counts.held_out_tasks, record.left_out) == (2, 2, {})
    assert "2 practised tasks" in account(folder) and "new task" not in account(folder)
    assert label_unlike({"run": record}, {"run": ""}) == {"run": "(scored on training tasks)"}


LAYOUTS = {
    "one file": {"m.py": DOUBLE + TEST},
    "src and conftest": {
        "src/p/__init__.py": "from .m import double\n",
        "src/p/m.py": "from .k import TWO\ndef double(x): return TWO * x\nALL = [double]\n",
        "src/p/k.py": "TWO = 2\n",
        "tests/conftest.py": "import p, pytest\n@pytest.fixture\ndef four():\n    return p.double(2)\n",
        "tests/test_m.py": "def test_it(four):\n    assert four == 4\n",
    },
    "the folder is a package": {
        "__init__.py": "",
        "m.py": DOUBLE,
        "m_test.py": "from mine.m import double as d\ndef test_it():\n    assert d(2) == 4\n",
    },
    "unittest, with other and skipped tests": {
        "m.py": DOUBLE,
        "test_m.py": """
            import unittest, pytest, m
            class Base(unittest.TestCase):
                def test_it(self):
                    for x in (1, 2):
                        with self.subTest(x):
                            self.assertEqual(m.double(x), x + x)
            class More(Base):
                def test_another_thing(self): assert False
                @unittest.skip("later")
                def test_later(self): assert m.double(0)
            @pytest.mark.skip
            def test_off(): assert m.double(0)
        """,
    },
    "a data file": {
        "m.py": DOUBLE,
        "tasks.toml": 'data_files = ["data"]',
        "data/four.txt": "4",
        "test_m.py": """
            from pathlib import Path
            from m import *
            def test_it():
                assert double(2) == int((Path(__file__).parent / "data/four.txt").read_text())
        """,
    },
}


def test_usual_layouts(grader, tmp_path):
    for layout, files in LAYOUTS.items():
        (task,) = write(tmp_path / layout / "mine", files).values()
        assert not any("* x" in source for source in task.sources.values()), layout
        assert grader.references([task]) == {}, layout
        assert [error(grader, task, f"    return x + {y}") for y in "x1"] == ["", "a test failed"], layout


# Each test passes under plain pytest, and relies on more of its function than a call.
UNUSUAL = """
import collections, contextlib, functools, inspect, pickle, sys

@functools.lru_cache
def cached(n):
    return 1 if n < 2 else cached(n - 1) + cached(n - 2)
def test_cached():
    cached.cache_clear()
    assert cached(5) == 8 and cached.cache_info().misses == 6

def counted():
    counted.calls += 1
def test_counted(monkeypatch):
    monkeypatch.setattr(counted, "calls", 5, raising=False)
    counted()
    assert counted.calls == 6

def steered():
    total = 0
    try:
        while True:
            try:
                total += yield total
            except KeyError:
                total = 0
    except ValueError:
        return "over"
def test_steered():
    running = steered()
    assert inspect.isgeneratorfunction(steered) and inspect.isgenerator(running) and running.__name__ == "steered"
    assert [next(running), running.send(4), running.throw(KeyError()), running.send(1)] == [0, 4, 0, 1]
    try:
        running.throw(ValueError())
    except StopIteration as end:
        assert end.value == "over"

@lambda make: functools.wraps(make)(lambda: (started := make(), next(started))[0])
def primed():
    yield 2 * (yield)
def test_primed():
    assert primed().send(2) == 4

@contextlib.contextmanager
def managed():
    yield 1
def test_managed():
    with managed() as one:
        assert one == 1

async def awaited():
    return 1
async def test_awaited():
    assert inspect.iscoroutinefunction(awaited) and await awaited() == 1

def passed_on(self=None):
    return self
def test_passed_on():
    holder = type("Holder", (), {"itself": passed_on})()
    assert holder.itself() is holder and pickle.loads(pickle.dumps(passed_on)) is passed_on

def made(name):
    return collections.namedtuple(name, "x", module=sys._getframe(1).f_globals["__name__"])
Point = None
def test_made():
    global Point
    Point = made("Point")
    assert pickle.loads(pickle.dumps(Point(1))) == (1,)

def lax():
    return 1
def test_lax():
    assert (lax() == 2, "this line cannot fail")
    assert lax() == 1
"""


def test_tests_may_use_a_function_as_they_would_outside(grader, tmp_path):
    tasks = write(tmp_path, {"m.py": UNUSUAL})
    assert len(tasks) == 9 and grader.references(list(tasks.values())) == {}


def test_doctests_are_tests_and_the_rest_is_reported(grader, tmp_path):
    documented = 'def {}(x):\n    """\n    >>> {}\n    {}\n    """\n    return 2 * x\n'.format
    files = {
        "__init__.py": "",
        "k.py": "TWO = 2\nclass Thing: pass\ndef untested(): pass\n",
        "m.py": "from .k import TWO\n"
        + documented("alone", "alone(TWO)", "4")
        + documented("wrong", "wrong(2)", "5")
        + documented("both", "both(3)", "6")
        + documented("stale", "stale(2)", "5"),
        "test_m.py": "from .m import *\ndef test_it():\n    assert both(2) == stale(2) == 4\n",
    }
    tasks = write(tmp_path / "mine", files)
    assert list(grader.references(list(tasks.values()))) == ["m/wrong"]
    told = "test_docstring_examples failed on both(3), which gave 4: AssertionError: both(3) should print 6, not 4"
    assert [error(grader, tasks[name], "    return 4") for name in ("m/alone", "m/stale", "m/both")] == ["", "", told]
    assert "should print 4" in error(grader, tasks["m/alone"], "def alone(x):\n    return 3")  # with no docstring
    assert omitted(tmp_path / "mine", python_files(tmp_path / "mine")) == {
        "k/untested": "no test uses it, and its docstring has no examples",
        "k/Thing": "it is a class, and only functions are tasks",
    }


def test_each_exercise_gets_its_own_solution_file(tmp_path):
    files = {"solution.py": DOUBLE, "test_it.py": f"from solution import double\n{TEST}"}
    tasks = write(tmp_path, {f"{part}/{name}": text for part in "ab" for name, text in files.items()})
    assert {name: task.tests for name, task in tasks.items()} == {
        f"{part}/solution/double": (f"{part}/test_it.py::test_it",) for part in "ab"
    }


def test_a_prompt_shows_what_the_function_uses_and_no_other_answer(grader, tmp_path):
    quadruple = "def quadruple(x):\n    # twice twice\n    return double(x) * TWO\n"
    source = f"import math\nTWO = 2\nOTHER = 3\n{DOUBLE}{quadruple}def test_it():\n    assert quadruple(1) == 4\n"
    (task,) = write(tmp_path, {"m.py": source}).values()
    assert task.preamble == 'import math\nTWO = 2\n\ndef double(x):\n    """Twice x."""\n    ...\n\n\n'
    assert (task.stub, task.stub + task.reference) == ("def quadruple(x):\n", quadruple)
    assert error(grader, task, task.preamble + quadruple) == ""  # repeating the prompt leaves `double` its body


def test_an_unwritten_function_and_the_outcomes_of_its_programs(grader, tmp_path):
    test = "def test_it():\n    assert count(700) == 700\n"
    (task,) = write(tmp_path, {"m.py": f"def count(n):\n    raise NotImplementedError\n{test}"}).values()
    assert task.reference == "" and grader.references([task]) == {}
    outcomes = {
        "    return n and 1 + count(n - 1)": "passed",
        "import no_such\ndef count(n):\n    return n": "undefined_name",
        "    import pytest; pytest.skip()": "runtime_error",
        "    from unittest.mock import ANY; return ANY": "wrong_answer",
    }
    assert [one.verdict.outcome for one in grader.grade([task] * 4, list(outcomes))] == list(outcomes.values())


LEFT_OUT = [
    ({"m.py": DOUBLE + TEST.replace("4", "5")}, "test_it failed on double(2), which gave 4: assert 4 == 5"),
    ({"m.py": f"import no_such\n{DOUBLE}{TEST}"}, "No module named 'no_such'"),
    ({"m.py": DOUBLE + TEST, "conftest.py": "import no_such"}, "No module named 'no_such'"),
    ({"m.py": f"{DOUBLE}{TEST}    open('x.csv')", "x.csv": ""}, "only the files that the task names in data_files"),
]


def test_a_task_is_left_out_with_its_cause(grader, tmp_path):
    vacuous = {"m.py": DOUBLE + "def test_it():\n    assert (double(2), 4)"}, "`assert (double(2), 4)` in test_it"
    for number, (files, reason) in enumerate([*LEFT_OUT, vacuous]):
        assert reason in grader.references(list(write(tmp_path / str(number), files).values()))["m/double"]


BAD_FOLDERS = [
    ({"m.py": DOUBLE}, "holds no tasks"),
    ({"m.py": "x = 1\ndef f(:"}, r"m.py: this is not valid Python.*line 2"),
    ({"m.py": DOUBLE + TEST, "tasks.toml": 'data_files = ["."]'}, "would let programs read m.py"),
    ({"m.py": DOUBLE + TEST, "tasks.toml": 'data_files = ["x.csv"]'}, "tasks.toml: there is no file .*x.csv"),
]


def test_a_bad_folder_is_named(tmp_path):
    for number, (files, message) in enumerate(BAD_FOLDERS):
        with pytest.raises(CosmoError, match=message):
            write(tmp_path / str(number), files)


def test_how_a_folder_was_saved_changes_nothing(tmp_path):
    (clean,) = write(tmp_path / "a", {"m.py": DOUBLE + TEST}).values()
    junk = {".ipynb_checkpoints/m-checkpoint.py": DOUBLE + TEST, "env/pyvenv.cfg": "", "env/x.py": "(", "._m.py": "\0"}
    (saved,) = write(tmp_path / "b c", {"m.py": "\ufeff" + (DOUBLE + TEST).replace("\n", "\r\n"), **junk}).values()
    assert saved.checksum == clean.checksum


def test_a_file_keeps_the_encoding_that_it_declares(grader, tmp_path):
    source = "# coding: latin-1\ndef sign():\n    return chr(233)\ndef test_it():\n    assert sign() == 'é'\n"
    (tmp_path / "m.py").write_bytes(source.encode("latin-1"))
    assert grader.references(load_tasks(tmp_path)) == {}


def record(number=0, **fields):
    plain = {"prompt": "def double(x):\n", "entry_point": "double", "test": "assert double(5) == 10"}
    return json.dumps({"task_id": f"t{number}", **plain, **fields}) + "\n"


VISIBLE = [
    ({"visible_test": "def check(f):\n    assert f(2) == 4"}, "check", "assert f(2) == 4"),
    (
        {"visible_test": "assert double(1) == 2 or 1\nassert double(2) == 4"},
        "a visible test",
        "assert double(2) == 4",
    ),
    (
        {"visible_test": "import unittest as u\nclass T(u.TestCase):\n def test_a(s): s.assertEqual(double(2), 4)"},
        "test_a",
        "AssertionError: 3 != 4",
    ),
    (
        {"test": f"import pytest\ndef test_hidden():\n    assert double(5) == 10\n@pytest.mark.visible\n{TEST}"},
        "test_it",
        "assert double(2) == 4",
    ),
]


def test_visible_tests_of_a_record(grader, tmp_path):
    for fields, name, told in VISIBLE:
        (tmp_path / "tasks.jsonl").write_text(record(**fields))
        (task,) = load_tasks(tmp_path / "tasks.jsonl")
        assert error(grader, task, "    return 3") == f"{name} failed on double(2), which gave 3: {told}"
        assert error(grader, task, "    return 4") == "a test failed"
        assert error(grader, task, "    return 1 / (x - 2)").startswith(
            f"{name} failed on double(2): ZeroDivisionError"
        )


def test_the_user_chooses_the_split(grader, tmp_path):
    (tmp_path / "tasks.jsonl").write_text("".join(map(record, range(10))))

    def split(**settings):
        run = Run(tasks=tmp_path / "tasks.jsonl", model=str(tmp_path), **settings)
        identity = Identity.of(run, grader)
        names.append(identity.name)
        return [{task.task_id for task in tasks} for tasks in (identity.held_out, identity.training)]

    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_text("")
    names = []
    for share, count in [(None, 5), (0.01, 1), (0.2, 2), (0.3, 3), (0.8, 8)]:
        held_out, training = split(hold_out=share)
        assert (len(held_out), len(training), held_out & training) == (count, 10 - count, set())
    assert split(hold_out_ids=("t3",)) == [{"t3"}, {f"t{n}" for n in range(10) if n != 3}]
    assert [len(tasks) for tasks in split(hold_out=0)] == [10, 10]
    assert len(set(names)) == len(names)
    assert not split(hold_out=0.3)[0] & split(hold_out=0.3, fold=1)[0]
    assert split(hold_out=0.5, fold=1) == split(fold=1)
    for settings, message in [
        ({"hold_out_ids": ("t33",)}, "names 't33'"),
        ({"hold_out": 20}, "less than 1"),
        ({"hold_out": 0, "fold": 1}, "fold 1 needs"),
        ({"task_count": 1}, "hold_out = 0"),
    ]:
        with pytest.raises(CosmoError, match=message):
            split(**settings)
