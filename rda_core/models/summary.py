"""What a report needs from the labelled rows, computed while they are at hand."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rda_core.profile.distances import mmd
from rda_core.profile.mixtures import normalised
from rda_core.protocols import Array


@dataclass(frozen=True)
class Propensity:
    """A regularised logistic model of the arm given the features."""

    weights: Array
    intercepts: Array

    @classmethod
    def learn(cls, features: Array, arm: Array) -> Self:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = LogisticRegression(C=2 / features.shape[1], max_iter=50).fit(features, arm)
        weights, intercepts = model.coef_.astype(float), model.intercept_.astype(float)
        if len(weights) == 1:
            weights, intercepts = np.vstack([0 * weights, weights]), np.r_[0, intercepts]
        return cls(weights, intercepts)

    def chances(self, features: Array) -> Array:
        """Each row's probability of each arm."""
        return normalised(features @ self.weights.T + self.intercepts)


@dataclass(frozen=True)
class TrainingSummary:
    """`factual_errors` are mean squared errors by arm, and empty without potential outcomes.

    `arm_distance` is the largest distance between an arm's encodings and the control's.
    """

    arm_counts: tuple[int, ...]
    factual_errors: tuple[float, ...]
    arm_distance: float
    propensity: Propensity

    @classmethod
    def learn(
        cls, features: Array, encodings: Array, all_arms: Array, at: Array, errors: Array | None
    ) -> Self:
        """`features`, `encodings` and `errors` are those of the rows `at`."""
        arm, counts = all_arms[at], np.bincount(all_arms)
        others = range(1, len(counts))
        distances = [mmd(encodings[arm == 0], encodings[arm == other]) for other in others]
        factual: Any = [] if errors is None else np.bincount(arm, errors**2) / np.bincount(arm)
        return cls(
            tuple(counts.tolist()),
            tuple(map(float, factual)),
            float(np.fmax.reduce(distances)),
            Propensity.learn(features, arm),
        )
