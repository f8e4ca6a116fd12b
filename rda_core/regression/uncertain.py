"""Features of which some cells are only known by their distribution, and means over those."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rda_core.protocols import Array

# From features (features, rows) to outputs (outputs, rows).
Transform = Callable[[Array], Array]

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
# Over a smaller variance than this, a curve on a scale near 1 is straight.
_NARROW = 0.005


class BinnedCells(NamedTuple):
    """One column's open cells. That of `rows[i]` has the `chances[which[i]]` of each bin.

    With `kept`, each cell also has that chance of being just the value in its row.
    """

    column: int
    rows: Array
    chances: Array
    which: Array
    kept: Array | None = None


@dataclass(frozen=True)
class Uncertain:
    """`values` are (features, rows), and a row's `open` cells are independent of each other.

    `owners` has each feature's column, and `by_bin` (features, bins) its value in that one's bins.
    Models may keep in `shared` what others would work out again.
    """

    values: Array
    owners: Array | None = None
    by_bin: Array | None = None
    open: Sequence[BinnedCells] = ()
    shared: dict[Hashable, Any] = field(default_factory=dict)

    def mean(self, transform: Transform, features: Array) -> Array:
        """The expected outputs (outputs, rows). Each reads one column, that of its `features`."""
        outputs = np.ascontiguousarray(transform(self.values))
        if not self.open:
            return outputs
        assert self.owners is not None and self.by_bin is not None
        by_bin, owners, flat = transform(self.by_bin), self.owners[features], outputs.reshape(-1)
        for column, rows, chances, which, kept in self.open:
            if len(own := np.flatnonzero(owners == column)):
                places = (own * outputs.shape[1])[:, None] + rows
                means = (by_bin[own, : chances.shape[1]] @ chances.T).take(which, axis=1)
                flat[places] = means if kept is None else means + kept * flat[places]
        return outputs

    def powers(self, transform: Transform, features: Array, highest: int) -> Array:
        """The `mean` of each power of the outputs, from the first: (powers, outputs, rows)."""

        def raised(values: Array) -> Array:
            powers = np.empty((highest, len(features), values.shape[1]), dtype=np.float32)
            powers[0] = transform(values)
            for lower, higher in pairwise(powers):
                np.multiply(lower, powers[0], out=higher)
            return powers.reshape(-1, values.shape[1])

        means = self.mean(raised, np.tile(features, highest))
        return means.reshape(highest, len(features), self.values.shape[1])


def gaussian_mean(curve: Callable[[Array], Array], mean: Array, variance: Array | None) -> Array:
    """The mean of a smooth curve of a Gaussian number, by Gauss-Hermite's rule."""
    means = curve(mean)
    if variance is not None and (is_wide := variance > _NARROW).any():
        centre, deviation = mean[is_wide], np.sqrt(variance[is_wide])
        values = curve((centre + _NODES[:, None] * deviation).ravel())
        weights = _WEIGHTS / _WEIGHTS.sum()
        means[is_wide] = np.tensordot(weights, values.reshape(-1, *means[is_wide].shape), 1)
    return means
