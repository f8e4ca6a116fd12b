"""Evaluating many products of simple shapes, which several models may share."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.hinges import shaped
from rda_core.regression.uncertain import Uncertain

# Products times rows, to stay in the processor's cache.
_SLAB_SIZE = 500_000


class Factor(NamedTuple):
    feature: int
    shape: int
    knot: float


Product = tuple[Factor, ...]


class Products:
    """The distinct `products`, each at its place in `places`.

    A product's factors on one column are joined into one part. The parts are then independent, so
    the product of their means over the gaps is the product's mean. `owners` has each feature's
    column; without it, each feature is one.
    """

    def __init__(self, products: Iterable[Product], owners: Array | None = None) -> None:
        owner = (lambda at: at) if owners is None else owners.tolist().__getitem__
        split = {}
        for product in dict.fromkeys(products):
            ordered = sorted(product, key=lambda factor: (owner(factor.feature), factor))
            groups = groupby(ordered, lambda factor: owner(factor.feature))
            split[product] = [tuple(part) for _, part in groups]
        ordered_products = sorted(split, key=lambda product: -len(split[product]))
        self.places = {product: at for at, product in enumerate(ordered_products)}
        factors = sorted({f for product in split for f in product}, key=lambda f: (f.shape, f))
        joined = {part for parts in split.values() for part in parts if len(part) > 1}
        compounds = sorted(joined, key=lambda part: (-len(part), part))
        places = {part: at for at, part in enumerate([*((f,) for f in factors), *compounds])}
        self._features = np.array([part[0].feature for part in places], dtype=int)
        self._knots = np.array([factor.knot for factor in factors], dtype=np.float32)[:, None]
        self._shapes = np.array([factor.shape for factor in factors], dtype=int)
        self._compounds = _by_position([[places[f,] for f in part] for part in compounds])
        self._parts = _by_position([[places[p] for p in split[each]] for each in ordered_products])

    def table(self, products: Sequence[Product], coefficients: Array) -> Array:
        """Coefficients (products, k) of some products, as (k, all products)."""
        table = np.zeros((len(self.places), coefficients.shape[1]), dtype=np.float32)
        np.add.at(table, [self.places[product] for product in products], coefficients)
        return table.T

    def weighed(self, table: Array, inputs: Uncertain) -> Array:
        """The `table` (k, products) times each product's mean: (k, rows)."""
        parts = inputs.mean(self._values, self._features)
        # The constant comes last, and is the only product with no part.
        count = len(self._parts[0]) if self._parts else 0
        sums = np.tile(table[:, count:].sum(1, keepdims=True), parts.shape[1])
        for slab in _slabs(0, count, parts.shape[1], len(table)):
            sums += table[:, slab] @ _multiplied(parts, self._parts, slab)
        return sums

    def _values(self, features: Array) -> Array:
        values = np.empty((len(self._features), features.shape[1]), dtype=np.float32)
        shapes, starts, counts = np.unique(self._shapes, return_index=True, return_counts=True)
        for shape, start, count in zip(shapes, starts, counts, strict=True):
            for slab in _slabs(start, start + count, features.shape[1]):
                values[slab] = shaped(features[self._features[slab]], shape, self._knots[slab])
        compounds = values[len(self._shapes) :]
        for slab in _slabs(0, len(compounds), features.shape[1]):
            compounds[slab] = _multiplied(values, self._compounds, slab)
        return values


def _by_position(lists: Sequence[Sequence[int]]) -> list[Array]:
    """Of lists with the longest first: all first members, all second members, and so on."""
    longest = len(lists[0]) if lists else 0
    return [np.array([each[at] for each in lists if len(each) > at]) for at in range(longest)]


def _multiplied(values: Array, members: list[Array], slab: slice) -> Array:
    products = values.take(members[0][slab], axis=0)
    for further in members[1:]:
        if not len(chosen := further[slab]):
            break
        products[: len(chosen)] *= values.take(chosen, axis=0)
    return np.asarray(products)


def _slabs(start: int, stop: int, rows: int, least: int = 1) -> list[slice]:
    size = max(_SLAB_SIZE // max(rows, 1), least)
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]
