"""A weighted sum of Matérn kernels, and its mean over the gaps of its inputs.

A kernel is k(D) = (1 + r + D/3)·exp(-r) of the squared distance D = r². Gaps give D a mean and a
variance, and then E k(D) ≈ k(E D) + Var D · k''(E D) / 2, where k'' = exp(-r) / 12.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.scores import NormalScores
from rda_core.regression.uncertain import Uncertain

# Distances that stay in the processor's cache.
_PIECE_SIZE = 100_000
# Along an input with a smaller scale, the surface is so straight that a gap's mean will do.
_STRAIGHT = 0.45


@dataclass(frozen=True)
class KernelSum:
    """`weights` (points, outputs) of kernels around the `points`, plus a `constant`."""

    scores: NormalScores
    scales: Array
    points: Array
    weights: Array
    constant: Array

    def mean(self, inputs: Uncertain, with_slopes: bool = False) -> tuple[Array, Array | None]:
        """The outputs (rows, outputs), and if asked for, how far the gaps move them.

        That is their slope along each feature times its deviation: (outputs, features, rows).
        """
        centre = inputs.mean(partial(_scaled, self.scores, self.scales), self.scores.columns)
        # In single precision, the large weights' rounding errors would depend on the batch.
        near = np.ones((len(centre) + 2, centre.shape[1]))
        near[:-2] = centre
        near[-2] = np.einsum("fr,fr->r", near[:-2], near[:-2])
        with_slopes &= bool(inputs.open)
        bent, scores = self._bent if not with_slopes else (slice(None), self.scores)
        if inputs.open:
            read = partial(_scaled, scores, self.scales[bent])
            powers = inputs.powers(read, scores.columns, 4)
            variances = np.maximum(powers[1] - powers[0] ** 2, 0)
            near[-2] += variances.sum(0)
            unsure, points = _distance_variance(*powers), self._centres[:, bent]
            to_corrections = np.c_[np.ones(len(points)), points, points**2].astype(np.float32) / 24
        outputs, pulls = np.empty((self.weights.shape[1], len(near.T))), []
        size = _PIECE_SIZE // len(self.points)
        for piece in (slice(start, start + size) for start in range(0, len(near.T), size)):
            thirds = (self._to_thirds @ near[:, piece]).astype(np.float32)
            radii = np.sqrt(np.abs(thirds, out=thirds))
            radii *= np.float32(-(3**0.5))
            decay, lead = np.exp(radii), np.subtract(1, radii, out=radii)
            thirds += lead
            if inputs.open:
                thirds += to_corrections @ unsure[:, piece]
            outputs[:, piece] = self.weights.T @ np.multiply(thirds, decay, out=thirds)
            if with_slopes:
                pulls.append(self._with_points @ np.multiply(lead, decay, out=lead))
        if not with_slopes:
            return outputs.T + self.constant, None
        pull = np.hstack(pulls).reshape(len(outputs), len(centre) + 1, -1)
        slopes = np.zeros((len(outputs), *inputs.values.shape), dtype=np.float32)
        towards = pull[:, :-1] - pull[:, -1:] * centre
        slopes[:, self.scores.columns] = towards * np.sqrt(variances) / 3
        return outputs.T + self.constant, slopes

    @cached_property
    def _bent(self) -> tuple[Array, NormalScores]:
        """The inputs along which the surface bends, and their scores."""
        bent = np.flatnonzero(self.scales > _STRAIGHT)
        return bent, self.scores.only(bent)

    @cached_property
    def _centres(self) -> Array:
        return np.asarray(self.points.astype(float) * self.scales)

    @cached_property
    def _to_thirds(self) -> Array:
        """From an input, its squared length and 1, to a third of each squared distance."""
        centres = self._centres
        return np.asarray(np.c_[-2 * centres, np.ones(len(centres)), (centres**2).sum(1)] / 3)

    @cached_property
    def _with_points(self) -> Array:
        """Each output's weights times each coordinate of the points, and times 1."""
        coordinates = np.vstack([self._centres.T, np.ones(len(self.points))])
        return np.vstack([each * coordinates for each in self.weights.T])


def _scaled(scores: NormalScores, scales: Array, values: Array) -> Array:
    return np.asarray(scores(values.T).T * scales[:, None].astype(np.float32))


def _distance_variance(first: Array, second: Array, third: Array, fourth: Array) -> Array:
    """Var D as a polynomial in a point's coordinates: its constant, linear and square terms.

    For one input z and coordinate p, that is Var z² - 4 p Cov(z², z) + 4 p² Var z.
    """
    constant = (fourth - second * second).sum(0)
    return np.vstack([constant, -4 * (third - second * first), 4 * (second - first * first)])
