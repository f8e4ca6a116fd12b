"""One column's distribution, alone and given what the other columns say about it.

Each column has `scores`, the coordinates in which columns depend on each other linearly. The other
columns speak through a `Message`, a Gaussian-shaped factor on those scores. Multiplying the
column's own distribution by it keeps skew, point masses and level frequencies intact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rda_core.profile.mixtures import Bumps, Message, choose, normalised
from rda_core.profile.states import find_grid, grid_excess, point_width, states
from rda_core.protocols import Array

# Rarer levels share the scores of the commonest one.
_SCORED_LEVELS = 16
# Share of its strength that a message keeps for the rows that it fits badly.
_WEAK = 0.1


@dataclass(frozen=True)
class LevelMarginal:
    """A flag or category: `mass` (levels,) and `scores` (levels, k).

    Messages count with `strength`, and only weakly for the share `misfit` of rows. The share
    `slip` of training rows held a level at random.
    """

    mass: Array
    scores: Array
    strength: float = 1.0
    misfit: float = 0.01
    slip: float = 0.0

    @classmethod
    def learn(cls, codes: Array, levels: int) -> Self:
        counts = np.bincount(codes.astype(int), minlength=levels) + 0.5
        mass = counts / counts.sum()
        scored = np.argsort(-mass, kind="stable")[1:_SCORED_LEVELS] if levels > 1 else [0]
        share = mass[scored]
        indicators = np.arange(levels)[:, None] == scored
        return cls(mass, (indicators - share) / np.sqrt(share * (1 - share) + 1e-12))

    @property
    def size(self) -> int:
        return int(self.scores.shape[1])

    def score(self, codes: Array) -> Array:
        scores = self.scores[np.nan_to_num(codes).astype(int)]
        return np.where(np.isnan(codes)[:, None], np.nan, scores)

    def given(self, message: Message) -> Array:
        """Each level's probability: (rows, levels)."""
        if message.is_silent:
            return np.tile(self.mass, (len(message.linear), 1))
        full, weak = message_strengths(self.strength)
        mixed = self._tilted(message.scaled(full))
        if self.misfit:
            mixed = (1 - self.misfit) * mixed + self.misfit * self._tilted(message.scaled(weak))
        return np.asarray((1 - self.slip) * mixed + self.slip / len(self.mass) + 1e-4 * self.mass)

    def likelihood(self, codes: Array, message: Message) -> Array:
        """Of the observed codes, with the message taken as it comes."""
        return np.asarray(self._tilted(message)[np.arange(len(codes)), codes.astype(int)])

    def sample(self, message: Message, levels: Array) -> Array:
        return choose(self.given(message), levels)[0].astype(float)

    def _tilted(self, message: Message) -> Array:
        squares = (self.scores[:, :, None] * self.scores[:, None, :]).reshape(len(self.mass), -1)
        curvature = message.quadratic.reshape(-1, squares.shape[1]) @ squares.T
        return normalised(np.log(self.mass) + message.linear @ self.scores.T - curvature / 2)


@dataclass(frozen=True)
class NumberMarginal:
    """A number, in standardised units, as a few Gaussian states, some of them point masses.

    `knots` are the scores at the states' means. `step` is the spacing of the values where they lie
    on a grid through `anchor`, and otherwise 0. `low` and `high` bound the training values.
    """

    center: float
    scale: float
    mass: Array
    mean: Array
    width: Array
    is_point: Array
    knots: Array
    slope: Array
    step: float
    anchor: float
    strays: float
    low: float
    high: float
    strength: float = 1.0
    misfit: float = 0.01

    @classmethod
    def learn(cls, values: Array, center: float, scale: float) -> Self:
        distinct, counts = np.unique((values - center) / scale, return_counts=True)
        grid = find_grid(distinct, counts)
        # Rounded outwards, so that the bounds are nobody's own values.
        low, high = np.floor(distinct[0] * 100) / 100, np.ceil(distinct[-1] * 100) / 100
        return cls(center, scale, *states(distinct, counts, grid.step), *grid, low, high)

    @property
    def size(self) -> int:
        return 1

    def standard(self, values: Array) -> Array:
        return np.asarray(np.clip((values - self.center) / self.scale, -1e12, 1e12))

    def score(self, values: Array) -> Array:
        return self.score_standard(self.standard(values))[:, None]

    def score_standard(self, standard: Array) -> Array:
        return np.asarray(np.interp(standard, *self._score_curve))

    @cached_property
    def _score_curve(self) -> tuple[Array, Array]:
        """The knots, continued for one range past each end."""
        reach = self.high - self.low + 1
        ends = self.knots[[0, -1]] + np.array([-reach, reach]) * np.minimum(self.slope[[0, -1]], 1)
        means = np.concatenate([self.mean[:1] - reach, self.mean, self.mean[-1:] + reach])
        return means, np.concatenate([ends[:1], self.knots, ends[1:]])

    def each(self, by_state: Array, bumps: Bumps) -> Array:
        """Values for each state, repeated to line up with this column's bumps."""
        return np.concatenate([by_state] * (bumps.mean.shape[1] // len(self.mass)), axis=-1)

    def terms(self, bumps: Bumps, standard: Array) -> Array:
        """`Bumps.terms`, at no finer a resolution than the values have."""
        variance = np.maximum(bumps.variance, self.least_variance(standard))
        terms = Bumps(bumps.weight, bumps.mean, variance).terms(standard)
        return terms / grid_excess(variance, self.step) if self.step else terms

    def true_terms(self, bumps: Bumps, standard: Array) -> Array:
        """`terms` for this column's own bumps, where a point mass explains only its point."""
        terms = self.terms(bumps, standard)
        if self.is_point.any():
            terms *= self.each(~self.is_point | self._is_on(standard, self.mean), bumps)
        return terms

    def least_variance(self, standard: Array) -> Array:
        """No account of a value on the grid, on a point mass or at zero is sharper than a point."""
        is_exact = self._is_on(standard, np.array([-self.center / self.scale]), 1e-9)[:, 0]
        if self.step:
            is_exact |= ~self.is_off_grid(standard)
        else:
            is_exact |= self._is_on(standard, self.mean[self.is_point]).any(1)
        return np.asarray(is_exact[:, None] * point_width(self.step) ** 2)

    def _is_on(self, standard: Array, points: Array, within: float = 0) -> Array:
        reach = within or max(self.step / 2, 1e-5)
        return np.asarray(np.abs(standard[:, None] - points) < reach)

    def is_off_grid(self, standard: Array) -> Array:
        if not self.step:
            return np.zeros(len(standard), dtype=bool)
        steps = (standard - self.anchor) / self.step
        return np.asarray(np.abs(steps - np.round(steps)) > 0.02)

    def given(self, message: Message) -> Bumps:
        """A bump for each state under the full message, and with `misfit` one under the weak."""
        if message.is_silent:
            rows = np.ones((len(message.linear), 1))
            return Bumps(rows * self.mass, rows * self.mean, rows * self.width**2)
        if not self.misfit:
            return self._tilted(message, np.array([self.strength]), np.ones(1))
        shares = np.array([1 - self.misfit, self.misfit])
        return self._tilted(message, np.array(message_strengths(self.strength)), shares)

    def likelihood(self, values: Array, message: Message) -> Array:
        """Of the observed values, with the message taken as it comes."""
        bumps = self._tilted(message, np.ones(1), np.ones(1))
        return np.asarray(self.true_terms(bumps, self.standard(values)).sum(1))

    def sample(self, message: Message, levels: Array) -> Array:
        return self.values(self.sharpened(self.given(message)).quantiles(levels))

    def sharpened(self, bumps: Bumps) -> Bumps:
        """Bumps from `given`, with the point masses put back on their points."""
        if not self.is_point.any():
            return bumps
        is_point = self.each(self.is_point, bumps)
        mean = np.where(is_point, self.each(self.mean, bumps), bumps.mean)
        return Bumps(bumps.weight, mean, np.where(is_point, 0, bumps.variance))

    def values(self, standard: Array) -> Array:
        """Standardised draws as values that the column could hold, in the user's units."""
        if self.step:
            ends = (np.array([self.low, self.high]) - self.anchor) / self.step
            steps = np.round((standard - self.anchor) / self.step)
            steps = np.clip(steps, np.ceil(ends[0] - 1e-6), np.floor(ends[1] + 1e-6))
            standard = self.anchor + steps * self.step
        else:
            ends = np.where(self.is_point[[0, -1]], self.mean[[0, -1]], [self.low, self.high])
            standard = np.clip(standard, *ends)
        values = standard * self.scale + self.center
        whole = np.round(values)
        return np.asarray(np.where(np.abs(values - whole) < 1e-9 * self.scale, whole, values))

    def _tilted(self, message: Message, strengths: Array, shares: Array) -> Bumps:
        """The states under the message at each strength, mixed in the given shares."""
        linear = (message.linear * strengths)[:, :, None]
        quadratic = (np.maximum(message.quadratic[:, 0], 0) * strengths)[:, :, None]
        variance = self.width**2
        pull = linear - quadratic * self.knots
        shrink = 1 / (1 + quadratic * (self.slope**2 * variance))
        move = pull * shrink * (self.slope * variance)
        log_weight = (linear + pull) * (self.knots / 2) + pull * move * (self.slope / 2)
        log_weight -= log_weight.max(2, keepdims=True)
        weight = np.exp(np.maximum(log_weight, -200)) * self.mass * np.sqrt(shrink)
        weight *= shares[:, None] / weight.sum(2, keepdims=True)
        shape = (len(linear), len(self.mass) * len(strengths))
        parts = weight, self.mean + move, variance * shrink
        return Bumps(*(part.reshape(shape) for part in parts))


Marginal = LevelMarginal | NumberMarginal


def message_strengths(strength: float) -> tuple[float, float]:
    return strength, _WEAK * min(strength, 1)
