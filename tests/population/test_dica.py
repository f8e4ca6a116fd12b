import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rda_core as rda
from benchmarks.population_simulations import hospitals
from rda_core.population import dica
from rda_core.population.dica import DICA


def uneven(seed=0, width=2):
    """Standardised rows from three environments of unequal size, with an outcome."""
    rng = np.random.default_rng(seed)
    place = np.repeat([0, 1, 2], [40, 60, 100])
    X = rng.normal(size=(200, width)) + rng.normal(0, 0.7, (3, width))[place]
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, 200)
    return (X - X.mean(0)) / X.std(0), (y - y.mean()) / y.std(), place


def rbf(rows, gamma):
    return np.exp(-gamma * cdist(rows, rows, "sqeuclidean"))


def dense(K, L, place, invariance, ridge, count):
    """The paper's Algorithm 1 as it is written: eigenvalues, and the training rows' components."""
    n, sizes = len(K), np.bincount(place)
    H, N = np.eye(n) - 1 / n, len(sizes)
    Q = (N * (place[:, None] == place) - 1) / (N**2 * np.outer(sizes[place], sizes[place]))
    K = H @ K @ H
    C = K @ K
    if L is not None:
        L = H @ L @ H
        C = L @ np.linalg.solve(L + n * 1e-3 * np.eye(n), C)
    values, B = linalg.eig(C / n, invariance * K @ Q @ K + K + ridge * np.eye(n))
    top = np.argsort(-np.abs(values))[:count]
    return values[top], K @ B[:, top]


def assert_parallel(first, second, tolerance=1e-4):
    assert first.shape == second.shape
    cosines = [np.corrcoef(one, other)[0, 1] for one, other in zip(first.T, second.T, strict=True)]
    np.testing.assert_allclose(np.abs(cosines), 1, atol=tolerance)


@pytest.mark.parametrize("invariance", [1, 300])
@pytest.mark.parametrize("outcome", ["none", "numbers", "classes"])
def test_it_solves_the_papers_eigenproblem(outcome, invariance, monkeypatch):
    monkeypatch.setattr(dica, "_BATCH_ROWS", 64)
    X, y, place = uneven()
    classes = np.array(list("abcd"))[np.digitize(y, [-0.8, 0, 0.5])]
    y, L = {
        "none": (None, None),
        "numbers": (y, rbf(y[:, None], 0.5)),
        "classes": (classes, 1.0 * (classes[:, None] == classes)),
    }[outcome]
    model = DICA(3, supervised=y is not None, invariance=invariance, ridge=0.5, gamma=0.2)
    components = model.fit_transform(X, y, environment=place)
    values, expected = dense(rbf(X, 0.2), L, place, invariance, 0.5, 3)
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-3)
    assert_parallel(components, expected.real)
    np.testing.assert_allclose(components.var(0), values.real / values[0].real, rtol=1e-3)
    between = pd.DataFrame(components).groupby(place).mean().var(ddof=0)
    np.testing.assert_allclose(model.environment_share_, between / components.var(0), rtol=1e-4)


def test_a_complex_pair_gives_its_plane():
    X, y, place = uneven(10, 4)
    values, expected = dense(X @ X.T / 8, rbf(y[:, None], 0.5), place, 300, 1, 4)
    assert values.imag.any()
    found = DICA(kernel="linear", invariance=300).fit_transform(X, y, environment=place)
    at = np.flatnonzero(values.imag)
    plane = np.column_stack([expected[:, at[0]].real, expected[:, at[0]].imag])
    assert linalg.subspace_angles(found[:, at], plane).max() < 1e-2


def test_without_outcome_and_invariance_it_is_kernel_pca_also_for_new_rows():
    X, new = uneven()[0], uneven(1)[0]
    ours = DICA(4, supervised=False, invariance=0, ridge=0).fit(X)
    theirs = KernelPCA(4, kernel="rbf", gamma=1 / 4).fit(X)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_ / len(X), rtol=1e-4)
    scaled = np.abs(ours.transform(new)) * np.sqrt(ours.eigenvalues_[0])
    np.testing.assert_allclose(scaled, np.abs(theirs.transform(new)), atol=2e-3)


def test_with_a_linear_kernel_and_two_classes_it_is_fishers_discriminant():
    X, y, _ = uneven(width=5)
    ours = DICA(kernel="linear", invariance=0, ridge=0).fit_transform(X, y > 0)
    assert_parallel(ours, LinearDiscriminantAnalysis().fit_transform(X, y > 0))


@settings(max_examples=8)
@given(st.integers(0, 1000), st.booleans())
def test_a_large_weight_levels_the_environments_means(seed, supervised):
    X, y, place = uneven(seed, 4)
    model = DICA(2, supervised=supervised, invariance=1e8, n_landmarks=30)
    components = pd.DataFrame(model.fit_transform(X, y, environment=place))
    assert components.groupby(place).mean().abs().max(axis=None) < 0.01


def test_it_carries_a_model_past_a_batch_effect():
    rng = np.random.default_rng(5)
    X, y, place = hospitals(rng, "batch", [-1, 0, 1])
    far_X, far_y, _ = hospitals(rng, "batch", [3])
    model = make_pipeline(DICA(2), LinearRegression()).fit(X, y, dica__environment=place)
    plain = LinearRegression().fit(X, y)
    assert model.score(far_X, far_y) > 0.5 and plain.score(far_X, far_y) < 0.2


def test_a_users_table_with_text_gaps_and_an_environment_column():
    X, y, place = uneven()
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "copy": X[:, 1] + 0.05 * np.cos(9 * y)})
    table = table.assign(job=np.where(y > 0, "nurse", "clerk"), site=np.array(list("xyz"))[place])
    gappy = table.assign(a=table["a"].mask(np.arange(200) % 9 == 0))
    model = DICA(2, n_landmarks=40).fit(gappy, y, environment="Site")
    whole = model.transform(table)
    np.testing.assert_array_equal(model.transform(table[["job", "copy", "b", "a"]]), whole)
    assert np.abs(model.transform(table.drop(columns="b")) - whole).mean() < 0.1
    np.testing.assert_allclose(model.transform(gappy[9:10]), model.transform(gappy)[9:10])
    assert list(model.get_feature_names_out(table.columns)) == ["dica0", "dica1"]
    with pytest.raises(rda.StaleError, match="'a' is about 1,000 times"):
        model.transform(table.assign(a=1000 * table["a"]))


def test_it_holds_no_training_row():
    X, y, place = uneven()
    model = DICA(n_landmarks=50).fit(X, y, environment=place)
    assert cdist(model.kernel_map_.components_, X).min() > 1e-4
    sizes = []
    for rows in (500, 5000):
        X, y, place = hospitals(np.random.default_rng(0), "batch", [0, 1], rows)
        sizes.append(len(pickle.dumps(model.fit(X, y, environment=place))))
    assert sizes[1] - sizes[0] < 9000, "under a byte for each further row"


@pytest.mark.parametrize(
    ("parameters", "changes", "message"),
    [
        ({"n_components": 0}, {}, "n_components must be a whole number"),
        ({"ridge": -1}, {}, "ridge must be a number from 0"),
        ({"gamma": "scale"}, {}, "gamma must be None or a number"),
        ({"kernel": "poly"}, {}, "'rbf' or 'linear'"),
        ({}, {"y": None}, "pass supervised=False"),
        ({}, {"y": np.ones(200)}, "does not vary"),
        ({}, {"y": np.r_[np.nan, np.arange(199)]}, "missing or infinite in 1 of 200"),
        ({}, {"environment": "site"}, "no column 'site'"),
        ({}, {"environment": np.arange(200)}, "5 rows each"),
    ],
)
def test_mistakes_are_named(parameters, changes, message):
    arguments = dict(zip(["X", "y", "environment"], uneven(), strict=True)) | changes
    with pytest.raises(ValueError, match=message):
        DICA(**parameters).fit(**arguments)


def test_a_forgotten_environment_is_pointed_out():
    with pytest.warns(rda.RDAWarning, match="no environment was given"):
        DICA(n_landmarks=10).fit(*uneven()[:2])


REWORDED = (
    "n_features_in_after_fitting estimators_empty_data_messages estimator_sparse_tag "
    "estimator_sparse_array estimator_sparse_matrix fit2d_1sample fit2d_predict1d complex_data"
)
WAIVED = {f"check_{name}": "refused, in RDA's own words" for name in REWORDED.split()} | {
    "check_fit1d": "a vector is a table of one column",
}


@parametrize_with_checks(
    [DICA(invariance=0, n_landmarks=10), DICA(invariance=0, n_landmarks=10, supervised=False)],
    expected_failed_checks=lambda _: WAIVED,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
