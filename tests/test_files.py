"""Users' task and sample files, through `cosmo grade`."""

import csv
import gzip
import io
import json
import subprocess
import time
import tracemalloc

import datasets
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosmo.errors import CosmoError
from cosmo.run.grade import grade_file
from cosmo.run.identity import source_commit
from cosmo.run.settings import Tasks
from cosmo.store import records
from cosmo.store.records import read_records
from cosmo.tasks import code_task
from cosmo.tasks.code_task import read_tasks


def as_array(text):
    return json.dumps([json.loads(line) for line in text.splitlines()], indent=2, ensure_ascii=False)


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be, no mark": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n\n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "joined files": lambda text: text.replace("\n", "\n\ufeff").encode(),
    "array": lambda text: as_array(text).encode(),
    "indented objects": lambda text: "".join(json.dumps(json.loads(x), indent=1) for x in text.splitlines()).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "all at once": lambda text: gzip.compress(as_array(text).replace("\n", "\r\n").encode("utf-16")),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(data, tmp_path, form):
    for name in ("tasks.jsonl", "samples.jsonl"):
        text = (data / name).read_text(encoding="utf-8")
        (tmp_path / name).write_bytes(SAVED_AS[form](text))
        assert [record.fields for record in read_records(tmp_path / name)] == [*map(json.loads, text.splitlines())]
    assert read_tasks(tmp_path / "tasks.jsonl") == read_tasks(data / "tasks.jsonl")


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, sorted({name for row in rows for name in row}), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


AS_TABLE = {
    "csv": lambda rows: as_csv(rows).encode(),
    "Excel's": lambda rows: ("sep=;\r\n" + as_csv(rows, delimiter=";") + ";;;\r\n").encode("utf-8-sig"),
    "tabs, in UTF-16": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "a title": lambda rows: ("My tasks\n\n" + as_csv(rows).replace("task_id", "Task ID", 1)).encode(),
    "spaces": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL).replace('","', '", "').encode(),
    "pasted": lambda rows: as_csv(rows).replace('"def double', '" def\xa0double').encode(),
    "gzip": lambda rows: gzip.compress(as_csv(rows, quoting=csv.QUOTE_ALL).encode()),
    "pandas, with its index": lambda rows: pd.DataFrame(rows).to_csv().encode(),
    "parquet": lambda rows: pd.DataFrame(rows).to_parquet(),
}
MBPP = {"task_id": 7, "text": "Halve it.", "code": "def f(n):\n  return n / 2", "test_imports": []}
MBPP["test_list"] = ["assert f(2) == 1", "assert f(len('a,b')) == 1.5"]
PLUS = {"task_id": "007", "prompt": "def f(a):\n", "entry_point": "f", "canonical_solution": "    return a\n"}
PLUS |= {"base_input": [["it's"]], "plus_input": [[None], ["NA"]], "atol": 0.5}


@pytest.mark.parametrize("form", AS_TABLE)
def test_a_table_gives_the_same_tasks(data, tmp_path, form):
    for rows in ([record.fields for record in read_records(data / "tasks.jsonl")], [MBPP], [PLUS]):
        (tmp_path / "json").write_text(json.dumps(rows))
        (tmp_path / "table").write_bytes(AS_TABLE[form](rows))
        assert read_tasks(tmp_path / "table") == read_tasks(tmp_path / "json")


def test_datasets_writes_a_list_without_commas(tmp_path):
    (tmp_path / "json").write_text(json.dumps(MBPP))
    datasets.Dataset.from_list([MBPP]).to_csv(tmp_path / "table")
    assert read_tasks(tmp_path / "table") == read_tasks(tmp_path / "json")


@given(st.lists(st.text(st.sampled_from("a ,;\"'\n\t#\\é") | st.just("N")), min_size=1, max_size=20))
def test_a_cell_of_a_table_is_kept_exactly(tmp_path_factory, texts):
    rows = [{"completion": text, "task_id": f"0{number}"} for number, text in enumerate(texts)]
    path = tmp_path_factory.mktemp("cells") / "file"
    path.write_bytes(as_csv(rows).encode())
    assert [record.fields for record in read_records(path)] == rows


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"\n", "nearly all blank"),
        (b"[", b" \r\n", "nearly all blank"),
        (b"task_id,completion\n", b" " * 20 + b",\n", "nearly all blank"),
        (b'[{"task_id": "', b"x", "200 times its size"),
        (b"", b'{"task_id": "own/double", "completion": "' + b"x" * 9999 + b'"}\n', "200 times its size"),
    ],
    ids=range(5),
)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused_quickly(tmp_path, start, filler, message):
    ten_megabytes = gzip.compress(filler * (10**7 // len(filler)))
    (tmp_path / "in.gz").write_bytes(gzip.compress(start) + ten_megabytes * 300)
    started = time.process_time()
    with pytest.raises(CosmoError, match=f"in.gz.*({message})"):
        sum(1 for _ in read_records(tmp_path / "in.gz"))
    assert time.process_time() - started < 10


@pytest.mark.parametrize(("limit", "value"), [("MAX_TASKS", 3), ("MAX_TASK_FILE_BYTES", 200)])
@pytest.mark.parametrize("name", ["tasks.jsonl", "parquet"])
def test_tasks_have_limits_of_size(data, tmp_path, monkeypatch, name, limit, value):
    pd.read_json(data / "tasks.jsonl", lines=True).to_parquet(tmp_path / "parquet")
    monkeypatch.setattr(code_task, limit, value)
    with pytest.raises(CosmoError, match=f"{name}: it holds more than the limit"):
        read_tasks(tmp_path / name if name == "parquet" else data / name)


@given(st.lists(st.text(), max_size=4), st.integers(0, 60), st.booleans())
def test_records_may_straddle_the_readers_chunks(tmp_path_factory, texts, offset, array):
    rows = [{"pad": "x" * (2**16 - 40 - offset)}, *({"text": text, "n": [1.5, None]} for text in texts)]
    path = tmp_path_factory.mktemp("chunks") / "file"
    path.write_text(json.dumps(rows, indent=1) if array else "\n".join(map(json.dumps, rows)))
    assert [record.fields for record in read_records(path)] == rows


def test_the_command_grades_in_order_and_keeps_every_field(cosmo, data, tmp_path):
    done = cosmo(
        "grade",
        data / "samples.jsonl",
        "--tasks",
        data / "tasks.jsonl",
        "--out",
        tmp_path / "out.jsonl.gz",
        flags=["-O"],
        env={"PYTHONOPTIMIZE": "1"},
    )
    rows = [json.loads(line) for line in gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines()]
    assert [(row["passed"], row["outcome"]) for row in rows] == [
        (True, "passed"),
        (False, "wrong_answer"),
        (True, "passed"),
        (False, "undefined_name"),
    ]
    assert all(
        row.items() >= record.fields.items()
        for row, record in zip(rows, read_records(data / "samples.jsonl"), strict=True)
    )
    assert rows[1]["executed"].startswith("def double(x):") and rows[1]["executed"].endswith("return x * x\n")
    assert "pass@1: 0.5000 (over 3 tasks)" in done.stdout


GOOD = b'{"task_id": "own/double", "completion": "    return 2 * x"}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + b'\n{"task_id": "own/double", "completion": "cut\n' + GOOD, "line 3: .*not valid JSON"),
        (GOOD + b'{"task_id": "own/double"\n' + GOOD, "line 2: .*not valid JSON"),
        (GOOD + b'{"task_id": "own/double"}', "line 2: .*'completion' or 'solution' is missing"),
        (GOOD + b'{"completion": ""}', "line 2: .*'task_id' is missing"),
        (GOOD + b'{"task_id": "own/triple", "completion": ""}', "line 2: unknown task_id 'own/triple'"),
        (GOOD + b'{"task_id": "own/double", "completion": ["a"]}', "line 2: .*must be text"),
        (GOOD + b'{"task_id": "own/double", "completion": "caf\xe9"}', "save the file as UTF-8"),
        (GOOD + b"[1]", "line 2: expected a JSON object"),
        (b"[\n" + GOOD, "record 2: .*cut off"),
        (b"id,completion\n", "line 1: .*not valid JSON.*column task_id"),
        (GOOD + b'{"a": "' + b"x" * (records.MAX_RECORD_CHARS + 1), "line 2: .*limit of 4,000,000"),
        (gzip.compress(GOOD * 9)[:-9], "cannot be read"),
        (b"\n", "holds no samples"),
        (b'task_id,completion\nown/double,"    return', "not valid CSV.*cut off"),
        (b"task_id,completion\nown/double,    return max(1, 2)\n", "row 2: it does not have 2 cells"),
        (b"task_id,completion\nown/double,    return max(1, 2, 3, 4)\n", "too many cells"),
        (b"task_id,completion\nown/double,pass\nown/double\n", "row 3: it does not have 2 cells"),
        (b"task_id,completion,completion\n", "'completion' appears twice"),
        (b"PAR1 and no more", "not valid Parquet"),
        (b'[["a"], ["b"], ["c"], ["d"], ["e"]]', "record 5: .*only 4 tasks"),
        (b'[["def first(items): pass"]]', "1 of 1 define another task's function"),
        (b"[[1]]", "record 1: expected the text of a program"),
        (b'{"doc": {"question": "?"}, "resps": [["4"]]}', "line 1: .*not the log of a coding task"),
    ],
    ids=range(23),
)
def test_bad_samples_are_refused_and_earlier_output_stays(data, tmp_path, content, message):
    (tmp_path / "in.jsonl").write_bytes(content)
    (tmp_path / "out.jsonl").write_text("earlier")
    with pytest.raises(CosmoError, match=f"in.jsonl.*{message}"):
        grade_file(tmp_path / "in.jsonl", tmp_path / "out.jsonl", Tasks(tasks=data / "tasks.jsonl"))
    assert (tmp_path / "out.jsonl").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test": None}, "'test' is missing"),
        ({"plus_input": [[1]], "canonical_solution": None}, "need a 'canonical_solution'"),
        ({"plus_input": [1]}, "one call's arguments"),
        ({"plus_input": "[[1"}, "must be a list, written as JSON"),
        ({"plus_input": [[1]], "atol": "0,01"}, "'atol' must be a number"),
        ({"test_list": ["assert len('a')"], "entry_point": None}, "calls no function"),
        ({"entry_point": "a b"}, "not a Python name"),
        ({"task_id": "own/double"}, "appears twice"),
    ],
)
def test_bad_tasks_are_refused(data, tmp_path, change, message):
    first, second = (record.fields for record in list(read_records(data / "tasks.jsonl"))[:2])
    (tmp_path / "tasks.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(second | change)}\n")
    with pytest.raises(CosmoError, match=f"tasks.jsonl, line 2: .*{message}"):
        read_tasks(tmp_path / "tasks.jsonl")


def test_other_refusals(data, tmp_path):
    samples, tasks = data / "samples.jsonl", Tasks(tasks=data / "tasks.jsonl")
    for arguments, message in [
        ((samples, tmp_path / "out", tasks, [2]), "pass@2 needs"),
        ((samples, samples, tasks), "also an input"),
        ((samples, tmp_path, tasks), "ordinary file"),
        ((tmp_path / "absent", tmp_path / "out", tasks), "absent: cannot be read"),
    ]:
        with pytest.raises(CosmoError, match=message):
            grade_file(*arguments)


def test_a_task_whose_reference_fails_is_in_no_score(data, tmp_path):
    (tmp_path / "tasks").write_text(
        (data / "tasks.jsonl").read_text("utf-8").replace("return 2 * x", "import absent"), "utf-8"
    )
    score = grade_file(data / "samples.jsonl", tmp_path / "out", Tasks(tasks=tmp_path / "tasks"))
    assert [record.fields["passed"] for record in read_records(tmp_path / "out")] == [None, None, True, False]
    assert "(over 2 tasks)" in str(score) and "own/double: its reference gets undefined_name" in str(score)
    (tmp_path / "in").write_bytes(GOOD)
    with pytest.raises(CosmoError, match="there is no score"):
        grade_file(tmp_path / "in", tmp_path / "out", Tasks(tasks=tmp_path / "tasks"))


def test_memory_does_not_grow_with_the_samples(data, tmp_path):
    def peak(count):
        rows = ({"task_id": "own/double", "completion": f"# {n} {'x' * 4000}"} for n in range(count))
        (tmp_path / "in").write_text(json.dumps(list(rows)))
        tracemalloc.start()
        score = grade_file(tmp_path / "in", tmp_path / "out", Tasks(tasks=data / "tasks.jsonl"))
        assert f"{count} of {count} outputs hold no code" in str(score)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < peak(600) + 1_000_000  # the text grew by 13 MB


def test_a_runs_commit_is_dirty_only_when_the_package_has_changed(tmp_path):
    package = tmp_path / "cosmo"
    package.mkdir()
    assert source_commit(package) is None
    for path in (package / "train.py", tmp_path / "README.md"):
        path.write_text("first")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        subprocess.run([*git, *command], cwd=tmp_path, check=True, capture_output=True)
    commit = source_commit(package)
    assert len(commit) == 12
    (tmp_path / "README.md").write_text("a new claims table")
    assert source_commit(package) == commit
    (package / "train.py").write_text("second")
    assert source_commit(package) == f"{commit}-dirty"
