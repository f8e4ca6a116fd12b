"""Writing a CSV or Parquet file: whole or not at all, and never over an input."""

import csv
import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rda_core.files import atomic_path, writable
from rda_core.protocols import warn
from rda_core.table.io.reading import File, is_parquet_name
from rda_core.table.io.statistical import SUFFIXES
from rda_core.table.io.text import COMPRESSIONS
from rda_core.table.plain import printable

_UNWRITTEN = SUFFIXES | {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".zip", ".xz"}
# A spreadsheet that splits on another separator starts a cell after that one too.
_FORMULA = r"(^|[;\t\r\n])([\s\"]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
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
    writer, defused = csv.writer(text, lineterminator="\n"), 0
    for number, chunk in enumerate(chunks):
        header = [] if number else [_as_text(pa.array(chunk.column_names))[0]]
        columns, counts = zip(*map(_as_text, chunk.columns), strict=True)
        rows = chain(header, zip(*columns, strict=True))
        writer.writerows(([printable(c or "") for c in r] for r in rows) if is_terminal else rows)
        defused += sum(counts)
    if defused:
        warn(
            f"text that a spreadsheet would run as a formula got an apostrophe ({defused:,} in "
            "all); a .parquet output keeps it as it is"
        )


def _as_text(column: pa.Array | pa.ChunkedArray) -> tuple[list[str | None], int]:
    try:
        cells = column.cast(pa.large_string())
    except pa.ArrowException:
        raise ValueError(f"CSV cannot hold {column.type} values; write a .parquet file") from None
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return cells.to_pylist(), 0
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS)
    )
    if count := pc.sum(is_formula).as_py():
        cells = pc.if_else(is_formula, pc.replace_substring_regex(cells, _FORMULA, r"\1'\2"), cells)
    # The csv module quotes a line feed, but not a carriage return by itself.
    return pc.replace_substring_regex(cells, r"\r\n?", "\n").to_pylist(), count or 0
