"""Dealing rows into folds, and what clusters do to a sum's variance."""

import numpy as np

from rda_core.protocols import Array


def deal(stratum: Array, cluster: Array | None, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold: even within each stratum, and the same for all rows of a cluster."""
    member = np.arange(len(stratum)) if cluster is None else np.unique_inverse(cluster)[1]
    typical = np.bincount(member, stratum) / np.bincount(member)
    fold = np.empty(len(typical), dtype=int)
    fold[np.lexsort([rng.random(len(fold)), typical])] = np.arange(len(fold)) % folds
    return np.asarray(fold[member])


def design_effect(influence: Array, cluster: Array | None) -> float:
    """By what factor the rows of a cluster, moving together, raise the variance of a sum.

    `influence` is each row's centred part of the sum. The factor is at least 1.
    """
    if cluster is None or not influence.any():
        return 1.0
    totals = np.bincount(np.unique_inverse(cluster)[1], influence)
    small_sample = len(totals) / max(len(totals) - 1, 1)
    return max(float(small_sample * (totals @ totals) / (influence @ influence)), 1.0)


def resample(weight: Array, stratum: Array, rng: np.random.Generator) -> Array:
    """About as many row numbers as rows, each within one copy of its share of the weight.

    Every stratum keeps a row or more.
    """
    drawn = []
    for value in np.unique(stratum):
        own = np.flatnonzero(stratum == value)
        edges = np.cumsum(weight[own]) / weight.mean()
        count = max(round(edges[-1]), min(len(own), 2))
        drawn.append(
            own[np.searchsorted(edges, (np.arange(count) + rng.random()) * edges[-1] / count)]
        )
    return np.sort(np.concatenate(drawn))
