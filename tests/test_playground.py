"""The playground, typed into as a person would, with a sandbox and without."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosmo.explore import Playground, mismatch
from cosmo.explore.markup import Table
from cosmo.explore.still import still
from cosmo.tasks.miniworld.compare import difference

HOSTILE = "<img src=x onerror=alert(1)>"
SCRIPT = '''"""My answer."""
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F
import pyspark.sql.functions as fn
from pyspark.sql.functions import col, lit

spark = SparkSession.builder.appName("mine").master("local[*]").getOrCreate()

# First the answer itself.
{answer}
padded = (
    step
    .withColumn("one", lit(1))
    .filter("one > 0")
)
result = padded.where((col("one") == fn.lit(1)) & (padded.one < 2)).drop("one")
result.show()
spark.stop()
'''


@pytest.fixture(scope="module", params=["sandbox", "allow-list"])
def playground(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("landlockpy.supported", lambda: request.param == "sandbox")
        opened = Playground()
    assert (opened.grader.isolation == "allow-list") == (request.param == "allow-list")
    with opened.grader:
        yield opened


def run(playground, program):
    """`{right}` stands for the right DataFrame. Returns the verdict's words."""
    playground.program.value = program.replace("{right}", playground.task.reference.removeprefix("result = "))
    playground.go.click()
    return html.unescape(re.sub("<[^>]*>", "", playground.verdict.value))


def marked(table):
    return [html.unescape(cell) for cell in re.findall("<u [^>]*><b>(.*?)</b>", table.value)]


def test_a_script_with_imports_and_several_steps_passes(playground):
    assert run(playground, SCRIPT.format(answer="step = {right}")).startswith("Your program passed")
    assert playground.program.rows > SCRIPT.count("\n") and not marked(playground.actual)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("result = {right}\nresult = result.limit(", "Syntax error. Line 2"),
        ("Here is my answer:\nresult = {right}", "Syntax error. Line 1"),
        ("```python\nresult = {right}\n```", "Syntax error. Line 1"),
        ("result = {right}\nno_such_name", "no_such_name"),
        ("{right}", "a DataFrame named result. Your program never sets it."),
        (" \n", "Nothing to run"),
    ],
)
def test_no_line_is_dropped_or_repaired(playground, program, words):
    assert words in run(playground, program)


@pytest.mark.parametrize(
    ("ending", "word", "words"),
    [
        (".withColum('a', F.lit(1))", "withColum", "no method 'withColum' here. Did you mean 'withColumn'?"),
        (".limit(3).orderby('a')", "orderby", "no method 'orderby' here. Did you mean 'orderBy'?"),
        (".select(F.lit(1).alais('a'))", "alais", "Did you mean 'alias'?"),
        (".select(F.lit('a').upper())", "upper", "Did you mean F.upper(...)?"),
        (".select(F.uper('a'))", "uper", "no function 'uper' here. Did you mean 'upper'?"),
        (".select(lit(1))", "lit", "no name 'lit' here. Did you mean F.lit(...)?"),
        (".groupBy().aggg(F.count('*'))", "aggg", "Did you mean 'agg'?"),
    ],
)
def test_a_mistyped_word_is_named_and_marked_on_its_line(playground, ending, word, words):
    said = run(playground, f"# \u00e9\nresult = ({{right}}\n    {ending}\n)")
    assert "Line 3: " in said and words in said and marked(playground.verdict) == [word]


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (".show()", "It held None. show()"),
        (".collect()", "It held a list. collect()"),
        (".toPandas()", "It held a pandas table"),
        (".count()", "It held a number"),
        (".groupBy()", "It held groups"),
        (".distinct", "It held a method"),
        (",", "It held a value of the type tuple"),
        (".filter(F.lit(1) > 0 > F.lit(2))", "On line 1"),
    ],
)
def test_what_result_held_is_named(playground, ending, words):
    refused = playground.grader.isolation == "allow-list" and ending in (".collect()", ".toPandas()")
    assert (f"{ending[:-2]} is not on the allow-list" if refused else words) in run(
        playground, f"result = {{right}}{ending}"
    )


@pytest.mark.parametrize(
    "use", ["{table}.select('{name}')", "{table}.select({table}.{name})", "{table}.sort('{name}')"]
)
def test_an_unknown_column_lists_the_real_ones(playground, use):
    table, columns = next(iter(playground.task.schemas.items()))
    meant = max(columns, key=len)
    said = run(playground, "result = " + use.format(table=table, name=f"{meant}s"))
    assert f"There is no column '{meant}s'. Did you mean '{meant}'?" in said and ", ".join(columns) in said


def test_wrong_columns_rows_and_cells_are_named_and_marked(playground):
    first = playground.task.expected[0]
    number = next(name for name, value in first.items() if isinstance(value, int))
    said = run(playground, f"result = {{right}}.withColumnRenamed('{number}', 'mine')")
    assert f"Missing: '{number}'. Not asked for: 'mine'." in said
    assert (marked(playground.expected), marked(playground.actual)) == ([number], ["mine"])

    said = run(playground, f"result = {{right}}.limit({len(playground.task.expected) - 1})")
    assert "You lack row " in said and len(marked(playground.expected)) == len(first)

    said = run(playground, f"result = {{right}}.withColumn('{number}', F.col('{number}').cast('string'))")
    assert f"The values of '{number}' differ" in said and f"'{first[number]}'" in marked(playground.actual)


def test_a_verdict_goes_with_its_text_and_no_answer_is_overwritten(playground):
    assert "passed" in run(playground, "result = {right}")
    mine = playground.program.value = "result = mine"
    assert not playground.verdict.value and not playground.actual.value
    playground.solve.click()
    assert playground.program.value == mine and html.escape(playground.task.reference) in playground.solution.value
    playground.number.value += 1
    assert playground.program.value != mine and not playground.solution.value
    playground.number.value -= 1
    assert playground.program.value == mine


@pytest.mark.parametrize("use", ["select(F.lit({0!r}).alias({0!r}))", "select({0!r})", "select({0}"])
def test_what_was_typed_stays_text(playground, use):
    run(playground, "result = {right}." + use.format(HOSTILE))
    assert "&lt;" in playground.verdict.value and "<img" not in still(playground)


ROWS = st.lists(st.lists(st.sampled_from([None, 1, 1.0, 2, "1"]), min_size=2, max_size=2), max_size=3)


@given(ROWS.filter(bool), st.data(), st.sampled_from(["ab", "ba", "aa", "ac"]), st.booleans())
def test_something_is_named_and_marked_just_when_the_grader_objects(wanted, data, columns, ordered):
    expected = [dict(zip("ab", row, strict=True)) for row in wanted]
    rows = data.draw(ROWS | st.permutations(wanted))
    words, *tables = mismatch.compare(Table(list(columns), rows), expected, ordered)
    has_marks = any(table.bad_columns or any(table.bad_cells.values()) for table in tables)
    assert bool(words) == has_marks == bool(difference(list(columns), rows, expected, ordered))
