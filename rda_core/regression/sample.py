"""The rows that one model is fitted on, and how far each one counts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from rda_core.protocols import Array

_DEGREES = np.array([1.5, 2.5, 4.0, 8.0, 100.0])


@dataclass(frozen=True)
class Sample:
    """`owners` has, for each feature, the number of the column that it comes from."""

    features: Array
    arm: Array
    outcome: Array
    weight: Array
    cluster: Array | None
    owners: Array
    arms: int
    is_binary: bool
    is_median: bool

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, rows: Array) -> "Sample":
        return replace(
            self,
            features=self.features[rows],
            arm=self.arm[rows],
            outcome=self.outcome[rows],
            weight=self.weight[rows],
            cluster=None if self.cluster is None else self.cluster[rows],
        )

    @cached_property
    def has_spike(self) -> bool:
        """Whether many outcomes are one value, so that the rest are signal, not outliers."""
        return bool(np.unique(self.outcome, return_counts=True)[1].max() > 0.2 * len(self))

    def residuals(self, predictions: Array) -> Array:
        return np.asarray(self.outcome - predictions[np.arange(len(self)), self.arm])

    def weights_for(self, residuals: Array) -> Array:
        """The sample weights, lowered for outliers where the noise is heavy-tailed."""
        if self.is_binary or (self.has_spike and not self.is_median):
            return self.weight
        if self.is_median:
            inverse = 1 / np.maximum(np.abs(residuals), 0.5 * robust_scale(residuals) + 1e-6)
            return np.asarray(self.weight * inverse / inverse.mean())
        return np.asarray(self.weight * robust_weights(residuals, self.arm))


def robust_weights(residuals: Array, arm: Array) -> Array:
    """Weights that tame heavy tails. What they take from each arm's mean is given back later.

    Two heavy tails get a Student t. One heavy tail, as with costs, carries part of the mean, so
    only its furthest rows are capped: a share that vanishes as rows accumulate.
    """
    if has_two_heavy_tails(residuals, arm):
        return _student_weights(residuals)
    sizes = np.abs(residuals)
    cap = max(np.quantile(sizes, 1 - len(sizes) ** -0.5), 4 * robust_scale(residuals), 1e-9)
    return np.asarray(cap / np.maximum(sizes, cap))


def has_two_heavy_tails(residuals: Array, arm: Array) -> bool:
    """Whether outliers fall evenly on both sides, overall and within each arm."""
    centred, scale = residuals - np.median(residuals), robust_scale(residuals)
    for distance in (3, 8):
        above, below = (np.bincount(arm, side * centred > distance * scale) for side in (1, -1))
        above, below = np.r_[above, above.sum()], np.r_[below, below.sum()]
        is_few = distance == 3 and min(above[-1], below[-1]) < 3
        chance = np.maximum(3 * np.sqrt(above + below), 0.15 * (above + below))
        if not scale or is_few or (np.abs(above - below) > chance).any():
            return False
    return True


def robust_scale(residuals: Array) -> float:
    """The standard deviation of the bulk."""
    return float(1.48 * np.median(np.abs(residuals - np.median(residuals))))


def _student_weights(residuals: Array) -> Array:
    degrees, squares = _DEGREES[:, None], residuals**2
    variance = np.full_like(degrees, robust_scale(residuals) ** 2)
    for _ in range(6):
        weights = (degrees + 1) / (degrees + squares / variance)
        variance = (weights * squares).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    height = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(degrees * variance) / 2
    fit = (height - (degrees + 1) / 2 * np.log1p(squares / (degrees * variance))).sum(1)
    best = weights[fit.argmax()]
    return np.asarray(best / best.mean())
