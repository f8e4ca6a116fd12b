"""Linear interpolation for many values, several times as fast as a search for each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.protocols import Array

_CELLS = 4096
_MANY_VALUES = 1_000


@dataclass(frozen=True)
class BrokenLine:
    """As `numpy.interp`: through the `heights` at rising `knots`, and flat past the ends."""

    knots: Array
    heights: Array

    def __call__(self, values: Array) -> Array:
        if np.size(values) < _MANY_VALUES or self.knots[0] == self.knots[-1]:
            return np.asarray(np.interp(values, self.knots, self.heights))
        intercepts, slopes = self._lines
        inside = np.clip(values, self.knots[0], self.knots[-1], dtype=float)
        cells = self._cells(inside)
        found = slopes.take(cells)
        found *= inside
        found += intercepts.take(cells)
        bent = np.flatnonzero(np.isnan(found) > np.isnan(inside))
        found.put(bent, np.interp(inside.take(bent), self.knots, self.heights))
        return np.asarray(found)

    def _cells(self, inside: Array) -> Array:
        first, last = float(self.knots[0]), float(self.knots[-1])
        places = inside - first
        places *= _CELLS / (last - first)
        return np.asarray(np.fmax(places, 0, out=places).astype(np.intp))

    @cached_property
    def _lines(self) -> tuple[Array, Array]:
        """The intercept and slope in each cell of an even grid. A cell with a knot has none."""
        knots, heights = self.knots.astype(float), self.heights.astype(float)
        bends = self._cells(knots)
        piece = np.searchsorted(bends[1:-1], np.arange(_CELLS + 1))
        slopes = (np.diff(heights) / np.maximum(np.diff(knots), 1e-300))[piece]
        slopes[bends[1:-1]] = np.nan
        return heights[piece] - slopes * knots[piece], slopes
