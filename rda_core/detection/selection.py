"""How much likelier a column's values are if the population was selected on them."""

import os
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from rda_core.profile.distributions import Histogram
from rda_core.profile.marginals import Marginal, NumberMarginal
from rda_core.protocols import Array

_MOST_UNFOLLOWED = float(os.environ.get("MU", 5))
_BANDS, _FEW_VALUES, _SCALING_STEPS = 10, 15, 12
# How many rows' worth of belief the training shares keep in another population.
_CONCENTRATIONS = np.array([[2.0], [20.0], [200.0]])
# Log weights on a score s are a s + b s².
_TILTS = np.array(
    [(a, b) for a in np.linspace(-4, 4, 41) for b in (-2, -0.9, -0.4, -0.15, 0, 0.15, 0.3)]
)


def selection_gain(marginal: Marginal, values: Array, weight: float) -> float:
    """The log Bayes factor of selection against no change, where each value counts as `weight`.

    Selection may favour the values in any proportions, those past a threshold, one group of them,
    a few single values, or those towards one side. Each of these ways has the same prior chance.
    """
    values = values[~np.isnan(values)]
    if not len(values) or len(marginal.centres) < 2:
        return 0.0
    return _log_mean(np.array([_log_mean(way) for way in _ways(marginal, values, weight)]))


def unfollowed_gain(marginal: Marginal, values: Array, given: Histogram) -> float:
    """What the cells' ties to their rows gain if this column has moved and the others have not.

    That is the gain from giving each group of values its own weight, in the cells' distributions
    given their rows, less the same gain for the column alone.
    """
    present = np.flatnonzero(~np.isnan(values))
    groups = _groups(marginal)
    counts = np.bincount(groups[marginal.alone.bins(values[present])], minlength=groups.max() + 1)
    seen = np.flatnonzero(counts)
    members = (groups[:, None] == seen).astype(np.float32)
    chances, counts = (given[present].chances @ members).astype(float), counts[seen]
    weights = alone = counts / (len(present) * (marginal.alone.chances[0] @ members))
    for _ in range(_SCALING_STEPS):
        weights = counts / ((1 / (chances @ weights)) @ chances)
        ratio = weights / alone / np.exp(counts @ np.log(weights / alone) / counts.sum())
        weights = alone * np.clip(ratio, 1 / _MOST_UNFOLLOWED, _MOST_UNFOLLOWED)
    gain = counts @ np.log(weights / alone) - np.log(chances @ weights).sum()
    return max(float(gain), 0)


def _ways(marginal: Marginal, values: Array, weight: float) -> Iterator[Array]:
    mass = marginal.alone.chances[0]
    counts = weight * np.bincount(marginal.alone.bins(values), minlength=len(mass))
    groups = _groups(marginal)
    grouped, group_mass = np.bincount(groups, counts), np.bincount(groups, mass)
    yield _dirichlet(grouped, group_mass, _CONCENTRATIONS, counts.sum())
    yield _share_changed(grouped, group_mass, counts.sum())
    if isinstance(marginal, NumberMarginal):
        yield _share_changed(np.cumsum(counts)[:-1], np.cumsum(mass)[:-1], counts.sum())
        distinct, repeats = np.unique(np.round(values / marginal.resolution), return_counts=True)
        if len(distinct) <= _FEW_VALUES:
            chances = marginal.alone.density(distinct * marginal.resolution) * marginal.resolution
            yield _dirichlet(weight * repeats, chances, _CONCENTRATIONS / 4, counts.sum())
        scores = marginal.score(marginal.centres)[:, 0]
        logs = _TILTS @ [scores, np.minimum(scores**2, 16)]
        yield logs @ counts - counts.sum() * np.log(np.exp(np.minimum(logs, 80)) @ mass)


def _groups(marginal: Marginal) -> Array:
    """Each bin's group: a band of quantiles, or its own if it is a point mass or out of range."""
    mass, (low, high) = marginal.alone.chances[0], marginal.bounds
    centres = marginal.centres
    is_apart = marginal.is_point_mass(centres) | (centres < low) | (centres > high)
    smooth = np.cumsum(mass * ~is_apart)
    bands = np.floor(_BANDS * 0.999 * smooth / (smooth[-1] or 1))
    return np.unique(np.where(is_apart, _BANDS + np.arange(len(mass)), bands), return_inverse=True)[
        1
    ]


def _dirichlet(counts: Array, mass: Array, concentration: Array, total: float) -> Array:
    """Shares that follow a Dirichlet distribution around the training ones."""
    prior = concentration * mass
    each = gammaln(prior + counts) - gammaln(prior) - counts * np.log(mass)
    return np.asarray(each.sum(1) + (gammaln(concentration) - gammaln(concentration + total))[:, 0])


def _share_changed(counts: Array, mass: Array, total: float) -> Array:
    """For each part of the column: that part's share is anything from 0 to 1."""
    mass, rest = np.clip(mass, 1e-300, 1 - 1e-12), np.maximum(total - counts, 0)
    free = gammaln(counts + 1) + gammaln(rest + 1) - gammaln(total + 2)
    return np.asarray(free - counts * np.log(mass) - rest * np.log1p(-mass))


def _log_mean(logs: Array) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))
