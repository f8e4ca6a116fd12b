"""Summing up a number's training values, in figures that each describe several rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from rda_core.protocols import Array
from rda_core.table.limits import MIN_GROUP

# Finer towards the tails.
_QUANTILES = ndtr(np.linspace(-2.5, 2.5, 13))
_POINT_MASS_SHARE = 0.05
_MOST_HEAPS = 60
# As a share of the usual spread: values nearer than this count as one.
RESOLUTION = 0.02
# In standard deviations: the extremes are stored as the nearest of these.
_LADDER = np.r_[np.arange(0, 2, 0.25), 2 * 1.25 ** np.arange(60)]


class Components(NamedTuple):
    """A mixture of Gaussians and point masses, with the score at each one's mean."""

    mass: Array
    mean: Array
    width: Array
    is_point: Array
    knots: Array


class Grid(NamedTuple):
    """Values `step` apart through `anchor`, save the `off_grid_share`. A step of 0 is no grid."""

    step: float = 0.0
    anchor: float = 0.0
    off_grid_share: float = 0.0


def components(distinct: Array, counts: Array, step: float) -> Components:
    """From sorted, standardised values and their counts.

    Scores are the values themselves, which keeps linear relations exact, unless the column is
    skewed or heavy-tailed; then they are normal scores.
    """
    share = counts / counts.sum()
    rank = np.cumsum(share) - share / 2
    scores = distinct
    if abs(share @ distinct**3) > 1 or share @ distinct**4 > 6:
        normal = ndtri(rank) - share @ ndtri(rank)
        scores = normal / np.sqrt(share @ normal**2)
    is_heavy = (share >= _POINT_MASS_SHARE) & (counts >= MIN_GROUP)
    member = _members(np.searchsorted(_QUANTILES, rank), is_heavy, counts)
    mass = np.bincount(member, share)

    def average(quantity: Array) -> Array:
        return np.asarray(np.bincount(member, share * quantity) / mass)

    mean, knots, is_point = average(distinct), average(scores), np.bincount(member) == 1
    gaps = np.diff(mean)
    nearest = np.minimum(np.r_[gaps, np.inf], np.r_[np.inf, gaps]) if len(gaps) else 1.0
    # Wider than the components' own spread, so that neighbours blend into a smooth density.
    smooth = np.maximum(1.7 * np.sqrt(average((distinct - mean[member]) ** 2)), 0.3 * nearest)
    width = np.where(is_point, 0, np.maximum(smooth, max(0.45 * step, 1e-4)))
    is_kept = mass * counts.sum() > min(MIN_GROUP, mass.max() * counts.sum()) - 0.5

    # Values that people round to, such as a pressure of 140, are point masses of their own.
    cell = max(step, RESOLUTION * usual_spread(mean[~is_point], mass[~is_point]))
    usual = mass[member] * counts.sum() * cell / (2 * width[member] + cell)
    is_heap = (counts > usual + 3.5 * np.sqrt(usual)) & (counts >= MIN_GROUP) & ~is_point[member]
    excess = np.where(is_heap, np.minimum(counts - usual, 0.9 * counts) / counts.sum(), 0)
    heaps = np.argsort(-excess, kind="stable")[: min(_MOST_HEAPS, int((excess > 0.003).sum()))]
    smooth_mass = mass - np.bincount(member[heaps], excess[heaps], len(mass))
    at = distinct[heaps]
    own = [part[is_kept] for part in (smooth_mass, mean, width, is_point, knots)]
    extra = excess[heaps], at, 0 * at, np.isfinite(at), np.interp(at, mean, knots)
    order = np.argsort(np.r_[own[1], at], kind="stable")
    return Components(*(np.r_[old, new][order] for old, new in zip(own, extra, strict=True)))


def usual_spread(means: Array, mass: Array) -> float:
    """The distance between the quartiles of some components, up to one standard deviation."""
    if len(mass) < 2:
        return 1.0
    return float(
        np.clip(np.ptp(np.interp([0.25, 0.75], np.cumsum(mass) / mass.sum(), means)), 1e-4, 1)
    )


def _members(band: Array, is_heavy: Array, counts: Array) -> Array:
    """Each value's component. Bands too small to stand alone join a neighbour."""
    is_forced = np.r_[True, is_heavy[1:] | is_heavy[:-1], True]
    before = np.r_[0, np.cumsum(counts)]
    is_start, forced, last = is_forced.copy(), np.flatnonzero(is_forced), 0
    for at in np.flatnonzero(is_forced | np.r_[False, np.diff(band) > 0, False]):
        end = forced[np.searchsorted(forced, at)]
        is_start[at] |= min(before[at] - before[last], before[end] - before[at]) >= MIN_GROUP
        last = int(at) if is_start[at] else last
    return np.asarray(np.cumsum(is_start[:-1]) - 1)


def extreme(distinct: Array, counts: Array, zero: float) -> tuple[float, float]:
    """A figure just inside the last of the sorted values and one just outside, neither its own."""
    end = float(distinct[-1])
    if counts[-1] >= MIN_GROUP:
        return end, end
    rung = np.searchsorted(_LADDER, end, side="right")
    furthest = np.repeat(distinct[-MIN_GROUP:], counts[-MIN_GROUP:])[-MIN_GROUP:]
    inside, outside = max(_LADDER[rung - 1], furthest.mean()), _LADDER[rung]
    # Values of one sign stay so.
    return float(inside), float(min(outside, zero) if end <= zero else outside)


def find_grid(distinct: Array, counts: Array) -> Grid:
    """The grid that sorted values lie on. A few may stray from it, as filled-in means do."""
    for points in (distinct, distinct[counts > 2]):
        if not 3 <= len(points) <= 0.95 * counts.sum():
            continue
        span, gaps = points[-1] - points[0], np.diff(points)
        least = gaps[gaps < 1.2 * gaps.min()].mean()
        # The closest two values may lie several steps apart.
        for steps in np.round(span / least * np.arange(1, 4)):
            positions = (distinct - points[0]) * steps / span
            is_on = np.abs(positions - np.round(positions)) < 0.01
            off_grid_share = counts[~is_on].sum() / counts.sum()
            if steps <= 5000 and is_on[np.isin(distinct, points)].all() and off_grid_share < 0.1:
                return Grid(
                    span / steps,
                    distinct[(counts * is_on).argmax()] % (span / steps),
                    off_grid_share,
                )
    return Grid()
