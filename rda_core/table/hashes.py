"""Telling coded rows apart."""

import numpy as np

from rda_core.protocols import Array


def row_hashes(rows: Array, seed: int = 0) -> Array:
    """A hash of each row, in which all gaps are alike."""
    weights = np.random.default_rng(seed).integers(0, 2**62, (int(rows.shape[1]),)).tolist()
    keys = np.zeros(len(rows), dtype=np.uint64)
    for cells, weight in zip(rows.T, weights, strict=True):
        bits = np.fmin(cells, 1e300).view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(weight | 1)
        keys += bits
    return keys
