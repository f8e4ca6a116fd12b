"""Distributions of one column's value, one for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.protocols import Array

_CELLS = 4096
# For fewer values, a binary search costs less than the calls that a table takes.
_LEAST_LOOKED_UP = 300


@dataclass(frozen=True)
class Message:
    """What a row's other cells say of one: exp(linear·s - s·quadratic·s / 2) on its scores s.

    Shapes: (rows, k) and (rows, k, k).
    """

    linear: Array
    quadratic: Array

    @classmethod
    def join(cls, parts: Sequence["Message"]) -> "Message":
        """The messages of consecutive chunks of rows, as one."""
        return cls(np.vstack([m.linear for m in parts]), np.vstack([m.quadratic for m in parts]))

    def __getitem__(self, rows: Array | slice) -> "Message":
        return Message(self.linear[rows], self.quadratic[rows])

    def scaled(self, strength: Array | float) -> "Message":
        """By one strength, or by one for each row."""
        factor = np.reshape(strength, (-1, 1))
        return Message(self.linear * factor, self.quadratic * factor[:, :, None])


class _Bins:
    """What histograms with the same edges and points share.

    A binary search stalls on each guess that the processor gets wrong. So a table of even cells
    gives each value's first possible bin, and a few steps without branches settle it.
    """

    def __init__(self, edges: Array, points: Array) -> None:
        self.inner, self.widths = edges[1:-1], np.diff(edges)
        # A point's chance lies on a ramp too steep for any value to fall on it.
        self.ends = np.where(np.isnan(points), edges[1:], points)
        self.slopes = np.where(np.isnan(points), 1, 1e30) / self.widths

    def find(self, values: Array) -> Array:
        if np.size(values) < _LEAST_LOOKED_UP or len(self.inner) < 2:
            return np.asarray(self.inner.searchsorted(values, side="right"))
        values = np.fmax(np.fmin(values, self.inner[-1]), np.nextafter(self.inner[0], -np.inf))
        firsts, edges, steps = self._table
        bins = firsts.take(self._cells(values)).astype(np.intp)
        for step in steps:
            bins += step * (edges[step - 1 :].take(bins) <= values)
        return bins

    def _cells(self, values: Array) -> Array:
        low, high = self.inner[0], self.inner[-1]
        return np.asarray(((values - low) * (_CELLS / (high - low))).astype(np.intp))

    @cached_property
    def _table(self) -> tuple[Array, Array, list[int]]:
        counts = np.bincount(self._cells(self.inner))
        steps = [1 << power for power in reversed(range(int(counts.max()).bit_length()))]
        firsts = (np.cumsum(counts) - counts).astype(np.min_scalar_type(len(self.inner)))
        return firsts, np.append(self.inner, np.full(2 * steps[0], np.inf)), steps


@dataclass(frozen=True, eq=False)
class Histogram:
    """`chances` (rows, bins) of lying between `edges`. A single row stands for every row.

    A bin's chance is spread evenly, unless `points` has a value for it that holds it all. Such a
    point stands for its whole bin, as on a grid, unless it `is_sharp`. Values come in arrays
    whose last axis runs over the rows.
    """

    edges: Array
    points: Array
    chances: Array
    is_sharp: bool = False

    def __getitem__(self, rows: Array | slice) -> "Histogram":
        return self if len(self.chances) == 1 else self.with_chances(self.chances[rows])

    def with_chances(self, chances: Array) -> "Histogram":
        other = Histogram(self.edges, self.points, chances, self.is_sharp)
        vars(other)["_bins"] = self._bins
        return other

    def bins(self, values: Array) -> Array:
        """The bin that each value falls in. NaN falls in the last."""
        return self._bins.find(values)

    def density(self, values: Array) -> Array:
        """Each value's bin's chance over its width. Beside a sharp point, that of the next bin."""
        bins = self.bins(values)
        if self.is_sharp:
            beside = values - self.points[bins]
            is_beside = np.abs(beside) > 1e-3 * np.abs(values)
            bins = bins + np.where(is_beside, np.where(beside > 0, 1, -1), 0)
        return np.asarray(self.chances.take(self._places(bins)) / self._bins.widths.take(bins))

    def below(self, values: Array) -> Array:
        """The distribution function."""
        bins = self.bins(values)
        left = (self._bins.ends.take(bins) - values) * self._bins.slopes.take(bins)
        left, places = np.fmin(np.fmax(left, 0), 1), self._places(bins)
        return np.asarray(self._upper.take(places) - left * self.chances.take(places))

    def quantiles(self, levels: Array) -> Array:
        """The inverse of `below`."""
        bins, within = _invert(self._upper, self.chances, levels)
        point, width = self.points[bins], self._bins.widths[bins]
        return np.where(np.isnan(point), self.edges[bins] + within * width, point)

    @cached_property
    def _upper(self) -> Array:
        return np.cumsum(self.chances, axis=1, dtype=float)

    @cached_property
    def _bins(self) -> _Bins:
        return _Bins(self.edges, self.points)

    def _places(self, bins: Array) -> Array:
        """In the flattened `chances`."""
        return bins + np.arange(0, self.chances.size, self.chances.shape[1])


def normalised(log_weight: Array) -> Array:
    weight = np.exp(log_weight - log_weight.max(-1, keepdims=True))
    return np.asarray(weight / weight.sum(-1, keepdims=True))


def choose(chances: Array, levels: Array) -> tuple[Array, Array]:
    """The entry of `chances` (rows, entries) at each level (..., rows), and where within it."""
    return _invert(np.cumsum(chances, axis=1), chances, levels)


def _invert(upper: Array, chances: Array, levels: Array) -> tuple[Array, Array]:
    count, entries = upper.shape
    first = entries * np.arange(count)
    levels = levels * upper[:, -1]
    # A bisection for all rows at once, which unlike one sorted search keeps each row's precision.
    chosen = np.broadcast_to(first, levels.shape).copy()
    while entries > 1:
        half = entries // 2
        chosen += half * (upper.take(chosen + (half - 1)) < levels)
        entries -= half
    within = 1 - (upper.take(chosen) - levels) / np.maximum(chances.take(chosen), 1e-30)
    return chosen - first, np.clip(within, 1e-6, 1 - 1e-6)


def log_sum(logs: Array) -> Array:
    """The logarithm of the sum of the exponentials, along the last axis."""
    top = logs.max(-1)
    return np.asarray(top + np.log(np.exp(logs - top[..., None]).sum(-1)))
