"""Users' files of tasks, samples and ratings."""

import csv
import gzip
import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmo.errors import CosmoError
from cosmo.run.grade import grade_file
from cosmo.run.settings import Tasks
from cosmo.store import records, tabular
from cosmo.store.files import write_jsonl
from cosmo.store.ratings import rate, read_ratings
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
    "gzip, and all the rest": lambda text: gzip.compress(as_array(text).replace("\n", "\r\n").encode("utf-16")),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(data, tmp_path, form):
    for name in ("tasks.jsonl", "samples.jsonl"):
        text = (data / name).read_text(encoding="utf-8")
        path = tmp_path / (f"{name}.GZ" if "gzip" in form else name)
        path.write_bytes(SAVED_AS[form](text))
        assert [record.fields for record in read_records(path)] == [*map(json.loads, text.splitlines())]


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
    "a title and no gap": lambda rows: ("Tasks\n" + as_csv(rows, delimiter=";")).encode(),
    "joined files": lambda rows: (as_csv(rows) + as_csv(rows).partition("\n")[0]).encode(),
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
        path = tmp_path / {"gzip": "table.csv.gz", "parquet": "table.parquet"}.get(form, "table.CSV")
        path.write_bytes(AS_TABLE[form](rows))
        assert read_tasks(path) == read_tasks(tmp_path / "json")


def test_numpy_and_so_datasets_write_a_list_without_commas(tmp_path):
    (tmp_path / "json").write_text(json.dumps(MBPP))
    pd.DataFrame([MBPP | {"test_list": np.array(MBPP["test_list"], object)}]).to_csv(tmp_path / "table.csv")
    assert read_tasks(tmp_path / "table.csv") == read_tasks(tmp_path / "json")


@given(st.lists(st.text(st.sampled_from("a ,;\"'\n\t#\\é") | st.just("N")), min_size=1, max_size=20))
def test_a_cell_of_a_table_is_kept_exactly(tmp_path_factory, texts):
    rows = [{"completion": text, "task_id": f"0{number}"} for number, text in enumerate(texts)]
    path = tmp_path_factory.mktemp("cells") / "file.csv"
    path.write_bytes(as_csv(rows).encode())
    assert [record.fields for record in read_records(path)] == rows


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [("in.gz", b"", b"\n"), ("in.gz", b'[{"task_id": "', b"x"), ("in.csv.gz", b"task_id,completion\n", b"  ,\n")],
)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(tmp_path, monkeypatch, name, start, filler):
    monkeypatch.setattr(tabular, "MAX_PACKED_BYTES", 10**5)
    (tmp_path / name).write_bytes(gzip.compress(start) + gzip.compress(filler * (10**6 // len(filler))) * 3000)
    with pytest.raises(CosmoError, match=f"{name}.*200 times its size"):
        list(read_records(tmp_path / name))


def test_a_gzipped_file_that_is_cut_off_is_refused(tmp_path):
    (tmp_path / "in.gz").write_bytes(gzip.compress(GOOD * 9)[:-9])
    with pytest.raises(CosmoError, match="cannot be read"):
        list(read_records(tmp_path / "in.gz"))


@pytest.mark.parametrize(("limit", "value"), [("MAX_TASKS", 3), ("MAX_TASK_FILE_BYTES", 200)])
@pytest.mark.parametrize("name", ["tasks.jsonl", "t.parquet"])
def test_tasks_have_limits_of_size(data, tmp_path, monkeypatch, name, limit, value):
    pd.read_json(data / "tasks.jsonl", lines=True).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(code_task, limit, value)
    with pytest.raises(CosmoError, match=f"{name}: it holds more than the limit"):
        read_tasks(tmp_path / name if name == "t.parquet" else data / name)


@settings(max_examples=20)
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
        (b"id,completion\n", "line 1: .*not valid JSON.*end the file's name in .csv"),
        (GOOD + b'{"a": "' + b"x" * (records.MAX_RECORD_CHARS + 1), "line 2: .*limit of 4,000,000"),
        (gzip.compress(GOOD, mtime=0), "end its name in .gz"),
        (b"\n", "holds no samples"),
        (b'task_id,completion\nown/double,"    return', "not valid CSV.*cut off"),
        (b"task_id,completion\nown/double,    return max(1, 2)\n", "line 2: it has 3 cells, and the header has 2"),
        (b"task_id,completion\nown/double,pass\nown/double\n", "line 3: the field 'completion' is missing"),
        (b"task_id,completion,completion\n", "'completion' appears twice"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (b'[["a"], ["b"], ["c"], ["d"], ["e"]]', "record 5: .*only 4 tasks"),
        (b'[["def first(items): pass"]]', "1 of 1 define another task's function"),
        (b"[[1]]", "record 1: expected the text of a program"),
        (b'{"doc": {"question": "?"}, "resps": [["4"]]}', "line 1: .*not the log of a coding task"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_samples_are_refused_and_earlier_output_stays(data, tmp_path, content, message):
    path = tmp_path / {b"task": "in.csv", b"PAR1": "in.parquet"}.get(content[:4], "in.jsonl")
    path.write_bytes(content)
    (tmp_path / "out.jsonl").write_text("earlier")
    with pytest.raises(CosmoError, match=f"{path.name}.*{message}"):
        grade_file(path, tmp_path / "out.jsonl", Tasks(tasks=data / "tasks.jsonl"))
    assert (tmp_path / "out.jsonl").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test": None}, "'test' is missing"),
        ({"plus_input": [[1]], "canonical_solution": None}, "need a 'canonical_solution'"),
        ({"plus_input": [1]}, "one call's arguments"),
        ({"plus_input": "[[1"}, "must be a list, written as JSON"),
        ({"plus_input": [[1]], "atol": "small"}, "'atol' must be a number"),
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
    assert "(over 2 tasks)" in score and "own/double: its reference gets undefined_name" in score
    (tmp_path / "in").write_bytes(GOOD)
    with pytest.raises(CosmoError, match="there is no score"):
        grade_file(tmp_path / "in", tmp_path / "out", Tasks(tasks=tmp_path / "tasks"))


def test_memory_does_not_grow_with_the_samples(data, tmp_path):
    def peak(count):
        rows = ({"task_id": "own/double", "completion": f"# {n} {'x' * 4000}"} for n in range(count))
        (tmp_path / "in").write_text(json.dumps(list(rows)))
        tracemalloc.start()
        score = grade_file(tmp_path / "in", tmp_path / "out", Tasks(tasks=data / "tasks.jsonl"))
        assert f"{count} of {count} outputs hold no code" in score
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1800) < peak(600) + 1_000_000  # the text grew by 5 MB


@pytest.mark.parametrize(
    "saved",
    [
        "format,task_id,program,rating\r\n1,007,x = 1,-0.5\r\n",
        'format,task_id,program,rating\n1,007,x = 1,"-0,5"\n',
        "sep=;\nformat;task_id;program;rating\n1;007;x = 1;-0,5\n;;;\n",
        "My ratings, 2025;;;\nFormat; Task ID; Program; Rating\n1,0; 007; x = 1; \N{MINUS SIGN}0,500\n",
        '{"format": 1, "task_id": "007", "program": "x = 1", "rating": -0.5}',  # as the browser saves it again
    ],
)
def test_ratings_from_a_spreadsheet(tmp_path, saved):
    (tmp_path / "ratings.csv").write_text(saved, "utf-8-sig")
    assert read_ratings(tmp_path / "ratings.csv") == {("007", "x = 1"): -0.5}
    assert rate(tmp_path / "ratings.csv", "b", "y", 1) == {("007", "x = 1"): -0.5, ("b", "y"): 1}


def test_a_rating_can_be_changed_and_taken_back(tmp_path):
    path = tmp_path / "ratings.jsonl"
    path.write_text('[{"format": 1.0, "task_id": "a", "program": "x", "rating": 0.5, "note": "mine"}]', "utf-16")
    rate(path, "b", "y\r\nz", 1)
    assert rate(path, "b", "y\nz\n", -1) == {("a", "x"): 0.5, ("b", "y\nz"): -1}
    assert rate(path, "b", "y\nz", None) == {("a", "x"): 0.5} and json.loads(path.read_text())["note"] == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "later release"),
        ({"rating": 5}, "from -1 to 1"),
        ({"rating": True}, "must be a number"),
        ({"program": None}, "'program' is missing"),
    ],
)
def test_a_bad_file_of_ratings_is_named_and_left_alone(tmp_path, change, message):
    path, line = tmp_path / "ratings.jsonl", {"format": 1, "task_id": "a", "program": "x", "rating": 1}
    write_jsonl(path, [line, line | change])
    for use in (lambda: read_ratings(path), lambda: rate(path, "b", "y", 1)):
        with pytest.raises(CosmoError, match=f"line 2: .*{message}"):
            use()
    assert len(path.read_text().splitlines()) == 2
