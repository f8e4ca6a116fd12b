"""Ridge regression whose penalties are set by the evidence (MacKay 1992).

Each coefficient has a Gaussian prior. Its variance is estimated from how large the coefficient
came out, given how far the rows determine it, so what the rows do not need shrinks to zero.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rda_core.protocols import Array

_TINY = 1e-10


@dataclass(frozen=True)
class Ridge:
    """The posterior of the coefficients, under these prior `variances`."""

    coefficients: Array
    covariance: Array
    variances: Array

    @classmethod
    def solve(cls, gram: Array, cross: Array, variances: Array, noise: float = 1.0) -> Self:
        """From XᵀX, Xᵀy and the variance of the noise."""
        covariance = np.linalg.inv(gram / noise + np.diag(1 / variances))
        return cls(covariance @ cross / noise, covariance, variances)

    @cached_property
    def determined(self) -> Array:
        """For each coefficient, from 0 if the prior sets it to 1 if the rows do."""
        return np.asarray((1 - self.covariance.diagonal() / self.variances).clip(_TINY, 1))

    def learned_variances(
        self, groups: Array | None = None, guess: Array | float = 0.0, trust: Array | float = 0.0
    ) -> Array:
        """The next prior variances: each coefficient's own, or one for each of `groups`.

        They lean towards `guess`, which counts as `trust` well-determined coefficients.
        """
        groups = np.arange(len(self.variances)) if groups is None else groups
        squares, counts = (np.bincount(groups, v) for v in (self.coefficients**2, self.determined))
        return np.asarray((squares[groups] + trust * guess) / (counts[groups] + trust) + _TINY)

    def shared_variance(self, among: slice = slice(None)) -> float:
        """The next prior variance, if these coefficients had one between them."""
        coefficients = self.coefficients[among]
        return float(coefficients @ coefficients / self.determined[among].sum() + _TINY)

    def learned_noise(self, squared_error: float, count: float) -> float:
        """The noise variance, from the summed squared residuals of `count` rows."""
        return float(squared_error / max(count - self.determined.sum(), 1))


def evidence_ridge(
    gram: Array,
    cross: Array,
    squares: float,
    count: float,
    least_noise: float = 1e-8,
    rounds: int = 6,
) -> tuple[Ridge, float]:
    """Regress y on standardised columns X, given XᵀX, Xᵀy, yᵀy and the number of rows.

    Returns the posterior and the noise variance. Near-exact relations stay sharp, while chance
    correlations vanish.
    """
    noise = max(squares / count, least_noise)
    variances = np.full(len(cross), noise / (1 + len(cross)))
    for _ in range(rounds):
        fit = Ridge.solve(gram, cross, variances, noise)
        error = squares - fit.coefficients @ (2 * cross - gram @ fit.coefficients)
        noise = max(fit.learned_noise(error, count), least_noise)
        # A slight lean lets a coefficient that has shrunk to zero come back.
        variances = fit.learned_variances(guess=min(fit.shared_variance(), 1 / count), trust=0.05)
    return fit, noise
