"""Coding a DataFrame's columns, in the quickest way for its length and its types."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table.cells import are_bits, are_sas_zeros
from rda_core.table.column import LONG_COLUMN, Coded, Column

# A block of this many floats stays in the processor's cache.
_BLOCK_CELLS = 2**16


class Coder:
    """Taking a Series costs more than coding a few rows, so a short frame becomes one array."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self._kinds = [dtype.kind for dtype in frame.dtypes.tolist()]
        self.is_numeric = [kind in "biuf" for kind in self._kinds]
        self._cells = None
        if all(self.is_numeric):
            self._cells = frame.to_numpy(dtype=float, na_value=np.nan)
        elif len(frame) < LONG_COLUMN:
            self._cells = frame.to_numpy(dtype=object, na_value=np.nan)

    def encode(self, column: Column, at: int) -> Coded:
        """The frame's column at a position, as that column's codes."""
        if self._cells is None or column.kind == "date" or self._kinds[at] in "mM":
            return column.encode(self._frame.iloc[:, at], column.pool_code)
        cells = self._cells[:, at]
        if self.is_numeric[at]:
            return column.encode_numbers(cells.astype(float, copy=False), column.pool_code)
        if (codes := column.exact_codes(cells)) is not None:
            return codes, Counter()
        return column.encode_objects(cells, column.pool_code)

    def copy_numbers(
        self, sources: Sequence[int], rows: Array, targets: Array, is_flag: Array
    ) -> Array:
        """Copy numeric columns into `rows` together, and say which hold their own codes."""
        cells, chosen = self._cells, np.array(sources, dtype=int)
        if cells is None:
            cells = self._frame.take(chosen, axis=1).to_numpy(dtype=float, na_value=np.nan)
            chosen = np.arange(len(chosen))
        are_codes = np.ones(len(chosen), dtype=bool)
        step = _BLOCK_CELLS // max(len(chosen), 1)
        for start in range(0, len(rows), step):
            block = cells[start : start + step, chosen].astype(float, copy=False)
            rows[start : start + step, targets] = block
            are_codes &= (are_bits(block) | ~is_flag).all(axis=0) & ~are_sas_zeros(block).any(
                axis=0
            )
        return are_codes
