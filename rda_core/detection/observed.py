"""A number's runtime values, set against the profile."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.faults.corruption import Fault, FaultKind, is_wild, true_density
from rda_core.profile.marginals import NumberMarginal
from rda_core.profile.mixtures import Bumps, Message
from rda_core.protocols import Array

_COSTS: dict[FaultKind, float] = {
    "offset": 5.0,
    "unit": 5.5,
    "linear": 10.0,
    "noise": 2.5,
    "replaced": 6.0,
    "sentinel": 3.0,
}
# Past this share the values that stayed are too few to be taken for the true ones, unless the
# others are off by a factor that no population could be.
_MOST_MOVED, _VAST = 0.55, 20


@dataclass(frozen=True)
class Observed:
    """A column's present values, with what the profile expected of them.

    `habit` has the kind and rate of fault that most of the table's other columns show.
    """

    marginal: NumberMarginal
    values: Array
    standard: Array
    prior: Bumps
    true: Array
    off_grid: Array | None
    habit: Fault | None

    @classmethod
    def of(
        cls, marginal: NumberMarginal, values: Array, message: Message, habit: Fault | None = None
    ) -> "Observed":
        standard, prior = marginal.standard(values), marginal.given(message)
        off_grid = marginal.is_off_grid(standard)
        # Values that are all off the grid were only recorded more finely.
        tells = off_grid if marginal.step and off_grid.mean() < 0.8 else None
        true = true_density(
            marginal, marginal.true_terms(prior, standard), values, tells is not None
        )
        return cls(marginal, values, standard, prior, true, tells, habit)

    def __getitem__(self, rows: Array | slice) -> "Observed":
        off_grid = None if self.off_grid is None else self.off_grid[rows]
        parts = self.values[rows], self.standard[rows], self.prior[rows], self.true[rows], off_grid
        return Observed(self.marginal, *parts, self.habit)

    @property
    def origin(self) -> float:
        """Zero in the user's units: what a change of unit leaves in place."""
        return -self.marginal.center / self.marginal.scale

    def false(self, fault: Fault) -> Array:
        return np.asarray(fault.terms(self.marginal, self.prior, self.standard).sum(1))

    def gains(self, fault: Fault, rates: Array) -> Array:
        """The log likelihood at each rate, over that with no fault."""
        ratio = self.false(fault) / self.true
        return np.asarray(np.log1p(rates[:, None] * (ratio - 1)).sum(1))

    def cost(self, fault: Fault) -> float:
        """The Occam factor: what finding this kind of fault by search is worth, in nats."""
        if self.habit is None:
            return _COSTS[fault.kind]
        return 2.0 if fault.kind == self.habit.kind else _COSTS[fault.kind] + 8

    def most_rate(self, fault: Fault) -> float:
        is_vast = fault.kind == "unit" and not 1 / _VAST < fault.gain < _VAST
        is_evident = is_vast or fault.kind in ("noise", "sentinel") or self._is_mostly_wild
        return 0.97 if is_evident else _MOST_MOVED

    @cached_property
    def _is_mostly_wild(self) -> bool:
        return bool(is_wild(self.marginal, self.values).mean() > 0.5)
