"""Where a cell's true value may lie, and how likely that makes what was sent."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rda_core.faults.sent import Sent
from rda_core.profile.distributions import Histogram
from rda_core.profile.marginals import WILD
from rda_core.protocols import Array

# Nested intervals whose mixture is close to a standard normal: half-widths, and shares.
_HALF_WIDTHS, _SHARES = np.array([0.85, 1.55, 2.5, 4.5]), np.array([0.26, 0.42, 0.295, 0.025])


class Preimage(NamedTuple):
    """A true value between `low` and `high` is sent as this cell with density `weight`.

    With no `high`, the true value is exactly `low`, and `weight` is the factor by which the fault
    squeezed values together. Each field is a scalar, or an array whose last axis runs over cells.
    """

    weight: Array | float
    low: Array | float = -np.inf
    high: Array | float | None = np.inf

    @classmethod
    def exactly(cls, values: Array, weight: Array | float = 1.0) -> "Preimage":
        """The true values are these."""
        return cls(weight, values, None)

    @property
    def is_anywhere(self) -> bool:
        """Whether the cell says nothing about its true value."""
        low, high = self.low, self.high
        return isinstance(low, float) and isinstance(high, float) and high == -low == np.inf

    def likelihood(self, prior: Histogram) -> Array:
        if self.is_anywhere:
            return np.asarray(self.weight)
        if self.high is None:
            return np.asarray(self.weight * prior.density(np.asarray(self.low)))
        return _likelihood_between([self], prior)


def likelihood(preimages: Iterable[Preimage], prior: Histogram) -> Array:
    """The density of what was sent, where the true value follows the prior."""
    between, total = [], np.zeros(())
    for preimage in preimages:
        if preimage.high is None or preimage.is_anywhere:
            total = total + preimage.likelihood(prior)
        else:
            between.append(preimage)
    return total + _likelihood_between(between, prior) if between else total


def _likelihood_between(preimages: Sequence[Preimage], prior: Histogram) -> Array:
    """For intervals, all of whose ends are looked up at once."""
    shape = np.broadcast_shapes(
        (1,), *{np.asarray(part).shape for each in preimages for part in each}
    )
    parts = np.empty((3, len(preimages), *shape))
    for at, preimage in enumerate(preimages):
        parts[0, at], parts[1, at], parts[2, at] = preimage
    low, high = prior.below(parts[1:])
    return np.asarray((parts[0] * np.maximum(high - low, 0)).sum(0))


def linear_preimages(
    sent: Sent, factor: Array | float, offset: Array | float, noise: Array | float
) -> list[Preimage]:
    """Those of numbers that were sent as `true * factor + offset + N(0, noise²)`."""
    marginal, true = sent.number, (sent.values - offset) / factor
    if np.any(noise):
        # A value that may have been rounded stands for whole cells of the column's resolution.
        cell, axes = marginal.resolution, [1] * max(true.ndim, np.ndim(noise))
        fine = _HALF_WIDTHS.reshape(-1, *axes) * noise
        reach = (fine // cell + 0.5) * cell
        if marginal.is_coarse:
            reach = np.where(marginal.is_off_grid(sent.values), fine, reach)
        half = reach / np.abs(factor)
        return list(map(Preimage, _SHARES.reshape(-1, *axes) / 2 / reach, true - half, true + half))
    # The value that a conversion leaves in place, mostly zero, is no more common for it.
    weight = np.where(
        sent.equals(offset / np.where(factor == 1, np.nan, 1 - factor)), 1, 1 / np.abs(factor)
    )
    if np.isscalar(factor) and marginal.step:
        # A conversion that was rounded comes back a hair off the grid.
        true = np.where(marginal.is_off_grid(true), true, marginal.tidy(marginal.on_grid(true)))
    if len(marginal.points):
        # A point mass is not spread out or squeezed: it lands on one value, and on no other.
        point, is_coarse = marginal.point_near(true), marginal.is_coarse
        is_discrete = (
            ~marginal.is_off_grid(sent.values)
            if is_coarse
            else np.isin(sent.values, marginal.points)
        )
        miss = np.abs(point - true) / marginal.resolution
        misses = is_coarse & (miss > np.where(is_discrete, 0.5 / np.abs(factor), 0.15))
        lands = is_discrete & (miss * np.abs(factor) < 0.5)
        weight = np.where(lands, 1, np.where(misses, 0.01 * weight, weight))
    return [Preimage.exactly(true, weight * (marginal.beyond(true) < WILD))]
