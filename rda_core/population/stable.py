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

    The weights are flattened where the effective sample size would fall under `least_share` of
    the rows. `method` is one of `STABLE_METHODS`, or a `Weighter`, whose target is then the table
    with each column shuffled on its own (SRDO; Shen et al. 2020).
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
