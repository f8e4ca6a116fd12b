"""Setting a fault's likelihood beside that of the cells as they were sent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rda_core.detection.evidence import RATES, Allowance, Evidence, Likelihood, Trial
from rda_core.detection.selection import selection_gain, unfollowed_gains
from rda_core.detection.setting import Setting
from rda_core.faults.base import CellFault, Fault, Proposal, RowFault, significant
from rda_core.faults.preimages import likelihood
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.profile.distributions import Histogram
from rda_core.profile.protocol import density_alone
from rda_core.protocols import Array
from rda_core.restoration.beliefs import on_grid_odds
from rda_core.table.limits import MIN_GROUP

# In training ranges past the ends of that range.
_FAR = 2.0
# In nats: how unlikely a shift in one column alone is.
_UNFOLLOWED_COST = np.array([5, 0])
# In nats: the most that it counts for a reading to bring back levels that were gone.
_MOST_RELIEF = 10.0


@dataclass(frozen=True)
class ColumnTrial:
    """The trial of one column's cells, beyond the `known` faults that leave doubt in it."""

    setting: Setting
    column: int
    given: Histogram
    known: tuple[CellFault, ...] = ()

    @classmethod
    def of(
        cls, setting: Setting, columns: Iterable[int], known: Sequence[Fault] = ()
    ) -> Iterator["ColumnTrial"]:
        for at, given in setting.conditionals(columns).items():
            own = setting.posterior.repairs.by_cell.get(at, ())
            yield cls(setting, at, given, tuple(fault for fault in own if fault in known))

    @cached_property
    def suspect(self) -> Suspect:
        return Suspect(self.setting.tested.sent(self.column), self.given, self._density)

    @cached_property
    def selection(self) -> float:
        """The `selection_gain` of the column's values, as far as the known faults leave them."""
        if not self.known:
            return float(self.setting.selections[self.column])
        return selection_gain(self.suspect.sent.marginal, self._values, self.setting.weight)

    @cached_property
    def trial(self) -> Trial:
        is_far = _is_far(self.suspect.sent)
        allowance = self.setting.allowance([self.column], is_far)
        unfollowed = self._unfollowed(allowance) if self.selection > 0 else np.zeros(2)
        return Trial(self._true, self.setting.weight, self.selection, unfollowed, allowance, is_far)

    def _unfollowed(self, allowance: Allowance) -> Array:
        """Beyond what the truthful accounts gain from ties that fail."""
        sent, gains = self.suspect.sent, np.zeros(2)
        shares = allowance.untied[:, None] * np.array([0, 1 / 3, 1])
        untied = shares[[0, 1], self._untied_gains(shares).argmax(1)]
        # No site has one value in every row, though one that differs in much may have one level.
        if drifts := [0, 1] if len(self.suspect.commonest[0]) > 1 else [1] * (not sent.is_number):
            gains[drifts] = self.setting.weight * unfollowed_gains(
                sent.marginal, self._values, self.given, untied[drifts]
            )
        return np.asarray(np.maximum(gains - _UNFOLLOWED_COST, 0))

    @cached_property
    def suspicion(self) -> float:
        """Roughly the most, in nats, that a fault could gain. A column near 0 needs no search."""
        if self.suspect.sent.is_unread.sum() >= MIN_GROUP or not self._present.any():
            return np.inf
        untied = self._untied_gains(np.array([0.01, 0.1, 0.5])).max()
        off_grid = self.suspect.off_grid * self._present.sum() * (not self.known)
        return float(max(self.selection, untied, off_grid))

    def is_suspect(self, least: float) -> bool:
        """Whether the `suspicion` passes both `least` and what the test allows any column."""
        rows = self.setting.weight * self._present.sum()
        return self.suspicion > max(least, self.setting.roughness([self.column]) * rows)

    def weigh(self, proposal: Proposal) -> Evidence:
        assert isinstance(proposal.fault, CellFault)
        sent = self.suspect.sent
        first, *_ = preimages = proposal.fault.preimages(sent)
        false = Likelihood(
            *(likelihood(preimages, prior) + np.zeros(len(sent.values)) for prior in self._priors)
        )
        if first.high is None and (np.isnan(first.low) < ~self._present).any():
            read = replace(sent, values=np.asarray(first.low))
            return _weigh_reading(proposal, self.trial, self._present, [read], false)
        return self.trial.weigh(
            proposal, Likelihood(*(each[self._present] for each in false)), self._grid
        )

    def false(self, fault: CellFault) -> Likelihood:
        """The likelihood of the present cells, were they all false."""
        preimages, zeros = fault.preimages(self.suspect.sent), np.zeros(len(self._present))
        return Likelihood(
            *((likelihood(preimages, prior) + zeros)[self._present] for prior in self._priors)
        )

    def fitted(self, fault: CellFault, rate: float) -> CellFault:
        """The fault at this rate, with what the grid tells of it."""
        share = self.suspect.off_grid
        off_grid = (
            significant(_off_grid(share, np.array(rate)), 3)
            if self._grid is not None and rate < 1
            else None
        )
        return replace(fault, rate=rate, off_grid=off_grid)

    def _untied_gains(self, shares: Array) -> Array:
        """In nats: the gain from ties that fail in each of these shares of the rows."""
        ratio = (self._true.alone / self._true.given).astype(np.float32)
        shares = shares[..., None].astype(np.float32)
        return np.asarray(self.setting.weight * np.log1p(shares * (ratio - 1)).sum(-1))

    @cached_property
    def _true(self) -> Likelihood:
        sent = self.suspect.sent
        return Likelihood(*(self._density(sent, prior)[self._present] for prior in self._priors))

    @cached_property
    def _values(self) -> Array:
        """The cells, each drawn from what it may truly be under the known faults."""
        values = self.suspect.sent.values
        if not self.known:
            return values
        posterior = self.setting.posterior.with_faults(self.known)
        belief = posterior.belief(self.column, values, self.given)
        drawn = belief.quantiles(np.random.default_rng(0).random((1, len(values))))[0]
        return np.where(self._present, drawn, np.nan)

    def _density(self, sent: Sent, prior: Histogram) -> Array:
        true = max(1 - sum(fault.rate for fault in self.known), 1e-4) * prior.density(sent.values)
        return np.asarray(
            true + sum(f.rate * likelihood(f.preimages(sent), prior) for f in self.known)
        )

    @cached_property
    def _present(self) -> Array:
        return np.asarray(~np.isnan(self.suspect.sent.values))

    @property
    def _priors(self) -> tuple[Histogram, Histogram]:
        return self.given, self.suspect.sent.marginal.alone

    @cached_property
    def _grid(self) -> Array | None:
        """Values off the grid are the false ones, or else they were only recorded more finely."""
        share, sent = self.suspect.off_grid, self.suspect.sent
        if not share or self.known:
            return None
        is_off = sent.marginal.is_off_grid(sent.values[self._present])
        false = _off_grid(share, RATES[:, None])
        chances = np.broadcast_arrays(
            on_grid_odds(sent, is_off), np.where(is_off, false, 1 - false)
        )
        return np.asarray(chances / np.where(is_off, share, 1 - share), dtype=np.float32)


@dataclass(frozen=True)
class RowTrial:
    """The trial of several columns' cells together, each of which has its own in `parts`."""

    setting: Setting
    parts: Sequence[ColumnTrial]

    @cached_property
    def trial(self) -> Trial:
        trials = [part.trial for part in self.parts]
        is_far = any(trial.is_far for trial in trials)
        return Trial(
            self._density(self.setting.tested.rows[:, self._columns]),
            self.setting.weight,
            sum(max(trial.selection, 0) for trial in trials) or -np.inf,
            np.sum([trial.unfollowed for trial in trials], axis=0),
            self.setting.allowance(self._columns, is_far),
            is_far,
        )

    def weigh(self, proposal: Proposal) -> Evidence:
        assert isinstance(proposal.fault, RowFault)
        batch, false = self.setting.tested, self.false(proposal.fault)
        undone = proposal.fault.undo(batch)
        if np.isnan(undone).sum() < np.isnan(batch.rows[:, self._columns]).sum():
            read = [
                replace(batch.sent(at), values=cells)
                for at, cells in zip(self._columns, undone.T, strict=True)
            ]
            return _weigh_reading(
                proposal, self.trial, np.ones(len(undone), dtype=bool), read, false
            )
        return self.trial.weigh(proposal, false)

    def false(self, fault: RowFault) -> Likelihood:
        """The likelihood of the rows, were they all false."""
        batch = self.setting.tested
        weight = fault.weight(batch)
        return Likelihood(*(each * weight for each in self._density(fault.undo(batch))))

    def fitted(self, fault: RowFault, rate: float) -> RowFault:
        return replace(fault, rate=rate)

    @property
    def _columns(self) -> list[int]:
        return [part.column for part in self.parts]

    def _density(self, cells: Array) -> Likelihood:
        rows, posterior = self.setting.blanked.copy(), self.setting.posterior
        rows[:, self._columns] = cells
        has_cells = ~np.isnan(cells).all(0)
        columns = np.compress(has_cells, self._columns).tolist()
        alone = density_alone(posterior.profile, cells[:, has_cells], columns)
        return Likelihood(posterior.density(rows, columns), alone)


def trial_of(setting: Setting, fault: Fault) -> ColumnTrial | RowTrial:
    """The trial of a fault's columns."""
    columns = setting.posterior.corruption.positions(fault)
    parts = {
        part.column: part
        for part in ColumnTrial.of(setting, columns, setting.posterior.corruption.faults)
    }
    return (
        parts[columns[0]]
        if isinstance(fault, CellFault)
        else RowTrial(setting, [parts[at] for at in columns])
    )


def _weigh_reading(
    proposal: Proposal, trial: Trial, present: Array, read: Sequence[Sent], false: Likelihood
) -> Evidence:
    """For a fault that makes values of cells which could not be read.

    Training says nothing of such cells as they were sent, so they may come in any proportions. The
    fault must tie them to their rows by more than its values stray from the training shares.
    """
    is_read = ~np.isnan([each.values for each in read]).all(0) & (false.alone > 0)
    ties = np.ones(len(present))
    ties[present] = trial.true.given / trial.true.alone
    selection = sum(selection_gain(each.marginal, each.values, trial.weight) for each in read)
    cost = max(selection - max(trial.selection, 0), min(selection, -_MOST_RELIEF))
    alone, allowance = false.alone[is_read], Allowance(trial.allowance.untied, 0, 0, np.zeros(2))
    even = Trial(
        Likelihood(alone * ties[is_read], alone),
        trial.weight,
        -np.inf,
        np.zeros(2),
        allowance,
        False,
    )
    evidence = even.weigh(
        proposal._replace(cost=proposal.cost + cost), Likelihood(false.given[is_read], alone)
    )
    # It also explains whatever is odd about the cells that could be read.
    relief = max(trial.selection, 0)
    return replace(evidence, given=evidence.given + relief, alone=evidence.alone + relief)


def _off_grid(share: float, rates: Array) -> Array:
    """The share of false values off the grid, if they are all that is off it."""
    return np.asarray(np.minimum(share / rates, 0.99))


def _is_far(sent: Sent) -> bool:
    beyond = sent.number.beyond(sent.values) if sent.is_number else np.empty(0)
    return bool((beyond > _FAR).sum() > 0.4 * np.isfinite(beyond).sum())
