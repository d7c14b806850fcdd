"""PySpark as people write it. The programs and their verdicts are model-labelled."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from cosmo.errors import Unavailable
from cosmo.grading import confirm
from cosmo.grading.confirm import DOUBT, ConfirmingGrader, is_doubtful
from cosmo.grading.grader import Grader
from cosmo.grading.jail.plain import is_plain
from cosmo.grading.spark import require_spark
from cosmo.run.grade import grade_file
from cosmo.run.settings import Tasks
from cosmo.tasks.miniworld.generator import find_task, make_tasks

INPUTS = Path(__file__).parent / "data" / "inputs"
JOIN = find_task("miniworld/test/31")  # add the day of the month as `extra`, then attach fleets
STEP = 'trips.withColumn("extra", F.dayofmonth("started"))'
RIGHT = f'result = {STEP}.join(fleets, "fleet")\n'
ALIASED = f'{STEP}.alias("t").join(fleets.alias("f"), '
IMPORT = "from pyspark.sql import SparkSession\n"
SQL = "SELECT *, day(started) AS extra FROM trips JOIN fleets USING (fleet)"
# Only Spark lets a range of rows go without an order.
SPARK_ONLY = RIGHT + 'result = result.withColumn("id", F.max("id").over(Window.partitionBy("id").rangeBetween(W, -W)))'
SPARK_ONLY = "W = Window.unboundedPreceding\n" + SPARK_ONLY


def has_spark():
    try:
        require_spark()
    except Unavailable:
        return False
    return True


def fenced(*blocks):
    return "\nNext:\n".join(f"```python\n{block.rstrip()}\n```" for block in blocks)


def outcome(grader, text, task=JOIN):
    return grader.grade([task], [text])[0].verdict.outcome


@pytest.mark.parametrize("name", ["sail-differs", "spark-table-names", "spark-session", "spark-lines-dropped"])
def test_labelled_programs_pass_on_sail_alone(grader, name):
    sample = json.loads((INPUTS / f"{name}.jsonl").read_text())
    assert outcome(grader, sample["completion"], find_task(sample["task_id"])) == "passed"


ORDINARY = {
    "spark.table": RIGHT.replace("trips", 'spark.table("trips")').replace("fleets", 'spark.read.table("fleets")'),
    "sql in capitals": f'result = spark.sql("{SQL.replace("trips", "TRIPS").replace("fleets", "Fleets")}")',
    "a script": (
        f'{IMPORT}spark = SparkSession.builder.master("local[*]").config("a.b", "1").getOrCreate()\n'
        f'spark.sparkContext.setLogLevel("ERROR")\n{RIGHT}result.show()\nspark.stop()'
    ),
    "with a session": f'{IMPORT}with SparkSession.builder.getOrCreate() as s:\n    result = s.sql("{SQL}")',
    "the active session": f'{IMPORT}result = SparkSession.getActiveSession().sql("{SQL}")',
    "imported functions": f"from pyspark.sql.functions import dayofmonth as d\n{RIGHT.replace('F.dayofmonth', 'd')}",
    "steps by other names": fenced(
        f"days = {STEP}", "days.show()", 'result = days.join(fleets, "fleet")', "result.x()"
    ),
    "steps on the table": fenced(f"trips = {STEP}", 'result = trips.join(fleets, "fleet")'),
    "steps between sentences": f'First:\nresult = {STEP}\nThen attach fleets.\nresult = result.join(fleets, "fleet")',
    "a view in an earlier block": fenced(
        f"days = {STEP}",
        'days.filter(F.lit(1) == 1).createOrReplaceTempView("days")',
        'df.createOrReplaceTempView("unused")',
        'result = spark.sql("SELECT * FROM days JOIN fleets USING (fleet)")',
    ),
    "a corrected step": fenced(
        f"result = {STEP}.limit(1)", f"result = {STEP}", 'result = result.join(fleets, "fleet")'
    ),
    "a first try that cannot run": fenced("result = trips.merge(fleets)", RIGHT),
    "a walk through": fenced(f'result = {STEP}\nresult = result.join(fleets, "fleet")', f"result = {STEP}"),
    "sample data afterwards": fenced(RIGHT, "trips = spark.createDataFrame([(1,)], ['id'])"),
    "an import afterwards": fenced(RIGHT.replace("F.", ""), "from pyspark.sql.functions import dayofmonth"),
    "in a sentence": f"Use `{RIGHT.strip()}` for that.",
    "after a colon": f"The answer is: {RIGHT}",
    "on one line": f"```python {RIGHT.strip()}```",
    "drop by alias": f'result = {ALIASED}F.col("t.fleet") == F.col("f.fleet")).drop(F.col("t.fleet"))',
    "star of an alias": f'result = {ALIASED}"fleet").select("t.*", "f.shift", "f.rating")',
    "star in selectExpr": f'result = {ALIASED}"fleet").selectExpr("t.*", "f.shift", "f.rating")',
    "star of a frame": f't = {STEP}\nresult = t.join(fleets, "fleet").select(t["*"], fleets.shift, fleets.rating)',
    "an alias used later": (
        'result = trips.select("*", F.col("started").alias("on"), F.day("on").alias("extra"))'
        '.drop("on").join(fleets, "fleet")'
    ),
    "the same in selectExpr": (
        'result = trips.selectExpr("*", "started AS d", "day(d) AS extra").drop("d").join(fleets, "fleet")'
    ),
    "the same in withColumns": (
        'result = trips.withColumns({"d": trips.started, "extra": F.day("d")}).drop("d").join(fleets, "fleet")'
    ),
    "isnan of null": f'{RIGHT}result = result.filter(~F.isnan("fare") & ~F.isnan("miles"))',
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_programs_pass_on_sail_alone(grader, name):
    assert outcome(grader, ORDINARY[name]) == "passed"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (fenced(RIGHT, "result = result.limit(1)"), "wrong_answer"),
        (f"{RIGHT}Then keep one row:\nresult = result.limit(1)", "wrong_answer"),
        (fenced(RIGHT, "result = result.limit(1))"), "syntax_error"),
        (f"{fenced(RIGHT)}\nNext:\n```python\nresult = result.limit(", "syntax_error"),
        (fenced(f"days = {STEP})", 'result = days.join(fleets, "fleet")'), "syntax_error"),
        (fenced("form pyspark.sql import functions as F", RIGHT), "syntax_error"),
        (f'result = {ALIASED}F.col("t.fleet") == F.col("f.fleet")).drop("f.fleet")', "wrong_answer"),  # as on Spark
        ('result = trips.select(F.day("d").alias("extra"), F.col("started").alias("d"))', "undefined_name"),
        ('result = spark.table("orders")', "undefined_name"),
    ],
    ids=lambda value: value[-30:],
)
def test_wrong_programs_still_fail(grader, text, expected):
    assert outcome(grader, text) == expected


@pytest.mark.parametrize(
    "line",
    ["import pyspark.sql.functions", "from pyspark.sql.functions import *", "from pyspark.sql.functions import expr"],
)
def test_an_import_that_reaches_further_gets_its_own_engine(line):
    assert is_plain("from pyspark.sql.functions import col") and not is_plain(line)


def test_without_spark_a_doubtful_failure_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    texts = [SPARK_ONLY, f"result = {STEP}", "result = trips.selectExpr(invented)"]
    samples, out = tmp_path / "samples.jsonl", tmp_path / "out.jsonl"
    samples.write_text("\n".join(json.dumps({"task_id": JOIN.task_id, "completion": text}) for text in texts))
    grade_file(samples, out, Tasks(benchmark="miniworld"), workers=1)
    assert [DOUBT in json.loads(line)["error"] for line in out.read_text().splitlines()] == [True, False, False]
    assert "the engine may be the cause of 1 of the failures" in capsys.readouterr().err


@pytest.mark.skipif(not has_spark(), reason="Apache Spark needs Java and its jars")
def test_spark_overrules_sail_but_not_in_training(grader, monkeypatch):
    monkeypatch.setattr(confirm, "MAX_JVMS", 0)
    spark_only = (
        f'{RIGHT}top = result.groupBy("id").agg(F.max("id").alias("a"), (F.col("a") + 0).alias("b"))\n'
        'result = result.join(top, "id").drop("a", "b")'
    )
    texts = [spark_only, spark_only + ".limit(1)", SPARK_ONLY]
    with ConfirmingGrader(workers=1) as confirming:
        verdicts = [graded.verdict for graded in confirming.grade([JOIN] * 3, texts)]
    assert [(v.passed, DOUBT in v.error) for v in verdicts] == [(True, False), (False, False), (False, True)]
    (in_training,) = grader.grade([JOIN], [spark_only])
    assert not in_training.verdict.passed and DOUBT not in in_training.verdict.error


def test_near_misses_in_the_generators_style_are_not_doubted(grader):
    (wrong,) = grader.grade([JOIN], [f"result = {STEP}"])
    mutants = [mutant for task in make_tasks("tune", 90) for mutant in task.mutants]
    assert wrong.verdict.error == "wrong columns"
    assert not any(is_doubtful(replace(wrong, code=mutant)) for mutant in mutants)


def test_spark_without_its_jars_names_the_extra(tmp_path, monkeypatch):
    import pyspark

    (tmp_path / "__init__.py").touch()
    monkeypatch.setattr(pyspark.__spec__, "origin", str(tmp_path / "__init__.py"))
    with pytest.raises(Unavailable, match=r"pip install '\.\[spark\]'"):
        Grader("spark")
