"""What a kind of fault may ask of a column while it looks for itself there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rda_core.faults.preimages import Preimage, likelihood
from rda_core.faults.sent import Sent
from rda_core.profile.distributions import Histogram
from rda_core.protocols import Array

_STRANGEST_ROWS, _MOST_STEPS = 20, 16
# In nats, over the sample.
_PROMISING = 8
_RATES = np.array([0.03, 0.12, 0.35, 0.75, 0.999], dtype=np.float32)[:, None, None]
# The rest of a row may be false too, so a search leans on the column's own shape as well.
_UNTIED = 0.2
# As a share of the usual spread.
_NEGLIGIBLE = 0.2


def _as_true(sent: Sent, prior: Histogram) -> Array:
    return prior.density(sent.values)


@dataclass(frozen=True)
class Suspect:
    """A column that may have a fault.

    Attributes
    ----------
    sent
        Its cells, gaps included.
    given
        Each true value's distribution, given the rest of its row.
    density
        That of cells under a prior for their true values, with the faults that are known already.
    searched
        About how many cells `sample` has.
    """

    sent: Sent
    given: Histogram
    density: Callable[[Sent, Histogram], Array] = _as_true
    searched: int = 240

    @cached_property
    def sample(self) -> Sent:
        """The cells that `fit` and `climb` work on: a few hundred, the strangest among them."""
        return self.sent[self._sampled]

    @cached_property
    def expected(self) -> Array:
        """For `sample`, the median of each true value given the rest of its row."""
        return self._prior.quantiles(np.full(len(self._sampled), 0.5))

    @cached_property
    def strangeness(self) -> Array:
        """For `sample`, weights that favour the cells which are least likely to be true."""
        weights = 1 / (1 + (self._true * self.sent.number.scale * 30) ** 2)
        return np.asarray(weights / weights.sum())

    @cached_property
    def as_sent(self) -> Array:
        """The density (2, cells) of each cell, were it true: alone, and given its row."""
        priors = self.sent.marginal.alone, self.given
        return np.array([prior.density(self.sent.values) for prior in priors])

    @cached_property
    def commonest(self) -> tuple[Array, Array]:
        """The distinct values, the commonest first, and their counts."""
        values = self.sent.values
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return distinct[order], counts[order]

    @cached_property
    def off_grid(self) -> float:
        """The share of values off the column's grid, where that may mark the false ones; else 0."""
        values = self.sent.values[~np.isnan(self.sent.values)]
        if not self.sent.is_number or not len(values):
            return 0.0
        share = float(self.sent.number.is_off_grid(values).mean())
        return share if 2 * self.sent.number.off_grid_share + 1 / len(values) < share < 0.8 else 0.0

    @cached_property
    def spacing(self) -> float:
        """The usual distance between neighbours among the common values, or 0 if there are few."""
        values, counts = self.commonest
        common = np.sort(values[counts > max(counts[0] / 10, 1)])
        return float(np.quantile(np.diff(common), 0.3, method="lower")) if len(common) > 1 else 0.0

    def matters(self, change: float) -> bool:
        """Whether a number that is off by this much is worth mending."""
        return abs(change) > _NEGLIGIBLE * self.sent.number.spread or (
            self.off_grid > 0 and abs(change) > self.sent.number.resolution / 40
        )

    def typical(self, quantity: Array, levels: float | Array = 0.5) -> Array:
        """Quantiles of a quantity over `sample`, weighted by `strangeness`."""
        order = np.argsort(quantity)
        return np.asarray(np.interp(levels, np.cumsum(self.strangeness[order]), quantity[order]))

    def fit(self, preimages: Sequence[Preimage]) -> Array:
        """The log likelihood ratio of candidates, from `sample`'s preimages (candidates, cells)."""
        ratio = np.atleast_2d(likelihood(preimages, self._prior) / self._true).astype(np.float32)
        return np.asarray(np.log1p(_RATES * (ratio - 1)).sum(2).max(0), dtype=float)

    def climb(
        self,
        preimages: Callable[..., Sequence[Preimage]],
        starts: Array,
        steps: Array,
        halvings: int = 2,
    ) -> Array:
        """The parameters that `fit` best, by a pattern search from the best of the `starts`.

        `preimages` takes cells, then each parameter as an array (candidates, 1). `starts` is
        (candidates, parameters), and `steps` has the first step in each parameter. Past two
        `halvings` of the steps, the search goes on over all cells, if it shows promise.
        """
        moves = np.vstack([0 * steps, np.diag(steps), -np.diag(steps)])
        suspect, halved = self, 0
        for step in range(_MOST_STEPS):
            fits = suspect.fit(preimages(suspect.sample, *starts.T[:, :, None]))
            best = starts[fits.argmax()]
            if step and fits.argmax() == 0:
                moves, halved = moves / 2, halved + 1
                suspect = self._thorough if halved >= 2 else self
            if halved >= halvings or (halved and fits.max() < _PROMISING):
                break
            starts = best + moves
        return np.asarray(best)

    @cached_property
    def _thorough(self) -> "Suspect":
        return (
            replace(self, searched=len(self.sent.values))
            if len(self.sent.values) > 1.3 * self.searched
            else self
        )

    @cached_property
    def _sampled(self) -> Array:
        present = np.flatnonzero(~np.isnan(self.sent.values))
        strangest = np.argsort(self.density(self.sent, self.given)[present], kind="stable")
        return np.union1d(present[: self.searched], present[strangest[:_STRANGEST_ROWS]])

    @cached_property
    def _prior(self) -> Histogram:
        alone = self.sent.marginal.alone
        chances = np.broadcast_to(
            self.given[self._sampled].chances, (len(self._sampled), alone.chances.size)
        )
        return alone.with_chances((1 - _UNTIED) * chances + _UNTIED * alone.chances)

    @cached_property
    def _true(self) -> Array:
        density = self.density(self.sample, self._prior)
        if self.off_grid:
            density *= np.where(self.sent.marginal.is_off_grid(self.sample.values), 0.02, 10)
        return density
