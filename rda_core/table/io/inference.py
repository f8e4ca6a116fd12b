"""Giving a column of text the type of number that holds it without loss."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rda_core.protocols import Array
from rda_core.table.identifiers import MANY_VALUES
from rda_core.table.io.buffers import text_bytes
from rda_core.table.io.source import TEXT
from rda_core.table.numerals import are_dotted_codes

# The first rows, which decide whether a column holds decimals.
TYPED_ROWS = 5_000
_MOST_CODES = 2 * MANY_VALUES
# A float holds no more digits than this exactly.
_MOST_DIGITS = 15
_BEYOND_DIGITS = re.compile(rb"[^-0-9]")
_LONG_CODE = rf"^[+-]?\d{{{_MOST_DIGITS + 1},}}$"


def typed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Plain numbers become numbers. `007`, and `250.1` beside `250.10`, stay text."""
    if cells.type != TEXT:
        return cells
    head = cells[:TYPED_ROWS].combine_chunks()
    text, offsets = text_bytes(head)
    # A cast that fails is slow, so the first cells rule out what they can.
    if _has_leading_zero(text, offsets):
        return cells
    if not _BEYOND_DIGITS.search(text):
        with suppress(pa.ArrowInvalid):
            numbers = cells.cast(pa.int64())
            return cells if _loses_digits(cells) else numbers
    with suppress(pa.ArrowInvalid):
        head[:10].cast(pa.float64())
        numbers = cells.cast(pa.float64())
        return cells if _holds_codes(head, numbers[:TYPED_ROWS].to_numpy()) else numbers
    return cells


def _has_leading_zero(text: bytes, offsets: Array) -> bool:
    """Whether a cell starts with a zero and another digit, after any sign."""
    characters = np.frombuffer(text + b"  ", np.uint8)
    starts, ends = offsets[:-1] - offsets[0], offsets[1:] - offsets[0]
    first = characters.take(starts)
    starts += (first == ord("-")) | (first == ord("+"))
    first, second = characters.take(starts), characters.take(starts + 1)
    is_digit = (second >= ord("0")) & (second <= ord("9"))
    return bool(((first == ord("0")) & is_digit & (starts + 1 < ends)).any())


def _holds_codes(head: pa.Array, numbers: Array) -> bool:
    """Whether some cells have too many digits for a float, or differ by trailing zeros alone."""
    is_large = (np.abs(numbers) >= 10**_MOST_DIGITS).any()
    if is_large and pc.any(pc.match_substring_regex(head, _LONG_CODE)).as_py():
        return True
    # The first rows of most columns have too many values to be codes.
    if len(np.unique(numbers[: 10 * _MOST_CODES])) > _MOST_CODES + 1:
        return False
    distinct, counts = pc.value_counts(head).flatten()
    if len(distinct) - distinct.null_count > _MOST_CODES:
        return False
    texts = distinct.to_pylist()
    has_twins = len({text and text.rstrip("0") for text in texts}) < len(texts)
    return has_twins and are_dotted_codes(zip(texts, counts.to_pylist(), strict=True))


def _loses_digits(whole: pa.ChunkedArray) -> bool:
    """Whether a column of whole numbers has a leading zero, or too many digits, in any row."""
    lengths = pc.binary_length(whole)
    longest = pc.max(lengths).as_py() or 0
    if longest < 2 or longest > _MOST_DIGITS:
        return longest > _MOST_DIGITS
    return bool(pc.any(pc.and_(pc.starts_with(whole, "0"), pc.greater(lengths, 1))).as_py())
