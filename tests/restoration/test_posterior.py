"""The profile and the posterior, against closed forms and independent implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import rda_core as rda
from clinic import distance, effect, patients, spoil
from rda_core.models.data import complete
from rda_core.profile.dependence import BLOCK_SIZE
from rda_core.profile.source import Source
from rda_core.restoration.corruption import Corruption
from rda_core.restoration.intervals import lower_end
from rda_core.restoration.posterior import Posterior
from rda_core.table.labels import Labels
from rda_core.table.schema import Schema


def posterior_of(table, *faults):
    source = Source.read(table)
    return Posterior(source.profile, Corruption(source.schema.columns, faults))


@pytest.fixture(scope="module")
def adapted():
    runtime = spoil(patients(400, 1), "frail", lambda cells: 1 - cells)
    runtime = spoil(runtime, "weight", lambda cells: cells + 40, seed=1)
    runtime = runtime.mask(np.random.default_rng(2).random(runtime.shape) < 0.15)
    return rda.adapt(effect, runtime, source_X=patients(1000, 0)), runtime


@pytest.mark.parametrize("correlation", [0.5, 0.98])
def test_missing_cells_follow_the_gaussian_conditional(correlation):
    covariance = np.full((3, 3), correlation) + (1 - correlation) * np.eye(3)
    source = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 5000)
    draws = posterior_of(source).draws(np.array([[1.0, np.nan, np.nan]]), 512)[0]
    expected = covariance[1:, 1:] - correlation**2
    assert draws.mean(0) == pytest.approx([1, correlation, correlation], abs=0.05)
    assert np.cov(draws[:, 1:].T) == pytest.approx(expected, rel=0.25)


def test_a_flipped_flag_follows_bayes_rule():
    flag = (np.arange(4000) % 10 == 0).astype(float)[:, None]
    draws = posterior_of(flag, rda.faults.Flipped("x0", rate=0.2)).draws(
        np.array([[1.0], [0.0]]), 512
    )
    expected = [0.1 * 0.8 / (0.1 * 0.8 + 0.9 * 0.2), 0.1 * 0.2 / (0.1 * 0.2 + 0.9 * 0.8)]
    assert draws.mean((1, 2)) == pytest.approx(expected, abs=0.005)


def test_noise_is_shrunk_as_in_the_normal_model():
    source = stats.norm.ppf(np.linspace(0.0001, 0.9999, 5000))[:, None]
    draws = posterior_of(source, rda.faults.Noise("x0", 1.0)).draws(np.array([[2.0]]))
    assert draws.mean() == pytest.approx(1.0, abs=0.07)
    assert draws.var() == pytest.approx(0.5, abs=0.07)


def test_samples_keep_skew_point_masses_and_grids():
    rng = np.random.default_rng(0)
    income = np.where(rng.random(3000) < 0.3, 0, rng.lognormal(10, 1, 3000))
    source = np.column_stack([income, rng.poisson(1 + (income > 0))])
    drawn = posterior_of(source).profile.sample(3000, rng)
    assert stats.ks_2samp(drawn[:, 0], income).statistic < 0.05
    assert (drawn[:, 0] == 0).mean() == pytest.approx(0.3, abs=0.03)
    assert set(drawn[:, 1]) <= set(range(12))
    assert np.corrcoef(drawn[:, 0] > 0, drawn[:, 1])[0, 1] > 0.2


def test_gaps_in_training_do_not_weaken_dependence():
    rng = np.random.default_rng(0)
    source = rng.normal(size=(3000, 1)) + 0.5 * rng.normal(size=(3000, 4))
    source[rng.random(source.shape) < 0.3] = np.nan
    covariance = posterior_of(source).profile.blocks[0].covariance
    assert covariance[np.triu_indices(4, 1)] == pytest.approx(0.8, abs=0.03)


def test_a_wide_table_is_restored_as_well_as_by_mice():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(BLOCK_SIZE + 18) % 9)
    table = rng.normal(size=(700, 9))[:, groups] + 0.6 * rng.normal(size=(700, len(groups)))
    source, clean = table[:600], table[600:]
    runtime = np.where(rng.random(clean.shape) < 0.2, np.nan, clean)
    posterior = posterior_of(source)
    assert len(posterior.profile.blocks) > 1
    peer = IterativeImputer().fit(source).transform(runtime)
    assert distance(posterior.draws(runtime).mean(1), clean) < 1.02 * distance(peer, clean)


@given(st.lists(st.integers(0, 399), min_size=1, max_size=12))
def test_a_rows_answer_is_its_own(adapted, positions):
    model, runtime = adapted
    among_others = model.effect(runtime.iloc[[*range(20), *positions]])[20:]
    assert model.effect(runtime.iloc[positions]) == pytest.approx(among_others, abs=1e-9)


def test_the_order_of_runtime_rows_does_not_change_the_adaptation(adapted):
    model, runtime = adapted
    again = rda.adapt(model, runtime[::-1])
    assert again.posterior_.corruption == model.posterior_.corruption


@given(st.integers(0, 1000), st.sampled_from([0.25, 0.05, 0.001]), st.sampled_from([1e-3, 0.3, 5]))
def test_an_intervals_end_is_the_mixtures_quantile(seed, tail, sd):
    means = np.random.default_rng(seed).lognormal(size=(16, 20)).round()
    ends = lower_end(means, np.full(20, sd), tail)
    assert stats.norm.cdf(ends, means, sd).mean(0) == pytest.approx(tail, rel=0.01)


def test_with_no_error_of_the_models_own_the_end_is_a_draw():
    assert lower_end(np.array([[3.0, 2], [1, 2], [7, 2]]), np.zeros(2), 0.4) == pytest.approx(
        [3, 2]
    )


def test_worth_asking_is_the_drop_in_deviation():
    source = np.random.default_rng(0).normal(size=(4000, 3))
    runtime = np.array([[np.nan, np.nan, 0.5], [0.1, 0.2, 0.3]])
    model = rda.adapt(lambda X: 4 * X[:, 0] + 3 * X[:, 1], runtime, source_X=source)
    expected = np.array([[5 - 3, 5 - 4, 0], [0, 0, 0]])
    assert model.worth_asking(runtime).to_numpy() == pytest.approx(expected, abs=0.25)


def test_filling_training_gaps_keeps_a_confounder_adjusted_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    treated = rng.random(len(X)) < 1 / (1 + np.exp(-X[:, 0]))
    y = 2 * X[:, 0] + X[:, 1] + treated + rng.normal(size=len(X))
    gappy = np.where(rng.random(X.shape) < 0.25, np.nan, X)
    filled = complete(Schema.learn(gappy), gappy, Labels.read(gappy, y, treated), seed=0)
    fits = [np.linalg.lstsq(np.c_[treated, rows, np.ones(len(X))], y)[0][:3] for rows in filled]
    assert np.mean(fits, axis=0) == pytest.approx([1, 2, 1], abs=0.08)
