"""Reading a table file of any supported format, whole or in chunks."""

import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rda_core.table.io import value_labels
from rda_core.table.io.delimited import DelimitedFile
from rda_core.table.io.inference import typed
from rda_core.table.io.json_lines import JsonLinesFile
from rda_core.table.io.notation import (
    find_decimal_commas,
    has_marked_numbers,
    has_open_marks,
    with_decimal_points,
)
from rda_core.table.io.parquet import ParquetFile
from rda_core.table.io.source import TEXT, FileSource
from rda_core.table.io.statistical import SUFFIXES, StatisticalFile
from rda_core.table.io.text import TextFile
from rda_core.table.io.workbook import Workbook

File = str | os.PathLike[str]

_CHUNK_CELLS = 1_000_000
# Threads gain nothing on shorter columns.
_THREAD_ROWS = 10_000
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class TableFile:
    """A file's header, and its rows on demand. `count` is a guess at their number, or None."""

    def __init__(self, path: File, encoding: str | None = None, sheet: str | None = None) -> None:
        self.path = Path(path)
        self.source = _open(self.path, encoding, sheet)
        self.names, self.count = self.source.names, self.source.count

    def chunk_rows(self, columns: Sequence[str]) -> int:
        return max(_CHUNK_CELLS // max(len(columns), 10), 100)

    def chunks(self, columns: Sequence[str], rows: int | None = None) -> Iterator[pa.Table]:
        """At least one table of at most `rows` rows, with the cells as they are in the file."""
        rows = rows or self.chunk_rows(columns)
        held, is_first = None, True
        for batch in self.source.batches(columns):
            if self.source.is_text:
                batch = pa.table([cells.fill_null("") for cells in batch.columns], names=columns)
            held = batch if held is None else joined([held, batch])
            while len(held) >= rows:
                yield held[:rows]
                held, is_first = held[rows:], False
        if held or is_first:
            yield held

    def read(
        self, columns: Sequence[str] | None = None, coded: Collection[str] = ()
    ) -> pd.DataFrame:
        """Some columns in every row. Or every column, less the empty rows of a text or a sheet.

        A column of labelled codes is a category of its labels, unless it is among the `coded`.
        """
        names, whole = self.names if columns is None else columns, self.source.whole()
        cells = joined(list(self.source.batches(names))) if whole is None else whole.select(names)
        table, separator = self._typed(cells, columns is None), self.source.separator
        # Between commas, only the columns that stayed text can show another notation.
        if separator != "," or (has_open_marks(table, separator) and has_marked_numbers(table)):
            cells = cells if whole is None else joined(list(self.source.batches(names)))
            settled = with_decimal_points(cells, find_decimal_commas(cells, separator, {}))
            table = table if settled is cells else self._typed(settled, columns is None)
        levelled = [
            name
            for name, labels in self.source.labels.items()
            if name in table.column_names and value_labels.are_levels(table[name], labels)
        ]
        return as_pandas(self.labelled(table, set(levelled) - set(coded)))

    def labelled(self, table: pa.Table, levelled: Collection[str]) -> pa.Table:
        """The table with labels in place of the `levelled` columns' codes."""
        for at, name in enumerate(table.column_names):
            if labels := self.source.labels.get(name):
                read = value_labels.as_labels if name in levelled else value_labels.as_amounts
                table = table.set_column(at, name, read(table[name], labels))
        return table

    def _typed(self, table: pa.Table, drops_empty_rows: bool) -> pa.Table:
        if not self.source.is_text:
            return table
        table = _without_empty_rows(table) if drops_empty_rows else table
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = (map if len(table) < _THREAD_ROWS else pool.map)(typed, table.columns)
            return pa.table(list(columns), names=table.column_names)


def read_table(path: File, encoding: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """Read a whole table file, as the commands do.

    Parameters
    ----------
    path : str or path
        CSV or other delimited text, JSON Lines, Parquet, a workbook, or a Stata, SPSS or SAS file.
    encoding : str, optional
        That of a text file. UTF-8, UTF-16 and Windows-1252 need none.
    sheet : str, optional
        The sheet's name, for a workbook with several tables.

    Returns
    -------
    pandas.DataFrame
        Plain numbers are numbers, `007` stays text, and labelled codes are categories.
    """
    return TableFile(path, encoding, sheet).read()


def as_pandas(table: pa.Table) -> pd.DataFrame:
    """Every column as a column, also one that was an index when pandas wrote it."""
    return table.replace_schema_metadata().to_pandas(use_threads=len(table) >= _THREAD_ROWS)


def is_parquet_name(path: File) -> bool:
    return Path(path).suffix.casefold() in (".parquet", ".pq")


def _open(path: Path, encoding: str | None, sheet: str | None) -> FileSource:
    if path.exists() and not path.is_file():
        raise OSError(f"cannot read {path}: it is not a regular file")
    with path.open("rb") as file:
        mark = file.read(4)
    if not mark:
        raise ValueError(f"{path} is empty")
    if mark == b"PAR1" or is_parquet_name(path):
        return ParquetFile(path)
    if mark in _WORKBOOK_MARKS:
        return Workbook(path, sheet)
    if path.suffix.casefold() in SUFFIXES:
        return StatisticalFile(path, encoding)
    text = TextFile(path, encoding)
    is_json = {".json", ".jsonl", ".ndjson"} & {suffix.casefold() for suffix in path.suffixes[-2:]}
    return JsonLinesFile(text) if is_json or mark.startswith(b'{"') else DelimitedFile(text)


def joined(tables: list[pa.Table]) -> pa.Table:
    # A batch of a statistical file has no type for a column of dates without a value.
    return pa.concat_tables(tables, promote_options="permissive")


def _without_empty_rows(table: pa.Table) -> pa.Table:
    """A row of dashes is as empty as one of bare separators."""
    is_empty, dash = pa.scalar(True), pa.scalar("-", TEXT)
    for cells in table.columns:
        is_dash = pc.equal(cells, dash) if cells.type == TEXT else False
        is_empty = pc.and_(is_empty, pc.or_kleene(cells.is_null(), is_dash))
        if not pc.any(is_empty).as_py():
            return table
    return table.filter(pc.invert(is_empty))
