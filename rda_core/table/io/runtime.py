"""A file of runtime rows, of any length, read for a fitted model."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rda_core.progress import track
from rda_core.table import dates
from rda_core.table.cells import visible
from rda_core.table.column import Column
from rda_core.table.frames import match_names
from rda_core.table.io import notation
from rda_core.table.io.reading import File, TableFile, as_pandas, joined
from rda_core.table.io.value_labels import Labels
from rda_core.table.schema import Schema

_SAMPLE_CELLS = 10_000_000
_LEAST_SAMPLE_ROWS = 20_000


class RuntimeFile(TableFile):
    """`covariates` are the columns that `frame` and `sample` give, and the only ones read.

    They are the schema's, and the `extra` ones that the file has: some names, or True for all. A
    model fitted on an array takes no extras, but every column other than the `ids`, by position.
    """

    def __init__(
        self,
        path: File,
        encoding: str | None,
        schema: Schema,
        ids: Collection[str] = (),
        *,
        sheet: str | None = None,
        extra: Collection[str] | Literal[True] = (),
    ) -> None:
        super().__init__(path, encoding, sheet)
        offered = [name for name in self.names if schema.named or name not in ids]
        sources = schema.sources(offered)
        wanted = offered if extra is True else list(extra)
        extras = [offered[at] for at in match_names(wanted, offered).values()]
        self.covariates = list(dict.fromkeys([*sources, *extras])) if schema.named else offered
        self._decimal_commas = self._find_decimal_commas(sources)
        self._day_first = {
            name: self._find_day_first(name, column)
            for name, column in sources.items()
            if column.kind == "date"
        }
        self._levelled = {
            name
            for name, labels in self.source.labels.items()
            if name in sources and _knows_labels(sources[name], labels)
        }

    def frame(self, chunk: pa.Table) -> pd.DataFrame:
        """A chunk's covariates, as the model takes them."""
        table = notation.with_decimal_points(chunk.select(self.covariates), self._decimal_commas)
        frame = as_pandas(self.labelled(table, self._levelled))
        for name, day_first in self._day_first.items():
            if notation.is_text(table[name]):
                typed = frame[name].dropna().unique()
                plain = {text: dates.year_first(visible(text), name, day_first) for text in typed}
                frame[name] = frame[name].map(plain)
        return frame

    def tracked_chunks(
        self, columns: Sequence[str], description: str, rows: int | None = None
    ) -> Iterator[pa.Table]:
        rows = rows or self.chunk_rows(columns)
        total = None if self.count is None else -(-self.count // rows)
        return track(self.chunks(columns, rows), description, total)

    def sample(self, seed: int, enough: int | None = None) -> tuple[pd.DataFrame, int]:
        """All rows in order, or a random choice of at least `enough`; and their count.

        No more are chosen than a bound on memory allows.
        """
        most = max(_SAMPLE_CELLS // len(self.covariates), _LEAST_SAMPLE_ROWS)
        most = min(most, enough or most)
        rng, count, threshold = np.random.default_rng(seed), 0, 1.0
        kept: list[pa.Table] = []
        keys = np.empty(0)
        # Each row draws a key, and the rows with the lowest keys stay.
        for chunk in self.tracked_chunks(self.covariates, "Reading"):
            count, drawn = count + len(chunk), rng.random(len(chunk))
            kept.append(chunk.filter(drawn < threshold))
            keys = np.r_[keys, drawn[drawn < threshold]]
            if len(keys) > 1.5 * most:
                threshold = np.partition(keys, most)[most]
                kept = [joined(kept).filter(keys < threshold)]
                keys = keys[keys < threshold]
        return self.frame(joined(kept)), count

    def _find_decimal_commas(self, sources: dict[str, Column]) -> dict[str, bool]:
        typical = {
            name: abs(column.center) + column.scale
            for name, column in sources.items()
            if column.kind == "number"
        }
        separator, chunks = self.source.separator, self.chunks(self.covariates)
        head = next(chunks)
        # Whole euros show how they are grouped only where the first one passes 999.
        if separator == ";":
            marked = (
                chunk
                for chunk in chain([head], chunks)
                if notation.has_open_marks(chunk.select(list(typical)), separator)
            )
            head = next(marked, head)
        return notation.find_decimal_commas(head, separator, typical)

    def _find_day_first(self, name: str, column: Column) -> bool | None:
        """What the file's first telling date says, which in a sorted file may come late."""
        for batch in self.source.batches([name]):
            if not notation.is_text(batch[name]):
                break
            texts = list(map(visible, pc.unique(batch[name]).drop_null().to_pylist()))
            if (shown := dates.shows_day_first(texts, name)) is not None:
                return shown
            if texts and not any(map(dates.has_year_last, texts)):
                break
        return column.day_first


def _knows_labels(column: Column, labels: Labels) -> bool:
    """Whether the model was fitted on the value labels, and not on their codes."""
    if not any(isinstance(level, str) for level in column.levels):
        return False
    codes, texts = (pd.Series(list(each), dtype=object) for each in (labels, labels.values()))
    return column.encode(texts)[1].total() <= column.encode(codes)[1].total()
