"""The user's table for a foreign model: cut to the model's columns, read, and sampled."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rda_core.models.forms import Form, as_plain, date_format
from rda_core.profile.source import Source
from rda_core.protocols import Array, Foreign
from rda_core.table.cells import GAP_WORDS, spelling
from rda_core.table.frames import as_frame, header, listing, match_names
from rda_core.table.levels import with_usual_spellings
from rda_core.table.limits import MAX_LEVELS
from rda_core.table.schema import Schema

SOURCE_REMEDY = "pass the training covariates as source_X="
_SPACED_ROWS = 32
# Only by trying many rows can one tell that a model ignores a column of names.
_ROWS_WITH_TEXT = 10_000


@dataclass(frozen=True)
class Sample:
    """Complete rows of real cells: `coded`, and as a `frame` under the schema's names."""

    coded: Array
    frame: pd.DataFrame


@dataclass(frozen=True)
class ForeignTable:
    """`frame` has the columns that the model reads, under the schema's names.

    `headers` are the labels that the model may know them by, the likeliest first.
    """

    given: Any
    frame: pd.DataFrame
    named: bool
    headers: list[list[Any]]
    is_source: bool

    @classmethod
    def cut(cls, view: Foreign, given: Any, is_source: bool) -> Self:
        """The model's own columns, in their order, where the model knows them."""
        frame, named = as_frame(given)
        role = _role(is_source)
        offered = header(frame) if named else None
        columns, width = _real_names(view, offered), len(view.columns or ()) or view.width
        if columns and offered is not None:
            found = match_names(columns, offered)
            if absent := [name for name in columns if name not in found]:
                raise ValueError(
                    f"the model reads {listing(absent)}, which {role} lacks; {SOURCE_REMEDY}"
                )
            frame = frame.iloc[:, [found[name] for name in columns]]
        elif width is not None and frame.shape[1] != width:
            raise ValueError(
                f"the model was fitted on {width} columns but {role} has {frame.shape[1]}; "
                + SOURCE_REMEDY
            )
        # A library may rewrite the names that it remembers, as LightGBM does with spaces.
        headers = [list(columns)] * bool(columns) + [frame.columns.tolist()] * named
        names = headers[-1] if headers else [f"x{at}" for at in range(frame.shape[1])]
        frame = pd.DataFrame(frame).set_axis([*map(str, names)], axis=1)
        return cls(given, frame, bool(headers), headers, is_source)

    @property
    def role(self) -> str:
        return _role(self.is_source)

    @property
    def dtypes(self) -> dict[str, str]:
        """Each column's dtype. Objects that are all numbers count as such."""
        both = zip(self.frame.dtypes.items(), self.frame.infer_objects().dtypes, strict=True)
        return {name: str(found if found.kind in "iuf" else own) for (name, own), found in both}

    def forms(self) -> list[Form]:
        """The ways in which the model may take this table, the likeliest first."""
        library = type(self.given).__module__.partition(".")[0]
        if not self.named:
            dtype = np.asarray(self.given).dtype.str if library in ("numpy", "torch") else None
            return [Form(each, dtype) for each in ["numpy", *({library} & {"torch"})]]
        native = "series" if isinstance(self.given, pd.Series) else library
        return [
            Form(container, labels=None if labels == list(self.frame) else [*map(as_plain, labels)])
            for container in ["pandas", *({native} & {"series", "polars", "pyarrow"})]
            for labels in self.headers
        ]

    def read(self, as_categories: Collection[str] = ()) -> Source:
        """Describe the table. The numbers in the `as_categories` columns are taken for labels."""
        opaque = [name for name, cells in self.frame.items() if _is_opaque(cells)]
        frame = self.frame.astype(dict.fromkeys(as_categories, "category"))
        for name, cells in self.frame.items():
            if name in opaque:
                frame[name] = np.nan
            elif cells.dtype.kind in "OU" and not isinstance(cells.dtype, pd.CategoricalDtype):
                frame[name] = self._readable(frame[name])
        source = _as_fitted(frame) if self.is_source else Source.read(frame, keep=True)
        left_out = source.schema.left_out | dict.fromkeys(opaque, "more than a number can hold")
        empty = [name for name, reason in left_out.items() if reason == "empty"]
        if empty and not self.is_source:
            raise ValueError(f"{self.role} has no value in {listing(empty)}; {SOURCE_REMEDY}")
        return replace(source, schema=replace(source.schema, named=self.named, left_out=left_out))

    def sample(self, source: Source) -> Sample:
        """Rows that show each level as typed and each extreme. A gap takes another row's cell."""
        schema, rows = source.schema, source.rows
        count = _ROWS_WITH_TEXT if schema.left_out else _SPACED_ROWS
        chosen = [np.linspace(0, len(rows) - 1, count).astype(int)]
        is_known = self.frame.notna()
        for column, codes in zip(schema.columns, rows.T, strict=True):
            is_known[column.name] = ~np.isnan(codes)
            if column.is_discrete:
                chosen.append(np.flatnonzero(~self.frame[column.name].duplicated()))
            else:
                chosen.append(np.array([np.nanargmin(codes), np.nanargmax(codes)]))
        at = np.unique(np.concatenate(chosen))
        frame = self.frame.iloc[at].copy()
        for name, cells in self.frame.items():
            known = np.flatnonzero(is_known[name])
            donors = known[np.searchsorted(known, at) % len(known)] if len(known) else at
            frame[name] = cells.iloc[donors].set_axis(frame.index)
        coded = schema.encode(frame)
        if not self.is_source:
            # Runtime cells may be typed in ways that the model has never seen.
            tidy = Form().with_cells(self.frame, source).frame(schema, self.dtypes, coded)
            for column in schema.columns:
                frame[column.name] = tidy[column.name].set_axis(frame.index)
        return Sample(coded, frame)

    def _readable(self, cells: pd.Series) -> pd.Series:
        """A column of text or objects, in the dtype under which the schema keeps all of it."""
        pattern = date_format(cells.iloc[:_SPACED_ROWS])
        # A runtime date reads the same in any batch only if its year comes first.
        is_plain = pattern is not None and pattern[:8] in ("", "%Y-%m-%d", "%Y/%m/%d")
        if is_plain and date_format(cells) == pattern:
            return pd.to_datetime(cells, format=pattern or None)
        # To a model that was fitted on them, "?" and "N/A" are levels like any other.
        words = cells.dropna().unique()[:MAX_LEVELS]
        if self.is_source and all(isinstance(word, str) for word in words):
            has_gap_words = any(spelling(word) in GAP_WORDS for word in words if word.strip())
            return cells.astype("category") if has_gap_words else cells
        is_text = len(words) < MAX_LEVELS and all(isinstance(word, str) for word in words)
        return with_usual_spellings(cells) if is_text else cells


def _as_fitted(frame: pd.DataFrame) -> Source:
    """Training rows in which a code such as 999 is no gap, because the model has learned it."""
    schema = Schema.learn(frame, keep=True)
    rows = schema.encode(frame)
    return Source(schema, np.where(np.isinf(rows), np.nan, rows))


def _is_opaque(cells: pd.Series) -> bool:
    """Whether the cells are lists, such as embeddings, or keys too long for a float."""
    known = cells.dropna()
    if cells.dtype.kind in "iu":
        return bool((known.astype(float).abs() >= 2**53).any())
    return not all(isinstance(cell, Hashable) for cell in known.iloc[:1])


def _role(is_source: bool) -> str:
    return "source_X" if is_source else "runtime_X"


def _real_names(view: Foreign, offered: list[str] | None) -> tuple[str, ...]:
    """The model's column names, unless its library made them up for an array's columns."""
    columns = view.columns or ()
    prefix = re.fullmatch(r"(X|Column_|)0", columns[0]) if columns else None
    if not prefix or list(columns) != [f"{prefix[1]}{at}" for at in range(len(columns))]:
        return columns
    if offered is None or not set(columns) <= set(offered):
        return ()
    if offered == sorted(columns) != list(columns):
        raise ValueError(
            f"cannot tell whether the model was fitted on an array or on columns named "
            f"{listing(columns, 3)}, which the table has in alphabetical order; pass an array, or "
            "put the columns in the order of their numbers if the model was fitted in that"
        )
    return columns
