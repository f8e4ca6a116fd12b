"""A model's answers, averaged over each row's open cells in closed form."""

from collections.abc import Callable, Sequence

import numpy as np

from rda_core.profile.protocol import Profile
from rda_core.protocols import Array
from rda_core.regression.uncertain import BinnedCells
from rda_core.restoration.averaging import Answer, average, feature_count
from rda_core.restoration.posterior import Posterior
from rda_core.threads import in_parallel, shares

# From coded rows and their open cells, taken as independent, to the mean answers (rows, k).
Integral = Callable[[Array, Sequence[BinnedCells]], Array]

_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 500_000, 1_500
# The sum of a row's `dependence_costs`, up to which its cells count as independent.
_MOST_COST = 0.05
# Each doubted cell has a histogram of its own, which takes the room of this many features.
_DOUBTED_CELLS = 10
_PROBED_CELLS, _PROBED_ROWS = 4_000, (24, 200)


def integrate(
    posterior: Posterior, rows: Array, integral: Integral, costs: Array, answer: Answer, width: int
) -> Array:
    """The expected answers (rows, width). Rows whose open cells are closely tied are drawn."""
    if posterior.repairs.by_row:
        return average(posterior, rows, answer, width)
    answers, is_drawn = np.empty((len(rows), width)), np.empty(len(rows), dtype=bool)

    def work(chunk: slice) -> None:
        own = posterior.blank(rows[chunk])
        is_open = (np.isnan(own) | posterior.doubted(own)).astype(np.float32)
        is_drawn[chunk] = np.einsum("rc,rc->r", is_open @ costs, is_open) > _MOST_COST
        if len(at := np.flatnonzero(~is_drawn[chunk])):
            own, cells = _binned(posterior, own.T.take(at, axis=1).T)
            answers[chunk][at] = integral(own, cells) if cells else answer(own)

    cells_in_row = feature_count(posterior) + _DOUBTED_CELLS * len(posterior.repairs.by_cell)
    most = max(_CHUNK_CELLS // cells_in_row, _LEAST_CHUNK_ROWS)
    in_parallel(work, shares(len(rows), _LEAST_CHUNK_ROWS, most))
    if is_drawn.any():
        answers[is_drawn] = average(posterior, rows[is_drawn], answer, width)
    return answers


def _binned(posterior: Posterior, rows: Array) -> tuple[Array, list[BinnedCells]]:
    """The rows with each doubted cell at its likeliest exact value, and their open cells."""
    likeliest, found = rows.copy(order="K"), []
    for column, at, priors, which, _ in posterior.profile.open_cells(rows, posterior, 0, 0):
        if column in posterior.repairs.by_cell:
            belief = posterior.belief(column, rows[at, column], priors[which])
            likeliest[at, column], kept, chances = belief.binned()
            found.append(BinnedCells(column, at, chances, np.arange(len(at)), kept))
        else:
            found.append(BinnedCells(column, at, priors.chances, which))
    return likeliest, found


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
    """For each two columns, about the most that taking their cells as independent can cost.

    That is their squared correlation times the lesser of their `total_effects`, which bounds how
    far the two interact.
    """
    squares = np.triu(profile.associations**2, 1)
    # Only draws keep the flags of one category consistent.
    for group in profile.one_hots:
        squares[np.ix_(group.columns, group.columns)] = 1
    # On a grid, sums are exact in any order.
    costs = np.round(squares * np.minimum.outer(effects, effects).clip(max=1) * 4096) / 4096
    return np.asarray(costs, dtype=np.float32)
