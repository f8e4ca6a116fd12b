"""How the columns' scores depend on each other: a Gaussian in independent blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.profile.mixtures import Message
from rda_core.protocols import Array

# The noise variance of a cell that tells nothing.
UNKNOWN = 1e6
# A row costs the cube of its block's size, so capping it keeps the whole linear in columns.
BLOCK_SIZE = 72
_LEAST_RESIDUAL = 2e-4


@dataclass(frozen=True)
class Block:
    """Some columns, the number of scores of each, and the covariance of those scores."""

    columns: tuple[int, ...]
    sizes: tuple[int, ...]
    covariance: Array

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum(self.sizes).tolist()
        return [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    @cached_property
    def factor(self) -> Array:
        return np.linalg.cholesky(self.covariance)

    @property
    def chunk_rows(self) -> int:
        """How many rows' matrices fit in a few megabytes."""
        return max(1, min(2048, 2_000_000 // self.covariance.size))

    def condition(self, scores: Array, noise: Array) -> "Conditioned":
        """See each score (rows, scores) through Gaussian noise of the given variance."""
        # Rows with the same gaps share one inverse.
        keys = np.ascontiguousarray(noise).view(f"V{noise.itemsize * noise.shape[1]}")[:, 0]
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.repeat(self.covariance[None], len(first), axis=0)
        np.einsum("rii->ri", totals)[:] += noise[first]
        inverse = np.linalg.inv(totals)[pattern]
        return Conditioned(self, scores, noise, inverse, (inverse @ scores[:, :, None])[:, :, 0])

    def message(self, span: slice, mean: Array, covariance: Array) -> Message:
        """The factor that turns a column's own Gaussian into the given one."""
        precision = _inverse(covariance)
        linear = (precision * mean[:, None, :]).sum(2)
        return Message(linear, precision - _inverse(self.covariance[span, span]))


@dataclass(frozen=True)
class Conditioned:
    """A block's Gaussian, given noisy sightings of its scores."""

    block: Block
    scores: Array
    noise: Array
    inverse: Array
    solved: Array

    def without(self, span: slice) -> tuple[Array, Array]:
        """A column's mean and covariance given only the row's other cells."""
        total = _inverse(self.inverse[:, span, span])
        mean = self.scores[:, span] - (total * self.solved[:, None, span]).sum(2)
        return mean, total - self.noise[:, span, None] * np.eye(total.shape[1])

    def messages(self) -> list[Message]:
        return [self.block.message(span, *self.without(span)) for span in self.block.spans]

    def deviations(self, normals: Array, wanted: Array) -> Array:
        """Centred draws (rows, wanted scores, draws) from normals (2, [rows,] scores, draws)."""
        prior = self.block.factor @ normals[0]
        sighted = prior + np.sqrt(self.noise)[:, :, None] * normals[1]
        return np.asarray(prior[..., wanted, :] - self._gain(wanted) @ sighted)

    def spreads(self, wanted: Array) -> Array:
        """The standard deviations (rows, wanted scores) of those draws."""
        explained = (self._gain(wanted) * self.block.covariance[wanted]).sum(2)
        return np.asarray(np.sqrt(np.maximum(1 - explained, 1e-12)))

    def _gain(self, wanted: Array) -> Array:
        return np.asarray(self.block.covariance[wanted] @ self.inverse)


def sightings(scores: Array) -> tuple[Array, Array]:
    """Scores with NaN gaps as arguments for `Block.condition`."""
    gaps = np.isnan(scores)
    return np.where(gaps, 0, scores), np.where(gaps, UNKNOWN, 0.0)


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
    filled, noise = sightings(scores)
    seen = (noise == 0).astype(float)
    count = float(np.median(seen.sum(0)))
    moments = filled.T @ filled / len(scores)
    # Zeros in the gaps understate a column's variance, and a constant one has none.
    moments += np.diag(np.maximum(1 - seen.mean(0), 1e-3 - np.diag(moments)))
    gappy = np.flatnonzero(noise.any(1))
    if len(gappy):
        complete = np.delete(filled, gappy, axis=0)
        sample = gappy[:2000]
        for _ in range(6):
            block = Block(columns, sizes, 0.995 * moments + 0.005 * np.eye(len(moments)))
            expected = _expected_moments(block, filled[sample], noise[sample])
            moments = (complete.T @ complete + len(gappy) * expected) / len(scores)
    forward = _shrunk(moments, count)
    backward = _shrunk(moments[::-1, ::-1], count)[::-1, ::-1]
    return Block(columns, sizes, (forward + backward) / 2)


def _expected_moments(block: Block, scores: Array, noise: Array) -> Array:
    covariance = block.covariance
    correction = np.zeros_like(covariance)
    for start in range(0, len(scores), block.chunk_rows):
        rows = slice(start, start + block.chunk_rows)
        given = block.condition(scores[rows], noise[rows])
        correction += given.solved.T @ given.solved - given.inverse.sum(0)
    return np.asarray(covariance + covariance @ correction @ covariance / len(scores))


def _shrunk(moments: Array, count: float) -> Array:
    """The covariance implied by regressing each score on those before it.

    Each coefficient has its own ridge penalty, set by evidence (MacKay 1992), so that near-exact
    relations stay sharp while chance correlations vanish.
    """
    size = len(moments)
    unit, residual = np.eye(size), np.diag(moments).copy()
    for target in range(1, size if count > 3 else 0):
        gram, cross = moments[:target, :target], moments[:target, target]
        penalty = np.full(target, (1 + target) / count)
        for _ in range(6):
            inverse = np.linalg.inv(gram + np.diag(penalty))
            weights = inverse @ cross
            used = 1 - penalty * np.diag(inverse)
            error = moments[target, target] - weights @ (2 * cross - gram @ weights)
            error = max(error * count / max(count - used.sum(), 1), _LEAST_RESIDUAL)
            typical = weights @ weights / max(used.sum(), 1e-9) + 1e-9
            penalty = error / count * (used + 0.05) / (weights**2 + 0.05 * min(typical, 1 / count))
        unit[target, :target], residual[target] = -weights, error
    root = np.linalg.inv(unit) * np.sqrt(np.maximum(residual, _LEAST_RESIDUAL))
    covariance = root @ root.T
    spread = np.sqrt(np.diag(covariance))
    return np.asarray(covariance / np.outer(spread, spread))


def _inverse(matrices: Array) -> Array:
    return np.asarray(1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices))
