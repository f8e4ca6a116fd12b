"""A histogram's look-ups, against plain formulas."""

import numpy as np
import pytest

from rda_core.profile.distributions import Histogram


def histogram(seed):
    """With edges that crowd together, reach far out, and hold some points."""
    rng = np.random.default_rng(seed)
    inner = np.unique(rng.lognormal(0, 3 * rng.random(), rng.integers(2, 300))) * 10.0 ** (seed - 5)
    edges = np.r_[-1e6 * inner[-1], inner, 1e6 * inner[-1]]
    points = np.where(rng.random(len(inner) + 1) < 0.2, edges[:-1] + np.diff(edges) / 3, np.nan)
    return Histogram(edges, points, rng.dirichlet(np.ones(len(points)), 4))


def telling_values(of):
    marks = np.r_[of.edges, of.points, np.linspace(*of.edges[[1, -2]], 300)]
    return np.r_[marks, np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf), -np.inf, np.inf]


@pytest.mark.parametrize("seed", range(12))
def test_bins_are_those_of_a_binary_search(seed):
    own = histogram(seed)
    values = telling_values(own)
    assert np.array_equal(own.bins(values), np.searchsorted(own.edges[1:-1], values, side="right"))


@pytest.mark.parametrize("seed", range(12))
def test_below_adds_up_the_part_of_each_bin_that_is_passed(seed):
    own = histogram(seed)
    values = telling_values(own)
    values = values[~np.isnan(values), None]
    spread = np.clip((values - own.edges[:-1]) / np.diff(own.edges), 0, 1)
    passed = np.where(np.isnan(own.points), spread, values >= own.points)
    assert own.below(np.tile(values, 4)) == pytest.approx(passed @ own.chances.T)
