"""The training table's columns, and any later table read against them.

A table is coded as `rows`: float64, one column per `Schema.columns`, NaN for a missing cell.
A model reads `features`: numbers standardised, flags at -0.5 and 0.5, categories one-hot, and
zero for a missing cell.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table.coder import Coder
from rda_core.table.column import Column
from rda_core.table.frames import as_frame, header, listing, match_names
from rda_core.table.limits import MAX_COLUMNS, MAX_FEATURES
from rda_core.table.people import People
from rda_core.table.recognition import recognise_all
from rda_core.threads import in_parallel

# Far past any true value, and small enough for float32 arithmetic.
_FEATURE_BOUND = 1e4
_THREAD_ROWS = 50_000


@dataclass(frozen=True)
class Reading:
    """A table's coded rows, with the absent columns and the cells that are no known value.

    An `unseen` cell is missing in `rows`, unless its column has a pool of rare levels for it.
    `places` has the position in `frame`, the table as it came, of each training name that it holds.
    """

    rows: Array
    absent: tuple[str, ...]
    unseen: dict[str, Counter[str]]
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    places: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Schema:
    """`names` is the whole training header: `columns` are used, the rest `left_out` or `copies`."""

    names: tuple[str, ...]
    named: bool
    columns: tuple[Column, ...]
    left_out: dict[str, str]
    copies: dict[str, str]

    @classmethod
    def learn(cls, table: Any, *, keep: bool = False, cluster: Any = None) -> Self:
        """Describe a training table, naming no level that fewer than 5 rows or clusters hold.

        `keep` is for a foreign model: it retains the columns that carry no information, and
        codes each level so that `decode` returns it. `cluster` has one label for each row.
        """
        frame, named = as_frame(table)
        if frame.shape[1] > MAX_COLUMNS:
            raise ValueError(f"got {frame.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}")
        if 0 in frame.shape:
            raise ValueError(f"expected rows and columns, got a table of shape {frame.shape}")
        names = header(frame) if named else [f"x{position}" for position in range(frame.shape[1])]
        people = People.read(cluster, len(frame))
        columns, left_out, copies = recognise_all(frame.set_axis(names, axis=1), people, keep)
        if not columns:
            reasons = [f"{name} is {reason}" for name, reason in left_out.items()]
            raise ValueError(f"no column can serve as a covariate: {listing(reasons)}")
        schema = cls(tuple(names), named, tuple(columns), left_out, copies)
        if schema.width > MAX_FEATURES:
            raise ValueError(
                f"got {schema.width:,} numbers, flags and category levels in all; "
                f"the limit is {MAX_FEATURES:,}"
            )
        return schema

    def encode(self, table: Any) -> Array:
        """The table's coded rows."""
        return self.read(table).rows

    def read(self, table: Any) -> Reading:
        """Code a table: by name where both sides have names, otherwise by position."""
        if isinstance(table, Reading):
            return table
        frame, named = as_frame(table.to_frame().T if self.is_one_row(table) else table)
        positions = self._locate(frame, named)
        coder, rows = Coder(frame), np.empty((len(frame), len(self.columns)), order="F")

        def code(target: int) -> Counter[str] | None:
            """Fill a column of `rows`, and count its unknown cells. None if it is absent."""
            sources = [positions[name] for name in self._aliases[target] if name in positions]
            coded: Array | float = np.nan
            unknown: Counter[str] = Counter()
            # A copy of the column fills its gaps.
            for source in reversed(sources):
                codes, unread = coder.encode(self.columns[target], source)
                coded = codes if source == sources[-1] else np.where(np.isnan(codes), coded, codes)
                unknown = unread or unknown
            rows[:, target] = coded
            return unknown if sources else None

        targets = self._copy_own_codes(coder, positions, rows)
        found = in_parallel(code, targets) if len(rows) >= _THREAD_ROWS else map(code, targets)
        by_name = {self.columns[at].name: own for at, own in zip(targets, found, strict=True)}
        absent = tuple(name for name, own in by_name.items() if own is None)
        return Reading(
            rows, absent, {n: own for n, own in by_name.items() if own}, frame, positions
        )

    def is_one_row(self, table: Any) -> bool:
        """Whether this is a Series whose index names the covariates, as `df.iloc[0]` is."""
        if not isinstance(table, pd.Series) or len(table) > 2 * MAX_COLUMNS:
            return False
        labels = [str(label) for label in table.index]
        if not any(isinstance(label, str) for label in table.index):
            return len(self.names) > 1 and labels == [n.removeprefix("x") for n in self.names]
        is_column = bool(match_names([str(table.name)], self.names))
        return not is_column and bool(match_names(self.names, labels))

    def sources(self, offered: Sequence[str]) -> dict[str, Column]:
        """The names in a header that `read` would use, each with the column that it feeds."""
        positions = self._locate(pd.DataFrame(np.empty((1, len(offered))), columns=offered), True)
        return {
            offered[positions[name]]: column
            for column, aliases in zip(self.columns, self._aliases, strict=True)
            for name in aliases
            if name in positions
        }

    def decode(self, rows: Array) -> pd.DataFrame:
        """Rows as a table with the training header. Gaps and left-out columns come back as NaN."""
        table = {}
        for column, codes in zip(self.columns, rows.T, strict=True):
            gaps = np.isnan(codes)
            decoded = pd.Series(column.decode(np.where(gaps, 0, codes)))
            table[column.name] = decoded.mask(gaps) if gaps.any() else decoded
        table |= {copy: table[original] for copy, original in self.copies.items()}
        return pd.DataFrame(table).reindex(columns=list(self.names))

    def features(self, rows: Array, order: Literal["C", "K"] = "C") -> Array:
        """Rows as a float32 model input of shape (rows, `width`). Order "K" keeps their layout."""
        single, starts, center, scale = self._single_features
        scaled = rows.T.take(single, axis=0).T if rows.flags.f_contiguous else rows[:, single]
        scaled = scaled.astype(float, copy=False)
        scaled -= center
        scaled /= scale
        np.clip(scaled, -_FEATURE_BOUND, _FEATURE_BOUND, out=scaled)
        np.copyto(scaled, 0, where=np.isnan(scaled))
        features = np.empty_like(rows, np.float32, order, shape=(len(rows), self.width))
        features[:, starts if len(single) < self.width else slice(None)] = scaled
        for column, span, codes in zip(self.columns, self.spans, rows.T, strict=True):
            if column.kind == "category":
                levels = np.arange(span.stop - span.start)
                np.equal(np.round(codes)[:, None], levels, out=features[:, span])
        return features

    def rows_from(self, features: Array) -> Array:
        """The inverse of `features`. A flag may come back between 0 and 1."""
        rows = np.empty((len(features), len(self.columns)))
        for target, (column, span) in enumerate(zip(self.columns, self.spans, strict=True)):
            block = features[:, span].astype(float)
            if column.kind == "category":
                rows[:, target] = block.argmax(axis=1)
            elif column.kind == "flag":
                rows[:, target] = np.clip(block[:, 0] + 0.5, 0, 1)
            else:
                rows[:, target] = block[:, 0] * column.scale + column.center
        return rows

    def position(self, name: Any) -> int:
        """Where a column stands in `rows`. An array's column may be named by its index."""
        if not self.named and isinstance(name, int):
            name = f"x{name}"
        for target, aliases in enumerate(self._aliases):
            if any(match_names([alias], [str(name)]) for alias in aliases):
                return target
        known = listing(column.name for column in self.columns)
        raise ValueError(f"unknown column {name!r}; the model uses {known}")

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Each column's place in `features`."""
        widths = [len(c.levels) if c.kind == "category" else 1 for c in self.columns]
        ends = np.cumsum(widths).tolist()
        return tuple(slice(end - width, end) for end, width in zip(ends, widths, strict=True))

    @property
    def width(self) -> int:
        return int(self.spans[-1].stop)

    @property
    def feature_names(self) -> list[str]:
        return [
            column.name if column.kind != "category" else f"{column.name}={level}"
            for column in self.columns
            for level in (column.levels if column.kind == "category" else [None])
        ]

    @cached_property
    def _aliases(self) -> list[list[str]]:
        aliases = {column.name: [column.name] for column in self.columns}
        for copy, original in self.copies.items():
            aliases[original].append(copy)
        return list(aliases.values())

    @cached_property
    def _single_features(self) -> tuple[Array, Array, Array, Array]:
        single = [at for at, column in enumerate(self.columns) if column.kind != "category"]
        columns = [self.columns[at] for at in single]
        return (
            np.array(single, dtype=int),
            np.array([self.spans[at].start for at in single], dtype=int),
            np.array([0.5 if column.kind == "flag" else column.center for column in columns]),
            np.array([column.scale for column in columns]),
        )

    @cached_property
    def _self_coding(self) -> tuple[dict[str, int], Array]:
        """Where each number or 0/1 flag without a copy stands, and which columns have levels."""
        targets = {
            column.name: at
            for at, column in enumerate(self.columns)
            if (column.kind == "number" or column.levels == (0, 1)) and len(self._aliases[at]) == 1
        }
        return targets, np.array([column.is_discrete for column in self.columns])

    def _copy_own_codes(self, coder: Coder, positions: dict[str, int], rows: Array) -> list[int]:
        """Fill in the columns that arrive as their own codes, and return the others' positions."""
        known, is_flag = self._self_coding
        names = [name for name in known if name in positions and coder.is_numeric[positions[name]]]
        targets = np.array([known[name] for name in names], dtype=int)
        sources = [positions[name] for name in names]
        is_done = np.zeros(len(self.columns), dtype=bool)
        is_done[targets] = coder.copy_numbers(sources, rows, targets, is_flag[targets])
        return list(np.flatnonzero(~is_done).tolist())

    def _locate(self, frame: pd.DataFrame, named: bool) -> dict[str, int]:
        offered = header(frame) if named else []
        if named and (self.named or set(offered) <= set(self.names)):
            positions = match_names(self.names, offered)
            if not any(name in positions for aliases in self._aliases for name in aliases):
                raise ValueError(
                    "the table shares no covariate with the training table: "
                    f"it has {listing(offered)}; training had {listing(self.names)}"
                )
            return positions
        if frame.shape[1] != len(self.names) and frame.shape != (0, 1):
            raise ValueError(
                f"got {frame.shape[1]} columns where training had {len(self.names)}; without "
                "names on both sides columns go by position, so put NaN in those that are absent"
            )
        return dict(zip(self.names, range(frame.shape[1]), strict=False))
