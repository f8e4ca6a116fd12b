"""The causal regulariser (Shen et al. 2018): each column in turn is a treatment to balance for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from rda_core.population.weighting import Solution
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.regression.linear import standardised

# From weights that sum to 1: an imbalance and its gradient.
Imbalance = Callable[[Array], tuple[float, Array]]

EVENNESS = 0.05
_HOLD = 10
_MOST_STEPS = 300


class GlobalBalancing:
    """Split the rows at each column's mean, and give both sides the same other columns."""

    def decorrelate(self, features: Array, owners: Array, seed: int) -> Solution:
        return balance_globally(regulariser(features, owners), np.zeros(len(features)))


def regulariser(features: Array, owners: Array, views: Array | None = None) -> Imbalance:
    """The squared distance between the two sides' means, averaged over the treatments.

    `views` has what to balance for each treatment, (features, rows, size); without it, that is the
    other columns. `owners` keeps a category's levels from being balanced against each other.
    """
    upper = (features > features.mean(0)).astype(float)
    others = owners[:, None] != owners
    # Without a hold on each column's mean and spread, the weights would just empty its tails.
    moments = standardised(np.hstack([features, np.minimum(features**2, 9)]))
    hold = _HOLD / features.shape[1]

    def imbalance(weights: Array) -> tuple[float, Array]:
        shares = [side * weights[:, None] for side in (upper, 1 - upper)]
        masses = [share.sum(0) + 1e-12 for share in shares]
        sums = [
            share.T @ features if views is None else (share.T[:, None] @ views)[:, 0]
            for share in shares
        ]
        high, low = (total / mass[:, None] for total, mass in zip(sums, masses, strict=True))
        gaps = (high - low) * (others if views is None else 1)
        # A rare level's mean is mostly noise, so it counts for less.
        pull = gaps * (4 * upper.var(0))[:, None] / len(gaps)
        along = features @ pull.T if views is None else (views @ pull[:, :, None])[:, :, 0].T
        rises = (upper * (along - (high * pull).sum(1))) @ (1 / masses[0])
        falls = ((1 - upper) * (along - (low * pull).sum(1))) @ (1 / masses[1])
        drift = weights @ moments
        value = (gaps * pull).sum() + hold * drift @ drift
        return float(value), 2 * (rises - falls + hold * moments @ drift)

    return imbalance


def balance_globally(imbalance: Imbalance, costs: Array, evenness: float = EVENNESS) -> Solution:
    """Minimise the imbalance, the weighted mean of `costs`, and the weights' mean square."""
    count = len(costs)
    steps = track(range(_MOST_STEPS), "Balancing")

    def objective(logs: Array) -> tuple[float, Array]:
        weights = softmax(logs)
        value, gradient = imbalance(weights)
        value += weights @ (costs + evenness * count * weights)
        gradient = gradient + costs + 2 * evenness * count * weights
        return value, weights * (gradient - weights @ gradient)

    def advance(_: Any) -> None:
        next(steps, None)

    options = {"maxiter": _MOST_STEPS, "ftol": 1e-5, "gtol": 0}
    found = minimize(
        objective, np.zeros(count), jac=True, method="L-BFGS-B", callback=advance, options=options
    )
    for _ in steps:
        pass
    failure = f"global balancing did not converge in {_MOST_STEPS} steps"
    return Solution(softmax(found.x), failure if found.nit >= _MOST_STEPS else None)
