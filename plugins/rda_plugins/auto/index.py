"""A single-index model: each arm's outcome is a smooth curve over one shared risk score.

The score's weights, the curves and each arm's linear departure from them have Gaussian priors whose
variances are set by evidence (MacKay 1992), so that the parts a problem lacks vanish.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel
from sklearn.linear_model import ridge_regression

from rda_core.protocols import Array
from rda_core.regression.sample import Sample
from rda_core.ridge import Ridge

_MOST_FEATURES = 50
_MOST_ROWS = 20_000
_ROUNDS = 25
_LEAN = 0.1
_FURTHEST = 4.5
_CENTERS = np.linspace(-2.5, 2.5, 7)
# Each curve is a constant, a line, a bend and the bumps.
_PLAIN = 3
_CURVE = _PLAIN + len(_CENTERS)


@dataclass(frozen=True)
class IndexModel:
    """`parameters` has the score's weights, the bend's rate, each arm's curve, then linear terms.

    `deviations` is a square root of their posterior covariance.
    """

    used: Array
    center: Array
    reach: Array
    parameters: Array
    deviations: Array
    arms: int

    def predict(self, features: Array) -> Array:
        return _outcomes(
            self.parameters, _inputs(features, self.used) - self.center, self.reach, self.arms
        )

    def variance(self, features: Array, treated: int, control: int) -> Array:
        inputs = _inputs(features, self.used) - self.center
        shared, own = _places(len(self.used), self.arms)
        errors = np.zeros((len(inputs), len(self.parameters)))
        for sign, arm in ((1, treated), (-1, control)):
            slopes = _slopes(
                self.parameters, inputs, np.full(len(inputs), arm), self.reach, self.arms
            )
            errors += sign * slopes @ self.deviations.T[np.r_[shared, own[arm]]]
        return np.asarray((errors**2).sum(1))


def fit_index(sample: Sample, rng: np.random.Generator) -> IndexModel:
    sample = sample[rng.permutation(len(sample))[:_MOST_ROWS]]
    used, direction = _first_direction(sample)
    center = _inputs(sample.features, used).mean(0, dtype=float)
    inputs, width = _inputs(sample.features, used) - center, len(used)
    groups, is_free = _groups(width, sample.arms)
    parameters = np.zeros(len(groups))
    parameters[:width] = direction
    variances = np.where(groups >= groups[width + 1 + sample.arms * _CURVE], 1e-3, 0.1)
    variances[is_free] = 1.0
    weight, noise = sample.weights_for(sample.outcome - np.median(sample.outcome)), 0.5
    reach = np.array([-np.inf, np.inf])
    shared, own = _places(width, sample.arms)
    arm_rows = [np.flatnonzero(sample.arm == arm) for arm in range(sample.arms)]
    for round_ in range(_ROUNDS):
        # Only the score's direction matters, so its spread is held at 1.
        spread = (inputs @ parameters[:width]).std() + 1e-9
        parameters[:width] /= spread
        score = inputs @ parameters[:width]
        residuals = sample.residuals(_outcomes(parameters, inputs, reach, sample.arms))
        slopes = _slopes(parameters, inputs, sample.arm, reach, sample.arms)
        precision, gradient = np.diag(1 / variances), np.zeros(len(parameters))
        for arm, rows in enumerate(arm_rows):
            places, weighted = np.r_[shared, own[arm]], slopes[rows].T * weight[rows] / noise
            precision[np.ix_(places, places)] += weighted @ slopes[rows]
            gradient[places] += weighted @ residuals[rows]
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
            missed = sample.residuals(_outcomes(trial, inputs, reach, sample.arms))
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


def _inputs(features: Array, used: Array) -> Array:
    # One far-out value must not set the whole curve's bend.
    return np.asarray(np.clip(features[:, used], -_FURTHEST, _FURTHEST))


def _updated(fit: Ridge, groups: Array, width: int) -> Array:
    # Each weight's variance leans on the others', which suits both few and many causes.
    guess, trust = fit.shared_variance(slice(width)) / 10, _LEAN * (groups < width)
    return np.asarray(np.clip(fit.learned_variances(groups, guess, trust), 1e-9, 10))


def _groups(width: int, arms: int) -> tuple[Array, Array]:
    """Which parameters share a prior variance, and which have a wide one that stays."""
    sizes = [1] * (width + 1) + [1, 1, 1, len(_CENTERS)] * arms + [width] * (arms + 1)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    curves = width + 1 + _CURVE * np.arange(arms)
    return groups, np.isin(np.arange(len(groups)), np.r_[width, curves, curves + 1])


def _places(width: int, arms: int) -> tuple[Array, Array]:
    """The positions of the parameters that all arms share, and of each arm's own: (arms, count)."""
    _, _, curves, lines = _split(
        np.arange(width + 1 + arms * _CURVE + (arms + 1) * width), width, arms
    )
    return np.r_[np.arange(width + 1), lines[0]], np.hstack([curves, lines[1:]])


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
        ridge = ridge_regression(own, centred - centred.mean(), features.shape[1] / 2)
        slopes[arm] = ridge * np.sqrt(len(own))
    spread = features.std(0)
    direction = np.linalg.svd(slopes, full_matrices=False)[2][0]
    most = max(min(_MOST_FEATURES, 600 // (sample.arms + 1)), 1)
    used = np.sort(np.argsort(-np.linalg.norm(slopes, axis=0) * spread, kind="stable")[:most])
    return used, direction[used] + 1e-6


def _split(parameters: Array, width: int, arms: int) -> tuple[Array, float, Array, Array]:
    end = width + 1 + arms * _CURVE
    curves, lines = parameters[width + 1 : end], parameters[end:]
    return parameters[:width], parameters[width], curves.reshape(arms, -1), lines.reshape(-1, width)


def _bend(score: Array, rate: float) -> Array:
    """(exp(rate·score) - 1 - rate·score) / rate²: a parabola at rate 0, else growth or decay."""
    rate = rate if abs(rate) > 1e-4 else 1e-4
    return np.asarray(score * (exprel(np.minimum(rate * score, 30)) - 1) / rate)


def _shapes(score: Array, rate: float) -> Array:
    bumps = np.exp(-0.5 * (score[:, None] - _CENTERS) ** 2)
    return np.column_stack([np.ones(len(score)), score, _bend(score, rate), bumps])


def _outcomes(parameters: Array, inputs: Array, reach: Array, arms: int) -> Array:
    direction, rate, curves, lines = _split(parameters, inputs.shape[1], arms)
    score = np.clip(inputs @ direction, *reach)
    return np.asarray(_shapes(score, rate) @ curves.T + inputs @ (lines[0] + lines[1:]).T)


def _slopes(parameters: Array, inputs: Array, arm: Array, reach: Array, arms: int) -> Array:
    """How each row's outcome moves with the shared parameters, and then with its own arm's."""
    direction, rate, curves, _ = _split(parameters, inputs.shape[1], arms)
    score, own, nudge = np.clip(inputs @ direction, *reach), curves[arm], 1e-3
    shapes = _shapes(score, rate)
    slope = ((_shapes(score + nudge, rate) - shapes) * own).sum(1) / nudge
    turn = (_bend(score, rate + nudge) - shapes[:, 2]) * own[:, 2] / nudge
    return np.column_stack([inputs * slope[:, None], turn, inputs, shapes, inputs])
