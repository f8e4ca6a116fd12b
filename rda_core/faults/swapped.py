"""Systolic for diastolic: two columns in each other's place."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from rda_core.faults.base import Proposal, RowFault
from rda_core.faults.sent import Batch, Sent
from rda_core.faults.suspect import Suspect
from rda_core.protocols import Array

_MOST_SUSPECTS, _TRIED = 12, 3
_RATES = np.array([[0.05], [0.3], [0.99]])
# In nats for each row. The test puts a smaller gain down to the profile's errors.
_LEAST_GAIN = 0.02


class Swapped(RowFault):
    """Two columns hold each other's values.

    Parameters
    ----------
    first, second : str
    rate : float
        The share of rows that it befalls.
    """

    first: str
    second: str

    @property
    def columns(self) -> tuple[str, ...]:
        return self.first, self.second

    def on(self, *columns: str) -> Self:
        return replace(self, first=columns[0], second=columns[1])

    def corrupt(self, cells: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        return cells.iloc[:, ::-1]

    def undo(self, batch: Batch) -> Array:
        first, second = batch.sent(self.first), batch.sent(self.second)
        return np.column_stack([_read_as(first, second), _read_as(second, first)])

    def describe(self) -> str:
        return "are swapped"

    @classmethod
    def propose(cls, batch: Batch, suspects: Mapping[int, Suspect]) -> Iterator[Proposal]:
        found = []
        for pair in combinations(sorted(list(suspects)[:_MOST_SUSPECTS]), 2):
            first, second = (suspects[at] for at in pair)
            is_alike = _are_alike(first.sent, second.sent)
            if is_alike or any(map(_is_mostly_unread, (first.sent, second.sent))):
                gain = _gain(first, second) if is_alike else np.inf
                fault = cls(first.sent.name, second.sent.name)
                cost = 2 * np.log(len(batch.columns)) + (-2 if first.sent.is_number else 2)
                is_read = is_alike or (np.isfinite(fault.undo(batch)).mean(0) > 0.5).all()
                if is_read and gain > cost + _LEAST_GAIN * len(batch.rows):
                    # Two flags may trade their shares in another population.
                    mimics_shift = is_alike and not first.sent.is_number
                    found.append((gain, Proposal(fault, cost, (1 - is_alike, 1), mimics_shift)))
        yield from (each for _, each in sorted(found, key=lambda each: -each[0])[:_TRIED])


def _are_alike(first: Sent, second: Sent) -> bool:
    """Whether a code means the same in both."""
    return (first.column.kind, first.column.levels) == (second.column.kind, second.column.levels)


def _is_mostly_unread(sent: Sent) -> bool:
    return bool(sent.is_unread.mean() > 0.25)


def _read_as(own: Sent, other: Sent) -> Array:
    """The `other` column's cells, coded as the `own` column's."""
    if _are_alike(own, other):
        return other.values
    if other.labels is None:
        return np.full(len(own.values), np.nan)
    return own.column.encode(other.labels)[0]


def _gain(first: Suspect, second: Suspect) -> float:
    """A rough log likelihood ratio, by the columns' own shapes or by the rest of the row."""
    one, other = first.sent.values, second.sent.values
    present, gains = ~np.isnan(one + other), []
    priors = (first.sent.marginal.alone, second.sent.marginal.alone), (first.given, second.given)
    for (own, its), true in zip(priors, first.as_sent * second.as_sent, strict=True):
        ratio = (own.density(other) * its.density(one) / true)[present]
        gains.append(np.log1p(_RATES * (ratio - 1)).sum(1).max())
    return float(max(gains))
