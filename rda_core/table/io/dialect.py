"""How a text file separates its cells: in whichever way gives it a header over even rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from typing import Self

from rda_core.table.cells import starts_like_number
from rda_core.table.io.layout import (
    HEAD_ROWS,
    Record,
    Row,
    header_position,
    is_filled,
)

# Of two that fit, the earlier is less likely to be part of a cell.
_SEPARATORS = "\t;|, "
# The unit separator, which no text holds, stands in for a file of one column.
_NONE = "\x1f"
_NUMBER = re.compile(r" ?[-+]?[\d.,]*\d")


@dataclass(frozen=True)
class Dialect:
    """With `is_padded`, spaces follow each separator, or align the columns."""

    separator: str
    is_padded: bool = False

    @classmethod
    def find(cls, lines: Sequence[str]) -> Self:
        """The dialect of a file that starts with these lines."""
        text, misfits = "".join(lines), {}
        for mark, is_padded in product(_SEPARATORS, (True, False)):
            dialect, typed = cls(mark, is_padded), f"{mark} " if is_padded and mark != " " else mark
            if typed in text and (misfit := dialect._misfit(lines)):
                misfits[dialect] = misfit
                # No later one can beat a perfect fit.
                if not any(misfit):
                    break
        return min(misfits, key=misfits.__getitem__, default=cls(_NONE))

    def records(self, lines: Iterable[str], strict: bool = True) -> Iterator[Record]:
        """Each row with its line's number, less the fence around a pasted table."""
        if self.separator == " " and self.is_padded:
            lines = (line.rstrip() + "\n" for line in lines)
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.is_padded, strict=strict
        )
        try:
            for row in reader:
                if len(row) != 1 or not row[0].startswith("```"):
                    yield reader.line_num, row
        except csv.Error as error:
            raise csv.Error(f"line {reader.line_num}", error) from None

    def has_row_names(self, header: Row, body: Sequence[Row]) -> bool:
        """Whether the header is one name short, as R writes it between spaces or tabs."""
        is_short = {len(row) for row in body} == {len(header) + 1} and len(header) > 1
        is_numbered = all(row[-1] and row[0].isdigit() for row in body)
        return self.separator.isspace() and is_short and is_numbered

    def _misfit(self, lines: Sequence[str]) -> tuple[bool, bool, int, int] | None:
        """How badly this dialect fits, for ranking. None if it gives no table at all."""
        rows: list[Row] = []
        with suppress(csv.Error):
            rows += (
                row for _, row in islice(self.records(lines, False), HEAD_ROWS) if is_filled(row)
            )
        if not rows:
            return None
        if self.has_row_names(rows[0], rows[1:-1]):
            rows[0] = ["", *rows[0]]
        at = header_position(rows)
        header, body = rows[at], rows[at + 1 :]
        uneven = sum(len(row) < len(header) or is_filled(row[len(header) :]) for row in body)
        # `New York`, `Doe, J` and `1,5` are one column, unless names stand over numbers.
        is_doubtful = self.separator == " " or (self.separator == "," and at and len(header) == 2)
        is_grid = len(header) > 2 and len(body) > 1 and not uneven
        if is_doubtful and (
            uneven > len(body) / 2 or not (is_grid or _names_numbers(header, body))
        ):
            return None
        if len(header) < 2 or (self.is_padded and not self._pads(header, lines)):
            return None
        is_data = at > 0 and any(map(starts_like_number, header))
        return uneven > len(body) / 2, is_data, uneven, at

    def _pads(self, header: Row, lines: Sequence[str]) -> bool:
        """Whether a space follows each separator of the header."""
        return self.separator == " " or any(
            line.count(f"{self.separator} ") >= len(header) - 1 and header[-1] in line
            for line in lines
        )


def _names_numbers(header: Row, body: Sequence[Row]) -> bool:
    cells = (pair for row in body for pair in zip(header, row, strict=False))
    return any(_NUMBER.fullmatch(cell) and not starts_like_number(name) for name, cell in cells)
