"""The common form in which each column reports for and against false values."""

from dataclasses import dataclass, replace

import numpy as np

from rda_core.faults.corruption import Fault
from rda_core.protocols import Array

RATES = np.array(
    [0, 0.005, 0.012, 0.025, 0.045, 0.07, 0.1, 0.135, 0.175, 0.22, 0.27, 0.33, 0.4, 0.5, 0.7, 0.95]
)
# How a column may truthfully differ: not at all, a little, much, much and in its relations too.
SHIFTS = 4
# What a fault may gain, in nats per row, from the profile's imperfection alone: in the training
# population, and in another one.
_LEVEL_SLACK, _NUMBER_SLACK = (0.003, 0.04), (0.01, 0.08)
_SHAPE_SLACK = 0.025


@dataclass(frozen=True)
class Evidence:
    """Log marginal likelihoods (shifts, rates), and the fault that the rates belong to.

    `rows` counts the cells seen. `alone` is what a truthful shift gains in the first round.
    """

    table: Array
    fault: Fault | None
    rows: int
    alone: float = 0.0

    def discounted(self, drift: float, is_distrusted: bool) -> Array:
        """The table, less the part of a fault's lead that the profile's errors could explain."""
        if self.fault is None or is_distrusted:
            return self.table
        same, moved = _LEVEL_SLACK if self.fault.kind == "swap" else _NUMBER_SLACK
        slack, truthful = (same + drift * (moved - same)) * self.rows, self.table[:, 0].max()
        if self.fault.kind == "swap":
            lead = np.maximum(self.table[:, 1:].max(0) - truthful, 0)
            return np.asarray(self.table - np.r_[0, np.minimum(lead, slack)])
        # Moving a number that did shift truthfully does much harm, so a shift never counts as odd.
        return np.where(RATES == 0, truthful, self.table - slack)

    def is_sure(self, weight: float, habit: Fault | None = None) -> bool:
        """Whether a fault has this much weight, and is of a kind that no sharper one could beat."""
        is_sharp = self.fault is not None and self.fault.kind not in ("noise", "replaced")
        is_usual = habit is None or (self.fault is not None and self.fault.kind == habit.kind)
        return is_sharp and is_usual and self.weight > weight

    def beyond_slack(self) -> Array:
        """The table, less the apparent shift that a number's rough shape alone gives."""
        if self.fault is not None and self.fault.kind == "swap":
            return self.table
        table = self.table.copy()
        table[1:, 0] -= np.clip(table[1:, 0] - table[0, 0] + 1, 0, _SHAPE_SLACK * self.rows)
        return table

    def suspicion(self) -> Fault | None:
        """The fault, if it is likely enough for the column's values to be used with care."""
        best = self.table[0, 1:].argmax() + 1
        if self.fault is None or self.table[0, best] < self.table[0, 0] + 5 or self.weight < -12:
            return None
        return replace(self.fault, rate=float(RATES[best])) if not self.fault.rate else self.fault

    @property
    def weight(self) -> float:
        """The log odds of the best fault against the best truthful account."""
        return float(self.table[:, 1:].max() - self.table[:, 0].max())
