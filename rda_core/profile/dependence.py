"""Learning how the columns' scores depend on each other: a Gaussian in independent blocks."""

import numpy as np

from rda_core.profile.conditioning import Block, Conditioned
from rda_core.protocols import Array
from rda_core.ridge import evidence_ridge

# A row costs up to the cube of its block's size, so capping it keeps the whole linear in columns.
BLOCK_SIZE = 72
_LEAST_RESIDUAL = 2e-4


def group_columns(scores: list[Array]) -> list[tuple[int, ...]]:
    """Gather the most correlated columns into blocks of at most `BLOCK_SIZE` scores."""
    sizes = [column.shape[1] for column in scores]
    if sum(sizes) <= BLOCK_SIZE:
        return [tuple(range(len(scores)))]
    filled = np.nan_to_num(np.hstack([column[:5000] for column in scores]).astype(np.float32))
    starts = np.cumsum([0, *sizes[:-1]])
    strength = np.abs(filled.T @ filled)
    strength = np.triu(np.maximum.reduceat(np.maximum.reduceat(strength, starts), starts, 1), 1)
    strongest = np.argsort(-strength, axis=None, kind="stable")[: 10 * len(scores)]
    groups = [[column] for column in range(len(scores))]
    for left, right in zip(*np.unravel_index(strongest, strength.shape), strict=True):
        if groups[left] is not groups[right]:
            merged = groups[left] + groups[right]
            if sum(sizes[column] for column in merged) <= BLOCK_SIZE:
                for column in merged:
                    groups[column] = merged
    return sorted({tuple(sorted(group)) for group in groups})


def learn_block(columns: tuple[int, ...], sizes: tuple[int, ...], scores: Array) -> Block:
    """Estimate a block from scores with NaN gaps, by expectation-maximisation where it has any."""
    seen = ~np.isnan(scores)
    filled = np.where(seen, scores, 0)
    count = float(np.median(seen.sum(0)))
    moments = filled.T @ filled / len(scores)
    # Zeros in the gaps understate a column's variance, and a constant one has none.
    moments += np.diag(np.maximum(1 - seen.mean(0), 1e-3 - np.diag(moments)))
    gappy = np.flatnonzero(~seen.all(1))
    if len(gappy):
        complete = np.delete(filled, gappy, axis=0)
        sample = gappy[:2000]
        for _ in range(6):
            block = Block(columns, sizes, 0.995 * moments + 0.005 * np.eye(len(moments)))
            given = Conditioned(block, np.ascontiguousarray(scores[sample].T))
            expected = given.second_moments() / len(sample)
            moments = (complete.T @ complete + len(gappy) * expected) / len(scores)
    forward = _shrunk(moments, count)
    backward = _shrunk(moments[::-1, ::-1], count)[::-1, ::-1]
    return Block(columns, sizes, (forward + backward) / 2)


def _shrunk(moments: Array, count: float) -> Array:
    """The covariance implied by regressing each score on those before it."""
    size = len(moments)
    unit, residual = np.eye(size), np.diag(moments).copy()
    for target in range(1, size if count > 3 else 0):
        gram, cross = moments[:target, :target], moments[:target, target]
        squares = count * moments[target, target]
        fit, error = evidence_ridge(count * gram, count * cross, squares, count, _LEAST_RESIDUAL)
        unit[target, :target], residual[target] = -fit.coefficients, error
    root = np.linalg.inv(unit) * np.sqrt(np.maximum(residual, _LEAST_RESIDUAL))
    covariance = root @ root.T
    spread = np.sqrt(np.diag(covariance))
    return np.asarray(covariance / np.outer(spread, spread))
