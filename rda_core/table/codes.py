"""Numbers that people type for "no answer", and when one is taken as that."""

from dataclasses import replace

import numpy as np

from rda_core.protocols import Array, warn
from rda_core.table.schema import Schema

_CODES = np.array(
    [0.0, *(sign * (10.0**k - 1) for k in range(1, 10) for sign in (1, -1)), -1, -1000]
)
# In ranges of the true values: a long code this far past them is false even on its own.
_FAR = 0.75


def is_code(values: Array | float) -> Array:
    return np.isin(values, _CODES)


def is_far_code(values: Array, beyond: Array | float) -> Array:
    """Which values are codes that need no company to be known. `beyond` is in ranges."""
    return np.asarray((beyond > _FAR) & (np.abs(values) >= 99) & is_code(values))


def standing_apart(
    values: Array, low: float, high: float, span: float, step: float
) -> tuple[float, ...]:
    """The codes that lie outside the true values' range, and apart from the column's others."""
    found = []
    for code, count in zip(*np.unique(values[is_code(values)], return_counts=True), strict=True):
        beyond = max(low - code, code - high)
        # Values on a coarse grid, such as prices, may well go on for a step or two.
        is_out = beyond > max(0.05 * span, 2.5 * step) or code < 0 <= low
        nearby = (np.abs(values - code) < 0.7 * beyond).sum() - count
        is_far = is_far_code(code, beyond / span)
        if is_out and count > 3 * nearby and (count > 2 or is_far or beyond > 0.3 * span):
            found.append(float(code))
    return tuple(found)


def blank_training_codes(schema: Schema, rows: Array) -> tuple[Schema, Array]:
    """Turn infinities, and codes such as -999 far from all other values, into gaps."""
    columns = list(schema.columns)
    for at, column in enumerate(columns):
        cells = rows[:, at]
        false = np.isinf(cells)
        # No other table vouches for the range here, so only the plainest codes count.
        codes = is_code(cells) & ((cells >= 999) | (cells <= -99))
        others = cells[np.isfinite(cells) & ~codes]
        if codes.any() and len(others) > 10 and (span := np.ptp(others)):
            beyond = np.maximum(others.min() - cells, cells - others.max()) / span
            is_alone_below_zero = (cells < 0) & (others.min() >= 0)
            false |= codes & (is_far_code(cells, beyond / 4) | is_alone_below_zero)
        if false.any():
            values = ", ".join(f"{value:g}" for value in np.unique(cells[false]))
            warn(
                f"column {column.name!r}: {false.sum()} training cells of {values} count as missing"
            )
            cells[false] = np.nan
            center, scale = float(np.nanmean(cells)), float(np.nanstd(cells) or column.scale)
            columns[at] = replace(column, center=center, scale=scale)
    return replace(schema, columns=tuple(columns)), rows
