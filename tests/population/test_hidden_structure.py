"""What `fit` and `average_effect` must notice in a table: gaps, levels, leaks and clusters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import rda_core as rda
from quick_backbones import quick
from rda_core.models.clusters import repeated_rows
from rda_core.models.data import read_study
from rda_core.population import EFFECT_METHODS
from rda_core.table.labels import Labels


def mean_effect(name, X, y, treatment):
    if name == "average":
        return rda.average_effect(X, y, treatment=treatment).value
    model = rda.backbone(folds=2) if name == "auto" else quick(name)
    return model.fit(X, y, treatment=treatment).effect(X[:300]).mean()


def only_the_sick_are_tested(count=1500):
    rng = np.random.default_rng(0)
    sick = rng.random(count) < 0.4
    X = pd.DataFrame({"age": rng.normal(size=count), "assay": rng.normal(size=count)})
    treatment = rng.random(count) < np.where(sick, 0.8, 0.3)
    y = X["age"] - 3 * sick + treatment * (1 + sick) + 0.5 * rng.normal(size=count)
    return X.assign(assay=X["assay"].where(sick)), y, treatment


# The S-learner takes no sample weights.
@pytest.mark.parametrize("name", ["average", "auto", "tarnet", "econml-s-learner"])
def test_a_gap_that_confounds_is_adjusted_for(name):
    assert mean_effect(name, *only_the_sick_are_tested()) == pytest.approx(1.4, abs=0.2)


def test_a_cell_withheld_at_runtime_is_not_read_as_the_training_signal():
    X, y, treatment = only_the_sick_are_tested()
    withheld = X.assign(assay=np.nan)[:300]
    # The untested had an effect of 1, and everyone together one of 1.4.
    found = rda.average_effect(X, y, treatment=treatment, target=withheld)
    assert found.value == pytest.approx(1.4, abs=0.15)
    assert "assay: missing" in found.balance.index
    effects = quick("tarnet").fit(X, y, treatment=treatment).effect(withheld)
    assert effects.mean() == pytest.approx(1.4, abs=0.2)


@pytest.mark.parametrize("name", ["average", "auto", "tarnet"])
def test_arms_are_compared_within_the_levels_of_a_wide_category(name):
    rng = np.random.default_rng(1)
    ward, severity = np.arange(1500) % 150, rng.normal(size=150)
    X = pd.DataFrame({"age": rng.normal(size=1500), "ward": pd.Categorical(ward)})
    treatment = rng.random(1500) < expit(severity[ward] + 0.5 * X["age"])
    y = X["age"] - 2 * severity[ward] + treatment + 0.5 * rng.normal(size=1500)
    design = np.column_stack([treatment, X["age"], np.eye(150)[ward]])
    within = np.linalg.lstsq(design, y)[0][0]
    assert mean_effect(name, X, y, treatment) == pytest.approx(within, abs=0.15)


def weighed(count=400):
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"before": rng.normal(80, 15, count), "age": rng.normal(50, 9, count)})
    treatment = rng.random(count) < 0.5
    return X, X["before"] + rng.normal(-2 * treatment, 3), treatment


def check(X, y, treatment):
    return read_study(X, Labels.read(X, y, treatment))


@pytest.mark.parametrize(
    "outcome",
    [
        lambda before, after: after - before,
        lambda before, after: 100 * (after / before - 1),
        lambda before, after: np.log(after / before),
    ],
)
def test_a_formula_for_the_outcome_is_refused_with_its_columns(outcome):
    X, after, treatment = weighed()
    y = outcome(X["before"], after).mask(X.index < 3, 0)
    recorded = X.assign(after=after.round(1).mask(X.index % 9 == 0))
    with pytest.raises(ValueError, match="'before', 'after' give away the outcome"):
        rda.average_effect(recorded, y, treatment=treatment)
    assert check(X, y, treatment)[1].cluster is None


@pytest.mark.parametrize(
    ("role", "column"),
    [
        ("treatment", lambda y, t: np.where(t, y.abs(), 0)),
        ("treatment", lambda y, t: y.where(t)),
        ("treatment", lambda y, t: np.where(t, np.where(y > 80, "pill", "shot"), "none")),
        ("outcome", lambda y, t: np.exp(y / 10)),
    ],
)
def test_a_label_in_disguise_is_refused(role, column):
    X, y, treatment = weighed()
    with pytest.raises(ValueError, match=f"'note' gives away the {role}"):
        quick("tarnet").fit(X.assign(note=column(y, treatment)), y, treatment=treatment)


def test_the_measure_behind_a_yes_no_outcome_is_refused():
    X, after, treatment = weighed()
    with pytest.raises(ValueError, match="'after' gives away the outcome"):
        check(X.assign(after=after), after > 90, treatment)


@given(st.integers(0, 1000), st.integers(30, 300), st.sampled_from([0.05, 1]))
def test_strong_predictors_are_no_leak(seed, count, noise):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(count, 20)), rng.random((count, 20)) < 0.3])
    treatment = rng.random(count) < expit(3 * X[:, 0])
    source, _ = check(X, X[:, 1] + noise * rng.normal(size=count), treatment)
    assert len(source.rows) == count


def visits(people=150):
    rng = np.random.default_rng(3)
    person = np.repeat(np.arange(people), 6)
    X, treatment = rng.normal(size=(people, 2))[person], (np.arange(people) % 2)[person]
    y = X[:, 0] + treatment + rng.normal(size=people)[person] + 0.3 * rng.normal(size=len(person))
    return X, y, treatment, person


def test_a_clustered_interval_agrees_with_statsmodels():
    X, y, treatment, person = visits()
    design = sm.add_constant(np.column_stack([treatment, X]))
    low, high = sm.OLS(y, design).fit(cov_type="cluster", cov_kwds={"groups": person}).conf_int()[1]
    with_visit = np.column_stack([X, np.arange(len(y)) % 6])
    named = rda.average_effect(
        with_visit, y, treatment=treatment, cluster=[f"p{k}" for k in person]
    )
    recognised = rda.average_effect(X, y, treatment=treatment)
    for found in (named, recognised):
        assert found.high - found.low == pytest.approx(high - low, rel=0.2)


def test_auto_does_not_take_a_persons_luck_for_their_effect():
    X, y, treatment, _ = visits()
    model = rda.backbone(folds=3).fit(X, y, treatment=treatment)
    low, high = model.effect_interval(X)
    assert model.effect(X).std() < 0.2
    # The mean effect alone, from 150 people, is known no better than this.
    assert np.min(high - low) > 2 * 1.645 * (4 / 150) ** 0.5


def test_coarse_columns_make_twins_that_are_not_repeats():
    assert repeated_rows(np.random.default_rng(0).integers(0, 8, (2000, 3)).astype(float)) is None


@pytest.mark.parametrize("method", EFFECT_METHODS)
def test_sample_weights_undo_sampling_on_the_outcome(method):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(6000, 2))
    treatment = rng.random(6000) < expit(X[:, 0] / 2)
    y = X[:, 0] + treatment * (1 + X[:, 1]) + rng.normal(size=6000)
    chance = np.where(y * treatment > 1.5, 0.6, 0.15)
    kept = rng.random(6000) < chance
    found = rda.average_effect(
        X[kept], y[kept], treatment=treatment[kept], sample_weight=1 / chance[kept], method=method
    )
    assert found.value == pytest.approx(1, abs=0.25)
    assert found.low < 1 < found.high


def test_d2vd_keeps_weak_confounders():
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 30))
        treatment, noise = rng.random(400) < expit(0.15 * X.sum(1)), rng.normal(size=400)
        y = 0.15 * X.sum(1) + noise
        full = np.linalg.lstsq(np.column_stack([treatment, sm.add_constant(X)]), y)[0][0]
        errors.append(rda.average_effect(X, y, treatment=treatment, method="d2vd").value - full)
    assert abs(np.mean(errors)) < 0.04


def test_a_named_event_is_the_yes_of_a_yes_no_outcome():
    X, after, treatment = weighed()
    X, status = X[["age"]], np.where(after > 90, "Dead", "Alive")
    named = rda.average_effect(X, status, treatment=treatment, event="Dead")
    assert named.value == rda.average_effect(X, after > 90, treatment=treatment).value
    assert quick("tarnet", epochs=1).fit(X, status, treatment=treatment, event="Dead").is_binary_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": ["Dead", "Alive"] * 200}, "name the one to count with event="),
        ({"y": ["Dead", "Alive"] * 200, "event": "Died"}, "'Died' must be one of"),
        ({"y": ["Dead", "Alive", "Lost", "Dead"] * 100, "event": "Dead"}, "two values"),
        ({"y": ["Dead", None] * 200, "event": "Dead"}, "missing in 200"),
        ({"cluster": [1, 2, 3, None] * 100}, "cluster is missing in 100"),
        ({"cluster": [1, 2] * 200}, "at least 5 clusters"),
        ({"cluster": [0, 1, 0, 2, 0, 3, 0, 4] * 50, "treatment": [0, 1] * 200}, "one cluster"),
        ({"treatment": np.arange(400) % 25}, "continuous"),
        ({"treatment": np.arange(400) % 21 * 5, "control": 0}, "continuous"),
    ],
)
def test_bad_labels(options, message):
    X, y, treatment = weighed()
    with pytest.raises(ValueError, match=message):
        rda.average_effect(X, **{"y": y, "treatment": treatment} | options)


def test_many_numbered_arms_are_arms_when_declared_or_well_filled():
    for treatment in (pd.Series(np.arange(600) % 60, dtype="category"), np.arange(600) % 30):
        assert len(Labels.read(np.ones((600, 1)), np.ones(600), treatment).arms) >= 30
