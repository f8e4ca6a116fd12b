"""Workbooks, JSON Lines, and Stata, SPSS and SAS files."""

import datetime
import gzip
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from rda_core.protocols import RDAWarning
from rda_core.table.io import statistical
from rda_core.table.io.reading import TableFile, read_table
from rda_core.table.io.runtime import RuntimeFile
from rda_core.table.schema import Schema

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": np.r_[np.nan, RNG.integers(0, 80, 59)],
        "dose": RNG.uniform(1, 9, 60).round(3),
        "trace": RNG.integers(1, 999, 60) * 1e-13,
        "town": RNG.choice(["Köln", "New York", "Bonn"], 60),
        "male": RNG.integers(0, 2, 60),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 99, 60), "D"),
    }
)
SCHEMA = Schema.learn(TABLE)
SEXES = {1: "male", 2: "female"}


def with_views(table, path):
    plain = pa.Table.from_pandas(table)
    pq.write_table(plain.set_column(3, "town", plain["town"].cast(pa.string_view())), path)


def as_json(table, **options):
    return table.to_json(orient="records", date_format="iso", double_precision=15, **options)


WRITERS = {
    "book.XLSX": lambda t, path: t.to_excel(path, index=False, engine="openpyxl"),
    "offset.xlsx": lambda t, path: t.to_excel(path, index=False, startrow=2, startcol=3),
    "rows.jsonl": lambda t, path: path.write_text(as_json(t, lines=True)),
    "rows.jsonl.gz": lambda t, path: path.write_bytes(
        gzip.compress(as_json(t, lines=True).encode())
    ),
    "array.json": lambda t, path: path.write_text(as_json(t, indent=1)),
    "stata.dta": lambda t, path: t.to_stata(path, version=118, write_index=False),
    "spss.sav": pyreadstat.write_sav,
    "sas.xpt": pyreadstat.write_xport,
    "sas.sas7bdat": pyreadstat.write_sas7bdat,
    "views.parquet": with_views,
}


def runtime_rows(path, schema):
    file = RuntimeFile(path, None, schema)
    return np.vstack([schema.encode(file.frame(c)) for c in file.chunks(file.covariates, 7)])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(name, tmp_path, monkeypatch):
    monkeypatch.setattr(statistical, "_BATCH_CELLS", 120)
    WRITERS[name](TABLE, tmp_path / name)
    table = read_table(tmp_path / name)
    assert Schema.learn(table).feature_names == SCHEMA.feature_names
    for rows in (SCHEMA.encode(table), runtime_rows(tmp_path / name, SCHEMA)):
        np.testing.assert_allclose(rows, SCHEMA.encode(TABLE), rtol=1e-9)


def test_a_sheet_is_found_among_notes_and_keeps_its_cells(tmp_path):
    rows = [["id", "dose", "rent"], ["007", 1.357, "1.357,5"], [], ["008", "#DIV/0!", "2.100"]]
    path = workbook(tmp_path / "book.xlsx", notes=[["Sent on Monday"]], data=rows)
    with pytest.warns(RDAWarning, match="sheet 'data' is read"):
        table = read_table(path)
    assert table.fillna(-1).to_numpy().tolist() == [["007", 1.357, 1357.5], ["008", -1, 2100]]
    with pytest.raises(ValueError, match=r"no sheet 'dta'.*'notes', 'data'"):
        read_table(path, sheet="dta")


def test_a_day_number_among_a_sheets_dates_is_a_date(tmp_path):
    path = workbook(tmp_path / "b.xlsx", data=[["day"], [datetime.date(2024, 2, 1)], [45323]])
    assert runtime_rows(path, SCHEMA)[:, -1].tolist() == [19754, 19754]


def test_json_rows_may_differ_in_keys_and_types(tmp_path):
    path = tmp_path / "rows.txt"
    path.write_text('{"id": 12345678901234567890, "age": 31}\n\n{"age": "n/a", "ok": true}\n{}\n')
    assert next(TableFile(path).chunks(["id", "age", "ok"])).to_pydict() == {
        "id": ["12345678901234567890", "", ""],
        "age": ["31", "n/a", ""],
        "ok": ["", "true", ""],
    }
    path.write_text('{"age": 31}\n{"age": 45,}\n')
    with pytest.raises(ValueError, match=r"line 2 of .* as JSON"):
        read_table(path)


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_value_labels_and_missing_codes(tmp_path, suffix):
    path, is_stata = tmp_path / f"survey{suffix}", suffix == ".dta"
    ages = ["a" if is_stata else -8, 99, 90, *range(20, 37)]
    table = pd.DataFrame({"sex": [1, 2] * 10, "age": ages, "job": [1, 1, 2, 3] * 5})
    labels = {"sex": SEXES, "age": {99: "Refused", 90: "90 or older"}, "job": {1: "x", 2: "x"}}
    if is_stata:
        gaps = {"missing_user_values": {"age": ["a"]}}
    else:
        gaps = {"missing_ranges": {"age": [{"lo": -9, "hi": -1}]}}
    write = pyreadstat.write_dta if is_stata else pyreadstat.write_sav
    write(table, path, variable_value_labels=labels, **gaps)
    found = read_table(path)
    assert found["sex"][:2].tolist() == ["male", "female"]
    assert found["job"][:4].tolist() == ["x (1)", "x (1)", "x (2)", "3"]
    np.testing.assert_array_equal(found["age"][:4], [np.nan, np.nan, 90, 20])
    # A model gets the labels or the codes, whichever it was fitted on.
    for training in (found[["sex"]], table[["sex"]]):
        schema = Schema.learn(training)
        np.testing.assert_array_equal(runtime_rows(path, schema), schema.encode(training))


def test_sas_labels_come_from_the_catalog_beside_the_data(tmp_path, monkeypatch):
    path = tmp_path / "survey.sas7bdat"
    pyreadstat.write_sas7bdat(pd.DataFrame({"sex": [2, 1]}), path, variable_format={"sex": "SEXF"})
    assert read_table(path)["sex"].tolist() == [2, 1]
    # No library writes a catalog.
    (tmp_path / "formats.sas7bcat").touch()
    catalog = None, SimpleNamespace(value_labels={"SEXF": SEXES})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: catalog)
    assert read_table(path)["sex"].tolist() == ["female", "male"]


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.sas7bdat", "a.xpt"])
def test_a_broken_statistical_file_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text("age\n31\n")
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read_table(tmp_path / name)
