"""A single-index model: each arm's outcome is a smooth curve over one shared risk score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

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
        mean, square = inputs.powers(lambda v: index_inputs(v.T, self.used).T, self.used, 2)
        variances = np.maximum(square - mean**2, 0) if inputs.open else None
        return index_outcomes(
            self.parameters, mean.T - self.center, self.reach, self.arms, variances
        )

    def variance(self, features: Array, treated: int, control: int) -> Array:
        inputs = index_inputs(features, self.used) - self.center
        shared, own = parameter_places(len(self.used), self.arms)
        errors = np.zeros((len(inputs), len(self.parameters)))
        for sign, arm in ((1, treated), (-1, control)):
            slopes = index_slopes(
                self.parameters, inputs, np.full(len(inputs), arm), self.reach, self.arms
            )
            errors += sign * slopes @ self.deviations.T[np.r_[shared, own[arm]]]
        return np.asarray((errors**2).sum(1))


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
    return np.asarray(score * (exprel(np.minimum(rate * score, 30)) - 1) / rate)


def _shapes(score: Array, rate: float) -> Array:
    bumps = np.exp(-0.5 * (score[:, None] - CENTERS) ** 2)
    return np.column_stack([np.ones(len(score)), score, _bend(score, rate), bumps])


def index_outcomes(
    parameters: Array, inputs: Array, reach: Array, arms: int, variances: Array | None = None
) -> Array:
    """With `variances` (inputs, rows), the mean over independent errors in the inputs."""
    direction, rate, curves, lines = _split(parameters, inputs.shape[1], arms)
    bent = gaussian_mean(
        lambda score: _shapes(np.clip(score, *reach), rate) @ curves.T,
        inputs @ direction,
        None if variances is None else direction**2 @ variances,
    )
    return np.asarray(bent + inputs @ (lines[0] + lines[1:]).T)


def index_slopes(parameters: Array, inputs: Array, arm: Array, reach: Array, arms: int) -> Array:
    """How each row's outcome moves with the shared parameters, and then with its own arm's."""
    direction, rate, curves, _ = _split(parameters, inputs.shape[1], arms)
    score, own, nudge = np.clip(inputs @ direction, *reach), curves[arm], 1e-3
    shapes = _shapes(score, rate)
    slope = ((_shapes(score + nudge, rate) - shapes) * own).sum(1) / nudge
    turn = (_bend(score, rate + nudge) - shapes[:, 2]) * own[:, 2] / nudge
    return np.column_stack([inputs * slope[:, None], turn, inputs, shapes, inputs])
