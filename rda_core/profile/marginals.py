"""One column's distribution, alone and given what the other columns say about it.

Each column has `scores`, the coordinates in which columns depend on each other linearly. The other
columns speak through a `Message`, a Gaussian-shaped factor on those scores. Multiplying the
column's own histogram by it keeps skew, point masses and level frequencies intact.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from rda_core.profile.components import RESOLUTION, components, extreme, find_grid, usual_spread
from rda_core.profile.distributions import Histogram, Message
from rda_core.protocols import Array
from rda_core.regression.broken_line import BrokenLine

# Rarer levels share the scores of the commonest one.
_SCORED_LEVELS = 16
# Share of its strength that a message keeps for the rows that it fits badly.
_WEAK = 0.1
# Share of rows in which the other cells say nothing, so that no message rules a value out.
_UNTIED = 1e-3
# In training ranges: no true value lies further than this past the ends of that range.
WILD = 5.0
_BINS = 120
# The edges past each end of the training range, in ranges.
_BEYOND = np.array([0.02, 0.05, 0.1, 0.17, 0.27, 0.4, 0.6, 1, 2, WILD, 1e6])


@dataclass(frozen=True, kw_only=True)
class BaseMarginal(ABC):
    """Messages count with `strength`, and only weakly for the share `misfit` of rows.

    `lumpiness` is what the histogram loses, in nats for each row, on values that often repeat.
    """

    strength: float = 1.0
    misfit: float = 0.01
    lumpiness: float = 0.0

    @property
    @abstractmethod
    def alone(self) -> Histogram:
        """The distribution in training."""

    @property
    @abstractmethod
    def resolution(self) -> float:
        """The width of the bin that holds a single value."""

    @property
    @abstractmethod
    def points(self) -> Array:
        """The values that have a mass of their own."""

    @abstractmethod
    def score(self, values: Array) -> Array:
        """The scores, along a new last axis. They are NaN for a gap."""

    @abstractmethod
    def snap(self, values: Array) -> Array:
        """Draws from a histogram as values that the column could hold."""

    def is_off_grid(self, values: Array) -> Array:
        return np.zeros(np.shape(values), dtype=bool)

    def on_grid(self, values: Array) -> Array:
        """The nearest values on the column's grid, if it has one."""
        return values

    def point_near(self, values: Array) -> Array:
        """The point mass in each value's bin, or NaN."""
        return np.asarray(self.alone.points[self.alone.bins(values)])

    @cached_property
    def centres(self) -> Array:
        return np.asarray(self.alone.edges[:-1] + np.diff(self.alone.edges) / 2)

    @cached_property
    def bin_values(self) -> Array:
        """The value that stands for each bin."""
        return self.snap(np.where(np.isnan(self.alone.points), self.centres, self.alone.points))

    @cached_property
    def typical(self) -> float:
        """The median of a number, or the commonest level."""
        chances = self.alone.chances[0]
        at = chances.argmax() if self.size > 1 else np.searchsorted(chances.cumsum(), 0.5)
        return float(self.bin_values[at])

    @cached_property
    def mode(self) -> float:
        at = (self.alone.chances[0] / np.diff(self.alone.edges)).argmax()
        return float(self.centres[at] if np.isnan(self.alone.points[at]) else self.alone.points[at])

    @property
    def size(self) -> int:
        return int(self._bin_scores.shape[1])

    def given(self, message: Message) -> Histogram:
        """The distribution in each row. The message has its `strength` already."""
        exponents = self._exponents(message)
        chances = self._tilted(exponents, 1 - self.misfit - _UNTIED)
        if self.misfit:
            chances += self._tilted(exponents * (_WEAK / max(self.strength, 1)), self.misfit)
        chances += self._untied
        return self.alone.with_chances(np.ascontiguousarray(chances))

    def likelihoods(self, values: Array, message: Message) -> Callable[[float, float], Array]:
        """The chance of each value's bin, as a function of `strength` and `misfit`."""
        exponents, bins = self._exponents(message), self.alone.bins(values)

        @cache
        def tilted(strength: float) -> Array:
            return np.asarray(self._tilted(exponents * strength, 1)[np.arange(len(bins)), bins])

        def likelihood(strength: float, misfit: float) -> Array:
            full, weak = tilted(strength), tilted(_WEAK * min(strength, 1))
            return np.asarray((1 - misfit) * full + misfit * weak + self._untied[0, bins])

        return likelihood

    def _exponents(self, message: Message) -> Array:
        if self.size == 1:
            scores = self._bin_scores[:, 0].astype(np.float32)
            linear = message.linear.astype(np.float32)
            quadratic = np.maximum(message.quadratic[:, 0], 0).astype(np.float32)
            exponents = linear - quadratic * (scores / 2)
            return np.asarray(np.multiply(exponents, scores, out=exponents))
        scores = self._bin_scores
        squares = (scores[:, :, None] * scores[:, None, :]).reshape(len(scores), -1)
        curvature = squares @ np.moveaxis(message.quadratic, 0, 2).reshape(squares.shape[1], -1)
        # With few levels, sums over them are quicker if rows lie side by side.
        return np.asarray(scores @ message.linear.T - curvature / 2, dtype=np.float32).T

    def _tilted(self, exponents: Array, share: float) -> Array:
        logs = exponents + self._log_mass
        logs -= logs.max(1, keepdims=True)
        # The floor keeps clear of subnormal numbers, which are slow.
        chances = np.exp(np.maximum(logs, -50, out=logs), out=logs)
        chances *= (share / np.einsum("rb->r", chances))[:, None]
        return np.asarray(chances)

    @cached_property
    def _untied(self) -> Array:
        return np.asarray(_UNTIED * self.alone.chances, dtype=np.float32)

    @cached_property
    def _log_mass(self) -> Array:
        return np.asarray(np.log(self.alone.chances), dtype=np.float32)

    @cached_property
    def _bin_scores(self) -> Array:
        return self.score(self.centres)


@dataclass(frozen=True)
class LevelMarginal(BaseMarginal):
    """A flag or category: `mass` (levels,) and `scores` (levels, k).

    The share `label_noise` of training rows held a level at random.
    """

    mass: Array
    scores: Array
    label_noise: float = 0.0

    @classmethod
    def learn(cls, codes: Array, levels: int) -> Self:
        counts = np.bincount(codes.astype(int), minlength=levels) + 0.5
        mass = counts / counts.sum()
        scored = np.argsort(-mass, kind="stable")[1:_SCORED_LEVELS] if levels > 1 else [0]
        share = mass[scored]
        indicators = np.arange(levels)[:, None] == scored
        return cls(mass, (indicators - share) / np.sqrt(share * (1 - share) + 1e-12))

    @cached_property
    def alone(self) -> Histogram:
        return Histogram(np.arange(len(self.mass) + 1) - 0.5, self.points, self.mass[None])

    @property
    def resolution(self) -> float:
        return 1.0

    @property
    def points(self) -> Array:
        return np.arange(len(self.mass), dtype=float)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, len(self.mass) - 1.0

    @cached_property
    def direction(self) -> Array:
        """The combination of the scores that rises with the code."""
        return np.asarray(np.linalg.lstsq(np.c_[self.scores, self.mass > 0], self.points)[0][:-1])

    def score(self, values: Array) -> Array:
        codes = np.fmin(values, len(self.mass)).astype(np.intp)
        scores = self._scores_or_gap.take(codes, axis=1)
        return np.asarray(scores.transpose(*range(1, scores.ndim), 0))

    @cached_property
    def _scores_or_gap(self) -> Array:
        return np.pad(self.scores.T, [(0, 0), (0, 1)], constant_values=np.nan)

    def snap(self, values: Array) -> Array:
        return np.round(values) + 0.0

    def given(self, message: Message) -> Histogram:
        tilted = super().given(message)
        return tilted.with_chances(
            (1 - self.label_noise) * tilted.chances + self.label_noise / len(self.mass)
        )


@dataclass(frozen=True)
class NumberMarginal(BaseMarginal):
    """A number, as a mixture of Gaussians and point masses in standardised units.

    `knots` are the scores at the components' means. `step` is the spacing of the values where they
    lie on a grid through `anchor`, and otherwise 0. The training values lay between `low` and
    `high`, and draws lie between `lowest_draw` and `highest_draw`. The share `tail` follows a
    Cauchy distribution, for values that training held too seldom or not at all.
    """

    center: float
    scale: float
    mass: Array
    mean: Array
    width: Array
    is_point: Array
    knots: Array
    step: float
    anchor: float
    off_grid_share: float
    low: float
    high: float
    lowest_draw: float
    highest_draw: float
    tail: float = 2e-3

    @classmethod
    def learn(cls, values: Array, center: float, scale: float) -> Self:
        distinct, counts = np.unique((values - center) / scale, return_counts=True)
        grid = find_grid(distinct, counts)
        lowest, low = extreme(-distinct[::-1], counts[::-1], center / scale)
        highest, high = extreme(distinct, counts, -center / scale)
        mixture = components(distinct, counts, grid.step)
        tail = cls.tail + 2 / len(values) + max(1 - float(mixture.mass.sum()), 0)
        plain = cls(center, scale, *mixture, *grid, -low, high, -lowest, highest, tail)
        chances = plain.alone.density(plain.unstandard(distinct)) * plain.resolution
        # Each value is foretold from the others: as often as they hold it, or by the histogram.
        leans = np.array([[0.1], [0.4], [0.8]])
        ratios = 1 - leans + leans * (counts - 1) / max(len(values) - 1, 1) / chances
        return replace(
            plain, lumpiness=round(max(float((np.log(ratios) @ counts).max()) / len(values), 0), 3)
        )

    @cached_property
    def alone(self) -> Histogram:
        edges, smooth = self._edges(), ~self.is_point
        # Each component is cut off at the ends of the range.
        inside = np.clip(edges, self.low - self.step / 2 - 1e-9, self.high + self.step / 2)
        shares = np.diff(ndtr((inside[:, None] - self.mean[smooth]) / self.width[smooth]), axis=0)
        mass = (
            shares @ (self.mass[smooth] / shares.sum(0))
            + self.tail * np.diff(np.arctan(edges)) / np.pi
        )
        points, bins = np.full(len(mass), np.nan), np.searchsorted(edges, self.mean[~smooth]) - 1
        np.add.at(mass, bins, self.mass[~smooth])
        points[bins] = self.points
        return Histogram(
            self.unstandard(edges),
            points,
            mass[None] / mass.sum(),
            bool(len(bins)) and not self.is_coarse,
        )

    @cached_property
    def spread(self) -> float:
        """How far apart most values lie. A long tail makes the deviation far wider than this."""
        return usual_spread(self.mean[~self.is_point], self.mass[~self.is_point]) * self.scale

    @cached_property
    def resolution(self) -> float:
        return max(self.step * self.scale, RESOLUTION * self.spread)

    @cached_property
    def points(self) -> Array:
        return self.tidy(self.unstandard(self.mean[self.is_point]))

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low * self.scale + self.center, self.high * self.scale + self.center

    @property
    def span(self) -> float:
        """The length of the training range, in the column's units."""
        return max(self.high - self.low, 1) * self.scale

    @property
    def is_coarse(self) -> bool:
        """Whether the values lie on a grid that sets the `resolution`."""
        return self.step * self.scale >= self.resolution

    @property
    def is_skewed(self) -> bool:
        """Whether its scores are normal scores, and not its own values."""
        return not np.allclose(self.knots, self.mean)

    @property
    def direction(self) -> Array:
        return np.ones(1)

    def standard(self, values: Array) -> Array:
        return np.asarray(np.clip((values - self.center) / self.scale, -1e12, 1e12))

    def unstandard(self, standard: Array) -> Array:
        return np.asarray(standard * self.scale + self.center)

    def beyond(self, values: Array) -> Array:
        """How far past the training range each value lies, in ranges. Inside, it is negative."""
        low, high = self.bounds
        return np.asarray(np.maximum(low - values, values - high) / self.span)

    def score(self, values: Array) -> Array:
        return self._score_line(values)[..., None]

    def is_off_grid(self, values: Array) -> Array:
        if not self.step:
            return super().is_off_grid(values)
        return np.asarray(np.abs(values - self.on_grid(values)) > 0.02 * self.step * self.scale)

    def on_grid(self, values: Array) -> Array:
        if not self.step:
            return values
        steps = np.round((self.standard(values) - self.anchor) / self.step)
        return self.unstandard(self.anchor + steps * self.step)

    def snap(self, values: Array) -> Array:
        snapped = self.tidy(np.clip(self.on_grid(values), *self._reach))
        # A point mass may be off the grid, as a filled-in mean is.
        return (
            np.where(np.isin(values, self._stray_points), values, snapped)
            if len(self._stray_points)
            else snapped
        )

    @cached_property
    def _stray_points(self) -> Array:
        return np.asarray(self.points[self.is_off_grid(self.points)])

    def tidy(self, values: Array) -> Array:
        """Without the error of the arithmetic, which would keep a whole number from being one."""
        return np.round(values, 9 - int(np.floor(np.log10(self.scale)))) + 0.0

    @cached_property
    def _reach(self) -> Array:
        ends = np.array([self.lowest_draw, self.highest_draw])
        inward = np.array([0.499, -0.499]) * self.step
        return self.on_grid(self.unstandard(ends + inward))

    @cached_property
    def _score_curve(self) -> tuple[Array, Array]:
        """The knots, continued for one range past each end."""
        reach, slopes = self.high - self.low + 1, np.ones(2)
        if len(self.mean) > 1:
            slopes = np.diff(self.knots)[[0, -1]] / (np.diff(self.mean)[[0, -1]] + 1e-12)
        ends = self.knots[[0, -1]] + np.array([-reach, reach]) * np.minimum(slopes, 1)
        means = np.concatenate([self.mean[:1] - reach, self.mean, self.mean[-1:] + reach])
        return means, np.concatenate([ends[:1], self.knots, ends[1:]])

    @cached_property
    def _score_line(self) -> BrokenLine:
        means, knots = self._score_curve
        return BrokenLine(self.unstandard(means), knots)

    def _edges(self) -> Array:
        """Standardised edges, about evenly spaced in score, with a bin for each point mass."""
        means, knots = self._score_curve
        first, last = np.interp([self.low, self.high], means, knots)
        even = np.linspace(first, last, _BINS)
        reach = _BEYOND * self.span / self.scale
        edges = np.r_[self.low - reach, np.interp(even, knots, means), self.high + reach]
        if self.step:
            edges = self.anchor + (np.floor((edges - self.anchor) / self.step) + 0.5) * self.step
        points, half = self.mean[self.is_point], self.resolution / self.scale / 2
        edges = edges[(np.abs(edges[:, None] - points) > 1.5 * half).all(1)]
        between = np.r_[-np.inf, (points[:-1] + points[1:]) / 2, np.inf]
        own = np.maximum(points - half, between[:-1]), np.minimum(points + half, between[1:])
        edges = np.sort(np.concatenate([edges, *own]))
        return np.asarray(edges[np.r_[True, np.diff(edges) > 1e-3 * half]])


Marginal = LevelMarginal | NumberMarginal
