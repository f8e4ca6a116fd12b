"""Writing a CSV or Parquet file: whole or not at all, and never over an input."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rda_core.files import atomic_path, writable
from rda_core.protocols import warn
from rda_core.table.io.buffers import holds_character, text_bytes
from rda_core.table.io.reading import File, is_parquet_name
from rda_core.table.io.source import TEXT
from rda_core.table.io.statistical import SUFFIXES
from rda_core.table.io.text import COMPRESSIONS
from rda_core.table.plain import printable

_UNWRITTEN = SUFFIXES | {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".zip", ".xz"}
_QUOTED = ',"\n'
_SIGNS = "-=+@\uff1d\uff0b\uff0d\uff20"
# A spreadsheet that splits on another separator starts a cell after that one too.
_FORMULA = rf"(^|[;\t\r\n])([\s\"]*[{_SIGNS}])"
_HARMLESS = r"^\s*[+-]?[\d.]*([eE][+-]?\d+)?\s*$"


def check_output(path: File | None, inputs: Iterable[File | None]) -> None:
    """Refuse, before any work is done, an output that is an input or has no folder."""
    if path is None:
        return
    output = Path(path)
    writable(path)
    for other in map(Path, filter(None, inputs)):
        are_linked = output.exists() and other.exists() and output.samefile(other)
        if are_linked or output.resolve() == other.resolve():
            raise ValueError(f"cannot write {path}: it would replace {other}; choose another name")


def check_writable_kind(path: File) -> None:
    if Path(path).suffix.casefold() in _UNWRITTEN:
        raise ValueError(f"cannot write {path}: name a .csv or a .parquet file")


def write_table(frame: pd.DataFrame, path: File, *, inputs: Iterable[File | None] = ()) -> None:
    """Write the columns, without the index: Parquet if the name says so, otherwise CSV."""
    check_output(path, inputs)
    columns = [
        pa.Array.from_pandas(cells.map(str, "ignore") if cells.dtype == object else cells)
        for _, cells in frame.items()
    ]
    write_chunks([pa.table(columns, names=list(map(str, frame.columns)))], path)


def write_chunks(chunks: Iterable[pa.Table], path: File) -> None:
    """Write one or more tables with the same columns, one at a time."""
    check_writable_kind(path)
    with atomic_path(path) as draft:
        if is_parquet_name(path):
            rest = iter(chunks)
            first = next(rest)
            with pq.ParquetWriter(draft, first.schema) as writer:
                for chunk in chain([first], rest):
                    writer.write_table(chunk)
            return
        stream = pa.output_stream(draft, COMPRESSIONS.get(Path(path).suffix.casefold()))
        with io.TextIOWrapper(stream, "utf-8", newline="") as text:
            write_csv(chunks, text)


def write_csv(chunks: Iterable[pa.Table], text: TextIO, is_terminal: bool = False) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    defused = 0
    for number, chunk in enumerate(chunks):
        if not number:
            names = (pa.chunked_array([[name]]) for name in chunk.column_names)
            text.writelines(_lines([_as_text(name, is_terminal)[0] for name in names]))
        columns, counts = zip(*(_as_text(c, is_terminal) for c in chunk.columns), strict=True)
        text.writelines(_lines(columns))
        defused += sum(counts)
    if defused:
        warn(
            f"text that a spreadsheet would run as a formula got an apostrophe ({defused:,} in "
            "all); a .parquet output keeps it as it is"
        )


def _lines(columns: Sequence[pa.ChunkedArray]) -> Iterator[str]:
    """The rows, many at a time. Arrow's own writer would quote every cell of text."""
    rows = _joined(*columns, separator=",")
    if len(columns) == 1:
        # A blank line would be no row.
        rows = pc.replace_substring_regex(rows, "^$", '""')
    return (text_bytes(part)[0].decode() for part in _joined(rows, "\n").chunks)


def _joined(*parts: pa.ChunkedArray | str, separator: str = "") -> pa.ChunkedArray:
    """Row by row, with a null as an empty cell."""
    cells = (pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, separator))
    return pc.binary_join_element_wise(*cells, null_handling="replace")


def _as_text(column: pa.ChunkedArray, is_terminal: bool) -> tuple[pa.ChunkedArray, int]:
    """The cells as the file holds them, and how many were formulas."""
    try:
        cells = column.cast(TEXT)
    except pa.ArrowException:
        raise ValueError(f"CSV cannot hold {column.type} values; write a .parquet file") from None
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return cells, 0
    cells, count = _without_formulas(cells)
    if holds_character(cells, "\r"):
        cells = pc.replace_substring_regex(cells, r"\r\n?", "\n")
    if is_terminal:
        cells = pa.chunked_array([[printable(cell or "") for cell in cells.to_pylist()]], TEXT)
    if holds_character(cells, _QUOTED):
        quoted = _joined('"', pc.replace_substring(cells, '"', '""'), '"')
        cells = pc.if_else(pc.match_substring_regex(cells, f"[{_QUOTED}]"), quoted, cells)
    return cells, count


def _without_formulas(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    if not holds_character(cells, _SIGNS):
        return cells, 0
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS)
    )
    if count := pc.sum(is_formula).as_py():
        cells = pc.if_else(is_formula, pc.replace_substring_regex(cells, _FORMULA, r"\1'\2"), cells)
    return cells, count or 0
