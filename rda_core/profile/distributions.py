"""Distributions of one column's value, one for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.protocols import Array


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
        return Histogram(self.edges, self.points, chances, self.is_sharp)

    def bins(self, values: Array) -> Array:
        return np.asarray(np.searchsorted(self.edges[1:-1], values, side="right"))

    def density(self, values: Array) -> Array:
        """Each value's bin's chance over its width. Beside a sharp point, that of the next bin."""
        bins = self.bins(values)
        if self.is_sharp:
            beside = values - self.points[bins]
            is_beside = np.abs(beside) > 1e-3 * np.abs(values)
            bins = bins + np.where(is_beside, np.where(beside > 0, 1, -1), 0)
        return np.asarray(self._take(self.chances, bins) / self._widths[bins])

    def below(self, values: Array) -> Array:
        """The distribution function."""
        bins = self.bins(values)
        left = np.clip((self.edges[bins + 1] - values) / self._widths[bins], 0, 1)
        left = np.where(np.isnan(point := self.points[bins]), left, values < point)
        return np.asarray(self._take(self._upper, bins) - left * self._take(self.chances, bins))

    def quantiles(self, levels: Array) -> Array:
        """The inverse of `below`."""
        bins, within = _invert(self._upper, self.chances, levels)
        point = self.points[bins]
        return np.where(np.isnan(point), self.edges[bins] + within * self._widths[bins], point)

    @cached_property
    def _upper(self) -> Array:
        return np.cumsum(self.chances, axis=1, dtype=float)

    @cached_property
    def _widths(self) -> Array:
        return np.diff(self.edges)

    @staticmethod
    def _take(table: Array, bins: Array) -> Array:
        return np.asarray(table.take(bins + table.shape[1] * np.arange(len(table))))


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
