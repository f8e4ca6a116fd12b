"""Odd training tables and labels give the right model, or an error that names the cause."""

import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.base import clone
from threadpoolctl import threadpool_info

import rda_core as rda
from clinic import distance
from quick_backbones import quick
from shop import customers, trial, true_effect

X = customers(300)
Y, T = trial(X)
RUNTIME = customers(40, seed=1)


def fit(table=X, y=Y, treatment=T, name="tarnet", **options):
    return quick(name).fit(table, y, treatment=treatment, **options)


@pytest.fixture(scope="module", params=["tarnet", "auto", "econml-linear-dml"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def effects(name):
    return fit(name=name).effect(RUNTIME)


class Linear(rda.Backbone):
    """Least squares in each arm. It returns its effects as (rows, 1)."""

    capabilities = rda.Capabilities(potential_outcomes=False)

    def learn(self, data, hooks):
        design = np.c_[np.ones(len(data.arm)), data.features]
        control, treated = (
            np.linalg.lstsq(design[data.arm == arm], data.outcome[data.arm == arm])[0]
            for arm in (0, 1)
        )
        self.slopes_ = (treated - control)[:, None]

    def predict(self, features):
        return np.c_[np.ones(len(features)), features] @ self.slopes_


@pytest.mark.parametrize(
    ("table", "y", "treatment", "control"),
    [
        (pl.from_pandas(X), pl.Series(Y), pl.Series(T), None),
        (pa.Table.from_pandas(X), pa.chunked_array([Y]), pa.array(T), None),
        (X.to_numpy(), Y[:, None], T.astype(bool), None),
        (X.astype(str), Y.astype(str).tolist(), np.where(T, "drug", "ctl"), "ctl"),
        (X.convert_dtypes(), pd.Series(Y), pd.Series(T + 1), 1),
        (X.astype(object), pd.DataFrame({"y": Y}), np.where(T, "Yes", "no "), None),
        (X.assign(region=X["region"] + np.where(T, " ", "")), Y, T.astype(float), None),
    ],
)
def test_the_same_data_in_another_form_gives_the_same_model(table, y, treatment, control):
    expected = Linear().fit(X, Y, treatment=T).effect(RUNTIME)
    found = Linear().fit(table, y, treatment=treatment, control=control).effect(RUNTIME)
    assert distance(expected, true_effect(RUNTIME)) < 0.15
    np.testing.assert_allclose(found, expected, 1e-6)


def test_every_kind_of_gap_in_training_is_the_same_gap():
    def effects_with(gap):
        table = X.astype(object)
        table.loc[:29, "age"] = table.loc[20:49, "region"] = gap
        return Linear().fit(table, Y, treatment=T).effect(RUNTIME)

    expected = effects_with(np.nan)
    assert distance(expected, true_effect(RUNTIME)) < 0.2
    for gap in (None, pd.NA, "", " "):
        np.testing.assert_array_equal(effects_with(gap), expected)


def test_a_series_is_one_covariate():
    model = Linear().fit(X["age"], Y, treatment=T)
    assert model.feature_names_in_.tolist() == ["age"]
    assert distance(model.effect(RUNTIME["age"]), true_effect(RUNTIME.assign(member=0.5))) < 0.3


def test_three_arms_go_by_label(name):
    y, arm = trial(X, arms=3)
    model = fit(X, y, np.array(["none", "low", "high"])[arm], name, control="none")
    truth = true_effect(RUNTIME)
    assert distance(model.effect(RUNTIME, treated="high"), 2 * truth) < 0.7
    assert distance(model.effect(RUNTIME, treated="low", control="high"), -truth) < 0.7
    for treated in (None, "medium"):
        with pytest.raises(ValueError, match="'none', 'high', 'low'"):
            model.effect(RUNTIME, treated=treated)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"treatment": np.where(T, "drug", "ctl")}, "control=.*'ctl', 'drug'"),
        ({"treatment": T + 1}, "control=.*1, 2"),
        ({"control": 5}, "unknown arm 5; the arms are 0, 1"),
        ({"treatment": Y}, "continuous"),
        ({"treatment": 0 * T}, "one arm: all 300 rows"),
        ({"treatment": np.r_[np.nan, np.nan, T[2:]]}, "treatment is missing in 2 of 300"),
        ({"y": np.r_[np.nan, Y[1:]]}, "outcome is missing or infinite in 1 of 300"),
        ({"y": Y[:-1]}, "300 rows but the outcome has 299"),
        ({"y": pd.Series(Y)[::-1]}, "indexes of X and the outcome disagree in 300 rows"),
        ({"table": X[:0], "y": Y[:0], "treatment": T[:0]}, "no rows"),
        ({"table": np.zeros((300, 5001))}, "5,001 columns; the limit is 5,000"),
        ({"treatment": [f"arm {n % 101}" for n in range(300)]}, "101 arms; the limit is 100"),
    ],
)
def test_unusable_training_data_is_refused_with_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        fit(**changes)


@pytest.mark.parametrize(
    ("levels", "columns", "message"),
    [(1001, 1, "'c0' has 1,001 levels and the limit is 1,000"), (1000, 21, "limit is 20,000")],
)
def test_too_many_levels_are_refused(levels, columns, message):
    rows = np.arange(5 * levels)
    table = pd.DataFrame(
        {f"c{n}": [f"v{(r + n * (r // levels)) % levels}" for r in rows] for n in range(columns)}
    )
    with pytest.raises(ValueError, match=message):
        fit(table, rows, rows % 2)


def test_three_treated_rows_give_finite_effects_and_a_warning(name):
    with pytest.warns(rda.RDAWarning, match="overlap"):
        model = fit(X[:100], Y[:100], np.arange(100) < 3, name)
    assert np.abs(model.effect(RUNTIME)).max() < 10 * np.ptp(Y)


def test_a_rare_yes_no_outcome_gives_differences_of_probabilities(name):
    table = customers(1500)
    rng = np.random.default_rng(6)
    treatment = rng.integers(0, 2, 1500)
    effects = fit(table, rng.random(1500) < 0.01 + 0.08 * treatment, treatment, name).effect(table)
    assert np.abs(effects).max() <= 1
    assert effects.mean() == pytest.approx(0.08, abs=0.04)


def test_effects_follow_the_outcomes_unit_and_no_covariates(name, effects):
    def in_months(table):
        return table.assign(age=12 * table["age"])

    model = fit(in_months(X), (1000 * Y + 1e6)[:, None], T, name)
    np.testing.assert_allclose(model.effect(in_months(RUNTIME)), 1000 * effects, atol=10)


def test_columns_that_say_nothing_change_nothing(name, effects):
    table = X.assign(
        site=1,
        years=X["age"],
        note=[f"customer no. {n}" for n in range(len(X))],
        patient_id=np.arange(len(X)) // 2,
        rare=np.arange(len(X)) < 4,
    )
    model = fit(table, name=name)
    np.testing.assert_array_equal(model.effect(RUNTIME), effects)
    uses = rda.adapt(model, RUNTIME).report.to_frame()["use"]
    assert uses[["site", "years", "note", "patient_id", "rare"]].tolist() == [
        "left out: constant",
        "a copy of age",
        "left out: an identifier or free text",
        "left out: an identifier",
        "left out: nearly constant",
    ]


def test_a_seed_decides_everything_and_global_state_is_untouched(name, effects):
    def state():
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
        threads = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return pickle.dumps(generators), torch.get_num_threads(), threads

    np.random.rand(), torch.rand(1)
    before = state()
    model = fit(name=name)
    gappy = RUNTIME.assign(age=np.nan)
    first = rda.adapt(model, gappy).effect(gappy)
    assert state() == before
    np.random.rand(), torch.rand(1)
    np.testing.assert_array_equal(rda.adapt(model, gappy).effect(gappy), first)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).effect(RUNTIME), effects)
    with pytest.raises(ValueError, match="not fitted; call fit"):
        rda.adapt(clone(model), RUNTIME)


def test_training_that_diverges_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        quick("tarnet", learning_rate=1e12).fit(X, Y, treatment=T)
