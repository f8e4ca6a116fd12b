"""Two arms and the population that they should resemble."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rda_core.population.weighting import Solution
from rda_core.protocols import Array
from rda_core.regression.crossfit import CrossFit
from rda_core.regression.folds import resample
from rda_core.regression.linear import expected


@dataclass(frozen=True)
class Estimate:
    """A method's answer: the weighted difference of the arms' outcomes, plus `correction`.

    `solutions` are the control's, then the treated arm's. `roles` has masks over the features.
    `variance` is what the correction adds, where its model is less certain than the study's own.
    """

    solutions: tuple[Solution, ...]
    correction: float = 0.0
    roles: dict[str, Array] = field(default_factory=dict)
    variance: float = 0.0


@dataclass(frozen=True)
class Study:
    """`arms` has the positions of the control rows, then of the treated rows.

    `draws` is the target: (draws, rows, features), with several draws where its cells are in
    doubt. `inside` has the target's positions among the training rows, if it is made of them.
    `outcome` is 0/1 or standardised, and `weight` has the sampling weights, with mean 1.
    """

    features: Array
    outcome: Array
    is_binary: bool
    arms: tuple[Array, Array]
    draws: Array
    inside: Array | None
    seed: int
    weight: Array
    cluster: Array | None = None

    @property
    def target(self) -> Array:
        return self.draws.reshape(-1, self.draws.shape[2])

    @cached_property
    def shares(self) -> Array:
        """Each target row's part of the population, the same in every draw."""
        weight = np.ones(self.draws.shape[1]) if self.inside is None else self.weight[self.inside]
        return np.asarray(weight / weight.sum())

    @property
    def goal(self) -> Array:
        """The target's mean of each feature."""
        return np.asarray((self.shares @ self.draws).mean(0))

    def resampled(self) -> tuple["Study", Array]:
        """A study without sampling weights whose rows follow these, and each one's origin."""
        stratum = np.full(len(self.outcome), 2)
        stratum[self.arms[0]], stratum[self.arms[1]] = 0, 1
        at = resample(self.weight, stratum, np.random.default_rng(self.seed))
        arms = np.flatnonzero(stratum[at] == 0), np.flatnonzero(stratum[at] == 1)
        inside = None if self.inside is None else np.flatnonzero(np.isin(at, self.inside))
        features = self.features[at]
        draws = self.draws if inside is None else features[inside][None]
        even = np.ones(len(at))
        return Study(
            features, self.outcome[at], self.is_binary, arms, draws, inside, self.seed, even
        ), at

    def clusters_of(self, rows: Array) -> Array | None:
        return None if self.cluster is None else self.cluster[rows]

    def is_target(self, rows: Array) -> bool:
        return self.inside is not None and np.array_equal(rows, self.inside)

    def each_arm(self, solve: Callable[[Array], Solution]) -> tuple[Solution, ...]:
        """Weights summing to 1 for each arm's rows. An arm that is the target needs no solver."""
        found = [
            Solution(self.weight[rows]) if self.is_target(rows) else solve(rows)
            for rows in self.arms
        ]
        return tuple(Solution(s.weights / s.weights.sum(), s.failure) for s in found)

    def difference(self, solutions: tuple[Solution, ...], values: Array) -> Array:
        """The treated arm's weighted mean of the values, less the control's."""
        base, arm = (s.weights @ values[rows] for s, rows in zip(solutions, self.arms, strict=True))
        return np.asarray(arm - base)

    def correction(self, solutions: tuple[Solution, ...]) -> float:
        """What the outcome models say that the weights have missed."""
        modelled = self.difference(solutions, self.outcome - self.residuals)
        return float((self.effects @ self.shares).mean() - modelled)

    @cached_property
    def models(self) -> list[CrossFit]:
        return [
            CrossFit.learn(
                self.features[rows],
                self.outcome[rows],
                self.is_binary,
                self.seed,
                self.weight[rows],
                self.clusters_of(rows),
            )
            for rows in self.arms
        ]

    @cached_property
    def residuals(self) -> Array:
        """Each training row's held-out error under its own arm; 0 in any other arm."""
        residuals = np.zeros(len(self.outcome))
        for model, rows in zip(self.models, self.arms, strict=True):
            residuals[rows] = self.outcome[rows] - expected(model.held_out, self.is_binary)
        return residuals

    @cached_property
    def effects(self) -> Array:
        """The modelled effect in each target row, by models that never saw it: (draws, rows)."""
        if self.inside is None:
            base, arm = (model.predict(self.target) for model in self.models)
            return np.asarray(arm - base).reshape(self.draws.shape[:2])
        outcomes = np.tile((self.outcome - self.residuals)[self.inside], (2, 1))
        for under, model, rows in zip(outcomes, self.models, self.arms, strict=True):
            if (others := ~np.isin(self.inside, rows)).any():
                under[others] = model.predict(self.target[others])
        return np.diff(outcomes, axis=0)
