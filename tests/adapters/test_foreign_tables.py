"""A foreign model gets its columns as it knew them, or a refusal; never other values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

import rda_core as rda
from clinic import effect, patients

SOURCE = patients(300, 0).assign(name=[f"person {n} of ward" for n in range(300)])


def test_an_unread_name_column_is_ignored_and_never_saved(tmp_path):
    adapted = rda.adapt(effect, SOURCE, source_X=SOURCE.assign(unused=np.nan))
    assert adapted.effect(SOURCE) == pytest.approx(effect(SOURCE))
    rda.save(adapted, tmp_path / "model.rda")
    assert b"person" not in (tmp_path / "model.rda").read_bytes()


@pytest.mark.parametrize(
    "reads", [lambda X: X["name"].str.len(), lambda X: (X["name"] == "person 3 of ward") * 1.0]
)
def test_free_text_passes_through_while_gaps_are_averaged_over(reads, tmp_path):
    def model(X):
        return effect(X) + reads(X)

    runtime = SOURCE[::-1].assign(weight=SOURCE["weight"].mask(SOURCE.index % 3 == 0))
    adapted, plain = (rda.adapt(each, runtime, source_X=SOURCE) for each in (model, effect))
    expected = plain.effect(runtime) + reads(runtime).to_numpy()
    assert adapted.effect(runtime) == pytest.approx(expected)
    assert adapted.effect(runtime[:0]).shape == (0,)
    pd.testing.assert_frame_equal(
        adapted.worth_asking(runtime[:6]), plain.worth_asking(runtime[:6])
    )
    with pytest.raises(ValueError, match="reads 'name', which the table lacks"):
        adapted.effect(runtime.drop(columns="name"))

    rda.save(adapted, tmp_path / "model.rda")
    assert b"person" not in (tmp_path / "model.rda").read_bytes()
    loaded = rda.load(tmp_path / "model.rda", estimator=model)
    assert loaded.effect(runtime) == pytest.approx(expected)


def test_a_model_that_looks_up_each_name_keeps_its_intervals(tmp_path):
    scores = pd.Series(np.arange(300.0), index=SOURCE["name"])
    view = rda.Foreign(
        lambda X: scores[X["name"]], effect_sd=lambda X, *_: 1 + scores[X["name"]].to_numpy()
    )
    adapted, rows = rda.adapt(view, SOURCE, source_X=SOURCE), SOURCE.iloc[[9, 2, 9]]
    _, high = adapted.effect_interval(rows, 0.05)
    assert high == pytest.approx([9 + 19.6, 2 + 5.88, 9 + 19.6], abs=0.01)
    assert "person" not in str(adapted.report)
    with pytest.raises(ValueError, match="needs values of 'name'"):
        rda.save(adapted, tmp_path / "model.rda")


STEP = np.arange(300)
DAYS = pd.Series(pd.date_range("2024-01-01", periods=300))
COLUMNS = {
    "ordered": pd.Categorical.from_codes(STEP % 3, ["low", "mid", "high"], ordered=True),
    "two levels": pd.Categorical.from_codes(STEP % 2, ["yes", "no"]),
    "numbered levels": pd.Categorical.from_codes(STEP % 3, [30, 4, 100]),
    "bands": pd.cut(STEP, [-1, 100, 200, 300]),
    "bool": STEP % 3 == 0,
    "nullable bool": pd.array(STEP % 3 == 0, dtype="boolean"),
    "int8": (STEP % 50).astype("int8"),
    "nullable int": pd.array(STEP, dtype="Int32"),
    "arrow int": pd.array(STEP, dtype="int64[pyarrow]"),
    "float32": np.sqrt(STEP, dtype="float32"),
    "float flag": STEP % 2 * 1.0,
    "objects": pd.Series(np.array(["b", "a", "c"])[STEP % 3], dtype=object),
    "padded text": pd.array(np.array([" Private", " State", " None "])[STEP % 3], dtype="string"),
    "years as text": np.array(["2019", "2020", "2021"])[STEP % 3],
    "words for no answer": np.array(["?", "N/A", "Private"])[STEP % 3],
    "digits": np.array(["007", "010", "100"])[STEP % 3],
    "days": DAYS,
    "date objects": DAYS.dt.date,
    "date text": DAYS.dt.strftime("%Y/%m/%d"),
    "day-first text": DAYS.dt.strftime("%d.%m.%Y"),
    "months": DAYS.dt.to_period("M").astype("category"),
    "a code for never": np.where(STEP % 2, STEP % 20, 999),
    "durations": pd.to_timedelta(STEP, unit="h"),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_comes_back_as_it_was_also_after_loading(kind, tmp_path):
    table, seen = SOURCE[["age"]].assign(cells=COLUMNS[kind]), []

    def model(X):
        seen.append(X["cells"])
        return X["age"] + X["cells"].map(str).str.len().astype(float)

    rda.save(rda.adapt(model, table, source_X=table), tmp_path / "model.rda")
    rda.load(tmp_path / "model.rda", estimator=model).effect(table)
    pd.testing.assert_series_equal(seen[-1], table["cells"])


@pytest.mark.parametrize(
    ("cells", "reads"),
    [
        (list(np.c_[STEP % 2, STEP]), lambda cells: np.stack(cells)[:, 0]),
        (2**60 + STEP, lambda cells: cells % 2),
    ],
    ids=["embeddings", "long keys"],
)
def test_cells_that_no_float_can_hold_pass_through(cells, reads, tmp_path):
    table = SOURCE[["age"]].assign(cells=cells)
    view = rda.Foreign(lambda X: reads(X["cells"]), effect_sd=lambda X, *_: np.zeros(len(X)))
    rda.save(rda.adapt(view, table, source_X=table), tmp_path / "model.rda")
    loaded = rda.load(tmp_path / "model.rda", estimator=view)
    assert loaded.effect(table) == pytest.approx(STEP % 2)
    assert loaded.effect_interval(table[:4])[0] == pytest.approx([0, 1, 0, 1])


def test_a_category_with_too_many_levels_to_model_stays_a_category(tmp_path):
    table = SOURCE[["age", "name"]].astype({"name": "category"})
    adapted = rda.adapt(lambda X: X["name"].cat.codes, table, source_X=table)
    assert adapted.effect(table) == pytest.approx(table["name"].cat.codes)
    rda.save(adapted, tmp_path / "model.rda")
    assert b"person" not in (tmp_path / "model.rda").read_bytes()


def test_a_model_that_needs_a_withheld_level_is_not_saved(tmp_path):
    table = SOURCE[["age", "ward"]].astype({"ward": "category"})
    table["ward"] = table["ward"].cat.add_categories("closed")
    adapted = rda.adapt(
        lambda X: X["age"] + pd.get_dummies(X)["ward_closed"], table, source_X=table
    )
    with pytest.raises(ValueError, match="needs values of 'ward'"):
        rda.save(adapted, tmp_path / "model.rda")


def test_a_rare_category_keeps_its_place_and_is_saved_only_if_the_schema_is(tmp_path):
    levels = ["top", "Dr Rare", "Dr Gone", "bottom"]
    grade = pd.Categorical.from_codes(np.where(STEP == 7, 1, STEP % 2 * 3), levels)
    table = SOURCE[["age"]].assign(grade=grade)

    def model(X):
        return X["grade"].cat.codes

    adapted = rda.adapt(model, table, source_X=table)
    assert adapted.effect(table) == pytest.approx(grade.codes)
    rda.save(adapted, tmp_path / "model.rda")
    assert b"Dr Gone" not in (tmp_path / "model.rda").read_bytes()
    is_saved = b"Dr Rare" in (tmp_path / "model.rda").read_bytes()
    assert is_saved == ("Dr Rare" in adapted.schema_.columns[1].levels)
    loaded = rda.load(tmp_path / "model.rda", estimator=model)
    assert loaded.effect(table[8:]) == pytest.approx(grade.codes[8:])


@pytest.mark.parametrize(
    ("source", "model"),
    [
        (pd.DataFrame(np.c_[STEP, STEP % 7]), lambda X: X[0] - X[1]),
        (pd.DataFrame({("a", 1): STEP, ("a", 2): STEP % 7}), lambda X: X["a"][1] - X["a"][2]),
        (np.c_[STEP, STEP % 7], lambda X: (X[:, 0] & 511) - X[:, 1]),
        (pd.Series(STEP - STEP % 7, name="a"), lambda x: x.to_frame()["a"]),
        (pl.DataFrame({"a": STEP, "b": STEP % 7}), lambda X: X.select(pl.col("a") - pl.col("b"))),
        (pl.DataFrame({"a": STEP, "b": STEP % 7}), lambda X: X.eval("a - b")),
        (pa.table({"a": STEP, "b": STEP % 7}), lambda X: np.subtract(*X.itercolumns())),
    ],
    ids=["numbered", "two-level", "whole array", "series", "polars", "polars as pandas", "arrow"],
)
def test_a_model_gets_the_kind_of_table_that_it_knows(source, model):
    assert rda.adapt(model, source, source_X=source).effect(source) == pytest.approx(
        STEP - STEP % 7
    )


@pytest.mark.parametrize("as_given", [lambda table: table, np.asarray], ids=["frame", "array"])
def test_codes_that_a_model_looks_up_are_only_ever_drawn_from_those_it_knows(as_given):
    rng = np.random.default_rng(0)
    bonus = {code: code % 5 for code in rng.choice(900, 40, replace=False)}
    table = pd.DataFrame({"age": SOURCE["age"], "store": rng.choice(list(bonus), 300)})

    def model(X):
        return [bonus[code] for code in np.asarray(X)[:, 1]]

    runtime = as_given(table.assign(store=table["store"].mask(STEP < 100)))
    effects = rda.adapt(model, runtime, source_X=as_given(table)).effect(runtime)
    assert effects[100:] == pytest.approx(model(table)[100:])
    assert effects[:100].mean() == pytest.approx(np.mean(model(table)), abs=0.3)


def test_spellings_that_only_the_model_tells_apart_are_never_merged_in_silence():
    table = SOURCE[["age"]].assign(
        smoker=np.where(STEP == 151, "no ", np.where(STEP % 2, "no", "yes"))
    )
    try:
        adapted = rda.adapt(lambda X: X["smoker"].str.len(), table, source_X=table)
    except ValueError as error:
        assert "'smoker' is 'no ' but would arrive as 'no'" in str(error)
    else:
        assert adapted.effect(table) == pytest.approx(table["smoker"].str.len())


def test_a_cell_that_cannot_be_given_back_is_named():
    table = SOURCE[["age"]].assign(seen=DAYS + pd.to_timedelta(STEP, unit="ms"))
    with pytest.raises(ValueError, match=r"would change .* 'seen' is .* but would arrive as"):
        rda.adapt(lambda X: X["seen"].dt.microsecond, table, source_X=table)


def test_a_source_with_a_gap_in_every_row_is_still_checked():
    gappy = SOURCE[["age", "weight"]].mask(np.c_[STEP % 2 == 0, STEP % 2 == 1])
    assert rda.adapt(lambda X: X["age"], gappy, source_X=gappy).effect(SOURCE) == pytest.approx(
        SOURCE["age"]
    )
    with pytest.raises(ValueError, match="would change the model's effects"):
        rda.adapt(lambda X: X.index, gappy, source_X=gappy)


def test_dtypes_and_time_zones_come_back(tmp_path):
    table = SOURCE.astype({"ward": "category", "age": int})
    table["seen"] = pd.date_range("2024-01-01", periods=300, freq="7h", tz="Asia/Tokyo")

    def model(X):
        return X["ward"].cat.codes + (X["age"] & 1) + X["seen"].dt.hour

    rda.save(rda.adapt(model, table, source_X=table), tmp_path / "model.rda")
    loaded = rda.load(tmp_path / "model.rda", estimator=model)
    assert loaded.effect(table) == pytest.approx(model(table).to_numpy())


def test_without_the_source_a_new_level_is_refused_rather_than_guessed():
    adapted = rda.adapt(effect, SOURCE[SOURCE["ward"] != "acute"])
    with pytest.raises(ValueError, match=r"'ward' holds 'acute'.*source_X="):
        adapted.effect(SOURCE)


def test_without_the_source_later_rows_may_come_as_text():
    table = SOURCE[["age"]].assign(member=STEP % 3 == 0)
    first, text = rda.adapt(lambda X: X["age"] * ~X["member"], table), table.astype(str)
    assert rda.adapt(first, text).effect(text) == pytest.approx(first.effect(table))


def test_a_profile_of_a_few_rows_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="would reveal"):
        rda.save(rda.adapt(effect, SOURCE[:2]), tmp_path / "model.rda")


@pytest.mark.parametrize("as_given", [lambda model: model, lambda model: model.predict])
def test_refitting_the_estimator_leaves_the_adapted_model_alone(as_given):
    class Linear(LinearRegression):
        effect = LinearRegression.predict

    X = np.random.default_rng(0).normal(size=(100, 2))
    estimator = Linear().fit(X, X[:, 0])
    adapted = rda.adapt(as_given(estimator), X, source_X=X)
    estimator.fit(X, -X[:, 0])
    assert adapted.effect(X) == pytest.approx(X[:, 0])
