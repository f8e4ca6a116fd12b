"""Gaussian factors and mixtures, one for each row."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from rda_core.protocols import Array


@dataclass(frozen=True)
class Message:
    """exp(linear·s - s·quadratic·s / 2) on scores s. Shapes: (rows, k) and (rows, k, k)."""

    linear: Array
    quadratic: Array
    is_silent: bool = False

    @classmethod
    def silent(cls, count: int, size: int) -> Self:
        return cls(np.zeros((count, size)), np.zeros((count, size, size)), True)

    def __getitem__(self, rows: Array | slice) -> "Message":
        return Message(self.linear[rows], self.quadratic[rows], self.is_silent)

    def scaled(self, strength: float) -> "Message":
        return Message(self.linear * strength, self.quadratic * strength, self.is_silent)


@dataclass(frozen=True)
class Bumps:
    """A Gaussian mixture for each row, in standardised units. Shapes: (rows, bumps)."""

    weight: Array
    mean: Array
    variance: Array

    def __getitem__(self, rows: Array | slice) -> "Bumps":
        return Bumps(self.weight[rows], self.mean[rows], self.variance[rows])

    def terms(self, values: Array) -> Array:
        """Each bump's part in the density of the values."""
        distance = (values[:, None] - self.mean) ** 2 / self.variance
        height = self.weight / np.sqrt(2 * np.pi * self.variance)
        return np.asarray(height * np.exp(-0.5 * np.minimum(distance, 400)))

    def quantiles(self, levels: Array) -> Array:
        """Values (rows, draws) that follow the mixture where `levels` are uniform."""
        chosen, within = choose(self.weight, levels)
        mean, variance = (
            np.take_along_axis(part, chosen, 1) for part in (self.mean, self.variance)
        )
        return np.asarray(mean + np.sqrt(variance) * ndtri(np.clip(within, 0.002, 0.998)))


def normalised(log_weight: Array) -> Array:
    weight = np.exp(log_weight - log_weight.max(-1, keepdims=True))
    return np.asarray(weight / weight.sum(-1, keepdims=True))


def choose(weight: Array, levels: Array) -> tuple[Array, Array]:
    """Invert each row's distribution function: the chosen entries, and where within them."""
    count, entries = weight.shape
    upper = np.cumsum(weight, axis=1)
    levels = levels * upper[:, -1:]
    # Moving each row to its own interval lets one sorted search serve them all.
    row = np.arange(count)[:, None]
    found = np.searchsorted((upper + 2 * row).ravel(), levels + 2 * row) - entries * row
    chosen = np.clip(found, 0, entries - 1)
    size = np.take_along_axis(weight, chosen, 1)
    return chosen, 1 - (np.take_along_axis(upper, chosen, 1) - levels) / np.maximum(size, 1e-300)
