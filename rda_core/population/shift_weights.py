"""Sample weights that make the training rows resemble the runtime rows."""

from typing import Any

import numpy as np

from rda_core.models.backbone import as_seed
from rda_core.population import LEAST_SHARE, SHIFT_METHODS, Weighter, resolve
from rda_core.population.tables import Covariates
from rda_core.population.uncertainty import MOST_SHARE_BEYOND, share_beyond
from rda_core.population.weighting import check_share, tempered, weigh
from rda_core.protocols import Array, warn
from rda_core.threads import single_threaded


def shift_weights(
    X: Any,
    runtime_X: Any,
    *,
    method: str | Weighter = "density-ratio",
    least_share: float = LEAST_SHARE,
    random_state: int | None = 0,
) -> Array:
    """One weight per training row, with mean 1, for `fit(sample_weight=...)`.

    The weights follow the people behind the runtime rows, and not their gaps or false values.

    Parameters
    ----------
    X, runtime_X : table
        The training covariates, and rows as they arrive at runtime.
    method : str or Weighter
        One of `SHIFT_METHODS`, or your own weights.
    least_share : float
        The weights are flattened until the effective sample size is this share of the rows.
    random_state : int or None
        Seeds the folds and the draws for gaps.

    Returns
    -------
    ndarray of shape (rows,)

    Examples
    --------
    >>> weights = rda.shift_weights(X, runtime_X)
    >>> model = rda.backbone().fit(X, y, treatment=t, sample_weight=weights)
    """
    _, weighter = resolve(method, SHIFT_METHODS)
    check_share(least_share)
    covariates = Covariates.read(X, as_seed(random_state))
    found = covariates.survey(runtime_X)
    # A column that never arrives says nothing of the runtime population.
    is_seen = np.isfinite(found.posterior.blank(found.rows)).sum(0)[covariates.owners] > 0
    if not is_seen.any():
        return np.ones(len(covariates.rows))
    source = covariates.features(covariates.filled())[:, is_seen]
    target = covariates.features(covariates.restored(found, most=1)[0])[:, is_seen]
    with single_threaded():
        solution = weigh(weighter, source, target, covariates.seed)
    if solution.failure:
        warn(solution.failure)
    elif (beyond := share_beyond(source, target)) > MOST_SHARE_BEYOND:
        warn(
            f"poor overlap: about {beyond:.0%} of the runtime rows are unlike any training row, "
            "and no weights can stand in for them"
        )
    return tempered(solution.weights, least_share)
