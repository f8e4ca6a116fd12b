"""Gaps in training that are themselves confounders, as when only the sick are tested."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.linear import with_intercept
from rda_core.table.limits import MIN_GROUP

# Leaving a gap out biases an effect by the product of its two t statistics, over the root of the
# row count, in standard errors. Chance passes this product about once in a thousand columns.
_LEAST_PRODUCT = 6.0
_MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class InformativeGaps:
    """The `columns` whose gaps go with both the arm and the outcome, at given features.

    `rates` (1 + features, columns) predict each gap linearly, and `on_outcome` has its slopes.
    """

    columns: Array
    rates: Array
    on_outcome: Array

    @classmethod
    def find(cls, rows: Array, features: Array, arm: Array, outcome: Array, weight: Array) -> Self:
        """`rows` are coded with their gaps, and `features` have those gaps filled."""
        counts = np.isnan(rows).sum(0)
        columns = np.flatnonzero(np.minimum(counts, len(rows) - counts) >= MIN_GROUP)
        if not len(columns):
            return cls(columns, np.zeros((1 + features.shape[1], 0)), np.zeros(0))
        at = np.random.default_rng(0).permutation(len(rows))[: _MOST_CELLS // features.shape[1]]
        root, gaps = np.sqrt(weight[at])[:, None], np.isnan(rows[np.ix_(at, columns)])
        arms = arm[at, None] == np.arange(1, arm.max() + 1)
        basis = with_intercept(features[at]) * root
        labels = np.column_stack([gaps, arms, outcome[at]]) * root
        rates = _slopes(basis, labels)
        gaps, arms, y = np.split(labels - basis @ rates, [len(columns), -1], axis=1)
        with_arm = _t_statistics(gaps, arms).max(1)
        gaps, y = (each - arms @ _slopes(arms, each) for each in (gaps, y))
        chosen = np.flatnonzero(with_arm * _t_statistics(gaps, y)[:, 0] > _LEAST_PRODUCT)
        return cls(columns[chosen], rates[:, chosen], _slopes(gaps[:, chosen], y)[:, 0])

    def indicators(self, rows: Array) -> Array:
        return np.asarray(np.isnan(rows[:, self.columns]), dtype=float)

    def expected(self, features: Array) -> Array:
        """How often training rows with these features had each gap."""
        return np.asarray(features @ self.rates[1:] + self.rates[0])


def _slopes(basis: Array, targets: Array) -> Array:
    """Least squares, with just enough of a ridge for columns that are copies of each other."""
    return np.linalg.solve(basis.T @ basis + 1e-3 * np.eye(basis.shape[1]), basis.T @ targets)


def _t_statistics(first: Array, second: Array) -> Array:
    lengths = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return np.asarray(np.abs(first.T @ second) / (lengths + 1e-9) * np.sqrt(len(first)))
