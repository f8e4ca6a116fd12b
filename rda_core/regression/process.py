"""A fitted Gaussian process: baseline(x) + contrasts(arm) · effect(x), through a link if yes/no.

Each of the two surfaces is a sum of kernels around a few inducing points, so it holds no row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from rda_core.protocols import Array
from rda_core.regression.kernel import Kernel
from rda_core.regression.linear import expected, slope
from rda_core.regression.sample import Sample
from rda_core.regression.scores import NormalScores
from rda_core.table.limits import MIN_GROUP

_JITTER = 1e-3
# In standard deviations: inducing points are rounded to this.
_GRID = 1 / 8


@dataclass(frozen=True)
class Basis:
    """A constant, and Nyström features whose inner products approximate the `kernel`."""

    scores: NormalScores
    kernel: Kernel
    points: Array

    @classmethod
    def around(cls, scores: NormalScores, kernel: Kernel, sample: Sample, most: int) -> Self:
        """Each inducing point is the mean of a group of like rows, from several clusters."""
        inputs = scores(sample.features)
        person = np.arange(len(sample)) if sample.cluster is None else sample.cluster
        count = int(np.clip(len(inputs) // MIN_GROUP, 1, most))
        groups: list[list[int]] = [[]]
        for rows in neighbourhoods(inputs * kernel.scales, count):
            groups[-1] += rows.tolist()
            if len(set(person[groups[-1]])) >= MIN_GROUP:
                groups.append([])
        means = np.array([inputs[group].mean(0) for group in groups[:-1] or groups])
        return cls(scores, kernel, np.unique(np.round(means / _GRID) * _GRID, axis=0))

    def __call__(self, features: Array) -> Array:
        return np.insert(self._covariances(features) @ self._whitening, 0, 1, axis=1)

    def combined(self, features: Array, weights: Array) -> Array:
        """`self(features) @ weights`, at a cost that is linear in the inducing points."""
        return np.asarray(
            self._covariances(features) @ (self._whitening @ weights[1:]) + weights[0]
        )

    def _covariances(self, features: Array) -> Array:
        # In single precision, the large weights' rounding errors would depend on the batch.
        return self.kernel(self.scores(features).astype(float), self.points.astype(float))

    @cached_property
    def _whitening(self) -> Array:
        points, identity = self.points.astype(float), np.eye(len(self.points))
        own = self.kernel(points, points) + _JITTER * self.kernel.variance * identity
        return np.asarray(solve_triangular(np.linalg.cholesky(own), identity, lower=True).T)


@dataclass(frozen=True)
class ProcessModel:
    """`contrasts` is (arms, arms - 1), and `effect_weights` is (basis, arms - 1).

    `effect_covariance` is their posterior's: (basis, arms - 1, basis, arms - 1).
    `baseline_variance` is the baseline's, on average over the training rows.
    """

    baseline: Basis
    effect: Basis
    contrasts: Array
    baseline_weights: Array
    effect_weights: Array
    effect_covariance: Array
    baseline_variance: float
    is_binary: bool

    def predict(self, features: Array) -> Array:
        return expected(self._linear_predictor(features), self.is_binary)

    def variance(self, features: Array, treated: int, control: int) -> Array:
        contrast, basis = self.contrasts[treated] - self.contrasts[control], self.effect(features)
        covariance = contrast @ (self.effect_covariance @ contrast)
        # Far from every inducing point, the prior's variance is left.
        beyond = np.maximum(self.effect.kernel.variance - (basis[:, 1:] ** 2).sum(1), 0)
        variance = ((basis @ covariance) * basis).sum(1) + contrast @ contrast * beyond
        if self.is_binary:
            one, other = slope(self._linear_predictor(features)[:, [treated, control]], True).T
            # Through the link, an error in the baseline is an error in the effect too.
            variance = (
                variance * (one + other) ** 2 / 4 + self.baseline_variance * (one - other) ** 2
            )
        return np.asarray(variance)

    def _linear_predictor(self, features: Array) -> Array:
        effects = self.effect.combined(features, self.effect_weights) @ self.contrasts.T
        return np.asarray(
            self.baseline.combined(features, self.baseline_weights)[:, None] + effects
        )


def pieces(features: Array) -> list[Array]:
    """Parts small enough to stay in the processor's cache."""
    return np.array_split(features, 1 + len(features) // 1024)


def neighbourhoods(inputs: Array, count: int) -> list[Array]:
    """The rows in `count` groups of equal size, by repeated cuts across the widest direction."""
    groups, pending = [], [(np.arange(len(inputs)), count)]
    while pending:
        rows, parts = pending.pop()
        if parts == 1:
            groups.append(rows)
            continue
        centred = inputs[rows] - inputs[rows].mean(0)
        furthest = centred[(centred**2).sum(1).argmax()]
        rows = rows[np.argsort(centred @ (centred @ furthest @ centred), kind="stable")]
        cut = len(rows) * (parts // 2) // parts
        pending += [(rows[:cut], parts // 2), (rows[cut:], parts - parts // 2)]
    return groups
