"""What a report needs from the labelled rows, computed while they are at hand."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from rda_core.profile.distances import mmd
from rda_core.profile.distributions import normalised
from rda_core.profile.logistic import find_steps, fit_logistic, with_steps
from rda_core.protocols import Array


@dataclass(frozen=True)
class Propensity:
    """A regularised logistic model of the arm given the features and a few `steps` in them."""

    weights: Array
    intercepts: Array
    steps: Array = field(default_factory=lambda: np.empty((0, 2)))

    @classmethod
    def learn(cls, features: Array, arm: Array) -> Self:
        freedom = 2 / features.shape[1]
        steps = find_steps(features, arm, freedom)
        model = fit_logistic(with_steps(features, steps), arm, freedom)
        weights, intercepts = model.coef_.astype(float), model.intercept_.astype(float)
        if len(weights) == 1:
            weights, intercepts = np.vstack([0 * weights, weights]), np.r_[0, intercepts]
        return cls(weights, intercepts, steps)

    def chances(self, features: Array) -> Array:
        """Each row's probability of each arm."""
        return normalised(with_steps(features, self.steps) @ self.weights.T + self.intercepts)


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
