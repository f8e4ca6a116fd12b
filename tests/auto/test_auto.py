import numpy as np
import pytest

import rda_core as rda
from clinic import distance, effect, patients, study

PROBLEMS = {
    "smooth": (
        400,
        10,
        lambda X: np.exp(X[:, :6].sum(1) / 4),
        lambda X: 1 - np.exp(X[:, :6].sum(1) / 4) / 2,
    ),
    "wide": (600, 200, lambda X: X[:, 3] - X[:, 150], lambda X: 1 + X[:, 77]),
    "steps": (800, 10, lambda X: np.abs(X[:, 0]), lambda X: 2.0 * (X[:, 1] > 0.4) * (X[:, 2] < 0)),
}


def simulate(count, width, baseline, tau, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, width))
    treatment = (rng.random(count) < 1 / (1 + np.exp(-X[:, 0]))).astype(int)
    return X, baseline(X) + treatment * tau(X) + noise(rng, count, treatment), treatment


def normal(rng, count, treatment):
    return 0.5 * rng.normal(size=count)


@pytest.mark.parametrize("name", PROBLEMS)
def test_effects_are_recovered_with_no_tuning(name):
    count, width, baseline, tau = PROBLEMS[name]
    X, y, treatment = simulate(count, width, baseline, tau, normal)
    fresh = np.random.default_rng(1).normal(size=(500, width))
    model = rda.backbone(folds=3).fit(X, y, treatment=treatment)
    assert distance(model.effect(fresh), tau(fresh)) < 0.4 * tau(fresh).std()


def test_heavy_tails_on_both_sides_do_little_harm():
    def cauchy(rng, count, treatment):
        return 0.5 * rng.standard_cauchy(count)

    X, y, treatment = simulate(800, 5, lambda X: X[:, 0], lambda X: 1 + X[:, 1], cauchy)
    model = rda.backbone(folds=3).fit(X, y, treatment=treatment)
    assert distance(model.effect(X), 1 + X[:, 1]) < 0.3


@pytest.mark.parametrize(("estimand", "expected"), [("mean", 2.0), ("median", 0.0)])
def test_an_effect_that_lies_in_one_tail_counts_for_the_mean(estimand, expected):
    def rare_purchases(rng, count, treatment):
        return 20.0 * (rng.random(count) < 0.02 + 0.1 * treatment) + 0.3 * rng.normal(size=count)

    X, y, treatment = simulate(4000, 3, lambda X: X[:, 0], lambda X: 0, rare_purchases)
    model = rda.backbone(folds=2, estimand=estimand).fit(X, y, treatment=treatment)
    assert model.effect(X).mean() == pytest.approx(expected, abs=0.4)


def test_intervals_cover_and_widen_with_gaps():
    X, y, treatment = study(600, 0)
    model, clean = rda.backbone().fit(X, y, treatment=treatment), patients(400, 1)
    widths = []
    for runtime in (clean, clean.drop(columns=["weight", "waist"])):
        low, high = rda.adapt(model, runtime).effect_interval(runtime)
        assert np.mean((low <= effect(clean)) & (effect(clean) <= high)) > 0.83
        widths.append(np.mean(high - low))
    assert widths[0] < 0.6
    assert widths[1] > 2 * widths[0]


def test_gaps_in_training_do_not_flatten_the_effect():
    X, y, treatment = simulate(1500, 3, lambda X: X[:, 0], lambda X: 2 * X[:, 1], normal)
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.3, np.nan, X)
    effects = rda.backbone(folds=4).fit(gappy, y, treatment=treatment).effect(X)
    assert np.polyfit(X[:, 1], effects, 1)[0] == pytest.approx(2, abs=0.3)


def test_an_outcome_that_mostly_does_not_change_keeps_its_effect():
    def worse_same_or_better(rng, count, treatment):
        return (rng.random(count) < 0.3) * np.where(
            rng.random(count) < 0.4 + 0.4 * treatment, 1, -1
        )

    X, y, treatment = simulate(2000, 3, lambda X: 0, lambda X: 0, worse_same_or_better)
    model = rda.backbone(folds=2).fit(X, y, treatment=treatment)
    assert model.effect(X).mean() == pytest.approx(0.3 * 0.8, abs=0.07)


def test_rare_strong_responders_count_amid_heavy_tails():
    def responders(rng, count, treatment):
        return rng.standard_t(3, count) + 20.0 * treatment * (rng.random(count) < 0.03)

    X, y, treatment = simulate(3000, 3, lambda X: X[:, 0], lambda X: 0, responders)
    model = rda.backbone(folds=2).fit(X, y, treatment=treatment)
    assert model.effect(X).mean() == pytest.approx(0.6, abs=0.25)


def ripples(X):
    directions = np.random.default_rng(5).normal(0, 0.6, (X.shape[1], 12))
    return np.sin(X @ directions + np.arange(12)).sum(1)


def test_treating_the_worst_off_is_not_taken_for_an_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 6))
    treatment = rng.random(1200) < 1 / (1 + np.exp(0.8 * ripples(X)))
    y = ripples(X) + 0.6 * rng.normal(size=1200)
    model = rda.backbone(folds=4).fit(X, y, treatment=treatment)
    low, high = model.effect_interval(X)
    assert distance(model.effect(X), 0 * y) < 0.15
    assert np.mean((low <= 0) & (high >= 0)) > 0.9


def test_heavy_tails_do_not_turn_the_mean_into_a_mode():
    def lopsided(rng, count, treatment):
        gain = np.where(rng.random(count) < 0.15, 4.0, 0) * treatment
        return gain + rng.standard_t(3, count)

    X, y, treatment = simulate(1500, 3, lambda X: X[:, 0], lambda X: 0, lopsided)
    found = rda.backbone(folds=2).fit(X, y, treatment=treatment).effect(X).mean()
    assert found == pytest.approx(rda.average_effect(X, y, treatment=treatment).value, abs=0.08)


def test_a_subgroup_that_a_plain_test_finds_is_kept_and_covered():
    rng = np.random.default_rng(1)
    X, treatment = (rng.random((2000, 12)) < 0.25) * 1.0, rng.integers(0, 2, 2000)
    y = X[:, 1] + treatment * (0.5 * X[:, 0] - 0.2) + rng.normal(size=2000)
    inside, outside = (
        y[(X[:, 0] == side) & (treatment == 1)].mean()
        - y[(X[:, 0] == side) & (treatment == 0)].mean()
        for side in (1, 0)
    )
    model, subgroup = rda.backbone(folds=3).fit(X, y, treatment=treatment), X[X[:, 0] == 1]
    low, high = model.effect_interval(subgroup)
    assert model.effect(subgroup).mean() - outside > 0.7 * (inside - outside) > 0.2
    assert np.mean((low <= 0.3) & (high >= 0.3)) > 0.9


def test_an_arm_without_events_is_not_certain():
    X, treatment = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 2
    model = rda.backbone(folds=2).fit(X, np.arange(400) == 0, treatment=treatment)
    low, high = model.effect_interval(X)
    assert low.max() < -0.01 and high.min() > 0.003
