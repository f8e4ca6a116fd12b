import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import rda_core as rda
from rda_core.testing import check_adapter
from rda_core.testing.problem import NUMBERS, Problem, with_gaps

X = Problem.draw().X


def by_name(rows):
    return rows["c"] + (rows["site"] == "north")


class HasEffect:
    def effect(self, rows):
        return rows[:, [2]]


def test_a_function_of_named_and_text_columns_conforms():
    check_adapter(by_name, X, by_name(X))


def test_an_object_with_an_effect_method_gets_arrays_where_the_user_gave_them():
    check_adapter(HasEffect(), X[NUMBERS].to_numpy(), X["c"], only=["same_effects", "runtime_gaps"])


def test_without_a_source_the_runtime_rows_fill_their_own_gaps():
    runtime = with_gaps(X)
    gaps = (runtime["c"].isna() & runtime["d"].notna()).to_numpy()
    effects = rda.adapt(lambda rows: rows["c"], runtime).effect(runtime)
    assert np.std((effects - X["c"])[gaps]) < 0.6 * X["c"].std()


@pytest.mark.parametrize("runtime", [X.drop(columns="c"), X.assign(c=np.nan)])
def test_a_column_absent_with_no_source_is_named(runtime):
    with pytest.raises(ValueError, match=r"'c'.*source_X="):
        rda.adapt(by_name, runtime)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        ("tarnet", TypeError, "cannot adapt a str"),
        (HasEffect, TypeError, "cannot adapt a type"),
        (lambda rows: np.ones(3), ValueError, "expected predictions of shape"),
        (lambda rows: (rows["a"], rows["b"]), ValueError, "tuple of 2 arrays"),
        (lambda rows: rows["a"] - rows["a"].mean(), ValueError, "depends on the other rows"),
        (lambda rows: np.random.default_rng().random(len(rows)), ValueError, "each time"),
        (lambda rows: rows.index * 1.0, ValueError, "would change .* the table's index"),
        (LinearRegression(), TypeError, "if its predict gives effects"),
        (lambda rows: rows["a"] * np.nan, ValueError, "NaN or infinity"),
        (lambda rows: rows.to_numpy()[:, 9], ValueError, "the 6 columns of source_X"),
    ],
)
def test_unusable_models_are_refused(model, error, message):
    with pytest.raises(error, match=message):
        rda.adapt(model, X, source_X=X)


class Lopsided:
    def effect(self, rows):
        return rows["c"]

    def effect_interval(self, rows, alpha=0.05):
        return rows["c"] - 0.1 / alpha, rows["c"] + 0.5 / alpha


def test_an_objects_own_interval_is_used_and_widens_over_a_gap():
    model = Lopsided()
    adapted = rda.adapt(model, X, source_X=X)
    low, high = model.effect_interval(X, 0.5)
    np.testing.assert_allclose(adapted.effect_interval(X, 0.5), (low, high))
    np.testing.assert_allclose(adapted.effect_interval(X, 0.5, T0=1, T1=0), (-high, -low))
    assert (np.ptp(adapted.effect_interval(X[["a"]][:20], 0.5), axis=0) > 1.3).all()


def test_an_interval_of_a_fixed_level_is_not_passed_off_as_another():
    class Fixed(Lopsided):
        def effect_interval(self, rows):
            return rows["c"] - 1, rows["c"] + 1

    adapted = rda.adapt(Fixed(), X, source_X=X)
    np.testing.assert_allclose(adapted.effect_interval(X), Fixed().effect_interval(X))
    with pytest.raises(ValueError, match="takes no alpha"):
        adapted.effect_interval(X, 0.01)


def test_a_function_may_return_several_arms():
    by_position = rda.adapt(lambda rows: rows[["a", "b"]].to_numpy(), X, source_X=X)
    np.testing.assert_allclose(by_position.effect(X, treated=2, control=1), X["b"] - X["a"])

    def offers(rows):
        return pd.DataFrame({"mail": rows["a"], "call": rows["b"]})

    by_label = rda.adapt(offers, X, source_X=X, control="none")
    np.testing.assert_allclose(by_label.effect(X, treated="call"), X["b"])
    assert "offers, 'mail', 'call' against 'none'" in repr(by_label)


def test_adapt_takes_a_view_directly(tmp_path):
    view = rda.Foreign(
        lambda rows: rows["c"],
        arms=("old", "new"),
        columns=("c", "d"),
        effect_sd=lambda rows, *_: np.ones(len(rows)),
    )
    rda.save(rda.adapt(view, X, source_X=X), tmp_path / "model.rda")
    low, high = rda.load(tmp_path / "model.rda", estimator=view).effect_interval(X, 0.05, T1="new")
    np.testing.assert_allclose([X["c"] - low, high - X["c"]], 1.96, atol=1e-3)


def test_a_function_may_write_into_its_table():
    def careless(rows):
        rows["c"] += 1
        return rows["c"]

    source = X.copy()
    np.testing.assert_allclose(rda.adapt(careless, X, source_X=source).effect(X), X["c"] + 1)
    pd.testing.assert_frame_equal(source, X)
