"""Fitting the single-index model.

The score's weights, the curves and each arm's linear departure from them have Gaussian priors whose
variances are set by evidence (MacKay 1992), so that the parts a problem lacks vanish.
"""

from itertools import pairwise, starmap

import numpy as np
from sklearn.linear_model import ridge_regression

from rda_core.protocols import Array
from rda_core.regression.sample import Sample
from rda_core.ridge import Ridge
from rda_plugins.auto.index import (
    CENTERS,
    CURVE,
    IndexModel,
    index_inputs,
    index_outcomes,
    index_slopes,
    parameter_places,
)

_MOST_FEATURES = 50
_MOST_ROWS = 20_000
_ROUNDS = 25
_LEAN = 0.1


def fit_index(sample: Sample, rng: np.random.Generator) -> IndexModel:
    chosen = rng.permutation(len(sample))[:_MOST_ROWS]
    sample = sample[chosen[np.argsort(sample.arm[chosen], kind="stable")]]
    used, direction = _first_direction(sample)
    center = index_inputs(sample.features, used).mean(0, dtype=float)
    inputs, width = index_inputs(sample.features, used) - center, len(used)
    groups, is_free = _groups(width, sample.arms)
    parameters = np.zeros(len(groups))
    parameters[:width] = direction
    variances = np.where(groups >= groups[width + 1 + sample.arms * CURVE], 1e-3, 0.1)
    variances[is_free] = 1.0
    weight, noise = sample.weights_for(sample.outcome - np.median(sample.outcome)), 0.5
    reach = np.array([-np.inf, np.inf])
    shared, own = parameter_places(width, sample.arms)
    arm_rows = list(starmap(slice, pairwise(np.searchsorted(sample.arm, range(sample.arms + 1)))))
    # An arm's own lines have the slopes of the shared ones, so their products are taken once.
    distinct = len(shared) + CURVE
    copies = np.r_[:distinct, width + 1 : len(shared)]
    for round_ in range(_ROUNDS):
        # Only the score's direction matters, so its spread is held at 1.
        spread = (inputs @ parameters[:width]).std() + 1e-9
        parameters[:width] /= spread
        score = inputs @ parameters[:width]
        residuals = sample.residuals(index_outcomes(parameters, inputs, reach, sample.arms))
        slopes = index_slopes(parameters, inputs, sample.arm, reach, sample.arms)
        root = np.sqrt(weight / noise)
        slopes = slopes[:, :distinct] * root[:, None]
        precision, gradient = np.diag(1 / variances), np.zeros(len(parameters))
        for arm, rows in enumerate(arm_rows):
            places, gram = np.r_[shared, own[arm]], slopes[rows].T @ slopes[rows]
            precision[np.ix_(places, places)] += gram[copies][:, copies]
            gradient[places] += ((root * residuals)[rows] @ slopes[rows])[copies]
        stretch = inputs.T @ score / len(sample)
        precision[:width, :width] += 1e4 * np.outer(stretch, stretch)
        covariance = _arrow_inverse(precision, shared, own)
        pull = parameters / variances
        pull[:width] -= stretch * (parameters[:width] @ pull[:width])
        step = covariance @ (gradient - pull)
        if round_ == 0:
            step[:width] = 0
        before = weight @ residuals**2 / noise + parameters @ (parameters / variances)
        for size in (1, 0.5, 0.2, 0.05, 0):
            trial = parameters + size * step
            trial[width] = np.clip(trial[width], -1.5, 1.5)
            missed = sample.residuals(index_outcomes(trial, inputs, reach, sample.arms))
            if weight @ missed**2 / noise + trial @ (trial / variances) <= before + 1:
                break
        parameters, weight = trial, sample.weights_for(missed)
        fit = Ridge(parameters, covariance, variances)
        freedom = max(len(sample) - fit.determined.sum(), len(sample) / 10)
        noise = weight @ missed**2 / freedom + 1e-6
        if round_ >= 2:
            variances = np.where(is_free, 1.0, _updated(fit, groups, width))
    values, vectors = np.linalg.eigh((covariance + covariance.T) / 2)
    deviations = (vectors * np.sqrt(np.maximum(values, 0))).T
    score = inputs @ parameters[:width]
    reach = np.round(np.quantile(score, [0, 1]) * 2) / 2 + np.array([-0.75, 0.75])
    return IndexModel(used, center, reach, parameters, deviations, sample.arms)


def _updated(fit: Ridge, groups: Array, width: int) -> Array:
    # Each weight's variance leans on the others', which suits both few and many causes.
    guess, trust = fit.shared_variance(slice(width)) / 10, _LEAN * (groups < width)
    return np.asarray(np.clip(fit.learned_variances(groups, guess, trust), 1e-9, 10))


def _groups(width: int, arms: int) -> tuple[Array, Array]:
    """Which parameters share a prior variance, and which have a wide one that stays."""
    sizes = [1] * (width + 1) + [1, 1, 1, len(CENTERS)] * arms + [width] * (arms + 1)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    curves = width + 1 + CURVE * np.arange(arms)
    return groups, np.isin(np.arange(len(groups)), np.r_[width, curves, curves + 1])


def _arrow_inverse(precision: Array, shared: Array, own: Array) -> Array:
    """No row ties two arms' own parameters, so only small blocks need inverting."""
    blocks = own[:, :, None], own[:, None, :]
    within, ties = np.linalg.inv(precision[blocks]), precision[own[:, :, None], shared]
    response = np.zeros((len(precision), len(shared)))
    response[shared], response[own] = np.eye(len(shared)), -within @ ties
    covariance = response @ np.linalg.solve(precision[shared] @ response, response.T)
    covariance[blocks] += within
    return np.asarray(covariance)


def _first_direction(sample: Sample) -> tuple[Array, Array]:
    """The features that ridge regressions within the arms lean on most, and their weights."""
    outcome = np.clip(sample.outcome, *np.quantile(sample.outcome, [0.02, 0.98]))
    features = sample.features - sample.features.mean(0, dtype=float)
    slopes = np.zeros((sample.arms, features.shape[1]))
    for arm in np.unique(sample.arm):
        own, centred = features[sample.arm == arm], outcome[sample.arm == arm]
        own = own - own.mean(0)
        # The input check swaps the process's warning filters, which threads must not do.
        ridge = ridge_regression(
            own, centred - centred.mean(), features.shape[1] / 2, check_input=False
        )
        slopes[arm] = ridge * np.sqrt(len(own))
    spread = features.std(0)
    direction = np.linalg.svd(slopes, full_matrices=False)[2][0]
    most = max(min(_MOST_FEATURES, 600 // (sample.arms + 1)), 1)
    used = np.sort(np.argsort(-np.linalg.norm(slopes, axis=0) * spread, kind="stable")[:most])
    return used, direction[used] + 1e-6
