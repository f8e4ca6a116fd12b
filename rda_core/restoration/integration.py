"""A model's answers, averaged over each row's gaps in closed form."""

from collections.abc import Callable, Sequence

import numpy as np

from rda_core.profile.protocol import Profile
from rda_core.protocols import Array
from rda_core.regression.uncertain import Gaps
from rda_core.restoration.averaging import Answer, average, feature_count
from rda_core.restoration.posterior import Posterior
from rda_core.threads import in_parallel, shares

# From coded rows and their gaps, taken as independent, to the mean answers (rows, k).
Integral = Callable[[Array, Sequence[Gaps]], Array]

_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 500_000, 1_500
# The sum of a row's `dependence_costs`, up to which its gaps count as independent.
_MOST_COST = 0.05
_PROBED_CELLS, _PROBED_ROWS = 4_000, (24, 200)


def integrate(
    posterior: Posterior, rows: Array, integral: Integral, costs: Array, answer: Answer, width: int
) -> Array:
    """The expected answers (rows, width). Rows with doubted or closely tied cells are drawn."""
    answers, is_drawn = np.empty((len(rows), width)), np.empty(len(rows), dtype=bool)
    profile = posterior.profile

    def work(chunk: slice) -> None:
        own = posterior.blank(rows[chunk])
        is_gap = np.isnan(own).astype(np.float32)
        are_tied = np.einsum("rc,rc->r", is_gap @ costs, is_gap) > _MOST_COST
        is_drawn[chunk] = are_tied | ~posterior.is_trusted(own)
        if len(at := np.flatnonzero(~is_drawn[chunk])):
            own = own if len(at) == len(own) else own.T.take(at, axis=1).T
            cells = profile.open_cells(own, None, 0, posterior.seed)
            gaps = [Gaps(each.column, each.rows, each.priors.chances, each.which) for each in cells]
            answers[chunk][at] = integral(own, gaps) if gaps else answer(own)

    most = max(_CHUNK_CELLS // feature_count(posterior), _LEAST_CHUNK_ROWS)
    in_parallel(work, shares(len(rows), _LEAST_CHUNK_ROWS, most))
    if is_drawn.any():
        answers[is_drawn] = average(posterior, rows[is_drawn], answer, width)
    return answers


def total_effects(profile: Profile, answer: Answer) -> Array:
    """For each column, the largest share of an answer's variance that it has a part in."""
    width = len(profile.marginals)
    count = int(np.clip(_PROBED_CELLS // width, *_PROBED_ROWS))
    rows = profile.sample(count, np.random.default_rng(0))
    answers, found = answer(rows), []
    for columns in np.array_split(np.arange(width), -(-count * width**2 // (8 * _CHUNK_CELLS))):
        changed = np.tile(rows, (len(columns), 1, 1))
        changed[np.arange(len(columns)), :, columns] = np.roll(rows, 1, axis=0).T[columns]
        moves = answer(changed.reshape(-1, width)).reshape(len(columns), count, -1) - answers
        found.append(((moves**2).mean(1) / (2 * answers.var(0) + 1e-12)).max(1))
    return np.concatenate(found)


def dependence_costs(profile: Profile, effects: Array) -> Array:
    """For each two columns, about the most that taking their gaps as independent can cost.

    That is their squared correlation times the lesser of their `total_effects`, which bounds how
    far the two interact.
    """
    squares = profile.associations**2
    for group in profile.one_hots:
        squares[np.ix_(group.columns, group.columns)] = 1
    # On a grid, sums are exact in any order.
    costs = np.round(squares * np.minimum.outer(effects, effects).clip(max=1) * 4096) / 4096
    return np.triu(costs, 1).astype(np.float32)
