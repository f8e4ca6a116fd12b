"""How the columns' scores depend on each other: a Gaussian in independent blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.protocols import Array
from rda_core.ridge import evidence_ridge

# A row costs up to the cube of its block's size, so capping it keeps the whole linear in columns.
BLOCK_SIZE = 72
_LEAST_RESIDUAL = 2e-4


@dataclass(frozen=True)
class Block:
    """Some columns, the number of scores of each, and the covariance of those scores."""

    columns: tuple[int, ...]
    sizes: tuple[int, ...]
    covariance: Array

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Each column's place among the scores."""
        ends = np.cumsum(self.sizes).tolist()
        places = zip(self.columns, ends, self.sizes, strict=True)
        return {column: slice(end - size, end) for column, end, size in places}

    @cached_property
    def factor(self) -> Array:
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.covariance)

    @cached_property
    def own_precisions(self) -> dict[int, Array]:
        return {column: inverse(self.covariance[span, span]) for column, span in self.spans.items()}

    def chunks(self, rows: Array) -> list[Array]:
        """Row numbers, in pieces whose matrices fit in a few megabytes."""
        size = max(1, min(4096, 4_000_000 // self.covariance.size))
        return [rows[start : start + size] for start in range(0, len(rows), size)]


class Conditioned:
    """A block's Gaussian, given pseudo-observations of its scores (rows, scores).

    Their `precisions` are infinite for a known score and 0 for a gap. Only the scores that are
    not known take part in the linear algebra: each row's are packed into its first slots.
    """

    def __init__(self, block: Block, scores: Array, precisions: Array) -> None:
        self.block, self.is_open = block, np.isfinite(precisions)
        self.precisions = np.where(self.is_open, precisions, 0)
        self.pull = self.precisions * scores
        self.slots = np.cumsum(self.is_open, axis=1) - 1
        width = self.slots[:, -1].max(initial=-1) + 1
        self.packed = np.argsort(~self.is_open, axis=1, kind="stable")[:, :width]
        self.is_used = self._pack(self.is_open)
        # Rows with the same gaps share one inverse.
        keys = np.ascontiguousarray(precisions).view(f"V{8 * precisions.shape[1]}")[:, 0]
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        packed, is_used = self.packed[first], self.is_used[first]
        joint = block.precision[packed[:, :, None], packed[:, None, :]]
        joint *= is_used[:, :, None] & is_used[:, None, :]
        np.einsum("rii->ri", joint)[:] += self._pack(self.precisions)[first] + ~is_used
        self.covariance = np.linalg.inv(joint)[pattern]
        self.mean = np.where(self.is_open, 0, scores)
        pull = self._pack(self.pull - self.mean @ block.precision) * self.is_used
        self.mean[self.is_open] = (self.covariance @ pull[:, :, None])[:, :, 0][self.is_used]

    def without(self, column: int, rows: Array) -> tuple[Array, Array]:
        """A column's Gaussian given only the row's other cells: precision times mean, precision."""
        span = self.block.spans[column]
        size, is_open = span.stop - span.start, self.is_open[rows, span.start]
        linear, precision = np.empty((len(rows), size)), np.empty((len(rows), size, size))
        if len(at := rows[is_open]):
            slots = self.slots[at, span]
            own = inverse(self.covariance[at[:, None, None], slots[:, :, None], slots[:, None, :]])
            linear[is_open] = (own * self.mean[at, None, span]).sum(2) - self.pull[at, span]
            precision[is_open] = own - self.precisions[at, span, None] * np.eye(size)
        if len(at := rows[~is_open]):
            ties = self.block.precision[:, span]
            to_open = ties[self.packed] * self.is_used[:, :, None]
            own = ties[span] - (to_open.transpose(0, 2, 1) @ self.covariance @ to_open)[at]
            linear[~is_open] = (own * self.mean[at, None, span]).sum(2) - (self.mean @ ties)[at]
            precision[~is_open] = own
        return linear, precision

    def deviations(self, normals: Array) -> Array:
        """Centred draws (rows, slots, draws) of the open scores, from normals (scores, draws).

        Normals of shape (rows, slots, draws) give each row draws of its own.
        """
        own = normals if normals.ndim == 3 else normals[self.packed]
        return np.asarray(np.linalg.cholesky(self.covariance) @ own)

    def second_moments(self) -> Array:
        """The expected sum over the rows of each product of two scores."""
        size = self.mean.shape[1]
        places = self.packed[:, :, None] * size + self.packed[:, None, :]
        spread = self.covariance * self.is_used[:, :, None]
        total = np.bincount(places.ravel(), spread.ravel(), size**2).reshape(size, size)
        return np.asarray(self.mean.T @ self.mean + total)

    def _pack(self, by_score: Array) -> Array:
        return np.take_along_axis(by_score, self.packed, 1)


def observations(scores: Array) -> tuple[Array, Array]:
    """Scores with NaN gaps as the arguments of `Conditioned`."""
    gaps = np.isnan(scores)
    return np.where(gaps, 0, scores), np.where(gaps, 0, np.inf)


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
    filled, precisions = observations(scores)
    seen = precisions > 0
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
            parts = (Conditioned(block, filled[at], precisions[at]) for at in block.chunks(sample))
            expected = sum(part.second_moments() for part in parts) / len(sample)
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


def inverse(matrices: Array) -> Array:
    return np.asarray(1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices))
