"""Boosted trees, for what sums of few terms and smooth curves both miss."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.hinges import ABOVE, BELOW
from rda_plugins.auto.products import Factor, Product
from rda_plugins.auto.terms import sum_of_terms


@dataclass(frozen=True)
class TreeModel:
    """`text` is LightGBM's own description of the trees, over the features and arm indicators."""

    text: str
    arms: int

    @cached_property
    def terms(self) -> tuple[list[Product], Array]:
        """The trees as products of steps, and their coefficients (products, arms)."""
        header, *trees = (
            dict(line.partition("=")[::2] for line in part.splitlines())
            for part in self.text.partition("end of trees")[0].split("\nTree=")
        )
        width = int(header["max_feature_idx"]) + 1 - self.arms
        sums: dict[Product, Array] = defaultdict(lambda: np.zeros(self.arms))
        for fields in trees:
            _add_tree(fields, width, np.eye(self.arms, dtype=bool), sums)
        return list(sums), np.array(list(sums.values()))

    def predict(self, features: Array) -> Array:
        return sum_of_terms(*self.terms, features)


def with_arm(features: Array, arm: Array, arms: int) -> Array:
    return np.hstack([features, (arm[:, None] == np.arange(arms)).astype(np.float32)])


def _add_tree(fields: dict[str, str], width: int, arms: Array, sums: dict[Product, Array]) -> None:
    """A split on a feature is one term: what going right adds, where the split is reached."""
    features, left, right = (
        list(map(int, fields[name].split()))
        for name in ("split_feature", "left_child", "right_child")
    )
    leaves, cuts = (np.array(fields[name].split(), float) for name in ("leaf_value", "threshold"))
    # A single-precision value is above a cut just if it is above the cut rounded down.
    knots = cuts.astype(np.float32)
    knots = np.where(knots > cuts, np.nextafter(knots, -np.inf), knots).tolist()

    def leftmost(node: int, path: dict[tuple[int, int], float], reaching: Array) -> Array:
        """For the arms `reaching` a node, the outcome if each later feature is below its cut."""
        if node < 0:
            return np.asarray(leaves[~node] * reaching)
        feature = features[node]
        if feature >= width:
            is_own = arms[feature - width]
            others = leftmost(left[node], path, reaching & ~is_own)
            return np.asarray(others + leftmost(right[node], path, reaching & is_own))
        below, above = (path | {(feature, side): knots[node]} for side in (BELOW, ABOVE))
        low = leftmost(left[node], below, reaching)
        product = tuple(Factor(*step, knot) for step, knot in sorted(above.items()))
        rise = leftmost(right[node], above, reaching) - low
        sums[product] += rise
        return low

    constant = leftmost(0 if features else -1, {}, np.ones(len(arms), dtype=bool))
    sums[()] += constant
