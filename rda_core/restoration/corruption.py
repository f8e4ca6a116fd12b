"""A table's faults together: those that are simply undone, and those that leave doubt."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rda_core.faults.base import CellFault, Fault, RowFault
from rda_core.faults.preimages import Preimage, likelihood
from rda_core.faults.sent import Batch, Sent
from rda_core.profile.marginals import WILD, NumberMarginal
from rda_core.profile.protocol import Profile
from rda_core.protocols import Array
from rda_core.table.codes import is_far_code
from rda_core.table.column import Column
from rda_core.table.schema import Reading, Schema

# The prior odds that a row has escaped a conversion that was found in all rows.
_UNCONVERTED = 1e-3
_STRETCH = 20


@dataclass(frozen=True)
class Corruption:
    """The `faults` of the training `columns`, in the order in which they are undone.

    A fault in all rows that leaves each cell one true value, or none, is undone as the table is
    read. The others are averaged over. A `trusted` column's finite values are taken as they come.
    The user has `declared` the first few faults. In the `stretched` columns, true values run on far
    past the training range.
    """

    columns: tuple[Column, ...] = ()
    faults: tuple[Fault, ...] = ()
    trusted: tuple[int, ...] = ()
    declared: int = 0
    stretched: tuple[int, ...] = ()

    @cached_property
    def faulty(self) -> list[int]:
        """The columns with any fault."""
        return sorted({at for fault in self.faults for at in self.positions(fault)})

    def positions(self, fault: Fault) -> list[int]:
        return [self._positions[name] for name in fault.columns]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {column.name: at for at, column in enumerate(self.columns)}


@dataclass(frozen=True)
class Repairs:
    """A corruption's faults, sorted by how each is dealt with."""

    profile: Profile
    corruption: Corruption

    @cached_property
    def undone(self) -> tuple[Fault, ...]:
        nothing = self.batch(np.empty((0, len(self.profile.marginals))))
        return tuple(fault for fault in self.corruption.faults if is_undone(fault, nothing))

    @cached_property
    def doubtful(self) -> tuple[Fault, ...]:
        return tuple(fault for fault in self.corruption.faults if fault not in self.undone)

    @cached_property
    def by_cell(self) -> dict[int, tuple[CellFault, ...]]:
        found: dict[int, tuple[CellFault, ...]] = defaultdict(tuple)
        for fault in self.doubtful:
            if isinstance(fault, CellFault):
                found[self.corruption.positions(fault)[0]] += (fault,)
        return dict(found)

    @cached_property
    def by_row(self) -> tuple[RowFault, ...]:
        return tuple(fault for fault in self.doubtful if isinstance(fault, RowFault))

    def batch(self, rows: Array, reading: Reading | None = None) -> Batch:
        return Batch(self.corruption.columns, self.profile, rows, reading)

    def sent(self, column: int, cells: Array) -> Sent:
        return Sent(self.corruption.columns[column], self.profile.marginals[column], cells)

    def undo(self, reading: Reading, is_blind: bool = False) -> Array:
        """The coded rows, with the faults undone that leave no doubt.

        Unless it `is_blind`, this spares a number that makes sense only as it was sent.
        """
        batch = self.batch(reading.rows.copy(order="K") if self.undone else reading.rows, reading)
        converted: dict[int, tuple[CellFault, Array]] = {}
        for fault in self.undone:
            columns = self.corruption.positions(fault)
            sent, batch.rows[:, columns] = batch.rows[:, columns], undo(fault, batch)
            if not is_blind and isinstance(fault, CellFault) and batch.sent(columns[0]).is_number:
                converted.setdefault(columns[0], (fault, sent[:, 0]))
        for column, (fault, cells) in converted.items():
            self._spare(batch.rows, column, cells, fault)
        return batch.rows

    def _spare(self, rows: Array, column: int, sent: Array, fault: CellFault) -> None:
        """Judge each value that a conversion took out of the training range on its own row."""
        cells, marginal = rows[:, column], self.sent(column, sent).number
        at = np.flatnonzero(marginal.beyond(cells) > 0)
        cells[at[is_far_code(sent[at], np.inf)]] = np.nan
        at = at[(marginal.beyond(sent[at]) <= 0) & ~np.isnan(cells[at])]
        if len(at) and fault not in self.corruption.faults[: self.corruption.declared]:
            ((_, given),) = self.profile.conditionals(self.blank(rows[at]), [column])
            false = likelihood(fault.preimages(self.sent(column, sent[at])), given)
            is_true = _UNCONVERTED * given.density(sent[at]) > false
            cells[at[is_true]] = sent[at[is_true]]

    def blank(self, rows: Array) -> Array:
        """A copy of the rows with NaN for each cell that says nothing about its true value."""
        rows = rows.copy(order="K")
        low, high = self._bounds
        for column in np.flatnonzero(((rows < low) | (rows > high)).any(0)).tolist():
            cells = rows[:, column]
            wild = np.flatnonzero(self.is_wild(column, cells))
            cells[wild[~self._is_explained(column, cells[wild])]] = np.nan
        for group in self.profile.one_hots:
            if not set(group.columns) & {*self.corruption.trusted, *self.by_cell}:
                is_broken = group.is_blank(rows) | group.is_contradictory(rows)
                rows[np.ix_(is_broken, np.array(group.columns))] = np.nan
        return rows

    def is_wild(self, column: int, cells: Array) -> Array:
        """Which cells lie too far outside the training range to be true."""
        marginal = self.profile.marginals[column]
        if not isinstance(marginal, NumberMarginal) or column in self.corruption.trusted:
            return np.asarray(np.isinf(cells))
        beyond = marginal.beyond(cells)
        return np.asarray(
            (beyond > WILD * (_STRETCH if column in self.corruption.stretched else 1))
            | is_far_code(cells, beyond)
        )

    def falsify(self, schema: Schema, rows: Array, rng: np.random.Generator) -> Array:
        """A copy of true rows, with the faults that leave doubt."""
        rows = rows.copy()
        for fault in reversed(self.doubtful):
            positions = self.corruption.positions(fault)
            columns = [schema.columns[at] for at in positions]
            part = replace(
                schema, names=fault.columns, named=True, columns=tuple(columns), copies={}
            )
            false = part.encode(fault.apply(part.decode(rows[:, positions]), rng))
            if isinstance(fault, CellFault):
                stays_off = rng.random((len(rows), 1)) < (fault.off_grid or 0)
                false = np.where(
                    stays_off, false, self.profile.marginals[positions[0]].on_grid(false)
                )
            rows[:, positions] = false
        return rows

    def _is_explained(self, column: int, cells: Array) -> Array:
        """Whether a fault makes these wild cells of plausible true values."""
        alone, explained = self.profile.marginals[column].alone, np.zeros(len(cells), dtype=bool)
        is_finite = np.isfinite(cells)
        for fault in self.by_cell.get(column, ()):
            preimages = fault.preimages(self.sent(column, cells[is_finite]))
            explained[is_finite] |= likelihood(preimages, alone) > 100 * alone.density(
                cells[is_finite]
            )
        is_in_row_fault = any(column in self.corruption.positions(f) for f in self.by_row)
        return np.asarray(explained | (is_finite & is_in_row_fault & ~is_far_code(cells, np.inf)))

    @cached_property
    def _bounds(self) -> Array:
        return np.transpose([marginal.bounds for marginal in self.profile.marginals])


def is_undone(fault: Fault, batch: Batch) -> bool:
    """Whether the fault leaves no doubt about any cell but what a gap would."""
    if not isinstance(fault, CellFault):
        return fault.rate == 1
    first, *others = fault.preimages(batch.sent(fault.column))
    return fault.rate == 1 and not others and (first.high is None or first.is_anywhere)


def undo(fault: Fault, batch: Batch) -> Array:
    """The true cells (rows, the fault's columns) under a fault that `is_undone`."""
    if isinstance(fault, RowFault):
        return fault.undo(batch)
    assert isinstance(fault, CellFault)
    sent = batch.sent(fault.column)
    preimage: Preimage = fault.preimages(sent)[0]
    true = np.nan if preimage.is_anywhere else preimage.low
    return np.where(np.asarray(preimage.weight) > 0, true, sent.values)[:, None]
