"""How a training column is read: levels, numbers with limits and units, and dates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rda_core as rda
from quick_backbones import quick
from rda_core.table.schema import Schema

AMOUNTS = np.arange(40, 100)
DAYS = pd.Series(pd.date_range("2024-01-01", periods=200))


def learn(cells, name="a"):
    schema = Schema.learn(pd.DataFrame({name: cells, "z": np.linspace(0, 1, len(cells))}))
    return schema.left_out.get(name) or schema.columns[0]


def codes(column, cells):
    return column.encode(pd.Series(cells))[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["category", "str"])
@pytest.mark.parametrize(
    "levels",
    [["AA", "Aa", "aa"], ["250.1", "250.10", "V58"], ["250.1", "250.10"], ["EU", "NA"], ["T", "t"]],
)
def test_distinct_levels_stay_distinct(levels, dtype):
    column = learn(pd.Series(levels * 20, dtype=dtype))
    assert column.decode(codes(column, levels)).tolist() == levels


@given(
    st.lists(st.text("aA1.0 ", min_size=1).filter(str.strip), min_size=2, max_size=6, unique=True)
)
def test_a_categorys_levels_come_back_as_they_were(levels):
    column = learn(pd.Categorical(levels * 5))
    assert column.decode(codes(column, levels)).tolist() == levels


def test_only_a_rare_spelling_folds_and_fit_says_so():
    with pytest.warns(rda.RDAWarning, match="'north' as 'North'"):
        column = learn(["North"] * 400 + ["north"] * 6 + ["South", "South "] * 50)
    assert column.levels == ("North", "South")
    assert codes(column, ["north", "SOUTH"]).tolist() == [0, 1]
    genotypes = learn(["AA"] * 810 + ["Aa"] * 180 + ["aa"] * 10)
    assert genotypes.levels == ("AA", "Aa", "aa")
    assert genotypes.encode(pd.Series(["aA"]))[1] == {"aA": 1}


@pytest.mark.parametrize(
    ("cells", "typed", "values"),
    [
        ([*["<40"] * 40, *map(str, AMOUNTS)], ["<40", "< 0.5", "\u226510"], [40, 0.5, 10]),
        ([*["75+"] * 40, *map(str, AMOUNTS)], ["75+", "41"], [75, 41]),
        ([*[".a", ".b"] * 40, *map(str, AMOUNTS)], [".a", "41"], [np.nan, 41]),
        ([f"{n} kg" for n in AMOUNTS], ["70,5KG", "70", "154 lb"], [70.5, 70, np.nan]),
        ([f"{n} years" if n % 2 else n for n in AMOUNTS], ["1 year", "10+ years"], [1, 10]),
        ([f"{n}F" for n in AMOUNTS], ["98.6F", "37C"], [98.6, np.nan]),
        (AMOUNTS, ["<40", "6 months"], [40, np.nan]),
    ],
)
def test_a_number_with_limits_a_unit_or_lettered_gaps_is_a_number(cells, typed, values):
    column = learn(cells)
    assert column.kind == "number"
    np.testing.assert_array_equal(codes(column, typed), values)


def test_many_cells_of_one_word_leave_a_number_a_number():
    with pytest.warns(rda.RDAWarning, match="'not done' count as missing"):
        assert learn(["not done"] * 90 + [*map(str, AMOUNTS)]).kind == "number"


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n} {unit}" for n in AMOUNTS for unit in ("kg", "lb")],
        [text for n in AMOUNTS for text in (f"{n}k", f"{n}000")],
    ],
)
def test_numbers_in_two_units_are_refused(cells):
    with pytest.raises(ValueError, match="'a' holds numbers in several units"):
        learn(cells)


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        [f"{n}{seat}" for n in range(15) for seat in "AB"],
        [*map(str, range(15)), "11A"],
        [*(f"{n}.9" for n in AMOUNTS), "V58"],
        [f"20-45-{n}" for n in AMOUNTS],
    ],
)
def test_codes_that_resemble_numbers_or_dates_are_levels(levels):
    assert set(learn(levels * 5).levels) == set(levels)


def test_hundreds_of_levels_are_kept():
    store = np.random.default_rng(0).integers(0, 600, 6000)
    common = (np.bincount(store) >= 5).sum()
    for column in (learn([f"S{k}" for k in store], "store"), learn(store, "store_id")):
        assert (len(column.levels), column.pooled) == (common + 1, True)


def test_a_zero_from_sas_is_zero_in_training():
    assert learn([5.397605e-79, 1] * 9).levels == learn(["5.397605e-79", "1"] * 9).levels == (0, 1)


DATE_FORMS = {
    form: DAYS.dt.strftime(form)
    for form in (
        "%F",
        "%FT%TZ",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%Y%m%d",
    )
} | {
    "dates": DAYS.dt.date,
    "zoned": DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "day numbers": pd.Series(range(45292, 45492)),
    "both": DAYS.astype(str).mask(DAYS.index % 3 == 0, pd.Series(range(45292, 45492)).astype(str)),
}


@pytest.mark.parametrize("form", DATE_FORMS)
def test_a_date_in_any_form_is_the_same_covariate(form):
    expected, column = learn(DAYS, "visit_date"), learn(DATE_FORMS[form], "visit_date")
    assert (column.kind, column.center, column.period) == ("date", 19822.5, expected.period)
    np.testing.assert_array_equal(codes(expected, DATE_FORMS[form]), codes(expected, DAYS))


def test_the_order_of_day_and_month_is_never_guessed():
    assert codes(learn(DATE_FORMS["%d/%m/%Y"]), ["03/04/2024"]) == [19816]
    assert codes(learn(DATE_FORMS["%m/%d/%y"]), ["03/04/2024"]) == [19786]
    with pytest.raises(ValueError, match="'03/04/2024', where the day or the month"):
        codes(learn(DAYS), ["03/04/2024"])
    with pytest.raises(ValueError, match="both '13/01/2024' and '01/13/2024'"):
        learn(["13/01/2024", "01/13/2024"] * 9)


def test_a_placeholder_is_no_date():
    column = learn([*DAYS.astype(str), "9999-12-31", "1900-01-01"])
    assert column.center == 19822.5
    assert np.isnan(codes(column, ["9999-12-31", "soon"])).all()


def test_day_numbers_under_any_name_take_dates_at_runtime():
    assert codes(learn(np.arange(45292, 45492, 2)), DAYS[:2]).tolist() == [45292, 45293]
    assert np.isnan(codes(learn(np.arange(20_000, 70_000, 500)), DAYS[:2])).all()


def test_a_date_confounds_and_a_later_one_gets_the_last_days_effect():
    rng = np.random.default_rng(0)
    day = rng.integers(0, 200, 1500)
    X = pd.DataFrame({"day": DAYS[day].astype(str).to_numpy(), "x": rng.normal(size=1500)})
    t = rng.random(1500) < 0.15 + 0.7 * day / 200
    y = t * day / 100 - day / 20 + rng.normal(0, 0.3, 1500)
    model = quick("auto").fit(X, y, treatment=t)
    assert model.effect(X).mean() == pytest.approx(1, abs=0.15)
    later = X[:300].assign(day=pd.date_range("2031-01-01", periods=300))
    for each in (model, rda.adapt(model, later)):
        assert each.effect(later) == pytest.approx(2, abs=0.4)
