"""PySpark and pandas jobs on a user's own files, in the sandbox."""

import datetime
import decimal
import json
from pathlib import Path

import pandas as pd
import pytest

from cosmo.errors import CosmoError
from cosmo.store.records import read_records
from cosmo.tasks import TableTask, load_tasks

CASES = Path(__file__).parent / "data" / "table_cases"
ORDERS = "region,amount,day\nnörth,10.5,2024-01-02\nsouth,5,2024-01-03\nnörth,7,2024-01-02\n,1,2024-01-04\n"
TOTALS = {
    "pyspark": 'result = orders.groupBy("region").agg(F.sum("amount").alias("total"))',
    "pandas": 'result = orders.groupby("region", dropna=False).agg(total=("amount", "sum"))',
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    (folder / "orders.csv").write_text(ORDERS)
    (folder / "totals.csv").write_text("total,region\n5,south\n17.5,nörth\n1,\n")
    return folder


def job(folder, library="pandas", file="orders.csv", **fields):
    return TableTask("job", "Total each region.", {"orders": file}, library, folder=folder, **fields)


def errors(grader, task, *texts):
    return [one.verdict.error for one in grader.grade([task] * len(texts), texts)]


@pytest.mark.parametrize("library", TOTALS)
def test_a_reference_or_an_expected_table_decides(grader, folder, library):
    right = TOTALS[library]
    texts = [f"Here it is:\n```python\n{right}\n```", right.replace("sum", "max"), "result = orders"]
    for task in (job(folder, library, reference=right), job(folder, library, expected="totals.csv")):
        assert grader.references([task]) == {}
        assert errors(grader, task, *texts) == ["", "wrong rows", "wrong columns"]
        assert "17.5" not in json.dumps(task.job(texts[2])) and "totals" not in json.dumps(task.job(texts[2]))
    visible = job(folder, library, expected="totals.csv", visible=True)
    assert errors(grader, visible, texts[1]) == ["wrong rows: it lacks {'region': 'nörth', 'total': 17.5}"]
    assert grader.inspect(visible, right.replace("amount", "price"))[0].outcome == "undefined_name"


@pytest.mark.parametrize(("library", "read"), [("pandas", "pd.read_csv({!r})"), ("pyspark", "spark.read.csv({!r})")])
def test_a_program_reads_the_named_files_and_no_others(grader, folder, library, read):
    task = job(folder, library)
    named, other = errors(grader, task, *(f"result = {read.format(p)}" for p in ("orders.csv", f"{folder}/totals.csv")))
    assert named == "" and f"the sandbox refused access to {folder}/totals.csv" in other and "data_files" in other


def test_a_named_file_cannot_be_changed(grader, folder):
    assert "the sandbox refused" in errors(grader, job(folder), "result = open('orders.csv', 'w')")[0]
    assert (folder / "orders.csv").read_text() == ORDERS


def test_a_pyspark_job_writes_only_in_its_own_folder(grader, folder):
    text = "orders.write.parquet({0!r})\nresult = spark.read.parquet({0!r}).toPandas()"
    inside, outside = errors(grader, job(folder, "pyspark"), text.format("copy"), text.format(f"{folder}/copy"))
    assert inside == "" and f"refused access to {folder}/copy" in outside and not (folder / "copy").exists()


def test_one_tasks_files_are_closed_to_the_next(grader, folder):
    read = f"result = pd.read_csv('{folder}/orders.csv')"
    assert errors(grader, job(folder), read) == [""]
    assert "refused" in errors(grader, job(folder, file="totals.csv"), read)[0]


@pytest.mark.parametrize("library", TOTALS)
def test_parquet_keeps_its_types(grader, tmp_path, library):
    row = [datetime.date(2024, 1, 2), pd.Timestamp("2024-01-02 03:04", tz="CET"), decimal.Decimal("1.10"), [1], True, 7]
    pd.DataFrame([row, [None] * 6], columns=list("abcdef")).to_parquet(tmp_path / "in.parquet")
    (tmp_path / "out.csv").write_text("a,b,c,d,e,f\n2024-01-02,2024-01-02T02:04:00Z,1.1,[1],TRUE,7\n")
    task = job(tmp_path, library, "in.parquet", expected="out.csv")
    assert errors(grader, task, "result = orders.dropna()", "result = orders") == ["", "wrong rows"]


def test_order_counts_only_if_asked(grader, folder):
    texts = ["result = orders.sort_values('amount')", "result = orders"]
    assert errors(grader, job(folder, reference=texts[0]), *texts) == ["", ""]
    assert errors(grader, job(folder, reference=texts[0], ordered=True), *texts) == ["", "wrong order"]


def test_a_reference_that_disagrees_with_the_expected_table_leaves_the_task_out(grader, folder):
    reason = grader.references([job(folder, reference="result = orders", expected="totals.csv")])["job"]
    assert "wrong columns: ['region', 'amount', 'day'], not ['total', 'region']" in reason


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tables": {"orders": "none.csv"}}, r"\[job\]: there is no file .*none.csv"),
        ({"tables": "orders.csv"}, "tables must give each file a name"),
        ({"tables": {"orders": "."}}, "would let programs read"),
        ({"library": "polars"}, "'pyspark' or 'pandas'"),
        ({"expected": ""}, "needs a reference or an expected table"),
        ({"request": " "}, "its request is empty"),
        ({"expectd": "x"}, "no field 'expectd'"),
        ({"reference": "none.py"}, "none.py: there is no such file"),
    ],
)
def test_a_bad_job_is_named(folder, change, message):
    fields = {"request": "r", "library": "pandas", "tables": {"orders": "orders.csv"}, "expected": "totals.csv"}
    lines = [f"{key} = {json.dumps(value).replace(':', ' =')}" for key, value in (fields | change).items()]
    (folder / "tasks.toml").write_text("\n".join(["[job]", *lines]))
    with pytest.raises(CosmoError, match=message):
        load_tasks(folder)


def test_new_data_makes_a_new_task_and_a_moved_folder_does_not(folder, tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    assert job(tmp_path).checksum == job(folder).checksum
    (tmp_path / "orders.csv").write_text(ORDERS + "east,1,2024-01-05\n")
    assert job(tmp_path).checksum != job(folder).checksum


def test_records_name_their_files_too(grader, folder):
    function = {"task_id": "f", "prompt": "def size():\n", "entry_point": "size", "test": "assert size() == 5"}
    function["canonical_solution"] = f"    return len(open('{folder}/orders.csv').readlines())"
    table = {"task_id": "j", "request": "r", "library": "pandas", "tables": {"orders": "orders.csv"}}
    records = [function, function | {"task_id": "g", "data_files": ["orders.csv"]}, table | {"expected": "totals.csv"}]
    (folder / "tasks.json").write_text(json.dumps(records))
    left_out = grader.references(load_tasks(folder / "tasks.json"))
    assert list(left_out) == ["f"] and "refused access to" in left_out["f"] and "data_files" in left_out["f"]


def test_a_pyspark_function_with_a_session_fixture(grader, tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "tasks.toml").write_text('data_files = ["orders.csv"]')
    (tmp_path / "etl.py").write_text(
        "import pytest\nfrom pyspark.sql import SparkSession\n"
        "def known(orders):\n    return orders.dropna()\n"
        "@pytest.fixture\ndef spark():\n    return SparkSession.builder.master('local[1]').getOrCreate()\n"
        "def test_known(spark):\n    assert known(spark.read.csv('orders.csv', header=True)).count() == 3\n"
    )
    (task,) = load_tasks(tmp_path)
    assert errors(grader, task, task.reference, "    return orders") == ["", "a test failed"]


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir()))
def test_reported_cases(grader, case):
    tasks = {task.task_id: task for task in load_tasks(CASES / case / "tasks")}
    samples = [record.fields for record in read_records(CASES / case / "samples.jsonl")]
    assert grader.references(list(tasks.values())) == {}
    graded = grader.grade([tasks[one["task_id"]] for one in samples], [one["completion"] for one in samples])
    assert [one.verdict.passed for one in graded] == [one["right"][0] for one in samples]


SPARK_KIN = [  # a reference or an expected file, a right answer and a wrong one
    (
        {"expected": "zip,n\n01067,2\n80331,1\n"},
        "t.groupBy('zip').agg(F.count('*').alias('n'))",
        "t.groupBy(F.col('zip').cast('int').alias('zip')).agg(F.count('*').alias('n'))",
    ),
    (
        {"expected": "total\n40000000.37\n"},
        "t.agg(F.sum(F.col('euros').cast('decimal(12,2)')).alias('total'))",
        "t.filter('euros > 1').agg(F.sum(F.col('euros').cast('decimal(12,2)')).alias('total'))",
    ),
    (
        {"reference": "result = t.agg(F.collect_set('zip').alias('zips'))"},
        "t.agg(F.sort_array(F.collect_set('zip'), False).alias('zips'))",
        "t.agg(F.collect_list('zip').alias('zips'))",
    ),
    (
        {"reference": "result = t.orderBy(F.desc('zip'))", "ordered": True},
        "t.orderBy(F.desc('zip'), 'euros')",
        "t.orderBy('euros')",
    ),
]


@pytest.mark.parametrize(("fields", "right", "wrong"), SPARK_KIN)
def test_the_same_holds_in_pyspark(grader, tmp_path, fields, right, wrong):
    (tmp_path / "t.csv").write_text("zip;euros\n01067;25.000.000,10\n80331;15.000.000,25\n01067;0,02\n")
    (tmp_path / "out.csv").write_text(fields.get("expected", ""))
    fields = {"expected": "out.csv"} if "expected" in fields else fields
    task = TableTask("job", "Do it.", {"t": "t.csv"}, "pyspark", folder=tmp_path, **fields)
    assert [error[:5] for error in errors(grader, task, f"result = {right}", f"result = {wrong}")] == ["", "wrong"]


@pytest.mark.parametrize(
    ("library", "top"),
    [("pandas", "orders.nlargest({}, 'day')"), ("pyspark", "orders.orderBy(F.desc('day')).limit({})")],
)
def test_a_job_that_cuts_through_a_tie_is_left_out(grader, folder, library, top):
    top = top.replace("orders.n", "orders.assign(day=pd.to_datetime(orders.day)).n")
    clear, tied = (grader.references([job(folder, library, reference=f"result = {top.format(n)}")]) for n in (2, 3))
    assert clear == {} and "ties with the next" in tied["job"] and "each time" not in tied["job"]


def test_ordered_may_name_its_columns(grader, folder):
    lines = '[job]\nrequest = "r"\nlibrary = "pandas"\ntables.orders = "orders.csv"\nexpected = "totals.csv"\n'
    (folder / "named.toml").write_text(lines + 'ordered = ["total"]')
    texts = [f"{TOTALS['pandas']}.iloc[{order}]" for order in ([1, 0, 2], [0, 1, 2])]
    assert errors(grader, *load_tasks(folder / "named.toml"), *texts) == ["", "wrong order"]
