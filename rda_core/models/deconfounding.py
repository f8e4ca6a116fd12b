"""Taking the confounding that a backbone cannot see out of its training rows.

A backbone reads complete rows, so it never sees a gap, and it shrinks a wide category's levels. The
rows are weighted until neither says anything more of the arm. Nothing is left to do at runtime, so
a cell that is newly withheld there cannot be mistaken for a signal.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from rda_core.models.data import TrainingData
from rda_core.models.gaps import InformativeGaps
from rda_core.models.levels import WIDE, CompactFeatures
from rda_core.protocols import Array
from rda_core.regression.folds import resample
from rda_core.regression.linear import Linear, standardised, with_intercept
from rda_core.regression.surface import most_related

# Where balance would take a larger weight than this, the other arms' rows count less instead.
_MOST_WEIGHT = 4.0
_MOST_FEATURES = 50
_MOST_ROWS = 50_000


def deconfounded(
    data: TrainingData, rows: Array, *, balances_levels: bool, takes_weights: bool
) -> TrainingData:
    """`rows` are coded with their gaps. Without `takes_weights`, the rows are resampled instead."""
    balances_levels = balances_levels and any(len(c.levels) > WIDE for c in data.schema.columns)
    if len(data.completions) == 1 and not balances_levels:
        return data
    labels = data.arm, data.outcome, data.weight
    compact = CompactFeatures.learn(data.schema, data.completions[0], *labels)
    features = compact.of_rows(data.schema, data.completions[0])
    gaps = InformativeGaps.find(rows, features, *labels)
    hidden = np.hstack([gaps.indicators(rows), features[:, compact.is_share & balances_levels]])
    if not hidden.size:
        return data
    seen = features[:, : len(compact.kept)] if balances_levels else features
    weight = data.weight * _balancing(seen, hidden, data)
    data = replace(data, weight=weight / weight.mean())
    if not data.shape.is_binary:
        # What a gap adds to the outcome would otherwise be noise to the backbone.
        surprise = gaps.indicators(rows) - gaps.expected(features)
        data = replace(data, outcome=data.outcome - surprise @ gaps.on_outcome)
    return data if takes_weights else _resampled(data)


def _balancing(seen: Array, hidden: Array, data: TrainingData) -> Array:
    """Each row's chance of its arm given what is `seen`, over that given what is `hidden` too."""
    spaced = slice(None, None, -(-len(seen) // _MOST_ROWS))

    def chances(arm: int, *more: Array) -> Array:
        is_in = (data.arm[spaced] == arm).astype(float)
        columns = most_related(seen[spaced], is_in, _MOST_FEATURES)
        basis = with_intercept(seen[:, columns].clip(-5, 5), *more)
        fit = Linear.learn(basis[spaced], is_in, True, data.weight[spaced])
        return np.asarray(expit(basis @ fit.coefficients) + 1e-9)

    arms = range(data.shape.arms)
    ratios = np.column_stack([chances(a, standardised(hidden)) / chances(a) for a in arms])
    overlap = np.minimum(_MOST_WEIGHT * ratios.min(1), 1)
    return np.asarray(overlap / ratios[np.arange(len(ratios)), data.arm])


def _resampled(data: TrainingData) -> TrainingData:
    at = resample(data.weight, data.arm, np.random.default_rng(data.seed))
    return replace(
        data,
        completions=tuple(rows[at] for rows in data.completions),
        arm=data.arm[at],
        outcome=data.outcome[at],
        weight=np.ones(len(at)),
        cluster=at if data.cluster is None else data.cluster[at],
    )
