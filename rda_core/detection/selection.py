"""How much likelier a column's values are if the population was selected on them."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from rda_core.detection.memo import once_per_marginal
from rda_core.profile.distributions import Histogram, log_sum
from rda_core.profile.marginals import Marginal, NumberMarginal
from rda_core.protocols import Array

_BANDS, _FEW_VALUES, _SCALING_STEPS = 10, 15, 8
# How many rows' worth of belief the training shares keep in another population.
_CONCENTRATIONS = np.array([[2.0], [20.0], [200.0]])
# Log weights on a score s are a s + b s².
_TILTS = np.array(
    [(a, b) for a in np.linspace(-4, 4, 41) for b in (-2, -0.9, -0.4, -0.15, 0, 0.15, 0.3)]
)
# The most by which a shift that the other columns do not follow changes any value's odds.
_MOST_UNFOLLOWED = 5


class _Shape:
    """What selection needs of a marginal, worked out once.

    `groups` has each bin's: a band of quantiles, or its own if it is a point mass or out of range.
    """

    def __init__(self, marginal: Marginal) -> None:
        self.mass, centres, (low, high) = (
            marginal.alone.chances[0],
            marginal.centres,
            marginal.bounds,
        )
        is_apart = ~np.isnan(marginal.alone.points) | (centres < low) | (centres > high)
        smooth = np.cumsum(self.mass * ~is_apart)
        bands = np.floor(_BANDS * 0.999 * smooth / (smooth[-1] or 1))
        own = _BANDS + np.arange(len(centres))
        self.groups = np.unique(np.where(is_apart, own, bands), return_inverse=True)[1]
        self.group_mass = np.bincount(self.groups, self.mass)
        scores = marginal.score(centres)[:, 0]
        self.powers = np.array([scores, np.minimum(scores**2, 16)])
        self.normalisers = np.log(np.exp(np.minimum(_TILTS @ self.powers, 80)) @ self.mass)


_shape = once_per_marginal(_Shape)


def selection_gain(marginal: Marginal, values: Array, weight: float) -> float:
    """The log Bayes factor of selection against no change, where each value counts as `weight`.

    Selection may favour the values in any proportions, those past a threshold, one group of them,
    a few single values, or those towards one side. Each of these ways has the same prior chance.
    """
    values = values[~np.isnan(values)]
    if not len(values) or len(marginal.centres) < 2:
        return 0.0
    return _log_mean(np.array([_log_mean(way) for way in _ways(marginal, values, weight)]))


def unfollowed_gains(marginal: Marginal, values: Array, given: Histogram, untied: Array) -> Array:
    """What the cells' ties to their rows gain if this column has moved and the others have not.

    That is the gain from giving each group of values its own weight, in the cells' distributions
    given their rows, less the same gain for the column alone. There is one for each share of
    `untied` rows.
    """
    present, shape = np.flatnonzero(~np.isnan(values)), _shape(marginal)
    counts = np.bincount(shape.groups[marginal.alone.bins(values[present])])
    seen = np.flatnonzero(counts)
    counts, mass, shares = counts[seen], shape.group_mass[seen], untied[:, None, None]
    tied = given[present].chances @ (shape.groups[:, None] == seen).astype(np.float32)
    chances, alone = (1 - shares) * tied + shares * mass, counts / (len(present) * mass)
    # Each group's weight, over what it would be for the column alone.
    chances, ratios = chances * alone, np.ones((len(untied), len(seen)))
    for _ in range(_SCALING_STEPS):
        expected = ((1 / (chances @ ratios[..., None])).mT @ chances)[:, 0]
        logs = np.log(counts / expected)
        logs -= (logs @ counts)[:, None] / len(present)
        ratios = np.exp(logs).clip(1 / _MOST_UNFOLLOWED, _MOST_UNFOLLOWED)
    gains = np.log(ratios) @ counts - np.log(chances @ ratios[..., None]).sum((1, 2))
    return np.asarray(np.maximum(gains, 0))


def _ways(marginal: Marginal, values: Array, weight: float) -> Iterator[Array]:
    shape, total = _shape(marginal), weight * len(values)
    counts = weight * np.bincount(marginal.alone.bins(values), minlength=len(shape.mass))
    grouped = np.bincount(shape.groups, counts)
    yield _dirichlet(grouped, shape.group_mass, _CONCENTRATIONS, total)
    yield _share_changed(grouped, shape.group_mass, total)
    if isinstance(marginal, NumberMarginal):
        yield _share_changed(np.cumsum(counts)[:-1], np.cumsum(shape.mass)[:-1], total)
        yield _TILTS @ (shape.powers @ counts) - total * shape.normalisers
        # Values in this many bins are not few, and need no sorting.
        if np.count_nonzero(counts) > 2 * _FEW_VALUES:
            return
        _, first, repeats = np.unique(np.round(values / marginal.resolution), True, False, True)
        if len(first) <= _FEW_VALUES:
            chances = marginal.alone.density(values[first]) * marginal.resolution
            yield _dirichlet(weight * repeats, chances, _CONCENTRATIONS / 4, total)


def _dirichlet(counts: Array, mass: Array, concentration: Array, total: float) -> Array:
    """Shares that follow a Dirichlet distribution around the training ones."""
    prior = concentration * mass
    each = gammaln(prior + counts) - gammaln(prior) - counts * np.log(mass)
    return np.asarray(each.sum(1) + (gammaln(concentration) - gammaln(concentration + total))[:, 0])


def _share_changed(counts: Array, mass: Array, total: float) -> Array:
    """For each part of the column: that part's share is anything from 0 to 1."""
    mass, rest = np.minimum(mass, 1 - 1e-12), np.maximum(total - counts, 0)
    free = gammaln(counts + 1) + gammaln(rest + 1) - gammaln(total + 2)
    return np.asarray(free - counts * np.log(mass) - rest * np.log1p(-mass))


def _log_mean(logs: Array) -> float:
    return float(log_sum(logs) - np.log(len(logs)))
