"""Each row's chance of each arm: as the user knows it, or cross-fitted."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit, softmax

from rda_core.protocols import Array
from rda_core.regression.crossfit import held_out_log_odds
from rda_core.table.frames import as_frame, listing
from rda_core.table.labels import Arms, Labels, read_numbers

# Chances that were typed to two places may sum to this.
_MOST_TOTAL = 1.03


def known_chances(propensity: Any, labels: Labels) -> Array:
    """`evaluate`'s `propensity` as (rows, arms)."""
    arms, count = labels.arms, len(labels.arm)
    chances = np.full((count, len(arms)), np.nan)
    for at, given in _by_arm(propensity, arms).items():
        chances[:, at] = (
            given if isinstance(given, Real) else read_numbers(given, "propensity", count)
        )
    unnamed = np.flatnonzero(np.isnan(chances[0]))
    if len(unnamed) > 1:
        lacking = listing(arms.labels[at] for at in unnamed)
        raise ValueError(
            f"propensity must give the chance of all arms but one, and lacks {lacking}"
        )
    chances[:, unnamed] = 1 - np.nansum(chances, axis=1, keepdims=True)
    totals = chances.sum(1, keepdims=True)
    if wrong := int(((chances <= 0).any(1) | (totals[:, 0] > _MOST_TOTAL)).sum()):
        raise ValueError(
            f"propensity must give each of the {len(arms)} arms a chance above 0, and 1 at most in "
            f"all, but does not in {wrong:,} of {count:,} rows"
        )
    # The rows may hold only some of an experiment's arms.
    return np.asarray(chances / totals)


def _by_arm(propensity: Any, arms: Arms) -> dict[int, Any]:
    """A number or a column for each arm that `propensity` speaks of, by position."""
    if isinstance(propensity, Real):
        return dict.fromkeys(range(1, len(arms)), propensity)
    if isinstance(propensity, Mapping) or (
        isinstance(propensity, pd.Series) and len(propensity) == len(arms)
    ):
        return {arms.index(label): given for label, given in propensity.items()}
    frame, is_named = as_frame(propensity)
    if frame.shape[1] == 1 and len(arms) == 2:
        return {1: frame}
    if frame.shape[1] != len(arms):
        raise ValueError(
            f"propensity must have a column for each of the {len(arms)} arms, or be a number or a "
            f"dict by arm, got shape {frame.shape}"
        )
    # The order of scikit-learn's predict_proba.
    names = frame.columns if is_named else sorted(arms.labels, key=lambda a: (type(a) is str, a))
    return {arms.index(label): frame.iloc[:, at] for at, label in enumerate(names)}


def fitted_chances(features: Array, labels: Labels, seed: int) -> Array:
    """(rows, arms), each row's from classifiers that did not see it."""

    def log_odds(arm: int) -> Array:
        return held_out_log_odds(features, labels.arm == arm, seed, cluster=labels.cluster)

    others = [log_odds(arm) for arm in range(1, len(labels.arms))]
    control = -others[0] if len(others) == 1 else log_odds(0)
    return np.asarray(softmax(log_expit(np.column_stack([control, *others])), axis=1))
