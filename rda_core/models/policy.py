"""Choosing each row's arm from its predicted effects, under costs and a budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from rda_core.models.partitions import lazy
from rda_core.protocols import Array
from rda_core.table.labels import Arms

# The bits of a float64 that `Quota.of` settles in one pass over the rows.
_DIGIT_BITS = 16
# The relative error of 32-bit arithmetic. It varies with the chunk size, so it must rank no rows.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Policy:
    """`costs` has one for each of the `arms`, and `sign` is -1 where a lower outcome is better.

    `scale` is the size of the numbers that the effects are differences of, or 0 if unknown.
    """

    arms: Arms
    costs: Array
    budget: float | None
    sign: int
    scale: float

    @classmethod
    def read(cls, arms: Arms, cost: Any, budget: Any, minimise: bool, scale: float = 0) -> Self:
        """Check the arguments of `recommend`."""
        if budget is not None and not (isinstance(budget, Real) and 0 <= float(budget) <= 1):
            raise ValueError(f"the budget is a share of the rows, from 0 to 1, got {budget!r}")
        by_arm = (
            cost if isinstance(cost, Mapping | pd.Series) else dict.fromkeys(arms.labels[1:], cost)
        )
        costs = np.zeros(len(arms))
        for label, amount in by_arm.items():
            if not isinstance(amount, Real) or not math.isfinite(amount):
                raise ValueError(
                    f"the cost must be a finite number, or a dict of them by arm, got {cost!r:.60}"
                )
            costs[arms.index(label)] = amount
        share = None if budget is None else float(budget)
        return cls(arms, costs, share, -1 if minimise else 1, scale)

    @property
    def labels(self) -> Array:
        """The arms' labels, to be indexed by position."""
        return np.asarray(pd.Series(self.arms.labels))

    def best(self, responses: Array) -> tuple[Array, Array]:
        """Each row's best arm, the earliest of equals, and its net benefit over the control."""
        net = self.sign * (responses - responses[:, :1]) - (self.costs - self.costs[0])
        return net.argmax(1), net.max(1)

    def choose(self, responses: Array) -> Array:
        """Each row's arm by position, for the responses (rows, arms) of a whole table."""
        arm, benefit = self.best(responses)
        if self.budget is None:
            return arm
        return np.asarray(arm * Quota.of(lambda: [benefit], self.budget, self.scale).admit(benefit))


@dataclass
class Quota:
    """A budget admits every benefit above `high`, and the first `ties` between `low` and it."""

    low: float
    high: float
    ties: int

    @classmethod
    def of(cls, benefits: Callable[[], Iterable[Array]], budget: float, scale: float) -> Self:
        """`benefits` gives the table's chunks anew for each pass, so none has to be kept.

        Floats from 0 up sort as their bits do, so the cutoff is found a few bits at a time.
        """
        # 0.29 * 100 falls just short of 29.
        places = math.floor(round(budget * sum(map(len, benefits())), 6))
        prefix, left, digits = 0, places, 1 << _DIGIT_BITS
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            counts = np.zeros(digits, dtype=int)
            for chunk in benefits():
                leading = chunk[chunk > 0].view(np.int64) >> shift
                alike = leading[leading >> _DIGIT_BITS == prefix]
                counts += np.bincount(alike % digits, minlength=digits)
            above = counts.sum() - counts.cumsum()
            digit = int(np.argmax(above <= left))
            prefix, left = prefix * digits + digit, left - int(above[digit])
        cutoff = float(np.int64(prefix).view(np.float64))
        slack = ROUNDING * (scale + cutoff)
        clear = sum(int((chunk > cutoff + slack).sum()) for chunk in benefits())
        return cls(max(cutoff - slack, 0), cutoff + slack, places - clear)

    def admit(self, benefit: Array) -> Array:
        """Which rows of the next chunk may leave the control. Their ties are used up."""
        tied = np.flatnonzero((self.low < benefit) & (benefit <= self.high))[: self.ties]
        self.ties -= len(tied)
        is_admitted = benefit > self.high
        is_admitted[tied] = True
        return is_admitted


def responses_of(model: Any, X: Any) -> Array:
    """A `FittedModel`'s (rows, arms) for a user's table, whose differences are the effects."""
    if not model.unadapted.carried:
        return np.asarray(model.answer(X, lambda asked, rows: asked.for_effects.responses(rows)))
    effects = [model.effect(X, treated=label) for label in model.arms_.labels[1:]]
    return np.column_stack([np.zeros(len(effects[0])), *effects])


def scale_of(model: Any) -> float:
    """`Policy.scale` for a `FittedModel`. A foreign one does not know its outcome's."""
    base = model.unadapted
    return float(base.outcome_scale_) if base.capabilities.exportable else 0


def recommend(model: Any, X: Any, is_lazy: bool, cost: Any, budget: Any, minimise: bool) -> Any:
    """`FittedModel.recommend`. `is_lazy` says that `X` is a Dask DataFrame."""
    model.check_fitted()
    policy = Policy.read(model.arms_, cost, budget, minimise, scale_of(model))

    def labels(table: Any) -> Array:
        return np.asarray(policy.labels[policy.choose(responses_of(model, table))])

    if not is_lazy:
        return labels(X)
    if budget is not None:
        raise ValueError(
            "a budget ranks all rows together, which a lazy Dask DataFrame cannot do; pass "
            "X.compute(), or use `rda predict --budget` on a file of any length"
        )
    return lazy(model.schema_, labels, X, pd.Series(name="recommended", dtype=policy.labels.dtype))
