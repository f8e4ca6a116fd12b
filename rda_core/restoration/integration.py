"""A model's answers, averaged over each row's open cells in closed form."""

from collections.abc import Callable, Sequence

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.uncertain import BinnedCells
from rda_core.restoration.averaging import Answer, average, feature_count
from rda_core.restoration.posterior import Posterior
from rda_core.threads import in_parallel, shares

# From coded rows and their open cells, taken as independent, to the mean answers (rows, k).
Integral = Callable[[Array, Sequence[BinnedCells]], Array]

# Threads gain only where each operation is long, since they wait for Python's lock between them.
_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 1_000_000, 1_500
# In standard deviations of the answers: a row is drawn if its `Interplay.biases` add up to more.
_MOST_BIAS = 0.08
# Each doubted cell has a histogram of its own, which takes the room of this many features.
_DOUBTED_CELLS = 10


def integrate(
    posterior: Posterior, rows: Array, integral: Integral, biases: Array, answer: Answer, width: int
) -> Array:
    """The expected answers (rows, width). A row is drawn if tied open cells interact in it."""
    if posterior.repairs.by_row:
        return average(posterior, rows, answer, width)
    answers, is_drawn = np.empty((len(rows), width)), np.empty(len(rows), dtype=bool)

    def work(chunk: slice) -> None:
        own = posterior.blank(rows[chunk])
        is_open = (posterior.gaps(own) | posterior.doubted(own)).astype(np.float32)
        is_drawn[chunk] = np.einsum("rc,rc->r", is_open @ biases, is_open) > _MOST_BIAS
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
    likeliest, found = posterior.filled(rows), []
    for column, at, priors, which, _ in posterior.open_cells(rows, 0, None):
        if column in posterior.repairs.by_cell:
            belief = posterior.belief(column, rows[at, column], priors[which])
            likeliest[at, column], kept, chances = belief.binned()
            found.append(BinnedCells(column, at, chances, np.arange(len(at)), kept))
        else:
            found.append(BinnedCells(column, at, priors.chances, which))
    return likeliest, found
