"""Linear and logistic regression that learn how far to shrink each coefficient (MacKay 1992)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from rda_core.protocols import Array
from rda_core.ridge import Ridge

_STEPS = 8
_VAGUE = 100.0


@dataclass(frozen=True)
class Linear:
    """A Gaussian posterior over the coefficients of a basis whose first column is all ones."""

    coefficients: Array
    covariance: Array

    @classmethod
    def learn(
        cls,
        basis: Array,
        y: Array,
        is_binary: bool,
        weight: Array | None = None,
        shrink: bool = True,
    ) -> Self:
        """`basis`, and `y` unless it is 0/1, should be on a scale near 1; `weight` has mean 1."""
        count, width = basis.shape
        weight = np.ones(count) if weight is None else weight
        coefficients = np.zeros(width)
        coefficients[0] = logit((weight @ y + 0.5) / (count + 1)) if is_binary else 0
        priors = np.r_[_VAGUE, np.full(width - 1, 4 / width if shrink else _VAGUE)]
        noise, gram = 1.0, np.empty(0)
        for step in range(_STEPS):
            scores = basis @ coefficients
            if is_binary or not step:
                rooted = basis * np.sqrt(weight * slope(scores, is_binary))[:, None]
                gram = rooted.T @ rooted
            gradient = (weight * (y - expected(scores, is_binary))) @ basis
            fit = Ridge.solve(gram, gram @ coefficients + gradient, priors, noise)
            move = fit.coefficients - coefficients
            if is_binary:
                # A full Newton step overshoots where the classes nearly separate.
                move /= max(1, np.sqrt(np.mean((basis @ move) ** 2)) / 3)
            coefficients = coefficients + move
            fit = replace(fit, coefficients=coefficients)
            if not is_binary:
                squares = weight @ (y - basis @ coefficients) ** 2
                noise = max(fit.learned_noise(float(squares), count), 1e-8)
            if shrink and width > 1:
                # The fewer the rows for each coefficient, the more they share one prior variance.
                own, shared = fit.learned_variances()[1:], fit.shared_variance(slice(1, None))
                pooling = min(1, 2 * width / count)
                priors = np.r_[_VAGUE, np.minimum(own ** (1 - pooling) * shared**pooling, _VAGUE)]
        return cls(coefficients, fit.covariance)

    @property
    def errors(self) -> Array:
        return np.asarray(np.sqrt(self.covariance.diagonal()))

    @property
    def significance(self) -> Array:
        """Each coefficient but the intercept, in standard errors."""
        return np.asarray(np.abs(self.coefficients) / self.errors)[1:]


def with_intercept(*blocks: Array) -> Array:
    return np.column_stack([np.ones(len(blocks[0])), *blocks])


def expected(scores: Array, is_binary: bool) -> Array:
    return np.asarray(expit(scores)) if is_binary else scores


def slope(scores: Array, is_binary: bool) -> Array:
    """The derivative of `expected`."""
    return np.asarray(expit(scores) * expit(-scores)) if is_binary else np.ones(len(scores))


def deviance(scores: Array, y: Array, is_binary: bool) -> Array:
    """Each row's loss."""
    return np.asarray(np.logaddexp(0, scores) - y * scores if is_binary else (y - scores) ** 2)


def standardised(values: Array) -> Array:
    return np.asarray((values - values.mean(0)) / spread(values))


def spread(values: Array) -> Array:
    """Standard deviations, with 1 for a column that varies only by rounding."""
    deviation = values.std(0)
    return np.where(deviation > 1e-12 * np.abs(values.mean(0)), deviation, 1)
