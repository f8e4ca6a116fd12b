"""What the searches for lines, hinges and steps share: the shapes, their knots, and their worth."""

import numpy as np

from rda_core.protocols import Array
from rda_core.table.limits import MIN_GROUP

LINE, RISE, FALL, ABOVE, BELOW = range(5)
# The share of a candidate's squared length that must lie outside the fit.
_LEAST_NEW = 1e-3


def shaped(values: Array, shape: int, knots: Array | float) -> Array:
    """A line through a knot, a hinge that rises or falls from it, or a step at it."""
    if shape == LINE:
        return np.asarray(values - knots)
    if shape in (RISE, FALL):
        return np.maximum(values - knots if shape == RISE else knots - values, 0)
    return np.asarray(values > knots if shape == ABOVE else values <= knots, dtype=np.float32)


def knots_near(values: Array, quantiles: Array) -> Array:
    """Knots near the quantiles, or between all values if they are few.

    Each is a round number between two neighbouring values, with `MIN_GROUP` rows on either side.
    """
    distinct, counts = np.unique(values, return_counts=True)
    below = np.cumsum(counts)
    at = np.flatnonzero((below >= MIN_GROUP) & (len(values) - below >= MIN_GROUP))
    if len(at) > min(len(quantiles), 12):
        nearest = np.searchsorted(below[at], quantiles * len(values)).clip(max=len(at) - 1)
        at = at[np.unique(nearest)]
    low, high = distinct[at].astype(float), distinct[at + 1].astype(float)
    grid = 2 ** np.floor(np.log2((high - low) / 2))
    return np.asarray(np.round((low + high) / 2 / grid) * grid, dtype=values.dtype)


def score_test(lengths: Array, explained: Array, along_residual: Array) -> Array:
    """By how much each candidate would lower the squared error of a least-squares fit.

    From its squared length, the part of that which the fit's columns span, and its product with
    the residual. A candidate that is all but spanned gets NaN.
    """
    fresh = lengths - explained
    return np.asarray(along_residual**2 / np.where(fresh > _LEAST_NEW * lengths, fresh, np.nan))
