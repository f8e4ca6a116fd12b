"""One sheet of an Excel or OpenDocument workbook. Every cell becomes text, as in a CSV file."""

import datetime
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rda_core.protocols import warn
from rda_core.table.cells import starts_like_number
from rda_core.table.frames import listing, match_names
from rda_core.table.io.layout import HEAD_ROWS, Layout, Record, is_filled, without_footer
from rda_core.table.io.source import FileSource, text_batches, true_number


class Workbook(FileSource):
    """Without a `sheet`, the workbook must have one that is plainly the table."""

    is_text = True

    def __init__(self, path: Path, sheet: str | None) -> None:
        try:
            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            self._sheet = _only_table(book, path) if sheet is None else _named(book, path, sheet)
        except CalamineError as error:
            raise ValueError(
                f"cannot read {path} as a workbook: {error}; if it is an archive, unpack it"
            ) from None
        self._origin = f"sheet {self._sheet.name!r} of {path}"
        self._layout = Layout.find(list(islice(self._records(), HEAD_ROWS)), self._origin)
        self.names, self.count = self._layout.names, self._sheet.height

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (batch.select(columns) for batch in without_footer(self._batches, self._origin))

    def _batches(self) -> Iterator[pa.Table]:
        # A blank row is a blank line: a gap in a single column, and otherwise nothing.
        rows = (
            self._layout.fitted((line, row), self._origin)
            for line, row in self._records()
            if line > self._layout.last_line and (len(self.names) == 1 or is_filled(row))
        )
        return text_batches(rows, self.names)

    def _records(self) -> Iterator[Record]:
        for line, row in enumerate(self._sheet.iter_rows() if self._sheet.height else [], 1):
            yield line, [_as_text(cell) for cell in row]


def _named(book: CalamineWorkbook, path: Path, sheet: str) -> CalamineSheet:
    names = book.sheet_names
    if found := match_names([sheet], names):
        return book.get_sheet_by_index(found[sheet], load_merged_cells=False)
    raise ValueError(f"{path} has no sheet {sheet!r}; its sheets are {listing(names)}")


def _only_table(book: CalamineWorkbook, path: Path) -> CalamineSheet:
    sheets = [
        book.get_sheet_by_name(each.name, load_merged_cells=False)
        for each in book.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise ValueError(f"{path} is empty")
    wide = [sheet for sheet in filled if sheet.width > 1] or filled
    table, *others = [sheet for sheet in wide if _has_numbers(sheet)] or wide
    if others:
        names = listing(sheet.name for sheet in (table, *others))
        raise ValueError(f"{path} has tables on the sheets {names}; choose one with --sheet")
    if len(filled) > 1:
        warn(f"{path}: sheet {table.name!r} is read; --sheet names another")
    return table


def _has_numbers(sheet: CalamineSheet) -> bool:
    """Notes and codebooks are words."""
    rows = sheet.to_python(nrows=HEAD_ROWS)[1:]
    return any(starts_like_number(str(cell)) for row in rows for cell in row)


def _as_text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell /= datetime.timedelta(days=1)
    if isinstance(cell, float):
        return true_number(repr(cell).removesuffix(".0"))
    return str(cell)
