"""A sum of a few products of simple shapes: lines, hinges and steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.hinges import shaped

ANY_ARM = -1
MOST_FACTORS = 3


class Factor(NamedTuple):
    feature: int
    shape: int
    knot: float


class Term(NamedTuple):
    """The product of its factors in one arm, or in all."""

    arm: int
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class TermModel:
    """Each product is a row of indexes into `factors` (feature, shape, knot), padded with -1.

    `mean` (products, arms) and `draws` (draws, products, arms) hold their coefficients.
    """

    factors: Array
    products: Array
    mean: Array
    draws: Array

    @classmethod
    def of(
        cls, mean: dict[Term, float], draws: Sequence[dict[Term, float]], arms: int
    ) -> "TermModel":
        products = sorted({term.factors for each in (mean, *draws) for term in each})
        factors = sorted({factor for product in products for factor in product})
        rows, places = (
            {item: at for at, item in enumerate(items)} for items in (products, factors)
        )
        coefficients = np.zeros((1 + len(draws), len(products), arms), dtype=np.float32)
        for table, each in zip(coefficients, (mean, *draws), strict=True):
            for term, value in each.items():
                table[rows[term.factors], slice(None) if term.arm == ANY_ARM else term.arm] += value
        padded = [[places[f] for f in p] + [-1] * (MOST_FACTORS - len(p)) for p in products]
        table = np.array(factors, dtype=np.float32).reshape(-1, 3)
        return cls(table, np.array(padded), coefficients[0], coefficients[1:])

    def predict(self, features: Array) -> Array:
        return np.asarray(self._basis(features).T @ self.mean)

    def variance(self, features: Array, treated: int, control: int) -> Array:
        contrast = self.draws[:, :, treated] - self.draws[:, :, control]
        return np.asarray((contrast @ self._basis(features)).var(0, ddof=1))

    def _basis(self, features: Array) -> Array:
        values = np.ones((len(self.factors) + 1, len(features)), dtype=np.float32)
        for shape, at in self._by_shape.items():
            columns = features.T[self.factors[at, 0].astype(int)]
            values[at] = shaped(columns, shape, self.factors[at, 2:])
        basis = values[self.products[:, 0]]
        for column in self.products.T[1:]:
            basis[column >= 0] *= values[column[column >= 0]]
        return basis

    @cached_property
    def _by_shape(self) -> dict[int, Array]:
        shapes = self.factors[:, 1]
        return {int(shape): np.flatnonzero(shapes == shape) for shape in np.unique(shapes)}
