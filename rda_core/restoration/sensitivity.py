"""How far a model's answers depend on each column."""

import numpy as np

from rda_core.profile.protocol import Profile
from rda_core.protocols import Array
from rda_core.restoration.averaging import Answer

_PROBED_CELLS, _PROBED_ROWS = 8_000, (60, 400)
_CHUNK_CELLS = 4_000_000


def probe_count(profile: Profile) -> int:
    """The rows for `total_effects`, which asks about each one once for each column."""
    return int(np.clip(_PROBED_CELLS // len(profile.marginals), *_PROBED_ROWS))


def total_effects(rows: Array, answer: Answer) -> Array:
    """For each column, the largest share of an answer's variance that it has a part in.

    This is Jansen's estimate of Sobol's total index: each clean row takes the next one's cell.
    """
    (count, width), answers, found = rows.shape, answer(rows), []
    for columns in np.array_split(np.arange(width), -(-count * width**2 // _CHUNK_CELLS)):
        changed = np.tile(rows.T[:, None], (1, len(columns), 1))
        changed[columns, np.arange(len(columns))] = np.roll(rows, 1, axis=0).T[columns]
        moves = answer(changed.reshape(width, -1).T).reshape(len(columns), count, -1) - answers
        found.append(((moves**2).mean(1) / (2 * answers.var(0) + 1e-30)).max(1))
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
