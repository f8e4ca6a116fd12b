"""Runtime cells as they arrived, beside what training says of their columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rda_core.profile.marginals import Marginal, NumberMarginal
from rda_core.profile.protocol import Profile
from rda_core.protocols import Array
from rda_core.table.column import Column
from rda_core.table.frames import listing
from rda_core.table.schema import Reading

# A number with no more values than this may be a category in disguise.
_MOST_CODES = 12


@dataclass(frozen=True)
class Sent:
    """One column's cells.

    Attributes
    ----------
    column
        Its name, kind and levels in training.
    marginal
        Its distribution in training.
    values
        A number itself, or a level's position in `column.levels`. NaN is a gap or an unknown label.
    reading
        The table before it was coded. Only a fault in all rows can count on it.
    """

    column: Column
    marginal: Marginal
    values: Array
    reading: Reading | None = None

    def __getitem__(self, rows: Array) -> "Sent":
        return replace(self, values=self.values[rows], reading=None)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_number(self) -> bool:
        return self.column.kind == "number"

    @property
    def number(self) -> NumberMarginal:
        """`marginal`, for a fault that can only befall a number."""
        if not isinstance(self.marginal, NumberMarginal):
            raise ValueError(f"column {self.name!r} is a {self.column.kind}, not a number")
        return self.marginal

    @cached_property
    def labels(self) -> pd.Series | None:
        """The cells as they were typed, if the table is at hand and has this column."""
        if self.reading is None or self.name not in self.reading.places:
            return None
        return self.reading.frame.iloc[:, self.reading.places[self.name]]

    @cached_property
    def is_unread(self) -> Array:
        """Which cells hold something that is no value of this column, such as a new label."""
        if self.reading is None or self.name not in self.reading.unseen or self.labels is None:
            return np.zeros(len(self.values), dtype=bool)
        is_unread = np.isnan(self.values) | (self.values == self.column.pool_code)
        codes = self.column.encode(self.labels[is_unread], np.inf)[0]
        is_unread[is_unread] = np.isposinf(codes)
        return np.asarray(is_unread)

    @cached_property
    def codes(self) -> Array:
        """The true values of a flag, a category or a number with few of them; otherwise none."""
        marginal = self.marginal
        if isinstance(marginal, NumberMarginal):
            is_few = marginal.is_point.all() and 2 < len(marginal.points) <= _MOST_CODES
            return marginal.points if is_few and self.is_number else np.empty(0)
        return np.asarray(marginal.points[marginal.points != self.column.pool_code])

    def code(self, label: object) -> float:
        """A label or a number as one of `values`, or NaN if the column cannot hold it."""
        if label in self.column.levels:
            return float(self.column.levels.index(label))
        if self.is_number and isinstance(label, int | float):
            return float(label)
        return float(self.column.encode(pd.Series([label], dtype=object))[0][0])

    def label(self, code: float) -> bool | int | float | str:
        """The inverse of `code`."""
        if self.column.is_discrete:
            return self.column.levels[int(code)]
        return int(code) if float(code).is_integer() else float(code)

    def true_code(self, label: object) -> float:
        """`code`, for a label that training must have known."""
        if np.isnan(code := self.code(label)):
            known = f"; it has {listing(self.column.levels)}" if self.column.is_discrete else ""
            raise ValueError(f"column {self.name!r} cannot hold {label!r}{known}")
        return code

    def equals(self, value: float | Array) -> Array:
        """Which values are this one, but for the error of single precision."""
        slack = 1e-6 * np.maximum(np.abs(value), self.marginal.resolution)
        return np.asarray(
            np.abs(self.values - value) <= np.minimum(slack, self.marginal.resolution / 2)
        )


@dataclass(frozen=True)
class Batch:
    """Coded `rows`, with the training `columns` and their `profile`."""

    columns: tuple[Column, ...]
    profile: Profile
    rows: Array
    reading: Reading | None = None

    def position(self, name: str) -> int:
        return [column.name for column in self.columns].index(name)

    def sent(self, column: str | int) -> Sent:
        at = self.position(column) if isinstance(column, str) else column
        return Sent(self.columns[at], self.profile.marginals[at], self.rows[:, at], self.reading)
