"""The posterior of each clean row.

Draws follow each cell's own belief exactly, tied together by the profile's correlations. Every row
uses the same random numbers, so its draws depend on nothing but the row.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from rda_core.faults.base import Fault
from rda_core.profile.distributions import Histogram, choose
from rda_core.profile.protocol import OpenCells, Profile, joint_density
from rda_core.protocols import Array
from rda_core.restoration.beliefs import Belief, believe
from rda_core.restoration.corruption import Corruption, Repairs
from rda_core.threads import single_threaded

DRAWS = 64


@dataclass(frozen=True)
class Posterior:
    """Its methods take rows that `repairs.undo` and then `blank` have prepared.

    A gap in an `negligible` column is not drawn, but takes a typical value.
    """

    profile: Profile
    corruption: Corruption
    seed: int = 0
    negligible: tuple[int, ...] = ()

    @classmethod
    def of(cls, profile: Profile, seed: int = 0) -> "Posterior":
        """For rows whose cells may be missing or impossible, and are otherwise true."""
        return cls(profile, Corruption(), seed)

    @cached_property
    def repairs(self) -> Repairs:
        return Repairs(self.profile, self.corruption)

    def trusting(self, columns: Iterable[int]) -> "Posterior":
        """With the finite values of these columns taken as they come."""
        trusted = tuple(sorted({*self.corruption.trusted, *columns}))
        return replace(self, corruption=replace(self.corruption, trusted=trusted))

    def with_faults(self, faults: Iterable[Fault]) -> "Posterior":
        return replace(self, corruption=replace(self.corruption, faults=tuple(faults)))

    def without(self, fault: Fault) -> "Posterior":
        faults, declared = self.corruption.faults, self.corruption.declared
        kept = tuple(own for own in faults if own != fault)
        declared -= fault in faults[:declared]
        return replace(self, corruption=replace(self.corruption, faults=kept, declared=declared))

    def blank(self, rows: Array) -> Array:
        return self.repairs.blank(rows)

    def gaps(self, rows: Array) -> Array:
        """Which missing cells are drawn."""
        gaps = np.isnan(rows)
        gaps[:, self.negligible] = False
        return np.asarray(gaps)

    def filled(self, rows: Array) -> Array:
        """A copy of the rows without the other missing cells."""
        rows = rows.copy(order="K")
        for column in self.negligible:
            cells = rows[:, column]
            cells[np.flatnonzero(np.isnan(cells))] = self.profile.marginals[column].typical
        return rows

    def open_cells(
        self, rows: Array, draws: int, rng: np.random.Generator | None
    ) -> Iterator[OpenCells]:
        """The cells that are missing or doubted, outside the `negligible` columns."""
        columns = set(range(rows.shape[1])) - set(self.negligible)
        return self.profile.open_cells(rows, columns, self, draws, rng or self.seed)

    def is_certain(self, rows: Array) -> Array:
        """Which rows are complete and trusted."""
        return np.asarray(self.is_trusted(rows) & ~self.gaps(rows).any(1))

    def is_trusted(self, rows: Array) -> Array:
        """Which rows have no cell that may be false."""
        return np.asarray(~self.doubted(rows).any(1) & (not self.repairs.by_row))

    def doubted(self, rows: Array) -> Array:
        is_doubted = np.zeros_like(rows, dtype=bool)
        for column in self.repairs.by_cell:
            is_doubted[:, column] = self.is_doubted(column, rows[:, column])
        return is_doubted

    def is_doubted(self, column: int, cells: Array) -> Array:
        """Which cells a fault could have made of another value."""
        is_doubted = np.zeros(len(cells), dtype=bool)
        for fault in self.repairs.by_cell.get(column, ()):
            for preimage in fault.preimages(self.repairs.sent(column, cells)):
                is_other = preimage.high is not None or preimage.low != cells
                is_doubted |= (np.asarray(preimage.weight) > 0) & is_other
        return is_doubted

    def belief(self, column: int, cells: Array, prior: Histogram) -> Belief:
        if faults := self.repairs.by_cell.get(column):
            return believe(self.repairs.sent(column, cells), faults, prior)
        return Belief.of_gaps(self.profile.marginals[column], prior, len(cells))

    def moments(self, column: int, cells: Array, prior: Histogram) -> tuple[Array, Array]:
        return self.belief(column, cells, prior).score_moments()

    def density(self, rows: Array, columns: list[int]) -> Array:
        """That of some cells, were they true, given the rest of each row."""
        kept = [f for at, own in self.repairs.by_cell.items() if at not in columns for f in own]
        return joint_density(self.profile, rows, columns, self.with_faults(kept))

    @single_threaded()
    def versions(self, rows: Array) -> tuple[list[Array], Array]:
        """The rows as sent and with each row fault undone, and their chances (rows, versions)."""
        versions, odds = [rows], [np.ones(len(rows))]
        for fault in self.repairs.by_row:
            columns, batch, undone = (
                self.corruption.positions(fault),
                self.repairs.batch(rows),
                rows.copy(),
            )
            undone[:, columns] = fault.undo(batch)
            false, true = (self.density(each, columns) for each in (undone, rows))
            odds.append(fault.rate / (1 - fault.rate) * fault.weight(batch) * false / true)
            versions.append(undone)
        if self.repairs.by_row:
            plain = self.with_faults(
                f for f in self.corruption.faults if f not in self.repairs.by_row
            )
            versions = [plain.blank(version) for version in versions]
        return versions, np.transpose(odds / np.sum(odds, axis=0))

    @single_threaded()
    def draws(
        self, rows: Array, count: int = DRAWS, rng: np.random.Generator | None = None
    ) -> Array:
        """Clean rows that each row may have been: (rows, count, columns).

        With `rng` they are plain random draws, which differ from row to row.
        """
        versions, chances = self.versions(rows)
        if len(versions) == 1:
            return self._draw_cells(rows, count, rng).transpose(2, 1, 0)
        draws = np.empty((rows.shape[1], count, len(rows)))
        chosen, _ = choose(chances.copy(), self._levels(count, len(rows), rng, 0))
        for index, version in enumerate(versions):
            at = np.flatnonzero((chosen == index).any(0))
            own = self._draw_cells(version[at], count, rng)
            draws[:, :, at] = np.where(chosen[:, at] == index, own, draws[:, :, at])
        return draws.transpose(2, 1, 0)

    def draw_each(self, rows: Array, rng: np.random.Generator, count: int = 0) -> Array:
        """One clean row for each row, or `count` of them (count, rows, columns), independently."""
        drawn = self.draws(rows, max(count, 1), rng).transpose(1, 0, 2)
        return drawn if count else drawn[0]

    def _draw_cells(self, rows: Array, count: int, rng: np.random.Generator | None) -> Array:
        """(columns, count, rows)."""
        draws = np.empty((rows.shape[1], count, len(rows)))
        draws[:] = self.filled(rows).T[:, None, :]
        indicators = {at: rows[:, at].copy() for g in self.profile.one_hots for at in g.columns}
        for column, at, priors, which, deviations in self.open_cells(rows, count, rng):
            assert deviations is not None
            cells, is_even = rows[at, column], rng is None or column in indicators
            if is_even and column not in self.repairs.by_cell:
                # Gaps with one prior share their quantiles.
                belief = self.belief(column, np.full(len(priors.chances), np.nan), priors)
            else:
                belief, which = self.belief(column, cells, priors[which]), np.arange(len(at))
            if column in indicators:
                indicators[column][at] = belief.quantiles(_even_levels(4 * DRAWS)).mean(0)[which]
            elif is_even:
                draws[column][:, at] = _dealt(belief, which, deviations)
            else:
                draws[column][:, at] = belief.quantiles(ndtr(deviations))
        for group in self.profile.one_hots:
            chances = np.column_stack([indicators[column] for column in group.columns])
            at = np.flatnonzero((chances != rows[:, group.columns]).any(1))
            # A flag that is known to be set settles the others.
            is_sure = (chances[at] == 1) & (rows[np.ix_(at, np.array(group.columns))] == 1)
            chances = np.where(is_sure.any(1, keepdims=True), is_sure, chances[at] + 1e-9)
            levels = self._levels(count, len(at), rng, 1 + group.columns[0])
            draws[np.ix_(np.array(group.columns), np.arange(count), at)] = group.draw(
                chances, levels
            )
        return draws

    def _levels(self, count: int, rows: int, rng: np.random.Generator | None, stream: int) -> Array:
        """Uniform levels (count, rows) for a choice that is tied to no other."""
        if rng is not None:
            return rng.random((count, rows))
        shuffled = np.random.default_rng([self.seed, stream, 1]).permutation(_even_levels(count))
        return np.broadcast_to(shuffled, (count, rows))


def _even_levels(count: int) -> Array:
    return (np.arange(count)[:, None] + 0.5) / count


def _dealt(belief: Belief, which: Array, deviations: Array) -> Array:
    """Evenly spread quantiles of `belief[which]`, dealt out in the order of the deviations."""
    ordered = belief.quantiles(_even_levels(len(deviations)))
    if len(belief.chances) > 1:
        ordered.sort(axis=0)
    values = np.empty_like(deviations)
    np.put_along_axis(values, np.argsort(deviations, axis=0), ordered[:, which], axis=0)
    return values
