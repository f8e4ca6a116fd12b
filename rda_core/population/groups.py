"""Sorting rows into a few groups to show: a number's fifths, or a column's levels."""

import numpy as np
import pandas as pd

from rda_core.population.influence import in_digits
from rda_core.protocols import Array
from rda_core.table.column import OTHER
from rda_core.table.limits import MIN_GROUP

MISSING = "(missing)"
# A number with more values than this is cut into fifths, and any other column is cut short.
_MOST_VALUES, _MOST_LEVELS = 12, 50


def fifths(values: Array) -> dict[int, Array]:
    """The positions in each fifth, from 1 for the lowest. Ties stay together."""
    _, tie, sizes = np.unique(values, return_inverse=True, return_counts=True)
    fifth = 1 + (5 * (sizes.cumsum() - sizes / 2) // len(values)).astype(int)[tie]
    return {int(number): np.flatnonzero(fifth == number) for number in np.unique(fifth)}


def groups_of(cells: pd.Series) -> dict[object, Array]:
    """The positions under each label. Levels too rare to show are pooled."""
    cells = cells.reset_index(drop=True)
    known = cells.dropna()
    groups: dict[object, Array] = {}
    if cells.dtype.kind in "iufM" and known.nunique() > _MOST_VALUES:
        show = "{:%Y-%m-%d}".format if cells.dtype.kind == "M" else lambda end: in_digits(end, 6)
        for at in fifths(known.to_numpy()).values():
            own = known.iloc[at]
            groups[f"{show(own.min())} to {show(own.max())}"] = own.index.to_numpy()
    else:
        level, labels = pd.factorize(cells, sort=True)
        sizes = np.bincount(level[level >= 0], minlength=len(labels))
        commonest = np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
        shown = np.sort(commonest[sizes[commonest] >= MIN_GROUP])
        groups = {labels.tolist()[at]: np.flatnonzero(level == at) for at in shown}
        groups[OTHER] = np.flatnonzero((level >= 0) & ~np.isin(level, shown))
    groups[MISSING] = np.flatnonzero(cells.isna())
    return {label: rows for label, rows in groups.items() if len(rows)}
