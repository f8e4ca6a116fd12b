"""Summing up a number's training values as a few Gaussian states."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from rda_core.protocols import Array

# Finer towards the tails.
_EDGES = ndtr(np.linspace(-2.5, 2.5, 13))
_POINT_MASS_SHARE = 0.05
_MOST_HEAPS = 24


class States(NamedTuple):
    mass: Array
    mean: Array
    width: Array
    is_point: Array
    knots: Array
    slope: Array


def states(distinct: Array, counts: Array, step: float) -> States:
    """From sorted, standardised values and their counts.

    Scores are the values themselves, which keeps linear relations exact, unless the column is
    skewed or heavy-tailed; then they are normal scores.
    """
    share = counts / counts.sum()
    rank = np.cumsum(share) - share / 2
    heavy = (share >= _POINT_MASS_SHARE) & (counts > 2)
    # No end state is one person's own value.
    band = np.searchsorted(_EDGES[np.minimum(_EDGES, 1 - _EDGES) * counts.sum() >= 3], rank)
    state = np.cumsum(np.r_[0, (np.diff(band) > 0) | heavy[1:] | heavy[:-1]])
    mass = np.bincount(state, share)

    def average(quantity: Array) -> Array:
        return np.asarray(np.bincount(state, share * quantity) / mass)

    mean = average(distinct)
    is_single = np.bincount(state) == 1
    is_point = is_single & (np.bincount(state, counts) > 2)
    gaps = np.diff(mean)
    nearest = np.minimum(np.r_[gaps, np.inf], np.r_[np.inf, gaps]) if len(gaps) else 1.0
    # Wider than the states' own spread, so that neighbours blend into a smooth density.
    smooth = np.maximum(1.7 * np.sqrt(average((distinct - mean[state]) ** 2)), 0.3 * nearest)
    width = np.where(is_point, point_width(step), np.maximum(smooth, max(0.45 * step, 1e-4)))
    knots = mean
    if abs(share @ distinct**3) > 1 or share @ distinct**4 > 6:
        normal = ndtri(rank) - share @ ndtri(rank)
        knots = average(normal) / np.sqrt(share @ normal**2)
    slope = np.where(is_point, 0, np.gradient(knots, mean) if len(gaps) else 1)

    # Values that people round to, such as a pressure of 140, are point masses within their states.
    usual = mass[state] * counts.sum() * step / (2 * width[state] + step)
    excess = np.where((counts > 2 * usual + 3) & ~is_single[state], 0.9 * share, 0)
    heaps = np.argsort(-excess, kind="stable")[: min(_MOST_HEAPS, int((excess > 0.003).sum()))]
    mass = mass - np.bincount(state[heaps], excess[heaps], len(mass))
    at, ones = distinct[heaps], np.ones(len(heaps))
    extra = (
        excess[heaps],
        at,
        ones * point_width(step),
        ones > 0,
        np.interp(at, mean, knots),
        0 * ones,
    )
    order = np.argsort(np.r_[mean, at], kind="stable")
    own = mass, mean, width, is_point, knots, slope
    return States(*(np.r_[old, new][order] for old, new in zip(own, extra, strict=True)))


def point_width(step: float) -> float:
    """The width of the Gaussian that stands for a point mass."""
    return step / 4 or 0.01


def grid_excess(variance: Array, step: float) -> Array:
    """By how much a narrow Gaussian's heights at the grid points overstate its probability."""
    return np.asarray(1 + 2 * np.exp(np.maximum(variance * (-2 * np.pi**2 / step**2), -30)))


class Grid(NamedTuple):
    """Values `step` apart through `anchor`, save the share `strays`. A step of 0 is no grid."""

    step: float = 0.0
    anchor: float = 0.0
    strays: float = 0.0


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
            strays = counts[~is_on].sum() / counts.sum()
            if steps <= 5000 and is_on[np.isin(distinct, points)].all() and strays < 0.1:
                return Grid(span / steps, distinct[(counts * is_on).argmax()], strays)
    return Grid()
