"""Odd runtime tables give the right effects, for each kind of model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from econml.dml import LinearDML
from sklearn.linear_model import LinearRegression, LogisticRegression

import rda_core as rda
from clinic import distance
from quick_backbones import quick
from shop import customers, trial, true_effect

X = customers()
Y, T = trial(X)
RUNTIME = customers(60, seed=1)
NUMERIC = ["age", "spend", "member"]


def fitted_elsewhere():
    learner = LinearDML(
        model_y=LinearRegression(),
        model_t=LogisticRegression(max_iter=1000),
        discrete_treatment=True,
        random_state=0,
    )
    return learner.fit(Y, T, X=X[NUMERIC], W=(X[["region"]] == "north").astype(int))


def adapted_to(model, table):
    return rda.adapt(model, table, source_X=None if isinstance(model, rda.Backbone) else X)


@pytest.fixture(
    scope="module", params=["tarnet", "auto", "econml-linear-dml", "fitted", "callable"]
)
def model(request):
    if request.param == "fitted":
        return fitted_elsewhere()
    if request.param == "callable":
        return true_effect
    return quick(request.param).fit(X, Y, treatment=T)


@pytest.fixture(scope="module")
def adapted(model):
    return adapted_to(model, RUNTIME)


@pytest.fixture(scope="module")
def effects(adapted):
    return adapted.effect(RUNTIME)


def test_clean_rows_get_the_true_effect(effects):
    assert effects.shape == (60,)
    assert distance(effects, true_effect(RUNTIME)) < 0.35


SAME_TABLE = {
    "reordered": lambda t: t[t.columns[::-1]],
    "extra columns": lambda t: t.assign(id=range(len(t)), y=1.0)[["id", "y", *t.columns[::-1]]],
    "header": lambda t: t.rename(columns={"age": " Age", "spend": "SPEND"}),
    "padded levels": lambda t: t.assign(region=t["region"].str.title() + " "),
    "category": lambda t: t.astype({"region": "category", "member": "category"}),
    "all text": lambda t: t.astype(str),
    "objects": lambda t: t.astype(object),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow dtypes": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "true and false": lambda t: t.astype({"member": bool}),
    "float flag": lambda t: t.astype({"member": float}),
    "yes and no": lambda t: t.assign(member=t["member"].map({0: "No", 1: "Yes"})),
    "thousands": lambda t: t.assign(spend=t["spend"].map("${:,.2f}".format)),
    "decimal commas": lambda t: t.assign(age=t["age"].astype(str).str.replace(".", ",")),
    "other index": lambda t: t.set_axis([7] * len(t)),
    "polars": pl.from_pandas,
    "lazy polars": lambda t: pl.from_pandas(t).lazy(),
    "arrow": pa.Table.from_pandas,
    "record batch": lambda t: pa.RecordBatch.from_pandas(t[t.columns[::-1]]),
    "a zero from SAS": lambda t: t.assign(member=t["member"].replace(0, 5.397605e-79)),
    "records": lambda t: t.to_dict("records"),
}


def test_the_same_table_in_another_form_gets_the_same_effects(adapted, effects):
    for name, change in SAME_TABLE.items():
        np.testing.assert_allclose(adapted.effect(change(RUNTIME)), effects, 1e-6, err_msg=name)


def test_a_respelled_header_is_not_reported_absent(model):
    report = adapted_to(model, SAME_TABLE["header"](RUNTIME)).report
    assert not report.to_frame()["absent"].any()


def test_an_array_goes_by_position(adapted, effects):
    array = RUNTIME[list(adapted.schema_.names)].to_numpy()
    np.testing.assert_allclose(adapted.effect(array), effects, 1e-6)
    with pytest.raises(ValueError, match=f"2 columns where training had {array.shape[1]}"):
        adapted.effect(array[:, :2])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"height": [1.0]}), "'height'.*'age', 'spend'"),
        (pd.concat([RUNTIME, RUNTIME["age"]], axis=1), "more than one column is named 'age'"),
        (RUNTIME.rename(columns={"age": "AGE"}).assign(Age=1), "'AGE', 'Age' stands for 'age'"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_by_name(model, adapted, table, message):
    with pytest.raises(ValueError, match=message):
        adapted.effect(table)
    with pytest.raises(ValueError, match=message):
        adapted_to(model, table)


def test_a_column_in_another_unit_is_refused_by_name_until_it_is_adapted_to(
    model, adapted, effects
):
    table = RUNTIME.assign(spend=RUNTIME["spend"] * 1000)
    for stale in (adapted, adapted.model):
        with pytest.raises(ValueError, match=r"spend.*(1,000.*unit|unit.*1,000).*adapt again"):
            stale.effect(table)
    np.testing.assert_allclose(adapted_to(model, table).effect(table), effects, 1e-5)


def test_every_kind_of_gap_is_the_same_gap(adapted):
    gaps = [np.nan, None, pd.NA, "", "  ", "NA"]
    rows = RUNTIME.iloc[[0] * len(gaps)].assign(age=gaps, region=gaps)
    expected = adapted.effect(RUNTIME[:1].drop(columns=["age", "region"]))
    np.testing.assert_allclose(adapted.effect(rows), expected[0], 1e-5)
    if adapted.capabilities.uncertainty:
        low, high = adapted.effect_interval(rows)
        known_low, known_high = adapted.effect_interval(RUNTIME[:1])
        assert np.ptp(low) < 1e-5
        assert (high - low > known_high - known_low).all()


def test_a_gap_is_inferred_from_the_other_columns(adapted):
    blind = distance(true_effect(RUNTIME.assign(age=54)), true_effect(RUNTIME))
    assert distance(adapted.effect(RUNTIME.assign(age=np.nan)), true_effect(RUNTIME)) < 0.8 * blind


def test_an_empty_row_gets_the_average_effect(adapted):
    effect = adapted.effect(dict.fromkeys(X.columns))
    assert effect[0] == pytest.approx(true_effect(X).mean(), abs=0.2)


def test_an_unseen_level_is_missing_and_counted(model):
    column = "member" if isinstance(model, LinearDML) else "region"
    table = RUNTIME.astype({column: object})
    table.loc[:3, column] = "east"
    adapted = adapted_to(model, table)
    gappy = table.replace({"east": None})
    np.testing.assert_array_equal(adapted.effect(table), adapted.effect(gappy))
    finding = adapted.report.to_frame().loc[column]
    assert (finding["unseen"], finding["unseen_levels"]) == (4, ("east",))


def test_impossible_numbers_are_not_extrapolated(model):
    table = RUNTIME.copy()
    table.loc[:2, "age"] = [-999, -999, np.inf]
    adapted = adapted_to(model, table)
    gappy = table[:3].assign(age=np.nan)
    np.testing.assert_allclose(adapted.effect(table[:3]), adapted.effect(gappy), atol=0.1)
    assert "-999" in adapted.report.to_frame().loc["age", "finding"]
    assert "-999" in str(adapted.report)


def test_one_row_and_none(model, adapted, effects):
    alone = adapted_to(model, RUNTIME[:1])
    assert alone.effect(RUNTIME[:1]) == pytest.approx(effects[:1], rel=1e-5)
    assert alone.report.verdict.level != "bad"
    for row in (RUNTIME.iloc[0], next(RUNTIME.itertuples())):
        assert adapted.effect(row) == pytest.approx(effects[:1], rel=1e-5)
    assert adapted.effect(RUNTIME[:0]).shape == (0,)


def test_predict_on_a_users_table_points_to_effect(adapted):
    for model in (adapted, adapted.model):
        for table in (RUNTIME, RUNTIME[NUMERIC].to_numpy()):
            with pytest.raises(TypeError, match=r"call effect\(X\)"):
                model.predict(table)


def test_a_row_of_a_frame_keeps_its_label(model, adapted):
    row = RUNTIME.assign(age=np.nan).iloc[7]
    assert adapted.worth_asking(row).index.tolist() == [7]
    assert adapted_to(model, row).report.runtime_rows == 1


def test_without_the_source_a_stray_spelling_still_reaches_a_model_as_the_usual_one():
    def model(table):
        return 1.0 * (table["region"] == "north")

    table = RUNTIME.assign(region=["north ", "NORTH", *RUNTIME["region"][2:]])
    assert rda.adapt(model, table).effect(table)[:2].tolist() == [1, 1]
