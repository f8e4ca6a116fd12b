"""A weighted sum of Matérn kernels, and its mean over the open cells of its inputs.

A kernel is k(D) = (1 + r + D/3)·exp(-r) of the squared distance D = r². Open cells give D a mean
and a variance, and then E k(D) ≈ k(E D) + Var D · k''(E D) / 2. The derivatives are
k' = -(1 + r)·exp(-r) / 6 and k'' = exp(-r) / 12.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.scores import NormalScores
from rda_core.regression.uncertain import Uncertain

# Distances that stay in the processor's cache.
_PIECE_SIZE = 400_000
# Along an input with a smaller scale, the surface is so straight that a cell's mean will do.
_STRAIGHT = 0.45


@dataclass(frozen=True)
class KernelSum:
    """`weights` (points, outputs) of kernels around the `points`, plus a `constant`."""

    scores: NormalScores
    scales: Array
    points: Array
    weights: Array
    constant: Array

    def mean(self, inputs: Uncertain) -> Array:
        """The outputs (rows, outputs)."""
        means = inputs.mean(partial(_scaled, self.scores, self.scales), self.scores.columns)
        variance: Array | float = 0
        if inputs.open:
            bent, scores = self._bent
            powers = inputs.powers(partial(_scaled, scores, self.scales[bent]), scores.columns, 4)
            variance, points = (powers[1] - powers[0] ** 2).sum(0), self._centres[:, bent]
            by_point = np.c_[np.ones(len(points)), points, points**2].astype(np.float32) / 24
            by_row = _distance_variance(*powers)
        outputs = np.empty((self.weights.shape[1], means.shape[1]))
        for piece, kernels, one_and_r, decay in self._distances(means, variance):
            kernels += one_and_r
            if inputs.open:
                kernels += by_point @ by_row[:, piece]
            outputs[:, piece] = self.weights.T @ np.multiply(kernels, decay, out=kernels)
        return np.asarray(outputs.T + self.constant)

    def spreads(self, inputs: Uncertain) -> Array:
        """The slope along each feature times its deviation: (outputs, features, rows)."""
        read = partial(_scaled, self.scores, self.scales)
        means, squares = inputs.powers(read, self.scores.columns, 2)
        variances = np.maximum(squares - means**2, 0)
        at = np.flatnonzero(variances.max(0, initial=0) > 0)
        means, variances = means.take(at, axis=1), variances.take(at, axis=1)
        # The slope is the sum over the points of weight times -2 k' times (point - input).
        coordinates = np.vstack([self._centres.T, np.ones(len(self.points))])
        by_point = np.vstack([each * coordinates / 3 for each in self.weights.T])
        sums: Array = np.empty((len(by_point), len(at)))
        for piece, _, one_and_r, decay in self._distances(means, variances.sum(0)):
            sums[:, piece] = by_point @ (one_and_r * decay)
        sums = sums.reshape(self.weights.shape[1], len(coordinates), len(at))
        spreads = np.zeros((len(sums), *inputs.values.shape), dtype=np.float32)
        slopes = sums[:, :-1] - sums[:, -1:] * means
        spreads[:, self.scores.columns[:, None], at] = slopes * np.sqrt(variances)
        return spreads

    def _distances(
        self, means: Array, variance: Array | float
    ) -> Iterator[tuple[slice, Array, Array, Array]]:
        """By piece of rows, at the expected D: D/3, 1 + r and exp(-r), each (points, rows)."""
        # In single precision, this product's rounding errors would depend on the batch.
        by_row = np.ones((len(means) + 2, means.shape[1]))
        by_row[:-2] = means
        by_row[-2] = np.einsum("fr,fr->r", by_row[:-2], by_row[:-2]) + variance
        centres, size = self._centres, _PIECE_SIZE // len(self.points)
        by_point = np.c_[-2 * centres, np.ones(len(centres)), (centres**2).sum(1)] / 3
        for piece in (slice(start, start + size) for start in range(0, means.shape[1], size)):
            third = (by_point @ by_row[:, piece]).astype(np.float32)
            minus_r = np.sqrt(np.abs(third, out=third))
            minus_r *= np.float32(-(3**0.5))
            decay = np.exp(minus_r)
            yield piece, third, np.subtract(1, minus_r, out=minus_r), decay

    @cached_property
    def _bent(self) -> tuple[Array, NormalScores]:
        """The inputs along which the surface bends, and their scores."""
        bent = np.flatnonzero(self.scales > _STRAIGHT)
        return bent, self.scores.only(bent)

    @cached_property
    def _centres(self) -> Array:
        return np.asarray(self.points.astype(float) * self.scales)


def _scaled(scores: NormalScores, scales: Array, values: Array) -> Array:
    return np.asarray(scores(values.T).T * scales[:, None].astype(np.float32))


def _distance_variance(first: Array, second: Array, third: Array, fourth: Array) -> Array:
    """Var D as a polynomial in a point's coordinates: its constant, linear and square terms.

    For one input z and coordinate p, that is Var z² - 4 p Cov(z², z) + 4 p² Var z.
    """
    constant = (fourth - second * second).sum(0)
    return np.vstack([constant, -4 * (third - second * first), 4 * (second - first * first)])
