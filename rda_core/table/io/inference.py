"""Giving a column of text the type of number that holds it without loss."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from rda_core.table.identifiers import MANY_VALUES
from rda_core.table.numerals import are_dotted_codes

_HEAD_ROWS = 5_000
# Digits that would not survive as a number.
_CODE = r"^[+-]?(0[\dxX]|\d{16,}$)"


def typed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Plain numbers become numbers. `007`, and `250.1` beside `250.10`, stay text."""
    # A cast that fails is slow, so the first cells go ahead.
    distinct, counts = pc.value_counts(cells[:_HEAD_ROWS].drop_null()).flatten()
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            distinct[:100].cast(kind)
            if _holds_codes(distinct, counts):
                break
            numbers = cells.cast(kind)
            return cells if kind == pa.int64() and _loses_digits(cells) else numbers
    return cells


def _holds_codes(distinct: pa.Array, counts: pa.Array) -> bool:
    if pc.any(pc.match_substring_regex(distinct, _CODE)).as_py():
        return True
    if len(distinct) > 2 * MANY_VALUES:
        return False
    return are_dotted_codes(zip(distinct.to_pylist(), counts.to_pylist(), strict=True))


def _loses_digits(whole: pa.ChunkedArray) -> bool:
    """`_CODE` for all the cells of a column of whole numbers, several times quicker."""
    lengths = pc.binary_length(whole)
    longest = pc.max(lengths).as_py() or 0
    if longest < 2 or longest >= 16:
        return longest >= 16
    return bool(pc.any(pc.and_(pc.starts_with(whole, "0"), pc.greater(lengths, 1))).as_py())
