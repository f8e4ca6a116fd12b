"""What one cell's true value may be, given the cell itself and the rest of its row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rda_core.faults.base import CellFault
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.profile.distributions import Histogram, choose
from rda_core.profile.marginals import Marginal
from rda_core.protocols import Array

# Even a fault in all rows leaves a value that it cannot explain as it is.
_LEAST_TRUE_SHARE = 1e-4
_NEGLIGIBLE = 1e-7
_MOMENT_LEVELS = (np.arange(6)[:, None, None] + 0.5) / 6


@dataclass(frozen=True)
class Belief:
    """A mixture for each cell. Shapes: (components, cells).

    A component is the value `exact` or, where that is NaN, the part of the `prior` from the
    quantile `start` on that has the given `mass`.
    """

    marginal: Marginal
    prior: Histogram
    chances: Array
    exact: Array
    start: Array
    mass: Array

    @classmethod
    def of_gaps(cls, marginal: Marginal, prior: Histogram, count: int) -> "Belief":
        ones = np.ones((1, count))
        return cls(marginal, prior, ones, np.nan * ones, 0 * ones, ones)

    def doubt(self, sent: Array) -> Array:
        """The chance that each cell is not what was sent."""
        return np.asarray((self.chances * (self.exact != sent)).sum(0))

    def quantiles(self, levels: Array) -> Array:
        """Values (draws, cells) that follow the belief where `levels` are uniform."""
        levels = np.broadcast_to(levels, (len(levels), self.chances.shape[1]))
        if len(self.chances) == 1:
            return self._values(self.exact, self.start + levels * self.mass)
        # In the order of their values, so that a higher level tends to give a higher value.
        order = np.argsort(self.start + self.mass / 2, axis=0, kind="stable")
        chosen, within = choose(np.take_along_axis(self.chances, order, 0).T.copy(), levels)
        chosen = np.take_along_axis(order, chosen, 0)
        exact, start, mass = (
            np.take_along_axis(p, chosen, 0) for p in (self.exact, self.start, self.mass)
        )
        return self._values(exact, start + within * mass)

    def score_moments(self) -> tuple[Array, Array]:
        """The mean and variance (cells, k) of the true scores."""
        scores = self.marginal.score(
            self._values(self.exact, self.start + _MOMENT_LEVELS * self.mass)
        )
        mean, square = ((self.chances[..., None] * s.mean(0)).sum(0) for s in (scores, scores**2))
        return mean, square - mean**2

    def binned(self) -> tuple[Array, Array, Array]:
        """Each cell's likeliest exact value and its chance, and the rest by bin (cells, bins)."""
        cells, is_exact = np.arange(self.chances.shape[1]), ~np.isnan(self.exact)
        likeliest = self.exact[(self.chances * is_exact).argmax(0), cells]
        is_kept = self.exact == likeliest
        kept, rest = (self.chances * is_kept).sum(0), self.chances * ~is_kept
        binned = np.zeros((len(cells), self.prior.chances.shape[1]), dtype=np.float32)
        below = np.pad(np.cumsum(self.prior.chances, axis=1, dtype=float), [(0, 0), (1, 0)])
        below = np.broadcast_to(below, (len(cells), below.shape[1]))
        for chances, exact, start, mass in zip(
            rest, self.exact, self.start, self.mass, strict=True
        ):
            at = np.flatnonzero(~np.isnan(exact))
            binned[at, self.prior.bins(exact[at])] += chances[at]
            at = np.flatnonzero(np.isnan(exact) & (chances > _NEGLIGIBLE))
            inside = np.diff(below[at].clip(start[at, None], (start + mass)[at, None]))
            binned[at] += inside * (chances[at] / inside.sum(1))[:, None]
        return likeliest, kept.astype(np.float32), binned

    def _values(self, exact: Array, levels: Array) -> Array:
        return np.where(np.isnan(exact), self.marginal.snap(self.prior.quantiles(levels)), exact)


def believe(sent: Sent, faults: Sequence[CellFault], prior: Histogram) -> Belief:
    """Each cell is true, or false by one of the faults."""
    gaps, true_share = (
        np.isnan(sent.values),
        max(1 - sum(f.rate for f in faults), _LEAST_TRUE_SHARE),
    )
    is_off_grid = sent.marginal.is_off_grid(sent.values)
    by_grid = any(fault.off_grid is not None for fault in faults)
    preimages = [
        Preimage.exactly(
            sent.values, true_share * (on_grid_odds(sent, is_off_grid) if by_grid else 1)
        )
    ]
    for fault in faults:
        suits = (
            1
            if fault.off_grid is None
            else np.where(is_off_grid, fault.off_grid, 1 - fault.off_grid)
        )
        preimages += [
            each._replace(weight=fault.rate * suits * each.weight) for each in fault.preimages(sent)
        ]
    chances, exact, start, mass = np.zeros((4, len(preimages), len(gaps)))
    for at, preimage in enumerate(preimages):
        start[at] = prior.below(np.broadcast_to(preimage.low, gaps.shape))
        if preimage.high is None:
            chances[at], exact[at] = preimage.likelihood(prior), preimage.low
        else:
            mass[at] = np.maximum(
                prior.below(np.broadcast_to(preimage.high, gaps.shape)) - start[at], 0
            )
            chances[at], exact[at] = (
                preimage.weight * mass[at],
                _undrawable(sent.marginal, preimage),
            )
    chances[:, gaps], start[:, gaps], mass[:, gaps], exact[:, gaps] = 1, 0, 1, np.nan
    chances[1:, gaps] = 0
    return Belief(sent.marginal, prior, chances / chances.sum(0), exact, start, mass)


def _undrawable(marginal: Marginal, preimage: Preimage) -> Array:
    """The middle of an interval that holds no value which is ever drawn, or else NaN."""
    low, high = np.broadcast_arrays(preimage.low, np.asarray(preimage.high))
    with np.errstate(invalid="ignore"):
        middle = np.where(np.isfinite(high - low), (low + high) / 2, np.nan)
    is_outside = np.abs(marginal.snap(middle) - middle) > (high - low) / 2 + marginal.resolution
    return np.where(is_outside, marginal.on_grid(middle), np.nan)


def on_grid_odds(sent: Sent, is_off_grid: Array) -> Array:
    """The chance that a true value lies on or off the grid as each of these does."""
    off_grid_share = 2e-3 + sent.number.off_grid_share
    return np.where(is_off_grid, off_grid_share, 1 - off_grid_share)
