"""A fitted Gaussian process: baseline(x) + contrasts(arm) · effect(x), through a link if yes/no.

Each of the two surfaces is a sum of kernels around a few inducing points, so it holds no row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from rda_core.protocols import Array
from rda_core.regression.kernel import Kernel
from rda_core.regression.kernel_sum import KernelSum
from rda_core.regression.sample import Sample
from rda_core.regression.scores import NormalScores
from rda_core.regression.uncertain import Uncertain, gaussian_mean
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
        covariances = self.kernel(self.scores(features).astype(float), self.points.astype(float))
        return np.insert(covariances @ self._whitening, 0, 1, axis=1)

    def surface(self, weights: Array) -> KernelSum:
        """`self(features) @ weights`, at a cost that is linear in the inducing points."""
        own = self.kernel.variance * self._whitening @ weights[1:]
        return KernelSum(self.scores, self.kernel.scales, self.points, own, weights[0])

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
        return self.expected(Uncertain(features.T))

    def expected(self, inputs: Uncertain, is_relative: bool = False) -> Array:
        """The mean outcomes (rows, arms). If it `is_relative`, only their differences count."""
        baseline, effect = self._surfaces
        if not self.is_binary:
            effects = effect.mean(inputs) @ self.contrasts.T
            return np.asarray(effects if is_relative else effects + baseline.mean(inputs))
        linear, variance = baseline.mean(inputs) + effect.mean(inputs) @ self.contrasts.T, None
        if inputs.open:
            # The link is curved, so what the gaps leave in doubt moves its mean.
            spreads = np.tensordot(self.contrasts, effect.spreads(inputs), 1)
            spreads += baseline.spreads(inputs)
            variance = np.einsum("afr,afr->ra", spreads, spreads)
        return gaussian_mean(expit, linear, variance)

    def variance(self, features: Array, treated: int, control: int) -> Array:
        contrast, basis = self.contrasts[treated] - self.contrasts[control], self.effect(features)
        covariance = contrast @ (self.effect_covariance @ contrast)
        # Far from every inducing point, the prior's variance is left.
        beyond = np.maximum(self.effect.kernel.variance - (basis[:, 1:] ** 2).sum(1), 0)
        variance = ((basis @ covariance) * basis).sum(1) + contrast @ contrast * beyond
        if self.is_binary:
            chances = self.predict(features)[:, [treated, control]]
            one, other = (chances * (1 - chances)).T
            # Through the link, an error in the baseline is an error in the effect too.
            variance = (
                variance * (one + other) ** 2 / 4 + self.baseline_variance * (one - other) ** 2
            )
        return np.asarray(variance)

    @cached_property
    def _surfaces(self) -> tuple[KernelSum, KernelSum]:
        level = self.baseline.surface(self.baseline_weights[:, None])
        return level, self.effect.surface(self.effect_weights)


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
