"""A cell's code depends neither on the table's length nor on the types that hold it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rda_core.table import coder
from rda_core.table.schema import Schema

NAN = np.nan
SCHEMA = Schema.learn(
    pd.DataFrame(
        {"age": np.arange(30.0), "member": [0, 1] * 15, "region": ["east", "north", "west"] * 10}
    )
)
# For each column, the cells that may arrive, with their codes.
CELLS = {
    "age": [(41.5, 41.5), (0.0, 0.0), (5.397605e-79, 0.0), (NAN, NAN)],
    "member": [(0.0, 0.0), (1.0, 1.0), (5.397605e-79, 0.0), (2.0, NAN), (NAN, NAN)],
    "region": [("east", 0), ("west", 2), (" North", 1), ("south", NAN), ("n/a", NAN), (None, NAN)],
}
FORMS = [
    lambda frame: frame,
    lambda frame: frame.iloc[:, ::-1],
    lambda frame: frame.astype(object),
    lambda frame: frame.astype({"region": "category"}),
    lambda frame: frame.astype({"age": "Float64", "member": "Float64", "region": "string"}),
    lambda frame: frame.astype({"age": "float64[pyarrow]", "member": "float64[pyarrow]"}),
    pl.from_pandas,
]


@given(
    st.lists(st.tuples(*map(st.sampled_from, CELLS.values())), min_size=1, max_size=6),
    st.sampled_from([1, 60]),
)
def test_every_form_of_a_table_gets_its_cells_codes(drawn, copies):
    rows = drawn * copies
    frame = pd.DataFrame([[cell for cell, _ in row] for row in rows], columns=list(CELLS))
    strays = {"member": (frame["member"] == 2).sum(), "region": (frame["region"] == "south").sum()}
    for form in FORMS:
        reading = SCHEMA.read(form(frame))
        np.testing.assert_array_equal(reading.rows, [[code for _, code in row] for row in rows])
        assert reading.rows.flags.f_contiguous
        counts = {name: cells.total() for name, cells in reading.unseen.items()}
        assert counts == {name: count for name, count in strays.items() if count}


@pytest.mark.parametrize("at", [0, 9, 19])
def test_a_stray_flag_is_found_in_any_block_and_the_input_is_left_alone(at, monkeypatch):
    monkeypatch.setattr(coder, "_BLOCK_CELLS", 8)
    true = np.column_stack([np.arange(20.0), np.arange(20) % 2])
    sent = np.asfortranarray(true)
    sent[at, 1] = 7
    reading = Schema.learn(true).read(sent)
    true[at, 1] = NAN
    np.testing.assert_array_equal(reading.rows, true)
    assert reading.unseen == {"x1": {"7": 1}}
    assert sent[at, 1] == 7
