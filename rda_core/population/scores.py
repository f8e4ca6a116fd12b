"""Doubly robust scores: for each row and arm, a noisy but unbiased stand-in for the outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rda_core.models.data import read_study
from rda_core.models.levels import CompactFeatures
from rda_core.population.adjustment import Adjustment
from rda_core.population.assignment import fitted_chances
from rda_core.population.influence import Interval, Statistic
from rda_core.population.tables import Covariates, scaling_of
from rda_core.population.weighting import LEAST_EFFECTIVE_ROWS, Solution, capped
from rda_core.profile.density_ratio import effective_sample_size
from rda_core.profile.source import Source
from rda_core.protocols import Array
from rda_core.regression.crossfit import CrossFit
from rda_core.regression.folds import design_effect
from rda_core.regression.linear import expected
from rda_core.table.labels import Labels
from rda_core.threads import single_threaded

# Overlap is poor if this share of the rows has under this part of an arm's usual chance.
_MOST_STRANDED, _LEAST_RELATIVE_CHANCE = 0.1, 0.1
# In standard errors: how far an arm's count may lie from what a known propensity expects.
_MOST_MISCOUNT = 4.5


@dataclass(frozen=True)
class Scores:
    """`outcomes` is (rows, arms), in the outcome's units. `problems` are reasons to doubt them."""

    labels: Labels
    outcomes: Array
    is_known: bool
    alpha: float
    problems: tuple[str, ...]

    @classmethod
    def learn(cls, X: Any, labels: Labels, known: Array | None, alpha: float, seed: int) -> Self:
        """`known` has each row's chance of each arm. Without it, the chances are cross-fitted.

        The columns of `X` are described afresh, so their units and labels do not matter.
        """
        source, labels = read_study(X, labels)
        y = labels.outcome
        center, scale = (0, 1) if labels.is_binary else (y.mean(), y.std() or 1)
        # Rounding removes the last-digit differences between one outcome in two units.
        outcome = np.round((y - center) / scale, 9)
        scores = []
        with single_threaded():
            # Drawing a confounder's gaps given the outcome restores it. A known propensity needs
            # no confounder, and is exact as long as no feature has seen the outcome.
            completions = (
                Adjustment.learn(Covariates(source, seed), labels, outcome).completions
                if known is None
                else [_with_indicators(source, labels)]
            )
            for features in completions:
                chances = fitted_chances(features, labels, seed) if known is None else known
                weights = _inverse_weights(chances, labels.arm, known is None)
                modelled = _modelled(features, outcome, labels, seed)
                scores.append(modelled + weights * (outcome[:, None] - modelled))
        problems = (*_overlap_problems(labels, chances), *_miscounts(labels, known))
        outcomes = center + scale * np.mean(scores, axis=0)
        return cls(labels, outcomes, known is not None, alpha, problems)

    def effects(self, arm: int) -> Array:
        """The scores of one arm against the control."""
        return np.asarray(self.outcomes[:, arm] - self.outcomes[:, 0])

    def interval(self, statistic: Statistic, rows: Array | slice = slice(None)) -> Interval:
        """For a statistic of these rows."""
        cluster = self.labels.cluster
        return statistic.interval(None if cluster is None else cluster[rows], self.alpha)

    def mean(self, values: Array, rows: Array | slice = slice(None)) -> Interval:
        """Of one value for each row of the table, over these rows."""
        return self.interval(Statistic.mean(values[rows]), rows)


def _with_indicators(source: Source, labels: Labels) -> Array:
    """Standardised features without rare levels, and an indicator for each column with gaps."""
    schema, rows, gaps = source.schema, source.rows, np.isnan(source.rows)
    # Under a constant outcome, no level gets a summary of its own outcomes.
    compact = CompactFeatures.learn(
        schema, np.nan_to_num(rows), labels.arm, np.zeros(len(rows)), labels.weight
    )
    features = np.hstack([compact.of_rows(schema, rows), gaps[:, gaps.any(0)]], dtype=float)
    center, scale = scaling_of(features)
    return np.asarray((features - center) / scale)


def _inverse_weights(chances: Array, arm: Array, are_estimated: bool) -> Array:
    """(rows, arms): one over the chance of a row's own arm, and 0 under the others."""
    weights = (arm[:, None] == np.arange(chances.shape[1])) / chances
    for at, own in enumerate(weights.T if are_estimated else ()):
        inverse = own[arm == at]
        own[arm == at] = len(arm) * capped(Solution(inverse / inverse.sum())).weights
    return np.asarray(weights)


def _modelled(features: Array, outcome: Array, labels: Labels, seed: int) -> Array:
    """(rows, arms): the expected outcomes, by models that did not see the row."""
    modelled = np.empty((len(outcome), len(labels.arms)))
    for arm, under in enumerate(modelled.T):
        own = labels.arm == arm
        cluster = None if labels.cluster is None else labels.cluster[own]
        model = CrossFit.learn(features[own], outcome[own], labels.is_binary, seed, None, cluster)
        under[own] = expected(model.held_out, labels.is_binary)
        under[~own] = model.predict(features[~own])
    return modelled


def _overlap_problems(labels: Labels, chances: Array) -> Iterator[str]:
    for arm, (label, chance) in enumerate(zip(labels.arms.labels, chances.T, strict=True)):
        own = labels.arm == arm
        size = effective_sample_size(1 / chance[own])
        stranded = np.mean(chance < _LEAST_RELATIVE_CHANCE * own.mean())
        if stranded > _MOST_STRANDED:
            yield f"poor overlap: {stranded:.0%} of the rows had hardly any chance of arm {label!r}"
        elif size < LEAST_EFFECTIVE_ROWS - 1e-6:
            yield (
                f"arm {label!r} has an effective sample size of {size:.1f} from {own.sum():,} "
                f"rows, under {LEAST_EFFECTIVE_ROWS}"
            )


def _miscounts(labels: Labels, known: Array | None) -> Iterator[str]:
    for arm, chance in enumerate(known.T[1:] if known is not None else (), 1):
        own = labels.arm == arm
        variance = chance @ (1 - chance) * design_effect(own - own.mean(), labels.cluster)
        if abs(own.sum() - chance.sum()) > _MOST_MISCOUNT * np.sqrt(variance):
            yield (
                f"the given propensity expects {chance.mean():.0%} of the rows in arm "
                f"{labels.arms.labels[arm]!r}, but it has {own.mean():.0%}"
            )
