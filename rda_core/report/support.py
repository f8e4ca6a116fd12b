"""Comparing runtime rows with the profile: each column's shift, and rows unlike any in training."""

import numpy as np
from scipy.special import ndtr

from rda_core.profile.dependence import sightings
from rda_core.profile.marginals import LevelMarginal, Marginal, NumberMarginal
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior

# In standard deviations past the ends of the training range.
_MARGIN = 0.25
_DEVIATIONS = 5


def column_shift(marginal: Marginal, cells: Array) -> float:
    """Total variation for levels; for numbers, the Kolmogorov-Smirnov distance between states."""
    cells = cells[~np.isnan(cells)]
    if not len(cells):
        return float("nan")
    if isinstance(marginal, LevelMarginal):
        shares = np.bincount(cells.astype(int), minlength=len(marginal.mass)) / len(cells)
        return float(np.abs(shares - marginal.mass).sum() / 2)
    standard = np.sort(marginal.standard(cells))
    # Half a grid step past each state, so that a point mass falls on one side.
    cuts = np.r_[marginal.low - 1e-9, marginal.mean + 1e-6, marginal.high + 1e-9]
    if marginal.step:
        steps = np.floor((cuts - marginal.anchor) / marginal.step) + 0.5
        cuts = marginal.anchor + steps * marginal.step
    width = np.where(marginal.is_point, 1e-9, marginal.width / 1.7)
    expected = ndtr((cuts[:, None] - marginal.mean) / width) @ marginal.mass
    return float(np.abs(np.searchsorted(standard, cuts) / len(cells) - expected).max())


def is_improbable(posterior: Posterior, rows: Array) -> Array:
    """Which rows have a number, taken as true, that the rest of the row all but rules out."""
    rows, marginals = posterior.blank(rows), posterior.profile.marginals
    rows[:, posterior.corruption.faulty] = np.nan
    # A column that training showed to stray from its row at times is given more room.
    firmness = np.array(
        [isinstance(m, NumberMarginal) * min(m.strength, 0.2 if m.misfit else 1) for m in marginals]
    )
    improbable = np.zeros(len(rows), dtype=bool)
    for block in posterior.profile.blocks:
        weights = np.repeat(firmness[list(block.columns)], block.sizes)
        for start in range(0, len(rows), block.chunk_rows):
            chunk = slice(start, start + block.chunk_rows)
            scores = np.hstack([marginals[at].score(rows[chunk, at]) for at in block.columns])
            given = block.condition(*sightings(scores))
            squares = given.solved**2 / np.einsum("rii->ri", given.inverse)
            improbable[chunk] |= (squares * weights > _DEVIATIONS**2).any(1)
    return improbable


def is_outside_range(posterior: Posterior, rows: Array) -> Array:
    """Which cells are taken as true, yet lie clearly outside the training range."""
    rows = posterior.blank(rows)
    low, high = posterior.profile.bounds
    margin = _MARGIN * np.array([getattr(m, "scale", 0) for m in posterior.profile.marginals])
    outside = (rows < low - margin) | (rows > high + margin)
    outside[:, posterior.corruption.faulty] = False
    return np.asarray(outside)
