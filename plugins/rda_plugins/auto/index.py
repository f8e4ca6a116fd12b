"""A single-index model: each arm's outcome is a smooth curve over one shared risk score."""

from dataclasses import dataclass

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.uncertain import Uncertain, gaussian_mean

_FURTHEST = 4.5
CENTERS = np.linspace(-2.5, 2.5, 7)
# Each curve is a constant, a line, a bend and the bumps.
_PLAIN = 3
CURVE = _PLAIN + len(CENTERS)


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
        return self.expected(Uncertain(features.T))

    def expected(self, inputs: Uncertain, is_relative: bool = False) -> Array:
        """`predict`, on average over the open cells, which leave the score about Gaussian."""
        # The folds' models mostly read the same features.
        if (key := (IndexModel, self.used.tobytes())) not in inputs.shared:
            mean, square = inputs.powers(lambda v: index_inputs(v.T, self.used).T, self.used, 2)
            variances = np.maximum(square - mean**2, 0) if inputs.open else None
            inputs.shared[key] = mean.T.astype(float), variances
        means, variances = inputs.shared[key]
        return index_outcomes(self.parameters, means, self.reach, self.arms, self.center, variances)

    def variance(self, features: Array, treated: int, control: int) -> Array:
        inputs = index_inputs(features, self.used) - self.center
        width, (shared, own) = len(self.used), parameter_places(len(self.used), self.arms)
        direction, rate, curves, _ = _split(self.parameters, width, self.arms)
        score = np.clip(inputs @ direction, *self.reach)
        shapes, slope, turn = _curve_slopes(score, rate, curves[treated] - curves[control])
        # The lines that all arms share cancel.
        slopes = np.vstack([inputs.T * slope, turn, shapes.T, inputs.T])
        roots = self.deviations.T
        root = np.vstack([roots[shared[: width + 1]], roots[own[treated]] - roots[own[control]]])
        return np.asarray(np.einsum("pr,pr->r", root @ root.T @ slopes, slopes))


def index_inputs(features: Array, used: Array) -> Array:
    # One far-out value must not set the whole curve's bend.
    return np.asarray(np.clip(features[:, used], -_FURTHEST, _FURTHEST))


def parameter_places(width: int, arms: int) -> tuple[Array, Array]:
    """The positions of the parameters that all arms share, and of each arm's own: (arms, count)."""
    _, _, curves, lines = _split(
        np.arange(width + 1 + arms * CURVE + (arms + 1) * width), width, arms
    )
    return np.r_[np.arange(width + 1), lines[0]], np.hstack([curves, lines[1:]])


def _split(parameters: Array, width: int, arms: int) -> tuple[Array, float, Array, Array]:
    end = width + 1 + arms * CURVE
    curves, lines = parameters[width + 1 : end], parameters[end:]
    return parameters[:width], parameters[width], curves.reshape(arms, -1), lines.reshape(-1, width)


def _bend(score: Array, rate: float) -> Array:
    """(exp(rate·score) - 1 - rate·score) / rate²: a parabola at rate 0, else growth or decay."""
    rate = rate if abs(rate) > 1e-4 else 1e-4
    return np.asarray((np.expm1(np.minimum(rate * score, 30)) - rate * score) / rate**2)


def _shapes(score: Array, rate: float) -> Array:
    """(rows, shapes)."""
    shapes = np.ones((CURVE, len(score)))
    shapes[1], shapes[2] = score, _bend(score, rate)
    bumps = np.square(
        np.subtract(score, CENTERS[:, None], out=shapes[_PLAIN:]), out=shapes[_PLAIN:]
    )
    np.exp(np.multiply(bumps, -0.5, out=bumps), out=bumps)
    return shapes.T


def index_outcomes(
    parameters: Array,
    inputs: Array,
    reach: Array,
    arms: int,
    center: Array | None = None,
    variances: Array | None = None,
) -> Array:
    """With `variances` (inputs, rows), the mean over independent errors in the inputs."""
    direction, rate, curves, lines = _split(parameters, inputs.shape[1], arms)
    weights = np.vstack([direction, lines[0] + lines[1:]])
    score, *straight = weights @ inputs.T - (0 if center is None else (weights @ center)[:, None])
    bent = gaussian_mean(
        lambda each: _shapes(np.clip(each, *reach), rate) @ curves.T,
        score,
        None if variances is None else (direction**2).astype(np.float32) @ variances,
    )
    return np.asarray(bent + np.transpose(straight))


def index_slopes(parameters: Array, inputs: Array, arm: Array, reach: Array, arms: int) -> Array:
    """How each row's outcome moves with the shared parameters, and then with its own arm's."""
    direction, rate, curves, _ = _split(parameters, inputs.shape[1], arms)
    shapes, slope, turn = _curve_slopes(np.clip(inputs @ direction, *reach), rate, curves[arm])
    return np.column_stack([inputs * slope[:, None], turn, inputs, shapes, inputs])


def _curve_slopes(score: Array, rate: float, curve: Array) -> tuple[Array, Array, Array]:
    """Of one curve, or one for each row: how it moves with its weights, the score and the rate."""
    shapes, nudge = _shapes(score, rate), 1e-3
    slope = np.einsum("...s,...s->...", _shapes(score + nudge, rate) - shapes, curve) / nudge
    return shapes, slope, (_bend(score, rate + nudge) - shapes[:, 2]) * curve[..., 2] / nudge
