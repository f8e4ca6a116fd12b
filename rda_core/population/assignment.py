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
    chances, given = np.zeros((count, len(arms))), _by_arm(propensity, arms)
    for at, own in given.items():
        chances[:, at] = own if isinstance(own, Real) else read_numbers(own, "propensity", count)
    unnamed = [at for at in range(len(arms)) if at not in given]
    if len(unnamed) > 1:
        lacking = listing(arms.labels[at] for at in unnamed)
        raise ValueError(
            f"propensity must give the chance of all arms but one, and lacks {lacking}"
        )
    chances[:, unnamed] = 1 - chances.sum(1, keepdims=True)
    totals = chances.sum(1, keepdims=True)
    if wrong := count - int(((chances > 0) & (totals <= _MOST_TOTAL)).all(1).sum()):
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
    if isinstance(propensity, str):
        raise TypeError(f"propensity takes chances, not a column's name; got {propensity!r}")
    # The order of scikit-learn's predict_proba.
    in_order = sorted(arms.labels, key=lambda label: (isinstance(label, str), label))
    if isinstance(propensity, Mapping):
        return {arms.index(label): own for label, own in propensity.items()}
    frame, is_named = as_frame(propensity)
    if frame.shape == (len(arms), 1):
        names = frame.index if isinstance(propensity, pd.Series) else in_order
        return _by_arm(dict(zip(names, frame.iloc[:, 0], strict=True)), arms)
    if frame.shape[1] == len(arms):
        return _by_arm(
            dict((frame if is_named else frame.set_axis(in_order, axis=1)).items()), arms
        )
    if frame.shape[1] == 1 and len(arms) == 2:
        return {1: frame}
    raise ValueError(
        f"propensity must have a column for each of the {len(arms)} arms, or be a number or a "
        f"dict by arm, got shape {frame.shape}"
    )


def fitted_chances(features: Array, labels: Labels, seed: int) -> Array:
    """(rows, arms), each row's from classifiers that did not see it."""

    def log_odds(arm: int) -> Array:
        return held_out_log_odds(features, labels.arm == arm, seed, cluster=labels.cluster)

    others = [log_odds(arm) for arm in range(1, len(labels.arms))]
    control = -others[0] if len(others) == 1 else log_odds(0)
    return np.asarray(softmax(log_expit(np.column_stack([control, *others])), axis=1))
