"""A CSV file, as people and spreadsheets save one. Every cell stays text."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from rda_core.table.io.buffers import holds_character
from rda_core.table.io.dialect import Dialect
from rda_core.table.io.inference import TYPED_ROWS, typed
from rda_core.table.io.layout import (
    HEAD_ROWS,
    Layout,
    Record,
    ends_in_data,
    is_filled,
    without_footer,
)
from rda_core.table.io.source import TEXT, FileSource, text_batches
from rda_core.table.io.text import TextFile

_BLOCK_CHARACTERS = 2**22
_THREAD_BYTES = 2**19


class DelimitedFile(FileSource):
    is_text = True

    def __init__(self, text: TextFile) -> None:
        self._text, self._origin = text, str(text.path)
        with text.open() as stream:
            lines = list(islice(stream, 4 * HEAD_ROWS))
        if lines and not text.compression:
            length = len("".join(lines).encode(text.encoding)) / len(lines)
            self.count = round(text.path.stat().st_size / length)
        self._dialect = Dialect.find(lines)
        head = [record for record in islice(self._records(), HEAD_ROWS) if _is_row(record)]
        if head and self._dialect.has_row_names(head[0][1], [row for _, row in head[1:]]):
            head[0][1].insert(0, "")
        self._layout = Layout.find(head, self._origin)
        self.names, self.separator = self._layout.names, self._dialect.separator

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (batch.select(columns) for batch in without_footer(self._batches, self._origin))

    def whole(self) -> pa.Table | None:
        """Once the first rows show which columns hold decimals, Arrow parses those as it reads."""
        if self.separator != "," or len(self.names) < 2 or self._dialect.is_padded:
            return None
        parts: list[pa.Table] = []
        types, is_settled = dict.fromkeys(self.names, TEXT), False
        for block in self._text.blocks(self._layout.last_line, _BLOCK_CHARACTERS):
            if not is_settled and sum(map(len, parts)) >= TYPED_ROWS:
                head = pa.concat_tables(parts).columns
                head = [own if (own := typed(c)).type == pa.float64() else c for c in head]
                parts, is_settled = [pa.table(head, names=self.names)], True
                types = dict(zip(self.names, parts[0].schema.types, strict=True))
            if (rows := self._plain_rows(block, types)) is None:
                return None
            parts.append(rows)
        return table if parts and ends_in_data(table := pa.concat_tables(parts)) else None

    def _batches(self) -> Iterator[pa.Table]:
        """Arrow parses the plain blocks, and the csv module all from the first other one on.

        Arrow names no line in its errors, and lets an unclosed quotation mark swallow rows.
        """
        done = 0
        if len(self.names) > 1 and not self._dialect.is_padded:
            for block in self._text.blocks(self._layout.last_line, _BLOCK_CHARACTERS):
                if (batch := self._plain_rows(block, dict.fromkeys(self.names, TEXT))) is None:
                    break
                done += len(batch)
                yield batch
            else:
                if done:
                    return
        rows = (self._layout.fitted(each, self._origin) for each in self._body())
        yield from text_batches(islice(rows, done, None), self.names)

    def _plain_rows(self, block: bytes, types: Mapping[str, pa.DataType]) -> pa.Table | None:
        """The block's rows, if each is one line as wide as the header."""
        is_quoted = b'"' in block
        try:
            rows = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    use_threads=len(block) > _THREAD_BYTES,
                    block_size=_THREAD_BYTES,
                    column_names=self.names,
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=is_quoted),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        spans_lines = is_quoted and any(
            c.type == TEXT and holds_character(c, "\n\r") for c in rows.columns
        )
        return None if spans_lines else rows

    def _body(self) -> Iterator[Record]:
        """The records under the header. In a single column, a blank line between two is a gap."""
        blanks: list[Record] = []
        for record in self._records():
            if record[0] <= self._layout.last_line:
                continue
            if _is_row(record):
                yield from blanks
                blanks.clear()
                yield record
            elif len(self.names) == 1:
                blanks.append(record)

    def _records(self) -> Iterator[Record]:
        with self._text.open() as stream:
            try:
                yield from self._dialect.records(stream)
            except csv.Error as error:
                line, cause = error.args
                raise ValueError(
                    f"cannot read {line} of {self._origin}: {cause}; "
                    "look above it for a stray quotation mark"
                ) from None


def _is_row(record: Record) -> bool:
    """Whether it is more than a blank line: separators or a pair of quotation marks will do."""
    row = record[1]
    return len(row) > 1 or row == [""] or is_filled(row)
