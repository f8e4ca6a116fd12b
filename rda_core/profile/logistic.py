"""Logistic regression that also follows steps, such as an age limit."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rda_core.protocols import Array

_ROUNDS, _STEPS_EACH_ROUND, _CUTS = 3, 2, 100
# In standard errors: a step must stand out this far among all that are tried.
_SIGNIFICANT = 4.5
_LEAST_SIDE = 10
# A step is this tall beside a standardised feature, so that the penalty leaves it nearly free.
_HEIGHT = 8


def fit_logistic(features: Array, classes: Array, freedom: float) -> Any:
    """A scikit-learn model. `freedom` is the inverse of its ridge penalty."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LogisticRegression(C=freedom, max_iter=60).fit(features, classes)


def with_steps(features: Array, steps: Array) -> Array:
    """The features, then one for each row of `steps`: a feature's position and a cut."""
    return np.hstack(
        [features, _HEIGHT * (features[:, steps[:, 0].astype(int)] > steps[:, 1])],
        dtype=features.dtype,
    )


def find_steps(features: Array, classes: Array, freedom: float) -> Array:
    """The steps that a straight logistic model plainly lacks, by score tests."""
    steps = np.empty((0, 2))
    stride = max(len(features) // _CUTS, _LEAST_SIDE)
    ranks = np.arange(stride, len(features) - _LEAST_SIDE, stride)
    wide = np.flatnonzero([len(np.unique(column[:500])) > 2 for column in features.T])
    if not len(ranks) or not len(wide):
        return steps
    order = np.argsort(features[:, wide], axis=0, kind="stable")
    values = np.take_along_axis(features[:, wide], order, 0)
    for _ in range(_ROUNDS):
        design = with_steps(features, steps)
        chances = fit_logistic(design, classes, freedom).predict_proba(design)
        scores = np.zeros((len(ranks), len(wide)))
        for label, chance in zip(np.unique(classes), chances.T, strict=True):
            scores = np.maximum(
                scores, _step_scores(classes == label, chance, order, values, ranks)
            )
        best = [
            at
            for at in np.argsort(-scores.max(0))[:_STEPS_EACH_ROUND]
            if scores[:, at].max() > _SIGNIFICANT
        ]
        if not best:
            break
        cuts = [(wide[at], _cut(values[:, at], ranks[scores[:, at].argmax()])) for at in best]
        steps = np.unique(np.vstack([steps, cuts]), axis=0)
    return steps


def _step_scores(
    is_class: Array, chance: Array, order: Array, values: Array, ranks: Array
) -> Array:
    """Each cut's statistic (ranks, features), beyond an intercept and that feature's own slope."""
    weight = (chance * (1 - chance) + 1e-3)[order]
    centred = values - (weight * values).sum(0) / weight.sum(0)
    residual, spread = (is_class - chance)[order], (weight * centred**2).sum(0) + 1e-9
    residual = residual - weight * (
        residual.sum(0) / weight.sum(0) + centred * (residual * centred).sum(0) / spread
    )
    # A cut cannot fall between equal values.
    ends = np.transpose(
        [np.searchsorted(column, column[ranks], side="right") - 1 for column in values.T]
    )
    gain, mass, lever = (
        np.take_along_axis(np.cumsum(each, 0), ends, 0)
        for each in (residual, weight, weight * centred)
    )
    return np.asarray(
        np.abs(gain) / np.sqrt(np.maximum(mass - mass**2 / weight.sum(0) - lever**2 / spread, 0.5))
    )


def _cut(values: Array, rank: int) -> float:
    """A round figure between a sorted column's value at this rank and the next one up."""
    above = values[min(np.searchsorted(values, values[rank], side="right"), len(values) - 1)]
    return round(float(values[rank] + above) / 2, 2)
