"""Weights that are solved for directly, so that a sample's means meet the target's."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV

from rda_core.population.study import Estimate, Study
from rda_core.population.weighting import Solution
from rda_core.protocols import Array
from rda_core.regression.linear import expected
from rda_core.regression.surface import Surface

_MOST_STEPS = 2_000
# In standard deviations.
_TOLERANCE = 1e-3
_ALTERNATIONS = 3


class EntropyBalancing:
    """The most even weights that match every mean exactly (Hainmueller 2012)."""

    def solve(self, source: Array, target: Array, seed: int) -> Solution:
        gaps = source - target.mean(0)
        # The slight slack keeps the tilt finite where no weights reach the target.
        weights = tilted(gaps, np.ones(len(gaps)), 1e-6)
        worst = np.abs(weights @ gaps).max()
        failure = (
            f"entropy balancing did not converge: a mean is still {worst:.2g} standard deviations "
            "from the target's, which may lie outside these rows"
        )
        return Solution(weights, failure if worst > _TOLERANCE else None)


class ResidualBalancing:
    """Approximate balance, and an elastic net for what is left (Athey, Imbens and Wager 2018)."""

    def estimate(self, study: Study) -> Estimate:
        goal = study.target.mean(0)
        solutions = study.each_arm(lambda rows: approximate_balance(study.features[rows] - goal))
        missed = []
        for rows, solution in zip(study.arms, solutions, strict=True):
            features = study.features[rows]
            gap = goal - solution.weights @ features
            is_even = study.is_target(rows)
            missed.append(0 if is_even else gap @ _elastic_net(features, study.outcome[rows]))
        return Estimate(solutions, float(missed[1] - missed[0]))


class DifferentiatedBalancing:
    """Balance each column, product and bend as far as it moves the outcome (Kuang et al. 2017)."""

    def estimate(self, study: Study) -> Estimate:
        def solve(rows: Array) -> Solution:
            features, y = study.features[rows], study.outcome[rows]
            weights = np.full(len(rows), 1 / len(rows))
            for _ in range(_ALTERNATIONS):
                surface = Surface.learn(features, y, study.is_binary, (1 + len(y) * weights) / 2)
                fitted, goal = (
                    expected(surface.scores(part), study.is_binary)
                    for part in (features, study.target)
                )
                gaps, noise = fitted - goal.mean(), float(np.mean((y - fitted) ** 2))
                weights = _balance_one(gaps, max(noise, 1e-8))
            # A gap is harmless while it stays under the standard error of the weighted mean.
            is_short = (weights @ gaps) ** 2 > 4 * noise * (weights @ weights) + _TOLERANCE**2
            failure = "the balance did not converge: the target's outcomes lie beyond these rows'"
            return Solution(weights, failure if is_short else None)

        return Estimate(study.each_arm(solve))


def tilted(gaps: Array, start: Array, slack: float) -> Array:
    """The weights nearest to `start`, in entropy, that bring the mean of the gaps towards zero.

    With a `slack` of 1, about half of each gap is left.
    """
    logs = np.log(np.maximum(start, 1e-200))

    def dual(tilt: Array) -> tuple[float, Array]:
        scores = logs + gaps @ tilt
        return logsumexp(scores) + slack * tilt @ tilt / 2, softmax(scores) @ gaps + slack * tilt

    return np.asarray(softmax(logs + gaps @ _minimise(dual, gaps.shape[1]).x))


def onto_simplex(values: Array) -> Array:
    """The nearest weights that are from 0 up and sum to 1."""
    values = values - values.max()
    levels = (np.cumsum(np.sort(values)[::-1]) - 1) / np.arange(1, len(values) + 1)
    return np.asarray(np.maximum(values - levels.max(), 0))


def approximate_balance(gaps: Array) -> Solution:
    """Minimise |w|² + max|gapsᵀw|² through its dual, with the tilt split by sign."""
    count, width = gaps.shape

    def weights_at(parts: Array) -> tuple[Array, Array]:
        scores = gaps @ (parts[:width] - parts[width:]) / count
        return onto_simplex(scores), scores

    def dual(parts: Array) -> tuple[float, Array]:
        weights, scores = weights_at(parts)
        left, size = weights @ gaps, parts.sum() / count
        value = count * (weights @ (scores - weights / 2) + size**2 / 2)
        return value, np.r_[left, -left] + size

    found = _minimise(dual, 2 * width, bounds=[(0, None)] * (2 * width))
    is_stuck = np.abs(np.minimum(found.x, found.jac)).max() > _TOLERANCE
    failure = "approximate balancing did not converge"
    return Solution(weights_at(found.x)[0], failure if is_stuck else None)


def _balance_one(gaps: Array, noise: float) -> Array:
    """Minimise the weighted mean's squared bias plus its variance: (gapsᵀw)² + noise |w|²."""

    def excess(tilt: float) -> float:
        return float(onto_simplex(tilt * gaps) @ gaps + noise * tilt)

    reach = (np.abs(gaps).max() + 1) / noise
    return onto_simplex(brentq(excess, -reach, reach, maxiter=500) * gaps)


def _elastic_net(features: Array, y: Array) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = ElasticNetCV(l1_ratio=0.9, eps=1e-4, cv=min(5, len(y))).fit(features, y)
    return np.asarray(model.coef_)


def _minimise(objective: Callable[[Array], tuple[float, Array]], size: int, **more: Any) -> Any:
    options = {"maxiter": _MOST_STEPS, "ftol": 0, "gtol": 1e-7}
    return minimize(objective, np.zeros(size), jac=True, method="L-BFGS-B", options=options, **more)
