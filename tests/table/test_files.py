"""Text and Parquet files as people save them."""

import csv
import gzip
import io
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rda_core.protocols import RDAWarning
from rda_core.table.io import delimited, reading, runtime
from rda_core.table.io.reading import TableFile, read_table
from rda_core.table.io.runtime import RuntimeFile
from rda_core.table.io.writing import check_output, write_csv, write_table
from rda_core.table.schema import Schema

PLAIN = """id,age,income,region
007,34.5,88000,north
008,,1200.5,"south, east"
009,47,-5600,Zürich
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "age": [34.5, np.nan, 47],
        "income": [88000, 1200.5, -5600],
        "region": ["north", "south, east", "Zürich"],
    }
)
SEMICOLONS = PLAIN.replace(",", ";").replace('"south; east"', "south, east")
HEADER, BODY = PLAIN.split("\n", 1)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r").rstrip(),
        PLAIN.replace("\n", "\n  \n\n"),
        PLAIN.replace("\n", ",\n") + ",,,,\n,,,,\n",
        PLAIN.replace(",", ", ").replace(",  ", ", "),
        PLAIN.replace("88000", '"88,000"').replace("1200.5", '"1,200.5"'),
        f"```csv\n{PLAIN}```\n",
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        PLAIN.replace(",", " ").replace("south ", "south,"),
        PLAIN.encode("utf-16"),
        SEMICOLONS.replace(";", "\t").encode("utf-16-le"),
        PLAIN.replace("north", "north,,"),
        SEMICOLONS.replace(".", ",").replace("88000", "88.000").replace("1200", "1.200"),
        SEMICOLONS.replace(".", ",").replace("88000", "88\u00a0000"),
    ],
)
def test_every_dialect_gives_the_same_table(saved, text):
    pd.testing.assert_frame_equal(read_table(saved(text)), EXPECTED, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Report,,,\n,,,\n{PLAIN}", "header is on line 3"),
        (f"sep=;\n{SEMICOLONS}", "header is on line 2"),
        (f"{HEADER}\n,years,EUR,\n{BODY}", "line 2 holds units"),
        (f"{PLAIN}Total,81.5,83600.5,\n", "last row holds totals"),
        (f"{SEMICOLONS}Summe;81.5;83600.5;\n".replace(".", ","), "last row holds totals"),
        (f"{HEADER}\n,-,-,\n{BODY}", "line 2 holds units"),
        (PLAIN.encode("cp1252"), "read as Windows-1252"),
    ],
)
def test_lines_that_are_no_data_are_ignored_aloud(saved, text, message):
    with pytest.warns(RDAWarning, match=message):
        pd.testing.assert_frame_equal(read_table(saved(text)), EXPECTED, check_dtype=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (PLAIN.replace('"', ""), "line 3 of .* has 5 cells where the header has 4"),
        (PLAIN.replace("34.5,", ""), "line 2 of .* has 3 cells"),
        (PLAIN.replace("Zürich", '"Zürich'), "stray quotation mark"),
        (PLAIN.replace("income", "age"), "more than one column is named 'age'"),
        (PLAIN.replace("north", '"north').replace(', east"', '" east'), "stray quotation mark"),
        ("dose;age\n1.250;31\n2.500;45\n", "'dose' holds '1.250'.*decimals or thousands"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 of .* has 3 cells"),
        ("id,kg\n1,70,5\n2,80,1\n3,61,2\n4,77,7\n", "line 2 of .* has 3 cells"),
        (b"PK\x03\x04 an archive", "as a workbook"),
        (b"PAR1 and then nothing", "as Parquet"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(content))


def test_encodings_compression_and_parquet(saved, tmp_path):
    EXPECTED.set_index("id").to_parquet(tmp_path / "no-suffix")
    for table in (
        read_table(saved(PLAIN.encode("cp1252")), "cp1252"),
        read_table(saved(PLAIN.encode("utf-16")), "utf-16"),
        read_table(saved(gzip.compress(PLAIN.encode()), "table.csv.gz")),
        read_table(tmp_path / "no-suffix")[EXPECTED.columns],
    ):
        pd.testing.assert_frame_equal(table, EXPECTED, check_dtype=False)


def test_one_column_and_an_unnamed_index(saved):
    assert read_table(saved("age\n31\n45\n")).to_dict("list") == {"age": [31, 45]}
    assert read_table(saved(",age\n0,31\n")).to_dict("list") == {"Unnamed: 0": [0], "age": [31]}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("name\tage\nDoe, J\t31\nRoe, K\t45\n", {"name": ["Doe, J", "Roe, K"], "age": [31, 45]}),
        ("tags,age\na;b;c,31\nd;e;f,45\n", {"tags": ["a;b;c", "d;e;f"], "age": [31, 45]}),
        ("home town\nNew York\nSan Jose\n", {"home town": ["New York", "San Jose"]}),
        ("name\nDoe, J\nRoe, K\n", {"name": ["Doe, J", "Roe, K"]}),
        ("seen at\n2024-01-31 10:00\n", {"seen at": ["2024-01-31 10:00"]}),
        ("id;rent\n1;1.357\n2;414\n", {"id": [1, 2], "rent": [1357, 414]}),
        ("dose\n1,5\n2,25\n", {"dose": [1.5, 2.25]}),
        ("dose age\n1,5 31\n2,25 45\n", {"dose": [1.5, 2.25], "age": [31, 45]}),
        ("  dose   age \n   1.5    31\n 12.25     5 \n", {"dose": [1.5, 12.25], "age": [31, 5]}),
        (
            '"a" "b"\n"1" 3 "x y"\n"2" 4 "z"\n',
            {"Unnamed: 0": [1, 2], "a": [3, 4], "b": ["x y", "z"]},
        ),
        ("code\n" + "250.1\n250.10\n" * 5, {"code": ["250.1", "250.10"] * 5}),
        ("a,b\n-,-\n1,2\n,\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        (
            "rent\tn\n414\t1\n1.357\t1\n2.100\t1\n1.020\t1\n1.999\t1\n1.001\t1\n",
            {"rent": [414, 1357, 2100, 1020, 1999, 1001], "n": [1] * 6},
        ),
    ],
)
def test_a_separator_or_a_mark_is_taken_for_what_it_is(saved, text, columns):
    assert read_table(saved(text)).to_dict("list") == columns


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "ages"),
    [
        ("age\n30\n\n50\n\n\n", ["30", "", "50"]),
        ('age\n30\n""\n', ["30", ""]),
        ("id,age\n-,-\n2,30\n3,50\n", ["-", "30", "50"]),
        ("hip,age\nPartial,30\nPartial,40\nTotal,60\n", ["30", "40", "60"]),
        ("hip,age,sex\nPartial,30,1\nPartial,40,0\nTotal,60,1\n", ["30", "40", "60"]),
    ],
)
def test_no_row_of_data_is_lost(saved, text, ages):
    assert next(TableFile(saved(text)).chunks(["age"]))["age"].to_pylist() == ages


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
def test_what_only_a_late_row_shows_still_counts(saved):
    table = read_table(saved(("id,town\n" + "10,Bonn\n" * 40_000 + "007,Köln\n").encode("cp1252")))
    assert table.iloc[-1].tolist() == ["007", "Köln"]


@pytest.mark.parametrize("code", ["007", "-07", "+01.5", "0x1F", "1234567890123456", "9" * 25])
@pytest.mark.parametrize("other", ["10", "0.5"])
def test_digits_that_a_number_would_lose_stay_text(saved, code, other):
    table = read_table(saved(f"a,b\n{other},0\n,-0\n{code},0.5\n0,0e1\n7,1e20\n"))
    assert table["a"].dropna().tolist() == [other, code, "0", "7"]
    assert table["b"].tolist() == [0, 0, 0.5, 0, 1e20]


def test_a_quoted_comma_in_words_or_in_numbers(saved):
    table = read_table(saved('who,dose,pay\n"Doe, J",1.5,"1,250"\n"Roe, K",2.25,"2,100"\n'))
    assert table.to_numpy().tolist() == [["Doe, J", 1.5, 1250], ["Roe, K", 2.25, 2100]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_rows_start_right_after_a_header_with_accents(saved, encoding, end):
    path = saved(end.join(["größe,ort", "1234,Köln", "5,Bonn"]).encode(encoding))
    assert read_table(path, encoding).to_numpy().tolist() == [[1234, "Köln"], [5, "Bonn"]]


def test_a_wrong_encoding_is_named(saved):
    with pytest.raises(ValueError, match="is not utf-8 text"):
        read_table(saved(("id,town\n" + "1,Bonn\n" * 5_000 + "2,Köln\n").encode("cp1252")), "utf-8")
    with pytest.raises(ValueError, match="is not utf-8 text"):
        read_table(saved(PLAIN.encode("cp1252")), "utf-8")


@given(
    st.lists(st.tuples(*[st.text('7a ,;\t"\né', max_size=4)] * 2), max_size=12),
    st.sampled_from(",;\t|"),
    st.integers(1, 40),
)
def test_blocks_of_any_size_give_the_cells_that_were_written(tmp_path_factory, rows, mark, size):
    rows = [("1", "first", "row"), ("2", "x", "y"), *((str(n), *row) for n, row in enumerate(rows))]
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=mark).writerows([("n", "a", "b"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_CHARACTERS", size)
        chunks = list(TableFile(path, "utf-8").chunks(["n", "a", "b"], 5))
    assert [tuple(row.values()) for chunk in chunks for row in chunk.to_pylist()] == rows


def test_a_sorted_file_settles_its_notation_late(saved, monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_CELLS", 0)
    days = pd.Series(pd.date_range("2024-01-01", periods=40).repeat(20))
    table = pd.DataFrame({"day": days, "rent": np.arange(400, 1200)})
    typed = table.assign(rent=[f"{rent:,}".replace(",", ".") for rent in table["rent"]])
    schema = Schema.learn(table)
    text = typed.to_csv(sep=";", index=False, date_format="%m/%d/%Y")
    file = RuntimeFile(saved(text), None, schema)
    found = [schema.encode(file.frame(chunk)) for chunk in file.chunks(file.covariates, 50)]
    np.testing.assert_array_equal(np.vstack(found), schema.encode(table))


@pytest.mark.parametrize(
    ("extra", "columns"),
    [
        ((), ["age"]),
        (["REGION", "absent"], ["age", "region"]),
        (True, [*EXPECTED.columns[[1, 0, 2, 3]]]),
    ],
)
def test_columns_beyond_the_schema_are_read_when_asked(saved, extra, columns):
    schema = Schema.learn(pd.DataFrame({"age": np.arange(20.5, 40)}))
    sample, count = RuntimeFile(saved(PLAIN), None, schema, extra=extra).sample(0)
    assert (sample.columns.tolist(), count) == (columns, 3)


def test_a_comma_that_could_mean_either_is_refused(saved):
    with pytest.raises(ValueError, match=r"'dose' holds '1,250'.*decimals or thousands"):
        Schema.learn(read_table(saved("dose;age\n1,250;31\n2,500;45\n3,125;52\n")))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.500", "1.200,5", "900"], [1500, 1200.5, 900]),
        (["1.500", "1,200.5", "2,000"], [1.5, 1200.5, 2000]),
        (["1,500", "2,000", "900,000"], [1500, 2000, 900_000]),
        (["414", "900", "1.357"], [414, 900, 1357]),
    ],
)
def test_no_chunk_reads_a_number_in_its_own_way(saved, cells, values):
    schema = Schema.learn(pd.DataFrame({"income": np.linspace(500, 2500, 20)}))
    file = RuntimeFile(saved("id;income\n" + "".join(f"a;{c}\n" for c in cells)), "utf-8", schema)
    for rows in (1, 2, 100):
        found = [schema.encode(file.frame(chunk)) for chunk in file.chunks(["income"], rows)]
        assert np.vstack(found).ravel().tolist() == values


@pytest.mark.parametrize(("cells", "enough"), [(0, None), (0, 100_000), (10**7, 20_000)])
def test_a_long_file_is_sampled_evenly(tmp_path, monkeypatch, cells, enough):
    monkeypatch.setattr(runtime, "_SAMPLE_CELLS", cells)
    table = pd.DataFrame({"share": np.linspace(0, 1, 250_000)})
    table.to_parquet(tmp_path / "long.parquet")
    file = RuntimeFile(tmp_path / "long.parquet", "utf-8", Schema.learn(table))
    sample, count = file.sample(0, enough)
    assert count == 250_000
    assert 20_000 <= len(sample) <= 30_000
    assert sample["share"].mean() == pytest.approx(0.5, abs=0.01)


def test_a_stream_is_no_output_file(tmp_path):
    with (tmp_path / "log").open("w") as log, pytest.raises(OSError, match="cannot write"):
        check_output(f"/dev/fd/{log.fileno()}", [])


def test_no_written_text_is_a_formula(tmp_path):
    attacks = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "a;=1"]
    frame = pd.DataFrame({"=name": [*attacks, "-5", "007"], "effect": -1.5})
    with pytest.warns(RDAWarning, match=r"formula got an apostrophe \(7 in all"):
        write_table(frame, tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["'=name", "effect"]
    assert [row[0] for row in rows] == [*(f"'{a}" for a in attacks[:-1]), "a;'=1", "-5", "007"]
    assert {row[1] for row in rows} == {"-1.5"}


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.text("07 aé,;\"'\n|", max_size=6), st.floats(-1e12, 1e12)),
        min_size=1,
        max_size=5,
    )
)
def test_what_is_written_reads_back(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=["id", "effect"])
    for name in ("out.csv", "out.csv.gz", "out.parquet"):
        path = tmp_path_factory.getbasetemp() / name
        write_table(frame, path)
        found = next(TableFile(path).chunks(["id", "effect"])).to_pydict()
        assert list(zip(found["id"], map(float, found["effect"]), strict=True)) == rows


@given(st.lists(st.none() | st.text('a é,"\n', max_size=3), max_size=6), st.integers(1, 2))
def test_cells_are_quoted_as_the_csv_module_quotes_them(cells, width):
    names, ours, theirs = ['a,"', "b"][:width], io.StringIO(), io.StringIO()
    table = pa.table([pa.array(cells, pa.string())] * width, names)
    write_csv([table[:2], table[2:]], ours)
    csv.writer(theirs, lineterminator="\n").writerows([names, *([cell] * width for cell in cells)])
    assert ours.getvalue() == theirs.getvalue()


@pytest.mark.parametrize(
    "late",
    ["4.5,7,a", "n/a,7,a", "4.5,007,a", "4.5,7.25,a", ",,", "-,-,-", '"4,5",7,a', '4.5,7,"a\nb"'],
)
@pytest.mark.parametrize("ending", ["", "1.5,2,a\n", ",,\n", "13501.5,18002,Total\n"])
def test_a_long_file_is_read_as_if_it_were_text_throughout(late, ending, tmp_path, monkeypatch):
    path = tmp_path / "long.csv"
    path.write_text("dose,count,ward\n" + "1.5,2,a\n" * 9000 + f"{late}\n{ending}")
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 10_000)
    with warnings.catch_warnings(action="ignore"):
        quick = read_table(path)
        monkeypatch.setattr(delimited.DelimitedFile, "whole", lambda self: None)
        pd.testing.assert_frame_equal(quick, read_table(path))
