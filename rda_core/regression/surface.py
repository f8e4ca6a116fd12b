"""A regression on the columns, and on the few products and bends that the data ask for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.hinges import RISE, knots_near, score_test, shaped
from rda_core.regression.linear import (
    Linear,
    expected,
    slope,
    spread,
    standardised,
    with_intercept,
)

_MOST_COLUMNS = 300
_SHORTLIST = 40
_ROUNDS = 3
_TERMS_PER_ROUND = 12
_ROWS_PER_TERM = 12
_SEARCH_ROWS = 10_000
_KNOTS = np.array([0.15, 0.5, 0.85])
# In ranges of an input.
_MARGIN = 0.25
# In log-odds.
_SURE = 15.0


@dataclass(frozen=True)
class _Terms:
    """Products of two inputs, or hinges of one where `knots` is not NaN.

    The inputs are the columns and the linear fit itself, whose bends act as a link function.
    """

    first: Array
    second: Array
    knots: Array

    def __call__(self, inputs: Array) -> Array:
        first = inputs[:, self.first]
        is_hinge = ~np.isnan(self.knots)
        return np.where(is_hinge, shaped(first, RISE, self.knots), first * inputs[:, self.second])

    def __getitem__(self, at: Array) -> "_Terms":
        return _Terms(self.first[at], self.second[at], self.knots[at])

    def __add__(self, other: "_Terms") -> "_Terms":
        return _Terms(
            np.r_[self.first, other.first],
            np.r_[self.second, other.second],
            np.r_[self.knots, other.knots],
        )


@dataclass(frozen=True)
class Surface:
    """Well past the range that it has seen, only its linear part goes on rising, up to `limits`."""

    columns: Array
    direction: Array
    bounds: Array
    limits: tuple[float, float]
    terms: _Terms
    linear: Linear

    @classmethod
    def learn(cls, features: Array, y: Array, is_binary: bool, weight: Array | None = None) -> Self:
        columns = most_related(features, y, _MOST_COLUMNS)
        plain = with_intercept(features[:, columns])
        linear = Linear.learn(plain, y, is_binary, weight)
        index = plain @ linear.coefficients
        direction = np.r_[linear.coefficients[0] - index.mean(), linear.coefficients[1:]]
        direction /= max(float(spread(index)), 1e-6)
        inputs = np.column_stack([plain[:, 1:], plain @ direction])
        none = _Terms(np.empty(0, int), np.empty(0, int), np.empty(0))
        limits = (-_SURE, _SURE) if is_binary else (y.min() - np.ptp(y), y.max() + np.ptp(y))
        margin = _MARGIN * np.ptp(inputs, axis=0)
        bounds = np.array([inputs.min(0) - margin, inputs.max(0) + margin])
        surface = cls(columns, direction, bounds, limits, none, linear)
        basis, at = plain, slice(None, None, -(-len(y) // _SEARCH_ROWS))
        for _ in range(_ROUNDS):
            room = min(len(y) // _ROWS_PER_TERM - len(surface.terms.knots), _TERMS_PER_ROUND)
            scores = basis[at] @ surface.linear.coefficients
            residual = y[at] - expected(scores, is_binary)
            if room < 1 or residual.std() < 1e-4:
                break
            offered = _candidates(inputs[at], residual)
            chosen = _choose(
                offered(inputs[at]), basis[at], residual, slope(scores, is_binary), room
            )
            if not chosen:
                break
            terms = surface.terms + offered[np.array(chosen)]
            basis = np.hstack([plain, terms(inputs)])
            surface = replace(
                surface, terms=terms, linear=Linear.learn(basis, y, is_binary, weight)
            )
        return surface

    def basis(self, features: Array) -> Array:
        plain = with_intercept(features[:, self.columns])
        if not len(self.terms.knots):
            return plain
        inputs = np.column_stack([plain[:, 1:], plain @ self.direction])
        return np.hstack([plain, self.terms(inputs.clip(*self.bounds))])

    def scores(self, features: Array) -> Array:
        """The expected outcome, or its log-odds where it is yes/no."""
        return np.asarray(self.basis(features) @ self.linear.coefficients).clip(*self.limits)

    def gradient(self, features: Array, weights: Array, is_binary: bool) -> Array:
        """How the weighted mean of the expected outcomes moves with the coefficients."""
        basis = self.basis(features)
        scores = basis @ self.linear.coefficients
        is_free = scores == scores.clip(*self.limits)
        return np.asarray((weights * is_free * slope(scores, is_binary)) @ basis)


def most_related(features: Array, y: Array, most: int) -> Array:
    """The positions of the columns that correlate most with `y`, in their own order."""
    if features.shape[1] <= most:
        return np.arange(features.shape[1])
    return np.sort(np.argsort(-np.abs((y - y.mean()) @ standardised(features)))[:most])


def _candidates(inputs: Array, residual: Array) -> _Terms:
    """The products most in line with the residual, and hinges of the most curved inputs."""
    centred = inputs - inputs.mean(0)
    squares = centred**2
    strength = np.abs((centred.T * residual) @ centred) / np.sqrt(squares.T @ squares + 1e-9)
    first, second = np.triu_indices(len(strength))
    best = np.argsort(-strength[first, second], kind="stable")[:_SHORTLIST]
    wave = np.abs(residual @ np.sin(2 * centred)) / np.sqrt(len(inputs))
    curved = np.argsort(-np.maximum(np.diag(strength), wave), kind="stable")[: _SHORTLIST // 3]
    bent = np.union1d(curved, [len(strength) - 1])
    each = [knots_near(inputs[:, at], _KNOTS) for at in bent]
    bent, knots = np.repeat(bent, [len(own) for own in each]), np.concatenate(each)
    return _Terms(first[best], second[best], np.full(len(best), np.nan)) + _Terms(bent, bent, knots)


def _choose(offered: Array, basis: Array, residual: Array, weight: Array, room: int) -> list[int]:
    """Forward selection, for as long as the best term beats what the best of noise would reach."""
    root = np.sqrt(np.maximum(weight, 1e-3))
    basis, left = basis * root[:, None], np.column_stack([offered * root[:, None], residual / root])
    size = (left[:, :-1] ** 2).sum(0)
    gram = basis.T @ basis + 1e-6 * np.eye(basis.shape[1])
    left -= basis @ np.linalg.solve(gram, basis.T @ left)
    threshold = 2 * np.log(basis.shape[1] ** 2 + 100)
    chosen: list[int] = []
    while len(chosen) < room:
        squares = left**2
        lengths = squares[:, :-1].sum(0)
        usual = squares[:, -1].sum() / max(len(left) - basis.shape[1], 1)
        # Halfway to the sandwich variance, so that a few wild rows cannot buy a term.
        noise = np.sqrt(usual * (squares[:, -1] @ squares[:, :-1]) / (lengths + 1e-300)) + 1e-12
        gains = np.nan_to_num(score_test(size, size - lengths, left[:, -1] @ left[:, :-1]) / noise)
        best = int(gains.argmax())
        if gains[best] < threshold:
            break
        chosen.append(best)
        left -= np.outer(left[:, best], left[:, best] @ left / lengths[best])
    return chosen
