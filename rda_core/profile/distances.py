"""Distances between two samples."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from rda_core.protocols import Array

_MOST_ROWS = 400


def mmd(left: Array, right: Array) -> float:
    """The maximum mean discrepancy, an integral probability metric, under a Gaussian kernel.

    The bandwidth is the median distance, so rescaling both samples changes nothing.
    """
    if min(len(left), len(right)) < 2:
        return float("nan")
    left, right = (sample[:: -(-len(sample) // _MOST_ROWS)] for sample in (left, right))
    squares = pdist(np.vstack([left, right]), "sqeuclidean")
    kernel = squareform(np.exp(-squares / (np.median(squares) or squares.mean() or 1)))
    n, m = len(left), len(right)
    within = kernel[:n, :n].sum() / (n * (n - 1)) + kernel[n:, n:].sum() / (m * (m - 1))
    return float(np.sqrt(max(within - 2 * kernel[:n, n:].mean(), 0)))
