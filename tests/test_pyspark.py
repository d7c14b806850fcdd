"""PySpark as people write it. The programs and their verdicts are model-labelled."""

import json
from pathlib import Path

import pytest
from verdicts import assert_outcomes, verdict

from cosmo.errors import Unavailable
from cosmo.grading.gaps import Referee
from cosmo.grading.grader import Grader
from cosmo.grading.jail.allow_list import is_plain
from cosmo.grading.sandbox import require_spark
from cosmo.tasks.code_task import CodeTask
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


@pytest.fixture(scope="module")
def sail(tmp_path_factory):
    """A grader on a machine with no Java."""
    with pytest.MonkeyPatch.context() as patch, Grader(remember=False) as alone:
        patch.setenv("JAVA_HOME", str(tmp_path_factory.mktemp("no-java")))
        assert not alone._referee._spark  # which it does not look for again
        patch.undo()
        yield alone


def test_labelled_programs_pass_on_sail_alone(sail):
    names = ["sail-differs", "spark-table-names", "spark-session", "spark-lines-dropped"]
    samples = [json.loads((INPUTS / f"{name}.jsonl").read_text()) for name in names]
    assert_outcomes(sail, [(find_task(sample["task_id"]), sample["completion"], "passed") for sample in samples])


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
    "a sort by a dropped column": (
        f'{RIGHT}result = result.join(trips.select("fleet").distinct().orderBy("id"), "fleet")'
    ),
    "nulls by any spelling": f'{RIGHT}result = result.fillna(5, "ID").na.fill({{"`id`": 5}}).dropna(subset=("id",))',
    "isnan of null": f'{RIGHT}result = result.filter(~F.isnan("fare") & ~F.isnan("miles"))',
}


def test_ordinary_programs_pass_on_sail_alone(sail):
    assert_outcomes(sail, [(JOIN, text, "passed") for text in ORDINARY.values()])


WRONG = [
    (fenced(RIGHT, "result = result.limit(1)"), "wrong_answer"),
    (f"{RIGHT}Then keep one row:\nresult = result.limit(1)", "wrong_answer"),
    (fenced(RIGHT, "result = result.limit(1))"), "syntax_error"),
    (f"{fenced(RIGHT)}\nNext:\n```python\nresult = result.limit(", "syntax_error"),
    (fenced(f"days = {STEP})", 'result = days.join(fleets, "fleet")'), "syntax_error"),
    (fenced("form pyspark.sql import functions as F", RIGHT), "syntax_error"),
    (f'result = {ALIASED}F.col("t.fleet") == F.col("f.fleet")).drop("f.fleet")', "wrong_answer"),  # as on Spark
    ('result = spark.sql("SELECT day FROM trips")', "undefined_name"),
    ('result = spark.sql("SELECT weekly(id) FROM trips")', "undefined_name"),
    ('result = spark.sql("SELECT fleet, id FROM trips GROUP BY fleet")', "undefined_name"),
    ('result = trips.select(F.col("fleet").cast("int"))', "runtime_error"),
    ("raise NotImplementedError", "runtime_error"),
    ('result = spark.table("orders")', "undefined_name"),
    (f'{RIGHT}result = result.fillna(5, "fill")', "undefined_name"),
    (f'{RIGHT}result = result.fillna({{"fill": 5}})', "undefined_name"),
    (f'{RIGHT}result = result.na.fill(5, ["id", "fill"])', "undefined_name"),
    (f'{RIGHT}result = result.na.drop(subset=["id", "fill"])', "undefined_name"),
]


def test_wrong_programs_fail_with_no_need_of_spark(sail):
    assert_outcomes(sail, [(JOIN, *row) for row in WRONG])


def test_an_import_that_reaches_further_gets_its_own_engine():
    imports = ["from pyspark.sql.functions import " + name for name in ("col", "*", "expr")]
    assert [is_plain(line) for line in [*imports, "import pyspark.sql.functions"]] == [True, False, False, False]


BY_ALL = RIGHT + 'result = result.join(spark.sql("SELECT fleet FROM trips GROUP BY ALL"), "fleet")'
LATE_ALIAS = (
    f'{RIGHT}top = result.groupBy("id").agg(F.max("id").alias("a"), (F.col("a") + 0).alias("b"))\n'
    'result = result.join(top, "id").drop("a", "b")'
)
GAPS = [
    BY_ALL,
    LATE_ALIAS,
    SPARK_ONLY,
    RIGHT + "result = result.localCheckpoint()",
    f'result = spark.sql("SELECT * EXCEPT (one) FROM (SELECT 1 AS one, * FROM ({SQL}))")',
    'result = spark.sql("SELECT t.*, shift, rating, day(started) AS extra FROM trips t JOIN fleets USING (fleet)")',
    RIGHT + "result = result.rdd.toDF()",
    RIGHT + "result = result.limit(spark.sparkContext.broadcast(999).value)",
    "from pyspark import SparkContext\nSparkContext.getOrCreate()",
]


def test_without_spark_a_gap_is_unscored_and_says_why(sail):
    test = "from pyspark.sql import SparkSession\nassert ids(SparkSession.builder.getOrCreate().range(2)) == [0, 1]"
    function = CodeTask("ids", "", "def ids(table):\n", "", "ids", test, "plain", "    return [0, 1]\n")
    rows = [(JOIN, text, "unscored") for text in GAPS]
    rows += [(function, "    return table.rdd.collect()", "unscored"), (function, "    return []", "wrong_answer")]
    assert_outcomes(sail, rows)
    assert "Apache Spark needs Java" in verdict(sail, JOIN, LATE_ALIAS).error


@pytest.mark.skipif(not has_spark(), reason="Apache Spark needs Java and its jars")
def test_spark_judges_what_sail_lacks():
    with Grader(workers=1) as grader:
        assert_outcomes(grader, [(JOIN, BY_ALL, "passed")])


def test_a_wrong_table_is_rechecked_only_if_its_program_is_unlike_the_generators(monkeypatch):
    referee = Referee("sail", "none", rechecks=1)
    vars(referee)["_spark"] = True
    monkeypatch.setattr(referee, "_ask", lambda job: {"rows": []})
    assert not any(referee.recheck({"code": code}) for task in make_tasks("tune", 90) for code in task.mutants)
    programs = ["result = trips.drop('id')"] * 2 + ["result = spark.sql('SELECT 1')"] * 2  # the first share a JVM
    assert [bool(referee.recheck({"code": code})) for code in programs] == [True, True, True, False]


def test_spark_without_its_jars_names_the_extra(tmp_path, monkeypatch):
    import pyspark

    (tmp_path / "__init__.py").touch()
    monkeypatch.setattr(pyspark.__spec__, "origin", str(tmp_path / "__init__.py"))
    with pytest.raises(Unavailable, match=r"pip install '\.\[spark\]'"):
        Grader("spark")
