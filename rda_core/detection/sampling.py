"""Choosing the runtime rows to search, whatever the table's order."""

from dataclasses import replace

import numpy as np

from rda_core.profile.protocol import Profile
from rda_core.protocols import Array
from rda_core.table.hashes import row_hashes
from rda_core.table.schema import Reading

SAMPLE_ROWS = 100_000
_SEARCHED_ROWS, _SEARCHED_CELLS = (500, 2_000), 100_000
# Distinct rows are looked for among this many times the number that is searched.
_MOST_REPEATS = 10


def take(reading: Reading, rows: Array | slice) -> Reading:
    """The reading of some rows. `unseen` still counts the whole table's cells."""
    if isinstance(rows, slice) and rows == slice(None):
        return reading
    return replace(reading, rows=reading.rows[rows], frame=reading.frame.iloc[rows])


def shuffled(rows: Array, seed: int, most: int | None = SAMPLE_ROWS) -> Array:
    """The positions of up to `most` rows, in an order that their contents decide."""
    order = np.argsort(row_hashes(rows, seed))
    return np.asarray(order[np.random.default_rng(seed).permutation(len(rows))[:most]])


def searched(profile: Profile, reading: Reading, order: Array) -> Reading:
    """The first rows in a shuffled `order`. Repeats count once, unless true rows repeat too."""
    most = int(np.clip(_SEARCHED_CELLS // reading.rows.shape[1], *_SEARCHED_ROWS))
    rows = reading.rows[order[:most]]
    if len(_first_seen(rows)) < 0.95 * len(rows):
        first = _first_seen(reading.rows[order[: _MOST_REPEATS * most]])
        drawn = profile.sample(int(np.clip(len(first), 100, most)), np.random.default_rng(0))
        drawn[:, np.isnan(rows).all(0)] = np.nan
        if len(_first_seen(drawn)) > 0.9 * len(drawn):
            order = order[first]
    return take(reading, order[:most])


def _first_seen(rows: Array) -> Array:
    """The positions of the rows that repeat no earlier one."""
    return np.sort(np.unique(row_hashes(rows), return_index=True)[1])
