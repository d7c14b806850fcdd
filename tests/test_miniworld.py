"""Mini-World's tasks, on the real engines."""

import datetime
import math
import shutil
import sys
from collections import Counter
from contextlib import closing
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosmo.errors import GraderFault, Unavailable
from cosmo.grading import sandbox
from cosmo.grading.grader import Grader
from cosmo.outcomes import Failure
from cosmo.run.settings import Evaluation
from cosmo.run.starts import tokenizer_of
from cosmo.store.files import digest
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.miniworld import drift
from cosmo.tasks.miniworld.compare import difference
from cosmo.tasks.miniworld.corpus import examples, make_tokenizer, tiny_prompt
from cosmo.tasks.miniworld.families import FAMILIES
from cosmo.tasks.miniworld.generator import find_task, make_task, make_tasks

TASKS = make_tasks("tune", 90)
SIMPLE = {task.pipeline.families[0]: task for task in make_tasks("tune", 70, max_level=1)}


@pytest.fixture(scope="module")
def spark(cache):
    if not shutil.which("java"):
        pytest.skip("Apache Spark needs Java")
    with Grader("spark", workers=1) as engine:
        yield engine


def outcomes(grader, pairs):
    return [graded.verdict.outcome for graded in grader.grade(*zip(*pairs, strict=True))]


def test_every_family_and_level_occurs():
    assert set(SIMPLE) == set(FAMILIES) == {family for task in TASKS for family in task.pipeline.families}
    assert {len(task.pipeline.steps) for task in TASKS} == {1, 2, 3}


def test_references_pass_and_their_mutants_fail(grader):
    assert set(outcomes(grader, [(task, task.reference) for task in TASKS])) == {"passed"}
    mutants = [(task, mutant) for task in TASKS[:45] for mutant in task.mutants]
    found = Counter(outcomes(grader, mutants))
    assert found["passed"] == 0 and found["wrong_answer"] > 0.8 * len(mutants) > 200


def test_the_tables_tell_textual_near_misses_apart(grader):
    """These mutations are made on the source, and owe nothing to the generator's own list."""
    swaps = [(" > ", " >= "), (" >= ", " > "), (" < ", " <= "), ('"inner"', '"left"'), ('"left"', '"inner"')]
    swaps += [("F.rank", "F.dense_rank"), ("F.desc", "F.asc"), ("F.sum", "F.max"), (".distinct()", "")]
    for old, new in swaps:
        pairs = [(task, task.reference.replace(old, new, 1)) for task in TASKS if old in task.reference]
        assert pairs and "passed" not in outcomes(grader, pairs), old


def test_any_correct_program_passes(grader):
    task = SIMPLE["filter"]
    table = task.pipeline.domain.table
    rewrites = [
        task.reference.replace(".filter(F.col(", f".where({table}.__getitem__(").replace("result", "kept")
        + "\nresult = kept",
        f"{task.reference}\nresult = result.select(*reversed(result.columns)).orderBy(F.desc('id'))",
        f"```python\nfrom pyspark.sql import functions as F\n{task.reference}\nresult.show()\n```\nThat filters it.",
        f"{task.reference}\nresult.createOrReplaceTempView('v')\nresult = spark.sql('SELECT * FROM v')",
        f"{task.reference}.withColumn('id', F.col('id').cast('decimal(9,2)'))",
    ]
    assert outcomes(grader, [(task, code) for code in rewrites]) == ["passed"] * len(rewrites)


def broken(task):
    table = task.pipeline.domain.table
    return {
        "": "no_code",
        task.reference[:-1]: "syntax_error",
        f"result = {table}.select('invented')": "undefined_name",
        f"result = {table}.sort_values('id')": "undefined_name",
        f"result = {table}.select(F.average('id'))": "undefined_name",
        "result = invented": "undefined_name",
        f"result = {table}.select(F.col('id') / 0)": "runtime_error",  # ANSI mode is on
        f"result = {table}.limit(0)": "wrong_answer",
        "result = 3": "wrong_answer",
    }


def test_kinds_of_failure(grader):
    assert outcomes(grader, [(TASKS[0], code) for code in broken(TASKS[0])]) == list(broken(TASKS[0]).values())


def test_order_counts_only_when_it_was_asked_for(grader):
    task = SIMPLE["sort_limit"]
    graded = grader.grade([task], [f"{task.reference}.orderBy(F.desc('id'))"])[0]
    assert (graded.verdict.outcome, graded.verdict.error) == ("wrong_answer", "wrong order")


def test_spark_and_sail_agree(grader, spark):
    tasks = [*SIMPLE.values(), *TASKS[:3]]
    pairs = [(task, code) for task in tasks for code in (task.reference, task.mutants[-1])]
    pairs += [(TASKS[0], code) for code in broken(TASKS[0])]
    assert outcomes(spark, pairs) == outcomes(grader, pairs)


def test_java_is_checked_first(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(Unavailable, match="needs Java"):
        Grader("spark")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "java").write_text("#!/bin/sh\necho 'openjdk version \"11.0.2\"' >&2\n")
    (tmp_path / "bin" / "java").chmod(0o755)
    with pytest.raises(Unavailable, match="is version 11"):
        Grader("spark")


def test_the_splits_and_the_warm_up_corpus_share_no_pipeline():
    train = {task.pipeline.content for task in make_tasks("train", 90)}
    train |= {pipeline.content for pipeline, _, _ in islice(examples(seed=1), 1000)}
    tune, test = ({task.pipeline.content for task in make_tasks(split, 90)} for split in ("tune", "test"))
    assert not (train & tune or train & test or tune & test)


def test_a_task_is_fixed_by_its_id():
    assert digest([task.checksum for task in TASKS])[:12] == "11f90fec770b"  # as released
    assert make_task.__wrapped__("test", 7).checksum == find_task("miniworld/test/7").checksum
    assert find_task("miniworld/test/07") is find_task("miniworld/other/7") is None


def test_the_tables_have_nulls_duplicates_and_real_dates():
    domain = TASKS[0].pipeline.domain
    rows = TASKS[0].tables[domain.table]
    assert any(None in row.values() for row in rows) and len({row["id"] for row in rows}) < len(rows)
    assert all(datetime.date.fromisoformat(row[domain.date]) for row in rows if row[domain.date])


def test_the_tokenizer_loses_nothing_that_the_generator_says():
    tokenizer = make_tokenizer()
    texts = [text for task in TASKS for text in (tiny_prompt(task.pipeline.request), task.reference)]
    texts += [
        text
        for p, bug, code in islice(examples(seed=5, misled=True), 500)
        for text in (tiny_prompt(p.request, bug), code)
    ]
    assert tokenizer.batch_decode(tokenizer(texts)["input_ids"]) == texts


def test_only_the_misled_corpus_has_bugs():
    def share_buggy(misled):
        rows = islice(examples(seed=2, misled=misled), 300)
        return sum(code != p.source([step.code for step in p.operations]) for p, _, code in rows) / 300

    assert share_buggy(False) == 0 and 0.3 < share_buggy(True) < 0.7


@pytest.mark.parametrize(
    ("got", "wanted", "same"),
    [
        (1, 1.0, True),
        (0.1 + 0.2, 0.3, True),
        (1.001, 1, False),
        (None, None, True),
        (math.nan, math.nan, True),
        (math.nan, None, False),
        (None, 0, False),
        ("1", 1, False),
        (True, 1, False),
        ("None", None, False),
    ],
)
def test_values(got, wanted, same):
    assert (difference(["a"], [[got]], [{"a": wanted}], ordered=False) == "") == same


@given(st.lists(st.tuples(st.none() | st.floats(), st.none() | st.text(max_size=2)), min_size=1), st.randoms())
def test_rows_are_a_multiset(rows, rng):
    expected, shuffled = [{"a": a, "b": b} for a, b in rows], [[b, a] for a, b in rng.sample(rows, len(rows))]
    assert difference(["b", "a"], shuffled, expected, ordered=False) == ""
    assert difference(["b", "a"], shuffled + shuffled[:1], expected, ordered=False) == "wrong rows"


@pytest.mark.parametrize(("walls", "library"), [(None, "grpc_status"), (sandbox.ALLOW_LIST, "pysail")])
def test_an_engine_that_lacks_a_library_names_it(tmp_path, monkeypatch, walls, library):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{library!r}] = None")
    plain = sandbox.environment
    monkeypatch.setattr(sandbox, "environment", lambda home: plain(home) | {"PYTHONPATH": str(tmp_path)})
    engine = sandbox.Sandbox(walls or sandbox.isolation(), 1, sys.executable, engine="sail")
    with closing(engine), pytest.raises(GraderFault, match=library):
        engine.run([{}])


PLAIN = make_tasks("tune", 40, 2)
DRIFTED = [drift.drifted(task) for task in PLAIN]
MOVED = [(plain, task) for plain, task in zip(PLAIN, DRIFTED, strict=True) if task.column]
SETTINGS = Evaluation(benchmark="miniworld", start="drift")


def stale_verdicts(grader, pairs):
    """What becomes of the program that was right before the column was renamed."""
    graded = grader.grade([task for _, task in pairs], [plain.reference for plain, _ in pairs])
    return [one.verdict for one in graded]


def test_a_drifted_reference_passes_and_its_request_gives_nothing_away(grader):
    assert 10 < len(MOVED) < len(PLAIN)
    assert all(one.verdict.passed for one in grader.grade(DRIFTED, [task.reference for task in DRIFTED]))
    tokenizer = tokenizer_of(SETTINGS)
    prompter = SETTINGS.kind.prompter(SETTINGS, tokenizer)
    assert [prompter.prompt(task) for task in DRIFTED] == [prompter.prompt(task) for task in PLAIN]
    assert not any(tokenizer.unk_token_id in tokenizer(task.reference)["input_ids"] for task in DRIFTED)


@pytest.mark.parametrize(("start", "names_it"), [("drift", True), ("skills", False)])
def test_the_policy_is_shown_the_column_that_the_engine_misses(grader, start, names_it):
    settings = Evaluation(benchmark="miniworld", start=start)
    prompter = settings.kind.prompter(settings, tokenizer_of(settings))
    for (plain, task), verdict in zip(MOVED, stale_verdicts(grader, MOVED), strict=True):
        assert not verdict.passed
        shown = prompter.prompt(task, Failure(task.task_id, plain.reference, verdict.outcome, verdict.error))
        assert (f'failed: missing "{task.column}"' in shown) == names_it, verdict.error
        assert f'"{drift.RENAMED[task.column]}"' not in shown


def test_spark_names_the_same_column(grader, spark):
    named = [[drift.missing_column(v.error) for v in stale_verdicts(one, MOVED[:6])] for one in (grader, spark)]
    assert named[0] == named[1] and any(named[0])


def test_a_drifted_task_is_found_by_its_id():
    _, task = MOVED[0]
    assert Benchmark(SETTINGS).get(task.task_id) == task
