"""The pieces of `auto`, against independent implementations and their defining properties."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import ARDRegression, ridge_regression

from rda_core.regression.folds import deal, design_effect, resample
from rda_core.regression.hinges import knots_near
from rda_core.regression.kernel import Covariance, Kernel, Observations, likelihood_gradient
from rda_core.regression.process import neighbourhoods
from rda_core.regression.process_fit import ProcessFit
from rda_core.regression.sample import Sample
from rda_core.ridge import Ridge, evidence_ridge
from rda_plugins.auto.interactions import fit_interactions
from rda_plugins.auto.tree_fit import fit_trees

seeds = st.integers(0, 1000)


def sample(count, outcome, width=3):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(count, width)).astype(np.float32), rng.integers(0, 2, count)
    y = outcome(X, arm) + 0.3 * rng.normal(size=count)
    return Sample(X, arm, y, np.ones(count), None, np.arange(width), 2, False, False)


def test_the_ridge_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12))
    y = X[:, 0] - 0.5 * X[:, 1] + 0.5 * rng.normal(size=300)
    fixed = Ridge.solve(X.T @ X, X.T @ y, np.full(12, 0.1), noise=2)
    np.testing.assert_allclose(fixed.coefficients, ridge_regression(X, y, 20))
    (learned, noise), peer = evidence_ridge(X.T @ X, X.T @ y, y @ y, 300), ARDRegression().fit(X, y)
    np.testing.assert_allclose(learned.coefficients, peer.coef_, atol=0.015)
    assert noise == pytest.approx(1 / peer.alpha_, rel=0.02)


def test_the_kernel_is_scikit_learns_matern():
    first, second = np.random.default_rng(0).normal(size=(2, 20, 3))
    scales = np.array([0.3, 1, 2])
    expected = 1.7 * Matern(5**0.5 / scales, nu=2.5)(first, second)
    np.testing.assert_allclose(Kernel(scales, 1.7)(first, second), expected)


def test_the_likelihoods_gradient():
    rng, owners = np.random.default_rng(0), np.array([0, 1, 1])
    inputs, arm, y = rng.normal(size=(30, 3)), rng.normal(size=(30, 1)), rng.normal(size=30)
    rows = Observations(inputs, arm, y, rng.uniform(0.5, 2, 30), np.arange(30) // 3)

    def covariance(logs):
        scales, variances = np.exp(logs[:4] / 2).reshape(2, 2)[:, owners], np.exp(logs[4:])
        return Covariance(*map(Kernel, scales, variances), *variances[2:])

    def likelihood(logs):
        parts = covariance(logs)
        total = (
            1 + parts.baseline(inputs, inputs) + arm @ arm.T * (1 + parts.effect(inputs, inputs))
        )
        total += np.diag(parts.noise / rows.precision) + parts.cluster_variance * rows.same_cluster
        return multivariate_normal(cov=total).logpdf(y)

    logs = rng.normal(0, 0.5, 8)
    expected = [
        (likelihood(logs + step) - likelihood(logs - step)) / 0.02 for step in np.eye(8) / 100
    ]
    np.testing.assert_allclose(
        likelihood_gradient(covariance(logs), rows, owners), expected, atol=2e-3
    )


def test_the_processs_held_out_outcomes_are_a_plain_gaussian_conditional():
    rows = sample(150, lambda X, arm: np.sin(2 * X[:, 0]) + arm * X[:, 1])
    fit = ProcessFit.learn(rows, np.arange(3), rows.weight, np.random.default_rng(0))
    model, is_held = fit.model, np.arange(150) % 3 == 0
    inputs, basis = model.baseline.scores(rows.features), model.effect(rows.features)
    basis[:, 0] *= 2
    coded = model.contrasts[rows.arm]
    signal = 100 + model.baseline.kernel(inputs, inputs).astype(float)
    signal += coded @ coded.T * (basis @ basis.T)
    seen = (signal + np.diag(fit.noise))[np.ix_(~is_held, ~is_held)]
    gain = np.linalg.solve(seen, signal[np.ix_(~is_held, is_held)]).T

    outcomes, doubt = fit.held_out(np.arange(150) % 3)
    factual = outcomes[np.arange(150), rows.arm]
    np.testing.assert_allclose(factual[is_held], gain @ rows.outcome[~is_held], atol=2e-3)
    left = signal.diagonal()[is_held] - (gain * signal[np.ix_(is_held, ~is_held)]).sum(1)
    np.testing.assert_allclose(doubt[is_held], left, atol=2e-3)


@pytest.mark.parametrize(("statistic", "least", "most"), [(1.8, 0, 0.15), (3.6, 0.8, 1)])
def test_an_interaction_is_kept_as_far_as_a_test_bears_it_out(statistic, least, most):
    # In a full factorial design the tests are exact, and independent of each other.
    flags = (np.indices((2,) * 11).reshape(11, -1).T - 0.5).astype(np.float32)
    arm, flags = flags[:, 0], flags[:, 1:]
    size = statistic / np.linalg.norm(arm * flags[:, 3])
    surprise, rng = np.column_stack([-arm, arm]), np.random.default_rng(0)
    model = fit_interactions(flags, surprise, size * arm * flags[:, 3], 1.0, rng)
    effects = np.diff(model.predict(flags))[:, 0]
    assert least <= np.polyfit(flags[:, 3], effects, 1)[0] / size + 1e-6 <= most
    assert np.diff(model.draws).var(0).sum() > 0


def test_saved_trees_hold_no_value_and_no_small_leaf():
    rows = sample(600, lambda X, arm: 2.0 * (X[:, 0] > 0.5) + arm)
    rows = replace(rows, weight=np.where(np.arange(600) < 5, 8.0, 1))
    model = fit_trees(rows, rows.weight, np.random.default_rng(0))
    fields = [line.partition("=") for line in model.text.splitlines()]
    cuts = np.array(
        [float(v) for key, _, values in fields if key == "threshold" for v in values.split()]
    )
    assert not np.isin(cuts.astype(np.float32), rows.features).any()
    assert not any(f"{end:.5f}"[:-1] in model.text for end in rows.features.max(0))
    inputs = np.hstack([rows.features, np.eye(2)[rows.arm]])
    for leaves in lightgbm.Booster(model_str=model.text).predict(inputs, pred_leaf=True).T:
        assert np.unique_counts(leaves).counts.min() >= 5
    assert np.std(rows.residuals(model.predict(rows.features))) < 0.4


@given(seeds, st.integers(1, 200), st.integers(0, 3))
def test_a_knot_lies_between_values_with_five_rows_on_either_side(seed, count, digits):
    values = np.random.default_rng(seed).lognormal(size=count).round(digits).astype(np.float32)
    for knot in knots_near(values, np.linspace(0, 1, 30)):
        assert knot not in values
        assert min((values < knot).sum(), (values > knot).sum()) >= 5


@given(seeds, st.integers(5, 300))
def test_neighbourhoods_share_out_the_rows_in_fives(seed, count):
    inputs = np.random.default_rng(seed).integers(0, 3, (count, 2)).astype(float)
    groups = neighbourhoods(inputs, count // 5)
    assert sorted(np.concatenate(groups)) == list(range(count))
    assert min(map(len, groups)) >= 5


@given(seeds, st.integers(2, 6))
def test_folds_are_even_and_keep_clusters_whole(seed, folds):
    rng = np.random.default_rng(seed)
    cluster = rng.integers(0, 40, 200) * 7
    fold = deal(cluster % 2, cluster, folds, rng)
    by_cluster = {each: set(fold[cluster == each]) for each in cluster}
    assert {len(own) for own in by_cluster.values()} == {1}
    assert np.ptp(np.bincount([min(own) for own in by_cluster.values()])) <= 1


@given(seeds)
def test_resampling_gives_each_row_its_share(seed):
    rng = np.random.default_rng(seed)
    weight = rng.exponential(size=60) * (rng.random(60) < 0.8)
    copies = np.bincount(resample(weight, np.zeros(60), rng), minlength=60)
    assert np.abs(copies - weight / weight.mean()).max() < 1


def test_copies_of_a_row_count_as_one():
    influence = np.repeat(np.random.default_rng(0).normal(size=100), 6)
    assert design_effect(influence, np.arange(600) // 6) == pytest.approx(6 * 100 / 99)
