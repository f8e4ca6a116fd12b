"""Runtime rows under the faults found so far, and how far the profile can be trusted on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rda_core.detection.evidence import Allowance
from rda_core.detection.selection import selection_gain
from rda_core.faults.sent import Batch
from rda_core.profile.distributions import Histogram
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading

# So few wild cells are gaps already, and need no fault.
_FEW_WILD = 0.02
# The share of true rows in which ties may fail: in the training population, and in another.
_UNTIED = np.array([0.02, 0.15])
_EXACT = 0.997
# A tie that held in every training row may still fail in this many of them.
_UNSEEN_FAILURES = 8
# In nats for each row: what a fault may gain from a number's smoothing, or a level's score.
_ROUGHNESS = 0.01
# The same, for each nat that the other columns have moved, and for rows past the training range.
_STRAIN_OF_MOVING, _STRAIN_OF_EXTRAPOLATING = 0.1, 0.4
# In nats: a column with this much selection shows that the population has moved.
_MOVED = 8
_FURTHEST_MOVE = 2.0


@dataclass(frozen=True)
class Setting:
    """What all trials of one round share."""

    posterior: Posterior
    reading: Reading
    _given: dict[int, Histogram] = field(default_factory=dict, init=False, repr=False)

    def under(self, posterior: Posterior) -> "Setting":
        """The same rows under other faults. If they are the same faults, no work is lost."""
        is_same = posterior.corruption == self.posterior.corruption
        return self if is_same else Setting(posterior, self.reading)

    def conditionals(self, columns: Iterable[int]) -> dict[int, Histogram]:
        """These columns' distributions, given the rest of each row."""
        columns, posterior = sorted(columns), self.posterior
        if new := [at for at in columns if at not in self._given]:
            self._given.update(posterior.profile.conditionals(self.blanked, new, posterior))
        return {at: self._given[at] for at in columns}

    @cached_property
    def batch(self) -> Batch:
        """The rows, as far as they are repaired."""
        posterior, repairs = self.posterior, self.posterior.repairs
        rows = repairs.undo(self.reading, is_blind=True).copy(order="F")
        rows[np.isinf(rows)] = np.nan
        # Time moves on, and that is no fault.
        rows[:, [column.kind == "date" for column in posterior.corruption.columns]] = np.nan
        if repairs.by_row:
            versions, chances = posterior.versions(posterior.blank(rows))
            for index, version in enumerate(versions[1:], 1):
                rows[chances.argmax(1) == index] = version[chances.argmax(1) == index]
        for group in posterior.profile.one_hots:
            rows[np.ix_(group.is_blank(rows), np.array(group.columns))] = np.nan
        return repairs.batch(rows, self.reading)

    @cached_property
    def tested(self) -> Batch:
        """`batch`, without stray wild cells."""
        rows = self.batch.rows.copy(order="F")
        for at in np.flatnonzero((np.isnan(self.blanked) > np.isnan(rows)).any(0)).tolist():
            is_wild = self.posterior.repairs.is_wild(at, rows[:, at])
            rows[is_wild & (is_wild.sum() <= max(_FEW_WILD * len(rows), 2)), at] = np.nan
        return self.posterior.repairs.batch(rows, self.reading)

    @cached_property
    def blanked(self) -> Array:
        return self.posterior.blank(self.batch.rows)

    @property
    def weight(self) -> float:
        """What a row counts for, since the training rows were only a sample too."""
        trained = self.posterior.profile.count
        return trained / (trained + len(self.reading.rows))

    @cached_property
    def selections(self) -> Array:
        columns = zip(self.posterior.profile.marginals, self.tested.rows.T, strict=True)
        return np.array(
            [selection_gain(marginal, cells, self.weight) for marginal, cells in columns]
        )

    @cached_property
    def withheld(self) -> Array:
        """Each column's share of missing cells beyond what it had in training, unless absent."""
        before, now = self.posterior.profile.missing_rates, np.isnan(self.batch.rows).mean(0)
        is_new = now - before > 0.005 + 3 * np.sqrt(before * (1 - before) / len(self.batch.rows))
        return np.where(is_new & (now < 1), now - before, 0)

    def moved(self, columns: Sequence[int]) -> float:
        """How far the other columns show the population to have moved, in nats for each row."""
        others = np.delete(self.selections, [*columns, *self.posterior.repairs.by_cell])
        return float(
            min(others.max(initial=0) / (self.weight * len(self.batch.rows)), _FURTHEST_MOVE)
        )

    def drift(self, columns: Sequence[int]) -> int:
        """1 if the other columns show a population that has moved, and otherwise 0."""
        return int(self.moved(columns) * self.weight * len(self.batch.rows) > _MOVED)

    def roughness(self, columns: Sequence[int]) -> float:
        """`Allowance.roughness`."""
        sent = [self.batch.sent(at) for at in columns]
        parameters = sum(max(len(each.marginal.mass) - 2, 0) for each in sent)
        is_smoothed = any(not len(each.codes) for each in sent)
        rough = _ROUGHNESS * (is_smoothed + 0.7 * min(sent[0].marginal.size - 1, 4))
        return float(parameters / self.posterior.profile.count + rough)

    def allowance(self, columns: Sequence[int], is_far: bool) -> Allowance:
        count, marginals = self.posterior.profile.count, self.posterior.profile.marginals
        # A formula holds in any population that stays within the training range.
        is_loose = (
            np.delete(self.posterior.profile.associations[[*columns]], columns, 1).max(initial=0)
            < _EXACT
            or self._extrapolated > 0
        )
        untied = _UNTIED[[0, int(is_loose)]] + _UNSEEN_FAILURES / count + [0, self._extrapolated]
        strain = _STRAIN_OF_MOVING * self.moved(columns) * is_loose
        strain += _STRAIN_OF_EXTRAPOLATING * self._extrapolated * (not is_far)
        return Allowance(
            np.minimum(untied, 1),
            self.roughness(columns),
            sum(marginals[at].lumpiness for at in columns),
            np.array([0, strain]),
        )

    @cached_property
    def _extrapolated(self) -> float:
        """From 0 to 1, as one column's cells past the training range go from a tenth to a half."""
        shares = []
        for at in set(range(self.blanked.shape[1])) - set(self.posterior.repairs.by_cell):
            sent, cells = self.batch.sent(at), self.blanked[:, at]
            low, high = sent.marginal.snap(np.array(sent.marginal.bounds))
            is_outside = (
                sent.is_unread if sent.column.is_discrete else (cells < low) | (cells > high)
            )
            shares.append(is_outside.mean())
        return float(np.clip((max(shares, default=0) - 0.1) / 0.4, 0, 1))
