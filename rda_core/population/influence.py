"""Statistics that know each row's part in their error, so that any two can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from rda_core.protocols import Array

_MOST_PLACES = 7


@dataclass(frozen=True)
class Interval:
    """An estimated `value`, with the `low` and `high` ends of its confidence interval."""

    value: float
    low: float
    high: float

    @property
    def brief(self) -> str:
        """For a table's cell: the value, plus or minus half the width."""
        return self._shown("{} \u00b1 {}", self.value, self.high - self.value)

    def __repr__(self) -> str:
        return self._shown("{} ({} to {})", self.value, self.low, self.high)

    def _shown(self, pattern: str, *numbers: float) -> str:
        """To two digits of the uncertainty."""
        reach = self.high - self.value
        if not reach > 0:
            return "undefined" if np.isnan(self.value) else in_digits(self.value)
        places = max(1 - int(np.floor(np.log10(reach))), 0)
        form = f"z,.{places}f" if places <= _MOST_PLACES else "z.2e"
        return pattern.format(*(format(number, form) for number in numbers))


@dataclass(frozen=True)
class Statistic:
    """To first order, the error of `value` is the sum of the rows' `influence`."""

    value: float
    influence: Array

    @classmethod
    def mean(cls, values: Array) -> Self:
        return cls(float(values.mean()), (values - values.mean()) / len(values))

    @classmethod
    def average(cls, parts: Sequence[Self], weights: Sequence[float] | None = None) -> Self:
        value = np.average([part.value for part in parts], weights=weights)
        return cls(float(value), np.average([part.influence for part in parts], 0, weights))

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.influence - other.influence)

    def interval(self, cluster: Array | None, alpha: float) -> Interval:
        """By the sandwich variance over rows or clusters, and Student's t."""
        parts = self.influence
        if cluster is not None:
            parts = np.bincount(cluster, parts)[np.bincount(cluster) > 0]
        count, largest = len(parts), np.abs(parts).max()
        if count < 2 or not largest:
            reach = np.nan if count < 2 else 0.0
        else:
            squares = (parts / largest) ** 2
            # A variance that rests on a few parts is itself unsure. 3 is the normal kurtosis.
            freedom = min(3 * squares.sum() ** 2 / (squares @ squares), count - 1)
            error = largest * np.sqrt(squares.sum() * count / (count - 1))
            reach = float(error * stdtrit(freedom, 1 - alpha / 2))
        return Interval(self.value, self.value - reach, self.value + reach)


def in_digits(number: float, digits: int = 3) -> str:
    return f"{number:,.0f}" if abs(number) >= 999.5 else f"{number:z.{digits}g}"
