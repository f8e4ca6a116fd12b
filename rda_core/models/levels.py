"""A category with hundreds of levels, as the few numbers that an effect's estimate needs of it.

One indicator for each level is too much for a learner that shrinks or selects: each level's small
share of the confounding gets through. Given a level's mean outcome and its share of each arm,
comparing arms is comparing them within the level (Mundlak 1978; Arkhangelsky and Imbens 2018).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, stats
from scipy.special import logit

from rda_core.protocols import Array
from rda_core.regression.linear import spread
from rda_core.table.schema import Schema

WIDE = 50
# A level with this share of the rows keeps its indicator, so that it can have its own effect.
_COMMON = 0.02
_SIGNIFICANCE = 0.05
_LEAST_CHANCE = 0.005
_CHUNK_CELLS = 4_000_000
_MOST_CONTROL_CELLS = 20_000_000


@dataclass(frozen=True)
class CompactFeatures:
    """The features that are `kept`, and then their products with `summaries` (features, count).

    `owners` has each result's column in the schema. `arms` has, for each summary, the arm whose
    log-odds it is, or 0 for a mean outcome. `estimated` counts the levels that have summaries.
    """

    kept: Array
    summaries: Array
    owners: Array
    arms: tuple[int, ...] = ()
    estimated: int = 0

    @classmethod
    def learn(cls, schema: Schema, rows: Array, arm: Array, outcome: Array, weight: Array) -> Self:
        """From complete coded rows. Without a wide category, the features stay as they are."""
        owners = column_owners(schema)
        wide = {
            at: np.round(rows[:, at]).astype(int)
            for at, span in enumerate(schema.spans)
            if span.stop - span.start > WIDE
        }
        is_kept = ~np.isin(owners, list(wide))
        none = np.zeros((schema.width, 0), np.float32)
        narrow = cls(np.flatnonzero(is_kept), none, owners[is_kept])
        if not wide:
            return narrow
        controls = narrow.of_rows(schema, rows)[:, : _MOST_CONTROL_CELLS // len(rows)]
        summaries, places, estimated = [none], [], 0
        for at, level in wide.items():
            span = schema.spans[at]
            size = span.stop - span.start
            is_kept[span] = np.bincount(level, minlength=size) >= _COMMON * len(rows)
            found = _level_summaries(level, size, controls, arm, outcome, weight)
            estimated += size * bool(found)
            for place, values in enumerate(found):
                summaries.append(np.zeros((schema.width, 1), np.float32))
                summaries[-1][span, 0] = (values - values[level].mean()) / spread(values[level])
                places.append((at, place))
        all_owners = np.array([*owners[is_kept], *(at for at, _ in places)], dtype=int)
        arms = tuple(place for _, place in places)
        return cls(np.flatnonzero(is_kept), np.hstack(summaries), all_owners, arms, estimated)

    def __call__(self, features: Array) -> Array:
        if len(self.kept) == features.shape[1]:
            return features
        return np.hstack([features[:, self.kept], features @ self.summaries])

    def of_rows(self, schema: Schema, rows: Array) -> Array:
        """From coded rows, without ever holding all of their indicators."""
        chunks = np.array_split(rows, 1 + len(rows) * schema.width // _CHUNK_CELLS)
        return np.concatenate([self(schema.features(chunk)) for chunk in chunks])

    @property
    def is_share(self) -> Array:
        """Which results are a level's log-odds of an arm."""
        return np.array([0] * len(self.kept) + list(self.arms)) > 0


def column_owners(schema: Schema) -> Array:
    """For each feature, the position of the column that it comes from."""
    return np.repeat(np.arange(len(schema.spans)), [s.stop - s.start for s in schema.spans])


def _level_summaries(
    level: Array, size: int, controls: Array, arm: Array, outcome: Array, weight: Array
) -> list[Array]:
    """Each level's adjusted mean outcome and log-odds of each further arm, if they differ."""
    totals = np.bincount(level, weight, size) + 1e-12
    averaging = sparse.csr_array(
        (weight / totals[level], (level, np.arange(len(level)))), (size, len(level))
    )
    arms = (arm[:, None] == np.arange(1, arm.max() + 1)).astype(float)
    design = np.hstack([arms, controls])
    within = (design - (averaging @ design)[level]) * np.sqrt(weight)[:, None]
    gram = within.T @ within + np.eye(within.shape[1])
    adjusted = outcome - design @ np.linalg.solve(gram, (outcome * np.sqrt(weight)) @ within)
    if not _differs_by_level(adjusted, level):
        return []
    shares = (averaging @ arms).T.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    is_selective = any(_differs_by_level(each, level, len(shares)) for each in arms.T)
    means = np.where(totals > 1e-9, averaging @ adjusted, np.average(adjusted, weights=weight))
    return [means, *(logit(shares) if is_selective else [])]


def _differs_by_level(values: Array, level: Array, tests: int = 1) -> bool:
    """One-way analysis of variance."""
    counts = np.bincount(level)
    means, groups = np.bincount(level, values) / np.maximum(counts, 1), np.count_nonzero(counts)
    freedoms = max(groups - 1, 1), max(len(values) - groups, 1)
    between, within = counts @ (means - values.mean()) ** 2, ((values - means[level]) ** 2).sum()
    ratio = between / freedoms[0] / (within / freedoms[1] + 1e-300)
    return bool(stats.f.sf(ratio, *freedoms) < _SIGNIFICANCE / tests)
