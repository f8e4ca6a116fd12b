"""What every kind of weights shares: checks, scale, and a floor on the effective sample size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq

from rda_core.population import Weighter
from rda_core.profile.density_ratio import effective_sample_size
from rda_core.protocols import Array

LEAST_EFFECTIVE_ROWS = 30
_LEAST_CAP = 5
_MOST_CUT = 0.1


@dataclass(frozen=True)
class Solution:
    """Weights on any scale, and why their solver cannot vouch for them, if it cannot."""

    weights: Array
    failure: str | None = None


def weigh(method: Weighter | Any, source: Array, target: Array, seed: int) -> Solution:
    """Run a built-in solver or a user's `Weighter`. The weights come back summing to 1."""
    if not isinstance(method, Weighter):
        solution: Solution = method.solve(source, target, seed)
        return Solution(solution.weights / solution.weights.sum(), solution.failure)
    name = type(method).__name__
    weights = np.asarray(method.weights(source.copy(), target.copy()), dtype=float)
    if weights.shape not in ((len(source),), (len(source), 1)):
        raise ValueError(f"expected {len(source)} weights from {name}, got shape {weights.shape}")
    if wrong := int((~np.isfinite(weights) | (weights < 0)).sum()):
        raise ValueError(f"{name} gave {wrong} weights that are negative, NaN or infinite")
    if not weights.any():
        raise ValueError(f"{name} gave every row a weight of zero")
    return Solution(weights.ravel() / weights.sum())


def capped(solution: Solution) -> Solution:
    """Weights that sum to 1, none above half the root of the row count times their mean.

    One far-out row would otherwise decide the answer. The cap rises with the rows, so its bias
    fades, and meanwhile an outcome model has to stand in for the weight that is cut.
    """
    weights, failure = np.maximum(solution.weights, 1e-200), solution.failure
    most = max(np.sqrt(len(weights)) / 2, _LEAST_CAP) / len(weights)
    if weights.max() <= most:
        return solution
    # With the k largest at the cap, the others are scaled to fill what is left.
    rests = np.cumsum(np.sort(weights))[::-1]
    cut = np.minimum(weights * ((1 - most * np.arange(len(rests))) / rests).max(), most)
    before, after = effective_sample_size(weights), effective_sample_size(cut)
    if before < LEAST_EFFECTIVE_ROWS <= after and (weights - cut).clip(0).sum() > _MOST_CUT:
        failure = failure or (
            f"the overlap is poor: the effective sample size was {before:.1f} before the largest "
            "weights were capped, so the answer leans on the outcome model"
        )
    return Solution(cut, failure)


def check_share(least_share: float) -> None:
    if not 0 <= least_share <= 1:
        raise ValueError(f"least_share must lie between 0 and 1, got {least_share!r}")


def tempered(weights: Array, least_share: float) -> Array:
    """Weights of mean 1, flattened by a power until `least_share` of the rows count."""
    relative = np.maximum(weights / weights.max(), 1e-12)

    def surplus(power: float) -> float:
        return effective_sample_size(relative**power) / len(weights) - least_share

    if surplus(1) < 0:
        weights = relative ** brentq(surplus, 0, 1)
    return np.asarray(weights / weights.mean())
