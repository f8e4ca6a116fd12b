"""Average effects against known answers and independent implementations."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from econml.dr import LinearDRLearner
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.treatment.treatment_effects import TreatmentEffect

import rda_core as rda
from benchmarks.population_simulations import (
    confounding,
    covariates,
    decomposition,
    observed,
    truths,
)
from rda_core.population import EFFECT_METHODS

pytestmark = pytest.mark.filterwarnings("error")

X, Y, TREATED = observed(np.random.default_rng(0), "linear", 800)
RUNTIME = covariates(np.random.default_rng(1), 400, shifted=True)
TRUTHS = truths("linear", 200_000)


def effect(X=X, y=Y, treatment=TREATED, **options):
    return rda.average_effect(X, y, treatment=treatment, **options)


@pytest.mark.parametrize("target", ["ate", "att", "runtime"])
@pytest.mark.parametrize("method", EFFECT_METHODS)
def test_each_method_finds_each_target(method, target):
    found = effect(method=method, target=RUNTIME if target == "runtime" else target, alpha=0.01)
    assert found.reliable
    assert found.low < TRUTHS[target] < found.high < found.low + 1.5
    assert found.value == pytest.approx(
        TRUTHS[target], abs=0.45 if method in ("matching", "psm") else 0.25
    )
    assert (found.weights >= 0).all()
    assert found.weights[TREATED].mean() == pytest.approx(1)
    controls = found.weights[~TREATED]
    assert found.effective_sample_sizes[0] == pytest.approx(
        controls.sum() ** 2 / (controls**2).sum()
    )
    goal = {"ate": X, "att": X[TREATED], "runtime": RUNTIME}[target].mean(0)
    left = (np.average(X[~TREATED], 0, controls) - goal) / X.std(0)
    np.testing.assert_allclose(found.balance["control_after"], left, atol=1e-5)
    assert np.abs(left).max() < found.balance["control_before"].abs().max()


@pytest.mark.parametrize(("target", "group"), [("ate", "all"), ("att", 1)])
def test_ipw_agrees_with_statsmodels(target, group):
    design, arm = sm.add_constant(X), TREATED.astype(int)
    peer = TreatmentEffect(sm.OLS(Y, design), arm, results_select=sm.Logit(arm, design).fit(disp=0))
    expected = peer.ipw(return_results=False, effect_group=group)[0]
    assert effect(method="ipw", target=target).value == pytest.approx(expected, abs=1e-3)


def test_dr_agrees_with_econml():
    peer = LinearDRLearner(
        model_propensity=LogisticRegression(),
        model_regression=LinearRegression(),
        cv=5,
        random_state=0,
    ).fit(Y, TREATED.astype(int), W=X)
    low, high = peer.ate_interval()
    found = effect()
    assert found.value == pytest.approx(peer.ate(), abs=0.05)
    assert found.high - found.low == pytest.approx(high - low, rel=0.2)


def test_entropy_agrees_with_a_solver_of_the_primal():
    # The SLSQP of SciPy 1.15 warns as it steps past a bound.
    warnings.filterwarnings("ignore", "Values in x were outside bounds")
    rows, y, treated = X[:120, :2], Y[:120], TREATED[:120]
    controls = sm.add_constant(rows[~treated])
    goal = np.r_[1, rows[treated].mean(0)]
    peer = minimize(
        lambda w: (w @ np.log(w), np.log(w) + 1),
        np.full(len(controls), 1 / len(controls)),
        jac=True,
        bounds=[(1e-9, 1)] * len(controls),
        constraints={"type": "eq", "fun": lambda w: w @ controls - goal},
        tol=1e-12,
    ).x
    found = effect(rows, y, treated, method="entropy", target="att")
    np.testing.assert_allclose(found.weights[~treated] / len(controls), peer, atol=1e-5)
    assert found.value == pytest.approx(y[treated].mean() - peer @ y[~treated], abs=1e-4)


@pytest.mark.parametrize("surface", ["curved", "stepped", "yes/no"])
def test_the_default_follows_nonlinear_outcomes(surface):
    found = effect(*observed(np.random.default_rng(2), surface, 3000))
    truth = truths(surface, 200_000)["ate"]
    assert found.low < truth < found.high < found.low + (0.06 if surface == "yes/no" else 0.22)


def test_a_method_that_misses_a_bend_gets_a_wider_interval():
    found = effect(*observed(np.random.default_rng(2), "curved"), method="entropy")
    truth = truths("curved", 200_000)["ate"]
    assert found.low < truth < found.value - 0.4


def test_d2vd_names_confounders_and_adjustment_variables():
    rows, y, treated, truth = decomposition(np.random.default_rng(0), rows=3000, width=20)
    y = y + rows[:, 4:8].sum(1)
    found = effect(rows, y, treated, method="d2vd")
    assert found.confounders == ("x0", "x1", "x2", "x3")
    assert found.adjustment_variables == ("x4", "x5", "x6", "x7")
    assert found.value == pytest.approx(truth, abs=0.15)


def test_dcb_copes_with_forty_confounders_and_products():
    rows, y, treated, truth = confounding(np.random.default_rng(0), is_linear=False)
    with pytest.warns(rda.RDAWarning, match="poor overlap"):
        found = effect(rows, y, treated, method="dcb", target="att")
    assert found.value == pytest.approx(truth, abs=0.4)


@pytest.mark.parametrize("method", ["matching", "psm"])
def test_matching_on_strata_is_the_stratified_estimate(method):
    stratum = pd.Series(np.where(X[:, 0] > 0.5, "high", np.where(X[:, 0] < -0.5, "low", "middle")))
    means = pd.Series(Y).groupby([stratum, TREATED]).mean().unstack()
    expected = (means[True] - means[False]) @ stratum.value_counts(normalize=True)
    assert effect(stratum, method=method).value == pytest.approx(expected)


def test_a_target_with_gaps_follows_the_columns_that_remain():
    rng = np.random.default_rng(3)
    age, new_age = rng.normal(size=1000), rng.normal(0.7, 0.8, 300)
    table = pd.DataFrame({"age": age, "size": 0.8 * age + 0.6 * rng.normal(size=1000)})
    treated = rng.random(1000) < 0.5
    y = 2 * table["size"] * treated + rng.normal(0, 0.3, 1000)
    runtime = pd.DataFrame({"AGE": np.where(np.arange(300) % 20, new_age, -999), "id": range(300)})
    found = effect(table, y, treated, target=runtime)
    assert found.low < 1.6 * new_age.mean() < found.high
    assert "'size'" in found.notes[0]
    # The absent column's own spread is part of the interval.
    assert found.high - found.value > 1.96 * np.hypot(1.6 * 0.8, 1.2) / 300**0.5


def test_gaps_in_training_rows_keep_the_confounder_adjusted_for():
    gappy = np.where(np.random.default_rng(4).random(X.shape) < 0.2, np.nan, X)
    found, whole = effect(gappy), effect()
    assert found.value == pytest.approx(whole.value, abs=0.12)
    assert found.high - found.low > whole.high - whole.low


def test_named_arms_text_columns_and_a_yes_no_outcome():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"zone": rng.choice(["north", "south", "$x_$"], 3000), "one": 1})
    arm = rng.choice(["none", "mail", "call"], 3000)
    chance = 0.1 + 0.3 * (arm == "call") * (table["zone"] == "north") + 0.5 * (arm == "mail")
    y = np.where(rng.random(3000) < chance, "yes", "no")
    found = effect(table, y, arm, control="none", treated="call")
    assert found.low < 0.1 < found.high < 0.15
    assert (found.weights[arm == "mail"] == 0).all()
    assert list(found.balance.index) == ["zone=$x_$", "zone=north", "zone=south"]
    assert json.loads(json.dumps(found.to_dict()))["treated"] == "call"
    figure = found.plot()
    figure.draw_without_rendering()
    assert "zone=$x_$" in [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_units_change_nothing_and_the_global_stream_is_untouched():
    state = np.random.get_state()[1].copy()
    plain, moved = effect(), effect(X * [1e6, 1, 1, 1e-6, 1, 1] + 5, 1000 * Y[:, None] + 1e6)
    assert (moved.value, moved.high) == pytest.approx((1000 * plain.value, 1000 * plain.high), 1e-4)
    np.testing.assert_array_equal(np.random.get_state()[1], state)


@pytest.mark.parametrize("method", EFFECT_METHODS)
def test_three_treated_rows_are_not_reliable(method):
    with pytest.warns(rda.RDAWarning, match="arm True has an effective sample size"):
        found = effect(X[:100], Y[:100], np.arange(100) < 3, method=method)
    assert not found.reliable
    assert np.isfinite([found.low, found.value, found.high]).all()


@pytest.mark.parametrize("method", EFFECT_METHODS)
def test_arms_that_do_not_overlap_are_not_reliable(method):
    with pytest.warns(rda.RDAWarning, match="overlap"):
        assert not effect(X[:400], Y[:400], X[:400, 0] > 0, method=method).reliable


def test_a_solver_that_cannot_reach_the_target_says_so():
    level = np.where(TREATED & (X[:, 5] > 1.3), 1, 0)
    with pytest.warns(rda.RDAWarning, match="in arm False, entropy balancing did not converge"):
        found = effect(np.column_stack([X, level]), method="entropy", target="att")
    assert found.effective_sample_size > 30
    assert not found.reliable


def test_an_outcome_without_events_is_not_certain():
    found = effect(y=np.zeros(len(Y)))
    assert found.low < -1 / len(Y) < found.value < 1 / len(Y) < found.high


def test_a_users_own_weighter():
    class Even:
        def weights(self, source, target):
            return np.full(len(source), 7)

    found = effect(method=Even())
    assert found.value == pytest.approx(Y[TREATED].mean() - Y[~TREATED].mean())
    assert found.method == "Even"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "magic"}, ValueError, "the methods are 'matching'"),
        ({"method": len}, TypeError, "an object with weights"),
        ({"target": "atc"}, ValueError, "'ate', 'att' or a table"),
        ({"target": X[:, :2]}, ValueError, "2 columns where training had 6"),
        ({"target": X[:0]}, ValueError, "no rows"),
        ({"alpha": 95}, ValueError, "alpha"),
        ({"treatment": np.arange(800) % 3}, ValueError, "treated="),
        ({"treatment": np.arange(800) == 0}, ValueError, "has 1 row"),
        ({"y": Y[1:]}, ValueError, "800 rows but the outcome has 799"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        effect(**options)
