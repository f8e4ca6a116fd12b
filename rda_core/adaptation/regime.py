"""What `adapt` has learned for one way of sending rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rda_core.detection.changes import Change, changes
from rda_core.detection.sampling import searched, shuffled, take
from rda_core.detection.screen import SURPRISING, surprise
from rda_core.detection.search import Detection
from rda_core.detection.setting import Setting
from rda_core.methods.base import Method
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array, StaleError
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading

SCREENED_ROWS = 200
# In spreads of the effects: a plain change that moves them this far is refused.
_INTOLERABLE = 0.1
# In standard deviations: how far a column's surprise may rise by chance.
_CHANCE = 5


@dataclass(frozen=True)
class Regime:
    """A `posterior` that knows the rows' faults, and the `method` that answers under it.

    `usual` is each column's `surprise` for each row of the table that it was learned from.
    """

    posterior: Posterior
    method: Method
    usual: Array | None

    def surprising(self, reading: Reading, groups: Array, spared: Sequence[int] = ()) -> Array:
        """The groups of rows, worst first, that may have a fault which those of `adapt` lacked."""
        excess = self._excess(Setting(self.posterior, reading), groups, spared).max(1)
        return np.argsort(-excess)[: (excess > SURPRISING).sum()]

    def changes(self, setting: Setting) -> tuple[list[Change], Detection]:
        """What has appeared or gone in some shuffled rows, and the faults that they have now."""
        (excess,) = self._excess(setting, np.zeros(len(setting.reading.rows), dtype=int))
        return changes(setting, excess)

    def refuse_if_stale(self, model: Backbone, reading: Reading, origin: object) -> None:
        """Raise if the rows plainly have other faults, in a way that moves their effects."""
        posterior = self.posterior
        sample = searched(posterior.profile, reading, shuffled(reading.rows, posterior.seed))
        found, now = self.changes(Setting(posterior, sample))
        heeded, in_order = (
            self.method.heeded(posterior).corruption.faults,
            _sorted_on(model, reading),
        )
        found = [c for c in found if c.is_plain and not set(c.fault.columns) <= in_order]
        if plain := [c for c in found if not c.has_gone or c.fault in heeded]:
            from rda_core.report.costs import effect_moments

            few = take(sample, slice(SCREENED_ROWS))
            (before, _), (after, doubt) = (
                effect_moments(model, p, few) for p in (posterior, now.posterior)
            )
            spread = max(np.sqrt(np.mean(after.var(0) + doubt.mean(0))), 0.2 * np.abs(after).mean())
            if np.sqrt(np.mean((after - before) ** 2)) > _INTOLERABLE * spread:
                where = "" if origin is None else f" from {origin!r}"
                raise StaleError(
                    f"the rows{where} no longer arrive as they did at adapt: {_in_words(plain)}"
                )

    def _excess(self, setting: Setting, groups: Array, spared: Sequence[int] = ()) -> Array:
        usual = np.bincount(groups)[:, None] * (0 if self.usual is None else self.usual)
        # Where many cells are false, every column's surprise varies more between batches.
        allowed = 1.5 * usual + _CHANCE * np.sqrt(usual.mean(1, keepdims=True))
        return np.asarray(surprise(setting, groups, spared) - allowed)


def _sorted_on(model: Backbone, reading: Reading) -> set[str]:
    """The flags and categories whose levels each come in one run.

    In a sorted table, the end of one level and the start of the next look just like a recoding.
    """
    names = set()
    for column, cells in zip(model.schema_.columns, reading.rows.T, strict=True):
        levels = cells[~np.isnan(cells)]
        is_read = column.is_discrete and column.name not in reading.unseen
        if is_read and np.count_nonzero(np.diff(levels)) < len(np.unique(levels)):
            names.add(column.name)
    return names


def _in_words(found: list[Change]) -> str:
    return "; ".join(
        f"it is no longer so that {change.fault.at(None)}"
        if change.has_gone
        else f"now {change.fault}"
        for change in found[:3]
    )
