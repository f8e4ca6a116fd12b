"""Sample weights that loosen the ties between columns, for when no runtime rows exist yet."""

from typing import Any

import numpy as np

from rda_core.models.backbone import as_seed
from rda_core.population import LEAST_SHARE, STABLE_METHODS, Weighter, resolve
from rda_core.population.tables import Covariates
from rda_core.population.weighting import check_share, tempered, weigh
from rda_core.protocols import Array, warn
from rda_core.threads import single_threaded

_SHUFFLED_ROWS = 4_000


def stable_weights(
    X: Any,
    method: str | Weighter = "srdo",
    *,
    least_share: float = LEAST_SHARE,
    random_state: int | None = 0,
) -> Array:
    """One weight per row, with mean 1, under which the columns are closer to independent.

    Parameters
    ----------
    X : table
        The training covariates.
    method : str or Weighter
        One of `STABLE_METHODS`, or your own weights, whose target is then the table with each
        column shuffled on its own (SRDO; Shen et al. 2020).
    least_share : float
        The weights are flattened until the effective sample size is this share of the rows.
    random_state : int or None
        Seeds the shuffles, the folds and the draws for gaps.

    Returns
    -------
    ndarray of shape (rows,)

    Examples
    --------
    >>> model = rda.backbone().fit(X, y, treatment=t, sample_weight=rda.stable_weights(X))
    """
    _, weighter = resolve(method, STABLE_METHODS)
    check_share(least_share)
    covariates = Covariates.read(X, as_seed(random_state))
    rows, seed = covariates.filled(), covariates.seed
    if rows.shape[1] == 1:
        return np.ones(len(rows))
    features = covariates.features(rows)
    with single_threaded():
        if isinstance(method, str) and hasattr(weighter, "decorrelate"):
            solution = weighter.decorrelate(features, covariates.owners, seed)
        else:
            copies = np.tile(rows, (min(3, -(-_SHUFFLED_ROWS // len(rows))), 1))
            shuffled = np.random.default_rng(seed).permuted(copies, axis=0)
            solution = weigh(weighter, features, covariates.features(shuffled), seed)
    if solution.failure:
        warn(solution.failure)
    return tempered(solution.weights, least_share)
