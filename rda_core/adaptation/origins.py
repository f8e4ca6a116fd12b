"""Sorting a table's rows by the site, client or app that sent them."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table.cells import Level, as_level, spelling
from rda_core.table.frames import header, listing, match_names
from rda_core.table.limits import MIN_GROUP

MAX_ORIGINS = 5_000


def origin_cells(frame: pd.DataFrame, by: str) -> pd.Series:
    names = header(frame)
    if not (found := match_names([by], names)):
        raise ValueError(
            f"the table lacks the column {by!r}, which names each row's origin; "
            f"it has {listing(names)}"
        )
    return frame.iloc[:, found[by]]


def learn_origins(cells: pd.Series, declared: Iterable[Level | None]) -> list[Level]:
    """The `declared` origins, and those with enough rows to be named in a saved file."""
    names: dict[str, Level] = {}
    totals: Counter[str] = Counter()
    for cell, count in cells.value_counts().items():
        names.setdefault(key := spelling(cell), as_level(cell))
        totals[key] += count
    for name in declared:
        if name is not None:
            names.setdefault(key := spelling(name), name)
            totals[key] += MIN_GROUP
    kept = [names[key] for key in sorted(names) if key and totals[key] >= MIN_GROUP]
    if not kept or len(kept) > MAX_ORIGINS:
        raise ValueError(
            f"by= needs from 1 to {MAX_ORIGINS:,} origins of {MIN_GROUP} rows or more, but column "
            f"{cells.name!r} has {len(kept):,}"
        )
    return kept


def number_origins(cells: pd.Series, names: Sequence[Level]) -> Array:
    """Each row's position among the `names`, or one past the last for any other origin."""
    known = {spelling(name): at for at, name in enumerate(names)}
    positions, distinct = pd.factorize(cells)
    numbers = np.array([*(known.get(spelling(cell), len(names)) for cell in distinct), len(names)])
    return np.asarray(numbers[positions])


def rows_of_each(numbers: Array) -> dict[int, Array]:
    """The positions of each number that occurs."""
    # Short integers are sorted in linear time.
    order, counts = np.argsort(numbers.astype(np.int16), kind="stable"), np.bincount(numbers)
    return {n: at for n, at in enumerate(np.split(order, np.cumsum(counts)[:-1])) if len(at)}
