"""Comparing runtime rows with the profile: each column's shift, and rows unlike any in training."""

import numpy as np

from rda_core.profile.marginals import LevelMarginal, Marginal, NumberMarginal
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior

# In standard deviations past the ends of the training range.
_MARGIN = 0.1
# The rest of a row all but rules out a value that it makes this much less likely.
_RULED_OUT = 2e-3


def column_shift(marginal: Marginal, cells: Array) -> float:
    """Total variation for levels; for numbers, the Kolmogorov-Smirnov distance."""
    cells = cells[~np.isnan(cells)]
    if not len(cells):
        return float("nan")
    mass = marginal.alone.chances[0]
    excess = np.bincount(marginal.alone.bins(cells), minlength=len(mass)) / len(cells) - mass
    if isinstance(marginal, LevelMarginal):
        return float(np.abs(excess).sum() / 2)
    return float(np.abs(np.cumsum(excess)).max())


def is_improbable(posterior: Posterior, rows: Array) -> Array:
    """Which rows have a number, taken as true, that the rest of the row all but rules out."""
    rows, marginals = _taken_as_true(posterior, rows), posterior.profile.marginals
    numbers = [at for at, marginal in enumerate(marginals) if isinstance(marginal, NumberMarginal)]
    improbable = np.zeros(len(rows), dtype=bool)
    for at, given in posterior.profile.conditionals(rows, numbers):
        ratio = given.density(rows[:, at]) / marginals[at].alone.density(rows[:, at])
        improbable |= (ratio < _RULED_OUT) & ~np.isnan(rows[:, at])
    return improbable


def is_outside_range(posterior: Posterior, rows: Array) -> Array:
    """Which cells are taken as true, yet lie clearly outside the training range."""
    rows, marginals = _taken_as_true(posterior, rows), posterior.profile.marginals
    low, high = np.transpose([marginal.bounds for marginal in marginals])
    margin = np.array(
        [_MARGIN * m.scale if isinstance(m, NumberMarginal) else 0.5 for m in marginals]
    )
    return np.asarray((rows < low - margin) | (rows > high + margin))


def _taken_as_true(posterior: Posterior, rows: Array) -> Array:
    rows = posterior.blank(rows)
    for fault in posterior.repairs.doubtful:
        rows[:, posterior.corruption.positions(fault)] = np.nan
    return rows
