"""Flags that are the indicators of one category."""

from dataclasses import dataclass

import numpy as np

from rda_core.profile.distributions import choose
from rda_core.protocols import Array

# In nats: how unlikely it must be that a flag avoids the others by chance.
_EVIDENCE = 7
_MOST_ROWS = 5_000


@dataclass(frozen=True)
class OneHot:
    """At most one of the `columns` is set in any row; exactly one if the group `is_complete`."""

    columns: tuple[int, ...]
    is_complete: bool

    def is_blank(self, rows: Array) -> Array:
        """The rows with no flag set, which is how a missing or a new level gets encoded."""
        return np.asarray((rows[:, self.columns] == 0).all(1) & self.is_complete)

    def is_contradictory(self, rows: Array) -> Array:
        return np.asarray(((rows[:, self.columns] == 1).sum(1) > 1) & self.is_complete)

    def draw(self, chances: Array, levels: Array) -> Array:
        """Flags (columns, draws, rows) from each one's chance (rows, columns) of being set."""
        none = np.maximum(1 - chances.sum(1), 0) * (not self.is_complete)
        chosen, _ = choose(np.column_stack([chances, none]), levels)
        return np.asarray(chosen == np.arange(len(self.columns))[:, None, None], dtype=float)


def find_one_hots(rows: Array, flags: list[int]) -> tuple[OneHot, ...]:
    """Gather flags that are never set together, trying neighbours in the table first."""
    cells = rows[:_MOST_ROWS, flags]
    is_set, is_known = (cells == 1).astype(np.float32), (~np.isnan(cells)).astype(np.float32)
    is_apart, shares = is_set.T @ is_set == 0, is_set.sum(0) / np.maximum(is_known.sum(0), 1)
    groups, free = [], list(np.flatnonzero(is_apart.any(1)))
    while free:
        members = [free.pop(0)]
        for other in free:
            if is_apart[other, members].all():
                members.append(other)
        whole = cells[:, members][is_known[:, members].all(1)]
        is_complete = bool(whole.any(1).all())
        # Independent flags would have met in this many rows.
        meetings = (shares[members].sum() ** 2 - (shares[members] ** 2).sum()) / 2 * len(whole)
        if meetings > _EVIDENCE:
            groups.append(OneHot(tuple(flags[at] for at in members), is_complete))
            free = [at for at in free if at not in members]
    return tuple(groups)
