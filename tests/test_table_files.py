"""Reading a user's tables, and comparing a result with the wanted one. No program runs here."""

import datetime as dt
import gzip
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosmo.errors import CosmoError
from cosmo.grading.jail.tables import from_pandas, to_pandas
from cosmo.tasks.data_files import data_file
from cosmo.tasks.table_columns import Column, columns_of, expected_columns
from cosmo.tasks.table_files import input_table
from cosmo.tasks.table_match import mismatch, sort_keys


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(content, name="t.csv"):
        folder = tmp_path_factory.mktemp("table")
        for part, text in (content if isinstance(content, dict) else {"": content}).items():
            (folder / name / part).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / part).write_bytes(text.encode() if isinstance(text, str) else text)
        return data_file(name, folder)

    return save


def read(file, library="pandas"):
    return pq.read_table(input_table(file, library).parquet.path)


def result(frame):
    return columns_of(json.loads(json.dumps(from_pandas(frame))))


TEXTS = [
    "01067 80331",
    "0x1F 0x20",
    "+4930123 +33123",
    "12E3 7E10",
    "1_000 2",
    "1.1 1.10",
    "00.5 1.5",
    "NA BW",
    "NA NA",
]
TEXTS += ["89000000000000000011 1", "12345678901234567.89 1", "0.1234567890123456781 0.1234567890123456782", "nan inf"]
NUMBERS = {
    "0 10 -3": [0, 10, -3],
    "+1 -3": [1, -3],
    "1.10 2.50 5 5.0": [1.1, 2.5, 5.0, 5.0],
    "2.5 2.50 1.05": [2.5, 2.5, 1.05],
    ".5 5. 1e-05 1e+20 inf": [0.5, 5.0, 1e-5, 1e20, np.inf],
    "1.000000000000000056e-01 0.30000000000000004": [0.1, 0.1 + 0.2],
    "1 NA NULL": [1, None, None],
    "TRUE false": [True, False],
    "9007199254740993 NA": [2**53 + 1, None],
}


@pytest.mark.parametrize(("cells", "values"), [*((cells, cells.split()) for cells in TEXTS), *NUMBERS.items()])
def test_a_column_is_a_number_only_where_nothing_is_lost(saved, cells, values):
    table = read(saved("\n".join(["a", *cells.split()])))
    assert repr(table["a"].to_pylist()) == repr(values)
    assert result(to_pandas(table))[0].values == values


def test_spark_gets_dates_and_keeps_words_as_its_own_reader_does(saved):
    file = saved(",day,time,n\n0,2024-01-02,2024-01-02T03:04:05Z,NA\n1,,,1\n")
    assert input_table(file, "pyspark").columns == {"_c0": "bigint", "day": "date", "time": "timestamp", "n": "string"}
    assert list(input_table(file, "pandas").columns.values()) == ["int64", "object", "object", "float64"]


WORDS = st.text("ab ,;|\t\"'\né", max_size=6).map("x{}".format)
ROWS = st.tuples(st.none() | WORDS, st.none() | st.floats(-1e9, 1e9), st.none() | WORDS)


@given(st.lists(ROWS, max_size=6), st.sampled_from([{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}]))
def test_what_pandas_wrote_is_read_back_and_matches_itself(saved, rows, dialect):
    frame = pd.DataFrame([*rows, ("x", 0.5, "y")], columns=["a", "b", "c"])
    file = saved(frame.to_csv(index=False, **dialect))
    pd.testing.assert_frame_equal(to_pandas(read(file)), frame, check_exact=True)
    assert mismatch(result(frame), expected_columns(file), "abc") == ""


CLEAN = {"region": ["nörth", "south"], "amount": [1200.5, 2.5], "n": [1200, 3]}
ENGLISH, GERMAN = (
    "region,amount,n\nnörth,1200.5,1200\nsouth,2.5,3\n",
    "region;amount;n\nnörth;1200,5;1200\nsouth;2,5;3\n",
)


@pytest.mark.parametrize(
    "content",
    [
        (GERMAN + ";;\n;;\n").replace("\n", "\r\n").encode("utf-8-sig"),
        GERMAN.replace("1200", "1.200"),
        GERMAN.replace("1200", "1\xa0200"),
        GERMAN.replace("1200,5", '"1200,5"').replace("2,5", '"2,5"'),
        GERMAN.replace(";", "\t").encode("utf-16"),
        GERMAN.replace(";", "; "),
        f"sep=;\n{GERMAN}",
        f"Umsatz, 2025\n{GERMAN}",
        f"Umsatz\n{GERMAN}",
        f"sep=;\nUmsatz;;\n;;\n{GERMAN}",
        ENGLISH.replace(",", ";").replace("1200", "1,200"),
        ENGLISH.replace(",", ", "),
        ENGLISH.replace("\n", ",\n").replace("region", "region ") + "  \n",
        f"Orders,,\n{ENGLISH}",
        f"\nExported,2025-01-02\nBy,me\n\n{ENGLISH}",
    ],
    ids=range(15),
)
def test_tables_as_people_save_them(saved, content):
    assert read(saved(content)).to_pydict() == CLEAN
    assert mismatch(result(pd.DataFrame(CLEAN)), expected_columns(saved(content))) == ""


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a,b\n1,2\n,\n3\n,\n", {"a": [1, None, 3, None], "b": [2, None, None, None]}),
        ("a;b\n" + "x;1\n" * 20_000 + "x;2,5\n", {"a": ["x"] * 20_001, "b": [1] * 20_000 + [2.5]}),
        ("total\n17,5\n3\n", {"total": [17.5, 3]}),
        ('a\n""\n1\n', {"a": [None, 1]}),
        ("a\tb\nx\t1.200\n", {"a": ["x"], "b": [1.2]}),
        ('a,b\n"1,2","1,200"\n', {"a": ["1,2"], "b": ["1,200"]}),
        ("tags\na;b\nc;d\n", {"tags": ["a;b", "c;d"]}),
        ("id,tags,note\nx,a;b;c\ny,d;e;f\n", {"id": ["x", "y"], "tags": ["a;b;c", "d;e;f"], "note": [None, None]}),
        ('"a, b",c\n x, y\n', {"a, b": [" x"], "c": [" y"]}),
        ("a,b\n", {"a": [], "b": []}),
        (
            {
                "_SUCCESS": "",
                ".part-0.csv.crc": "junk",
                "k=01/part-0.csv": 'a\n"say \\"hi\\""\nC:\\temp\n',
                "k=01/part-1.csv": "",
                "k=x%20y/part-2.csv.gz": gzip.compress(b"a\nz\n"),
            },
            {"a": ['say "hi"', "C:\\temp", "z"], "k": ["01", "01", "x y"]},
        ),
    ],
    ids=range(11),
)
def test_no_row_or_cell_is_lost(saved, content, columns):
    assert read(saved(content)).to_pydict() == columns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\nx;1.200\ny;3\n", "'b' has 1.200, in which the sign may mark either decimals or thousands"),
        ("a\tb\nx\t1,200\n", "'b' has 1,200"),
        ("a;b\nx;2,5\ny;2.5\n", "'b' mixes decimal signs, as in 2,5 and 2.5"),
        ("a,b\n1,2\n3,4,5\n", "line 3: it has 3 cells, and the header has 2"),
        ('a,b\n1,"2\n', "line 2: .*cut off"),
        ("Orders\na,b\nx,y\n", "remove any title"),
        ("a,a\n1,2\n", "a name of its own"),
        (ENGLISH.encode("cp1252"), "save the file as UTF-8"),
        ("", "it is empty"),
        ({"part-0.csv": "x,1\n", "part-1.csv": "y,2\n"}, "header=True"),
        ({"_SUCCESS": ""}, "holds no table"),
        ({"part-0.parquet": "PAR1 cut off"}, "cannot be read as Parquet"),
    ],
    ids=range(12),
)
def test_a_table_that_cannot_be_read_is_named(saved, content, message):
    with pytest.raises(CosmoError, match=f"t.csv.*{message}"):
        read(saved(content))


DAY = pd.Timestamp("2025-03-01")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (pd.Timedelta(days=3), pd.Timedelta(days=-3)),
        (pd.Timedelta(minutes=-90), pd.Timedelta(minutes=90)),
        (DAY, DAY + pd.Timedelta(1)),
        (DAY.tz_localize("CET"), DAY.tz_localize("UTC")),
        (DAY.to_period("M"), DAY.to_period("Y")),
        (pd.Interval(0, 10), pd.Interval(0, 11)),
        (["it's", "a b"], ["a b", "it's"]),
        ((1, "a"), (1, "b")),
        ({40, 32}, {40}),
        (set(), {0}),
        (frozenset("ab"), frozenset("ac")),
        ({"a": [1.5, None]}, {"a": [1.5, 0]}),
        (np.array(["a", "b"], object), np.array(["ab"], object)),
        (np.array([1.0, -2.5, np.nan]), np.array([1.0, 2.5, np.nan])),
        ([np.int64(1), np.str_("a"), Decimal("1.10")], [1, "a", 1.2]),
        ([DAY, dt.date(2025, 3, 2), pd.Timedelta(days=1)], [DAY]),
        ([DAY, pd.NaT], [DAY, DAY]),
        (np.float32(0.1), np.float32(0.1001)),
        (Decimal("12345678901234.56"), Decimal("12345678901234.55")),
        (40000000.37, 40000000.35),
        (89000000000000000011, 8.9e19),
        ("01067", 1067),
        ("NA", None),
        (True, 1),
    ],
)
def test_an_expected_csv_is_compared_in_its_own_terms(saved, right, wrong):
    right, wrong = (pd.DataFrame({"id": [1, 2], "v": pd.Series([value] * 2)}) for value in (right, wrong))
    for wanted in (expected_columns(saved(right.to_csv())), result(right)):
        assert [mismatch(result(frame), wanted) for frame in (right, wrong)] == ["", "wrong rows"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["INTERVAL '-3 01:00:00' DAY TO SECOND", "INTERVAL '3' DAY"], pd.to_timedelta([-73, 72], "h")),
        (["01.03.2025", "NA"], [DAY, None]),
        (["0.30000000000000004", "2"], [Decimal("0.3"), Decimal("2.00")]),
        (['"17,5"', '"1,200.5"'], [17.5, 1200.5]),
        (["2", "total"], [2.0, "total"]),
    ],
)
def test_other_writers_spell_cells_otherwise(saved, cells, values):
    assert mismatch(result(pd.DataFrame({"v": values})), expected_columns(saved("\n".join(["v", *cells])))) == ""


def test_an_index_with_no_name_counts_unless_it_only_numbers_the_rows(saved):
    counts = pd.DataFrame({"n": [1, 3]}, index=["phone", "email"])
    answers = [
        counts[::-1],
        counts.reset_index(names="column"),
        counts.set_axis(counts.index[::-1]),
        counts.set_axis([5, 7]),
    ]
    for wanted in (
        result(counts),
        expected_columns(saved(counts.to_csv())),
        expected_columns(saved(counts.to_parquet(), "t.parquet")),
    ):
        assert [mismatch(result(answer), wanted) for answer in answers] == ["", "", "wrong rows", "wrong columns"]
    assert mismatch(result(counts), result(counts.set_axis([5, 7]))) == ""


def test_columns_of_one_name_are_told_apart_by_their_values(saved):
    joined = pd.DataFrame([[1, "p", "q"], [2, "q", "q"]], columns=["id", "name", "name"])
    answers = [joined, joined.iloc[:, ::-1], joined.iloc[:, [0, 1, 1]], joined.iloc[:, :2]]
    wanted = expected_columns(saved(joined.to_csv(index=False)))
    assert [mismatch(result(answer), wanted) for answer in answers] == ["", "", "wrong rows", "wrong columns"]


@pytest.mark.parametrize(
    ("request_", "reference", "keys"),
    [
        ("Sortiere.", "result = t.sort_values('points', ascending=False)[['team', 'points']]", "points"),
        ("Sort them.", "result = t.orderBy(F.desc('points'), t.team)", "team points"),
        ("Sort them.", "result = spark.sql('SELECT team, points FROM t ORDER BY points DESC')", "points"),
        ("Give each team, sorted by points.", "", "points"),
        ("Give the best first.", "", "points"),
        ("Sort by points, then alphabetically.", "", "team points"),
        ("Sort by points; ties keep their order.", "result = t.sort_values('points', kind='stable')", "team points"),
        ("Sort by points, ties in any order.", "", "points"),
        ("Keep the rows as they come.", "result = t", "team points"),
    ],
)
def test_ties_are_free_unless_the_job_breaks_them(saved, request_, reference, keys):
    wanted = expected_columns(saved("team,points\nfoxes,10\nowls,4\nhares,4\n"))
    assert sort_keys(request_, reference, wanted) == keys.split()


IDS, AMOUNTS = st.integers(10**12, 10**12 + 3), st.none() | st.floats(-1e9, 1e9).map(lambda x: round(x) + 0.3)


@given(st.lists(st.tuples(AMOUNTS, IDS, st.sampled_from(["a", None, [1.5]])), min_size=1, max_size=8), st.randoms())
def test_rows_match_in_any_order_despite_rounding_but_long_ids_match_exactly(rows, random):
    wanted = [Column(name, list(values)) for name, values in zip("aib", zip(*rows, strict=True), strict=True)]
    amounts, ids, notes = zip(*random.sample(rows, len(rows)), strict=True)
    given = [Column("i", [*map(float, ids)]), Column("b", notes), Column("a", [a and a * (1 + 1e-14) for a in amounts])]
    assert mismatch(given, wanted) == ""
    given[0].values[0] += 1
    assert mismatch(given, wanted, in_detail=True).startswith("wrong rows: it lacks {")
