"""Features of which some cells are only known by their distribution, and means over those."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rda_core.protocols import Array

# From features (features, rows) to outputs (outputs, rows).
Transform = Callable[[Array], Array]

# Gauss-Hermite's rule, which is exact up to the fifth power.
_NODES, _WEIGHTS = np.sqrt(3) * np.array([0, -1, 1]), np.array([4, 1, 1]) / 6


class Gaps(NamedTuple):
    """One column's missing cells. That of `rows[i]` has the `chances[which[i]]` of each bin."""

    column: int
    rows: Array
    chances: Array
    which: Array


@dataclass(frozen=True)
class Uncertain:
    """`values` are (features, rows), and a row's `gaps` are independent of each other.

    `owners` has each feature's column, and `by_bin` (features, bins) its value in that one's bins.
    """

    values: Array
    owners: Array | None = None
    by_bin: Array | None = None
    gaps: Sequence[Gaps] = ()

    def mean(self, transform: Transform, features: Array) -> Array:
        """The expected outputs (outputs, rows). Each reads one column, that of its `features`."""
        outputs = np.ascontiguousarray(transform(self.values))
        for gaps, places, table in self._tables(transform, features):
            _put(outputs, places, gaps, table @ gaps.chances.T)
        return outputs

    def central_moments(self, transform: Transform, features: Array, highest: int) -> Array:
        """From the second on: (moments, outputs, rows)."""
        moments = np.zeros((highest - 1, len(features), self.values.shape[1]), dtype=np.float32)
        for gaps, places, table in self._tables(transform, features):
            apart = table[:, None] - (table @ gaps.chances.T)[:, :, None]
            weighted = apart * gaps.chances
            for moment in moments:
                weighted *= apart
                _put(moment, places, gaps, np.einsum("fdb->fd", weighted))
        return moments

    def _tables(self, transform: Transform, features: Array) -> Iterator[tuple[Gaps, Array, Array]]:
        """Each column's gaps, the outputs that read it, and their values in its bins."""
        if self.gaps:
            assert self.owners is not None and self.by_bin is not None
            by_bin, owners = transform(self.by_bin), self.owners[features]
            for gaps in self.gaps:
                if len(places := np.flatnonzero(owners == gaps.column)):
                    yield gaps, places, by_bin[places, : gaps.chances.shape[1]]


def gaussian_mean(curve: Callable[[Array], Array], mean: Array, variance: Array | None) -> Array:
    """The mean of a smooth curve of a Gaussian number."""
    if variance is None:
        return curve(mean)
    deviation = np.sqrt(variance)
    nodes = zip(_NODES, _WEIGHTS, strict=True)
    return np.asarray(sum(weight * curve(mean + node * deviation) for node, weight in nodes))


def _put(outputs: Array, places: Array, gaps: Gaps, by_prior: Array) -> None:
    flat = (places * outputs.shape[1])[:, None] + gaps.rows
    outputs.reshape(-1)[flat] = by_prior.take(gaps.which, axis=1)
