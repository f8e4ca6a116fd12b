"""`auto`'s means over open cells, against enumeration, sampling and the libraries it stands for."""

from dataclasses import replace
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from threadpoolctl import threadpool_limits

import rda_core as rda
from clinic import distance, patients, spoil, study
from rda_core.methods import auto
from rda_core.regression.broken_line import BrokenLine
from rda_core.regression.hinges import ABOVE, shaped
from rda_core.regression.kernel import Kernel
from rda_core.regression.kernel_sum import KernelSum
from rda_core.regression.scores import NormalScores
from rda_core.regression.uncertain import BinnedCells, Uncertain, gaussian_mean
from rda_core.restoration.averaging import average
from rda_plugins.auto.answers import Outcomes
from rda_plugins.auto.products import Factor, Products
from rda_plugins.auto.stack import Kind, Stack
from rda_plugins.auto.terms import Term, TermModel
from rda_plugins.auto.trees import TreeModel, with_arm

seeds = st.integers(0, 1000)


def sampled(model, X):
    """Effects by plain averaging over many draws."""
    responses = average(model.posterior_, model.encode(X), model.clean_responses, 2, 256)
    return responses[:, 1] - responses[:, 0]


@pytest.fixture(scope="module")
def model():
    X, y, treatment = study(800, 0)
    return rda.backbone().fit(X, y, treatment=treatment)


@given(seeds, st.integers(1, 30))
def test_a_broken_line_is_numpys_interpolation(seed, count):
    rng = np.random.default_rng(seed)
    knots, heights = np.sort(rng.lognormal(0, 3, count)), rng.normal(size=count)
    values = np.r_[rng.lognormal(0, 4, 1500), knots, np.nan, np.inf, -np.inf]
    found = BrokenLine(knots, heights)(values)
    np.testing.assert_allclose(found, np.interp(values, knots, heights), atol=1e-9)


@pytest.mark.parametrize(("arms", "signal"), [(2, 1), (3, 1), (2, 0)])
def test_trees_as_products_answer_as_lightgbm_does(arms, signal):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(600, 4)).round(1).astype(np.float32), rng.integers(0, arms, 600)
    y = 1 + signal * (np.sin(2 * X[:, 0]) * arm + X[:, 1] * X[:, 2] + rng.normal(size=600))
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(with_arm(X, arm, arms), y), 15)
    X[:20] += np.float32(0.05)
    expected = [booster.predict(with_arm(X, np.full(600, each), arms)) for each in range(arms)]
    found = TreeModel(booster.model_to_string(), arms).predict(X)
    np.testing.assert_allclose(found.T, expected, atol=1e-5)


@given(seeds)
def test_a_sum_of_products_is_averaged_exactly(seed):
    rng, owners = np.random.default_rng(seed), np.array([0, 1, 1, 2])
    factors = [Factor(at % 4, at % 5, float(np.float32(rng.normal()))) for at in range(12)]
    products = [tuple(factors[at] for at in rng.integers(12, size=n % 5)) for n in range(10)]
    weights, own = rng.normal(size=(10, 1)), rng.normal(size=4).astype(np.float32)
    by_bin, chances = rng.normal(size=(4, 3)).astype(np.float32), rng.dirichlet([1] * 4, 2)
    chances[0] = np.r_[chances[0, :3] / chances[0, :3].sum(), 0]
    expected = 0
    for first, second in product(range(4), repeat=2):
        values = np.c_[by_bin, own][np.arange(4), [first, second, second, 3]]
        terms = [np.prod([shaped(values[f[0]], *f[1:]) for f in each]) for each in products]
        expected += chances[0, first] * chances[1, second] * (terms @ weights)
    row, shared = np.zeros(1, dtype=int), Products(products, owners)
    cells = [
        BinnedCells(0, row, chances[:1, :3], row),
        BinnedCells(1, row, chances[1:, :3], row, kept=chances[1, 3:]),
    ]
    inputs = Uncertain(own[:, None], owners, by_bin, cells)
    assert shared.weighed(shared.table(products, weights), inputs)[0] == pytest.approx(
        expected, abs=1e-4
    )


def test_a_kernels_mean_is_far_nearer_than_its_value_at_the_mean():
    rng, scales, bins = np.random.default_rng(0), np.array([1.2, 1.0]), np.linspace(-2, 2, 41)
    points = 1.5 * rng.normal(size=(60, 2))
    bowl = points[:, :1] ** 2 + points[:, 1:]
    weights = np.linalg.solve(Kernel(scales, 1)(points, points) + 0.01 * np.eye(60), bowl)
    scores = NormalScores(np.arange(2), (np.empty(0),) * 2, (np.empty(0),) * 2)
    chances, values = np.exp(-((bins - 0.3) ** 2))[None], rng.normal(size=(2, 50))
    chances /= chances.sum()
    cells = [BinnedCells(0, np.arange(50), chances, np.zeros(50, dtype=int))]
    surface = KernelSum(scores, scales, points, weights, np.zeros(1))
    found = surface.mean(Uncertain(values, np.arange(2), np.tile(bins, (2, 1)), cells))

    def at(first):
        return Kernel(scales, 1)(np.c_[np.full(50, first), values[1]], points) @ weights

    expected = np.tensordot(chances[0], [at(each) for each in bins], 1)
    assert distance(found, expected) < 0.25 * distance(at(chances[0] @ bins), expected)


@pytest.mark.parametrize(
    "faults",
    [
        [],
        [rda.faults.Flipped("frail", rate=0.2)],
        [rda.faults.Noise("age", 10, rate=0.4), rda.faults.Unit("weight", 2.2, rate=0.3)],
    ],
)
def test_the_closed_form_is_the_mean_over_many_draws(model, faults):
    rng, runtime = np.random.default_rng(0), patients(300, 1)
    truth = model.effect(runtime)
    for fault in faults:
        runtime = fault.apply(runtime, rng)
    runtime = runtime.mask(rng.random(runtime.shape) < 0.15)
    adapted = rda.adapt(model, runtime, known=faults)
    expected = sampled(adapted, runtime)
    assert distance(adapted.effect(runtime), expected) < 0.1 * distance(expected, truth)
    assert np.diff(adapted.potential_outcomes(runtime))[:, 0] == pytest.approx(
        adapted.effect(runtime), abs=1e-4
    )


def test_a_risk_is_averaged_through_its_link():
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("abc")), rng.random(4000) < 0.5
    y = rng.random(4000) < expit(X["a"] + 0.5 * X["b"] + arm - 3)
    risks = rda.backbone().fit(X, y, treatment=arm)
    runtime = X[:200].drop(columns="a")
    assert risks.effect(runtime).mean() == pytest.approx(sampled(risks, runtime).mean(), rel=0.04)


def test_gaps_that_are_tied_and_interact_are_not_taken_as_independent():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc"))
    X["b"], arm = 0.9 * X["a"] + 0.44 * X["b"], rng.random(1500) < 0.5
    y = arm * X["a"] * X["b"] + 0.2 * rng.normal(size=1500)
    fitted = rda.backbone().fit(X, y, treatment=arm)
    assert fitted.effect(X[["c"]][:50]) == pytest.approx(0.9, abs=0.15)


def test_threads_and_neighbours_change_no_answer(model):
    runtime = spoil(patients(12_000, 2), "weight", lambda cells: np.nan)
    with threadpool_limits(1, "openmp"):
        alone = model.effect(runtime)
    with threadpool_limits(2, "openmp"):
        assert model.effect(runtime) == pytest.approx(alone, abs=1e-5)
    assert model.effect(runtime[:7]) == pytest.approx(alone[:7], abs=1e-5)


def test_any_number_of_rows_with_gaps_needs_no_student(model, monkeypatch):
    monkeypatch.setattr(auto, "_STUDENT_WORK", 1)
    runtime = spoil(patients(200, 1), "weight", lambda cells: np.nan)
    assert rda.adapt(model, runtime).method.name == "integrate"


def test_parts_whose_total_is_known_are_not_taken_as_independent():
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame(rng.normal(size=(1500, 2)), columns=list("ab")), rng.random(1500) < 0.5
    X["total"] = X["a"] + X["b"] + 0.1 * rng.normal(size=1500)
    y = arm * X["a"] * X["b"] + 0.2 * rng.normal(size=1500)
    fitted, runtime = rda.backbone().fit(X, y, treatment=arm), X[["total"]][:200]
    assert distance(fitted.effect(runtime), runtime["total"] ** 2 / 4 - 0.5) < 0.2


def test_a_gaussian_mean_follows_a_wave():
    variance = np.array([0, 0.1, 1.0])
    found = gaussian_mean(lambda score: np.cos(2 * score), np.zeros(3), variance)
    assert found == pytest.approx(np.exp(-2 * variance), abs=1e-3)


def test_only_slight_differences_between_arms_are_dropped():
    def sum_of(differences):
        terms = {Term(1, (Factor(at, ABOVE, 0.0),)): each for at, each in enumerate(differences)}
        kind = Kind((TermModel.of(terms, [], 2),), 1, np.ones(2) / 2, np.zeros(2), 1)
        return Stack((kind,), np.zeros(2), np.zeros(2))

    features = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
    stack, owners = sum_of([1, 0.04, 0.004, -0.003]), np.arange(4)
    stack = replace(
        stack, least_difference=Outcomes(stack, owners, True).least_difference(features)
    )
    for is_relative in (True, False):
        outcomes = Outcomes(stack, owners, is_relative)(Uncertain(features.T))
        assert np.diff(outcomes)[:, 0] == pytest.approx((features[:, :2] > 0) @ [1, 0.04])
