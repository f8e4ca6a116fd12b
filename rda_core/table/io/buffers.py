"""Arrow's text as bytes, for questions that a scan of memory answers sooner than a kernel."""

import numpy as np
import pyarrow as pa

from rda_core.protocols import Array
from rda_core.table.io.source import TEXT


def text_bytes(cells: pa.LargeStringArray) -> tuple[bytes, Array]:
    """The cells end to end, and their offsets in Arrow's buffer: one more than there are cells."""
    _, offsets, data = cells.buffers()
    if not len(cells) or not data:
        return b"", np.zeros(len(cells) + 1, np.int64)
    offsets = np.frombuffer(offsets, np.int64, len(cells) + 1, 8 * cells.offset)
    return bytes(memoryview(data)[offsets[0] : offsets[-1]]), offsets


def holds_character(column: pa.ChunkedArray, characters: str) -> bool:
    """Whether any cell holds one of these characters."""
    chunks = (column if column.type == TEXT else column.cast(TEXT)).chunks
    sought = [character.encode() for character in characters]
    return any(character in text for text, _ in map(text_bytes, chunks) for character in sought)
