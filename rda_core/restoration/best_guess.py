"""One repaired table, and each cell's chance of being false."""

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.restoration.averaging import draw_chunks
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading, Schema

# A gap needs only its mean or its commonest level, and a doubted cell its chance too.
_GAP_DRAWS, _DRAWS = 32, 128


def judge_cells(posterior: Posterior, reading: Reading) -> tuple[Array, Array]:
    """The coded rows as they most likely were, and each cell's chance of being false.

    A cell that is more likely true than not stays as it was sent. A gap is not false.
    """
    sent, undone = reading.rows, posterior.repairs.undo(reading)
    best, false = np.empty((2, *sent.shape))
    counts = np.where(posterior.is_trusted(posterior.blank(undone)), _GAP_DRAWS, _DRAWS)
    for at, drawn in draw_chunks(posterior, undone, counts):
        false[at] = (drawn != sent[at, None]).mean(1)
        best[at] = np.where(false[at] > 0.5, drawn[:, 0], sent[at])
        for column in np.flatnonzero((false[at] > 0.5).any(0) & (drawn.shape[1] > 1)).tolist():
            rows = np.flatnonzero(false[at, column] > 0.5)
            draws = np.where(
                drawn[rows, :, column] == sent[at[rows], column, None],
                np.nan,
                drawn[rows, :, column],
            )
            best[at[rows], column] = _typical(posterior, column, draws)
        for group in posterior.profile.one_hots:
            rows = np.flatnonzero((false[at][:, group.columns] > 0).any(1))
            chances = drawn[rows][:, :, group.columns].mean(1)
            likeliest = np.column_stack([chances, 1 - chances.sum(1)]).argmax(1)
            best[np.ix_(at[rows], np.array(group.columns))] = likeliest[:, None] == np.arange(
                len(group.columns)
            )
    # A label that could not be read was still sent, and is false if it stood for another.
    was_read = ~np.isnan(undone) & [
        c.name not in reading.absent for c in posterior.corruption.columns
    ]
    return best, np.where(np.isnan(sent), was_read, false)


def _typical(posterior: Posterior, column: int, draws: Array) -> Array:
    """Of draws (rows, draws) with NaN gaps: the commonest level, or a number's mean."""
    ordered = np.sort(draws, axis=1)
    places = np.arange(draws.shape[1])
    runs = places - np.maximum.accumulate(
        (np.diff(ordered, axis=1, prepend=np.nan) != 0) * places, axis=1
    )
    commonest = ordered[np.arange(len(draws)), runs.argmax(1)]
    if posterior.corruption.columns[column].is_discrete:
        return np.asarray(commonest)
    is_settled = runs.max(1) + 1 > (~np.isnan(draws)).sum(1) / 2
    mean = posterior.profile.marginals[column].snap(np.nanmean(draws, axis=1))
    return np.where(is_settled, commonest, mean)


def as_table(schema: Schema, reading: Reading, best: Array) -> pd.DataFrame:
    """Coded rows in the training columns. What the codes do not hold is copied as it was sent."""
    table = schema.decode(best).set_axis(reading.frame.index)
    for name, place in reading.places.items():
        cells = reading.frame.iloc[:, place]
        if name in schema.left_out:
            table[name] = cells.array
            continue
        at = schema.position(name)
        column, is_kept = schema.columns[at], best[:, schema.position(name)] == reading.rows[:, at]
        if column.kind == "date" or column.pooled:
            is_kept &= (column.kind == "date") | (best[:, at] == column.pool_code)
            table[name] = table[name].astype(object).mask(is_kept, cells.array).infer_objects()
        elif cells.dtype.kind in "iu" and not column.is_discrete and (best[:, at] % 1 == 0).all():
            table[name] = table[name].astype("int64")
    return table
