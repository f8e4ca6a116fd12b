"""Finding the table in a grid of text, between titles, units and totals."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rda_core.protocols import Array, warn
from rda_core.table.cells import NUMBER_GAP_WORDS, parse_numbers, spelling, starts_like_number
from rda_core.table.frames import distinct_names

Row = list[str]
# A row, after the number of its last line.
Record = tuple[int, Row]

HEAD_ROWS = 50
_TOTAL = re.compile(r"((grand )?totals?|totale|totaal|sum|summe|gesamt):?")
_BRACKETED = re.compile(r"[(\[].*[)\]]")


@dataclass(frozen=True)
class Layout:
    """The column names, and the line after which the data start."""

    names: list[str]
    last_line: int

    @classmethod
    def find(cls, head: Sequence[Record], origin: str) -> Self:
        """`head` has the first records of the file or sheet called `origin`."""
        if not any(is_filled(row) for _, row in head):
            raise ValueError(f"{origin} is empty")
        at = header_position([row for _, row in head])
        line, header = head[at][0], list(head[at][1])
        if any(is_filled(row) for _, row in head[:at]):
            warn(f"{origin}: the header is on line {line}, and the lines above it are ignored")
        body = [row for _, row in head[at + 1 :]]
        while not any(is_filled(row[len(header) - 1 :]) for row in (header, *body)):
            header.pop()
        if _starts_with_units(body):
            line = head[at + 1][0]
            warn(f"{origin}: line {line} holds units, not data, and is ignored")
        names = [name.strip() or f"Unnamed: {n}" for n, name in enumerate(header)]
        return cls(distinct_names(names), line)

    def fitted(self, record: Record, origin: str) -> Row:
        """The row as wide as the header, if that takes only empty cells."""
        (line, row), width = record, len(self.names)
        if len(row) == width:
            return row
        if is_filled(row[width:] if len(row) > width else row):
            raise ValueError(
                f"line {line} of {origin} has {len(row)} cells where the header has {width}; "
                "look there for a stray cell, or a missing or unquoted separator"
            )
        return row[:width] + [""] * (width - len(row))


def header_position(rows: Sequence[Row]) -> int:
    """A title or a row of group names is sparse; a header lacks at most an index's name."""
    filled = [len([*filter(str.strip, row)]) for row in rows]
    # Not the fullest row, which may hold a stray cell.
    counts = sorted(count for count in filled if count > 1) or [1]
    full = counts[round(0.75 * (len(counts) - 1))]
    least = min(full, 0.75 * full + 0.25)
    at = next(n for n, row in enumerate(rows) if filled[n] + _has_index(row) >= least)
    # Numbers under a shorter row of names are data with too many cells.
    is_data = at and filled[at - 1] > 1 and len(rows[at - 1]) < len(rows[at])
    return at - 1 if is_data and starts_like_number(rows[at][-1]) else at


def is_filled(row: Sequence[str | None]) -> bool:
    return any(map(str.strip, filter(None, row)))


def without_footer(read: Callable[[], Iterator[pa.Table]], origin: str) -> Iterator[pa.Table]:
    """What `read` gives, less a last row of totals and the empty rows at the end."""
    # The last filled row and the empty ones after it wait, for they may be no data.
    waiting = None
    for batch in read():
        if batch.num_columns == 1:
            yield batch
            continue
        rows = batch if waiting is None else pa.concat_tables([waiting, batch])
        last = _last_filled(rows)
        yield rows[:last]
        waiting = rows[last:]
    if waiting and is_filled(last_row := _row(waiting, 0)):
        if _holds_totals(last_row, read):
            warn(f"{origin}: the last row holds totals, not data, and is ignored")
        else:
            yield waiting[:1]


def ends_in_data(table: pa.Table) -> bool:
    """Whether `without_footer` would plainly leave the table as it is."""
    row = [str(cell) for cell in _row(table, -1) if cell is not None] if len(table) else []
    return is_filled(row) and not _is_called_total(row)


def _is_called_total(row: Sequence[str | None]) -> bool:
    return any(_TOTAL.fullmatch(spelling(cell)) for cell in row)


def _row(table: pa.Table, at: int) -> list[str | None]:
    return [cells[at].as_py() for cells in table.columns]


def _last_filled(rows: pa.Table) -> int:
    if len(rows) and is_filled(_row(rows, len(rows) - 1)):
        return len(rows) - 1
    texts = [pc.match_substring_regex(cells, r"\S").fill_null(False) for cells in rows.columns]
    return int(np.flatnonzero(np.logical_or.reduce(texts)).max(initial=0))


def _holds_totals(row: list[str | None], read: Callable[[], Iterator[pa.Table]]) -> bool:
    """Whether the row is called a total, and most of its numbers are the sums of those above."""
    if not _is_called_total(row):
        return False
    numbered = [at for at, cell in enumerate(row) if cell and starts_like_number(cell)]
    # Both decimal marks are tried, since the file's own is settled later.
    stated = np.array([_numbers([row[at]]) for at in numbered]).reshape(-1, 2)
    sums = -stated
    for batch in read():
        for n, at in enumerate(numbered):
            cells, counts = pc.value_counts(batch.column(at).drop_null()).flatten()
            sums[n] += np.nansum(_numbers(cells.to_pylist()) * counts.to_numpy(), axis=1)
    agrees = np.isclose(sums, stated, rtol=0.005, atol=0).any(axis=1)
    return bool(agrees.sum() > len(numbered) / 2)


def _numbers(cells: Sequence[str | None]) -> Array:
    """(2, cells): read with a decimal point, and with a decimal comma."""
    texts = pd.Series(cells, dtype=object).str
    forms = texts.replace(",", ""), texts.replace(".", "").str.replace(",", ".")
    return np.array([parse_numbers(form.tolist(), "") for form in forms])


def _has_index(row: Row) -> bool:
    return len(row) > 1 and not row[0].strip() and all(map(str.strip, row[1:]))


def _starts_with_units(body: list[Row]) -> bool:
    """Whether the first row has words such as `kg` above the numbers, and no datum anywhere."""
    if not body or any(map(starts_like_number, body[0])):
        return False
    over_numbers: list[str] = []
    over_words: list[str] = []
    for first, *below in zip(*body, strict=False):
        known = [cell for cell in below if spelling(cell) not in NUMBER_GAP_WORDS]
        is_numeric = known and all(map(starts_like_number, known))
        (over_numbers if is_numeric else over_words).append(first.strip())
    if any(cell not in ("", "-") and not _BRACKETED.fullmatch(cell) for cell in over_words):
        return False
    units = [cell for cell in over_numbers if spelling(cell) not in NUMBER_GAP_WORDS]
    # A dash means "no unit" if the columns of words are left blank, and is a gap otherwise.
    if over_words and not any(over_words):
        units += [cell for cell in over_numbers if cell == "-"]
    return len(units) >= max(2, len(over_numbers) / 2)
