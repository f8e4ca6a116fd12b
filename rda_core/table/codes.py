"""Finding the cells of a training table that stand for a gap."""

from dataclasses import replace

import numpy as np

from rda_core.protocols import Array, warn
from rda_core.table.schema import Schema

# Values that people type for "no answer".
CODES = np.array(
    [0.0, *(sign * (10.0**k - 1) for k in range(1, 10) for sign in (1, -1)), -1, -1000]
)
# In ranges of the column's other values.
_DISTANCE = 3


def blank_training_codes(schema: Schema, rows: Array) -> tuple[Schema, Array]:
    """Turn infinities, and codes such as -999 far from all other values, into gaps."""
    columns = list(schema.columns)
    for at, column in enumerate(columns):
        cells = rows[:, at]
        false = np.isinf(cells)
        codes = np.isin(cells, CODES[(CODES >= 999) | (CODES <= -99)])
        others = cells[np.isfinite(cells) & ~codes]
        if codes.any() and len(others) > 10 and (span := np.ptp(others)):
            beyond = np.maximum(others.min() - cells, cells - others.max())
            is_alone_below_zero = (cells < 0) & (others.min() >= 0)
            false |= codes & ((beyond > _DISTANCE * span) | is_alone_below_zero)
        if false.any():
            values = ", ".join(f"{value:g}" for value in np.unique(cells[false]))
            warn(
                f"column {column.name!r}: {false.sum()} training cells of {values} count as missing"
            )
            cells[false] = np.nan
            center, scale = float(np.nanmean(cells)), float(np.nanstd(cells) or column.scale)
            columns[at] = replace(column, center=center, scale=scale)
    return replace(schema, columns=tuple(columns)), rows
