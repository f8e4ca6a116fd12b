"""A sum of a few products of simple shapes: lines, hinges and steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.uncertain import Uncertain
from rda_plugins.auto.products import Factor, Product, Products

ANY_ARM = -1
MOST_FACTORS = 3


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

    @cached_property
    def terms(self) -> tuple[list[Product], Array]:
        """The products, and their coefficients (products, arms)."""
        factors = [Factor(int(at), int(shape), knot) for at, shape, knot in self.factors.tolist()]
        rows = self.products.tolist()
        return [tuple(factors[at] for at in row if at >= 0) for row in rows], self.mean

    def predict(self, features: Array) -> Array:
        return sum_of_terms(*self.terms, features)


def sum_of_terms(products: list[Product], coefficients: Array, features: Array) -> Array:
    """The outcomes (rows, arms) of one model alone."""
    shared = Products(products)
    return shared.weighed(shared.table(products, coefficients), Uncertain(features.T)).T
