"""A Gaussian over some columns' scores, and what it says once each row's known cells are given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rda_core.protocols import Array

# The numbers in a tier's matrices, which should stay in the processor's cache.
_TIER_SIZE = 400_000
_CHUNK_SIZE = 4_000_000
# A tier of less work than this costs more in calls than it saves in padding.
_LEAST_TIER_SIZE = 10_000


@dataclass(frozen=True)
class Block:
    """Some columns, the number of scores of each, and the covariance of those scores."""

    columns: tuple[int, ...]
    sizes: tuple[int, ...]
    covariance: Array

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Each column's place among the scores."""
        return _spans(self.columns, self.sizes)

    @cached_property
    def factor(self) -> Array:
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.covariance)

    @cached_property
    def own_precisions(self) -> dict[int, Array]:
        return {column: inverse(self.covariance[span, span]) for column, span in self.spans.items()}

    @cached_property
    def pairs(self) -> tuple[Array, Array, dict[int, slice]]:
        """Each two scores of one column, and each column's place among those pairs."""
        grids = [np.mgrid[span, span].reshape(2, -1) for span in self.spans.values()]
        first, second = np.hstack(grids)
        return first, second, _spans(self.columns, np.square(self.sizes))

    def chunks(self, rows: Array) -> list[slice]:
        """Of rows with NaN for each open cell: runs whose matrices fit in tens of megabytes."""
        counts = np.isnan(rows)[:, self.columns] @ np.array(self.sizes, dtype=np.float32)
        sizes = np.cumsum(counts**2 + 4 * len(self.covariance), dtype=float)
        starts = np.flatnonzero(np.diff(sizes // _CHUNK_SIZE, prepend=-1)).tolist()
        return list(map(slice, starts, [*starts[1:], len(rows)]))


class _Tier(NamedTuple):
    """Some `rows` with like numbers of open scores, each row's packed into its first slots.

    `entries` (slots, rows) are places among all open scores.
    `root` (slots, slots, rows) times its transpose is the covariance, and is 0 for padding.
    """

    rows: Array
    entries: Array
    root: Array


class Conditioned:
    """A block's Gaussian, given pseudo-observations of its scores (rows, scores).

    Their `precisions` are infinite for a known score and 0 for a gap. Only the open scores take
    part in the linear algebra, which runs over many rows at once. They are listed in
    `open_scores`, row by row and then one for padding, and `entries` has their places in that list.
    """

    def __init__(self, block: Block, scores: Array, precisions: Array) -> None:
        self.block, self.is_open = block, precisions < np.inf
        row, score = np.divmod(np.flatnonzero(self.is_open), self.is_open.shape[1])
        self.open_scores = np.append(score, 0)
        self.entries = np.empty_like(self.is_open, dtype=np.int32)
        self.entries[row, score] = np.arange(len(row))
        self._precisions = np.append(precisions[row, score], 0)
        self._pull = self._precisions * np.append(scores[row, score], 0)
        self.mean = scores.copy(order="K")
        self.mean[row, score] = 0
        pull = self._pull - np.append((block.precision @ self.mean.T)[score, row], 0)
        means = np.empty(len(pull))
        # Each entry's covariance with the next few, which covers the other scores of its column.
        self._band = np.empty((max(block.sizes), len(pull)))
        self._tiers = list(self._factorise(np.bincount(row, minlength=len(scores))))
        for _, entries, root in self._tiers:
            whitened = np.einsum("ijr,ir->jr", root, pull[entries])
            means[entries] = np.einsum("ijr,jr->ir", root, whitened)
            for step, band in enumerate(self._band[: len(root)]):
                last = len(root) - step
                band[entries[:last]] = np.einsum("ijr,ijr->ir", root[:last], root[step:])
        self.mean[row, score] = means[:-1]

    def covariance(self, column: int, rows: Array) -> Array:
        """Of a column's scores (rows, k, k), in rows where they are open."""
        span = self.block.spans[column]
        first, places = self.entries[rows, span.start], np.arange(span.stop - span.start)
        earlier = np.minimum(places[:, None], places)
        steps = np.maximum(places[:, None], places) - earlier
        return np.moveaxis(self._band[steps[..., None], earlier[..., None] + first], 2, 0)

    def without(self, column: int, rows: Array) -> tuple[Array, Array]:
        """A column's Gaussian given only the row's other cells: precision times mean, precision."""
        span = self.block.spans[column]
        size, is_open = span.stop - span.start, self.is_open[rows, span.start]
        if is_open.all():
            own, entries = inverse(self.covariance(column, rows)), self.entries[rows, span]
            linear = np.einsum("rij,rj->ri", own, self.mean[rows, span]) - self._pull[entries]
            np.einsum("rii->ri", own)[:] -= self._precisions[entries]
            return linear, own
        slopes, precisions = self._known
        own = precisions[rows, self.block.pairs[2][column]].reshape(-1, size, size)
        linear = np.einsum("rij,rj->ri", own, self.mean[rows, span]) - slopes[rows, span]
        if is_open.any():
            linear[is_open], own[is_open] = self.without(column, rows[is_open])
        return linear, own

    def deviations(self, normals: Array) -> Array:
        """Centred draws (entries, draws) of the open scores, from normals of that shape."""
        drawn = np.empty_like(normals)
        for _, entries, root in self._tiers:
            drawn[entries.T] = np.ascontiguousarray(root.transpose(2, 0, 1)) @ normals[entries.T]
        return drawn

    def second_moments(self) -> Array:
        """The expected sum over the rows of each product of two scores."""
        size, total = self.mean.shape[1], self.mean.T @ self.mean
        for _, entries, root in self._tiers:
            scores, own = self.open_scores[entries.T], np.ascontiguousarray(root.transpose(2, 0, 1))
            places, spread = scores[:, :, None] * size + scores[:, None, :], own @ own.mT
            total += np.bincount(places.ravel(), spread.ravel(), size**2).reshape(size, size)
        return np.asarray(total)

    @cached_property
    def _known(self) -> tuple[Array, Array]:
        """For known scores: the log density's fall at the mean, and the precision of each pair."""
        precision, (first, second, _) = self.block.precision, self.block.pairs
        precisions = np.tile(precision[first, second], (len(self.mean), 1))
        for rows, entries, root in self._tiers:
            tied = np.ascontiguousarray(root.T) @ precision[self.open_scores[entries.T]]
            precisions[rows] -= np.einsum("rjp,rjp->rp", tied[:, :, first], tied[:, :, second])
        return self.mean @ precision, precisions

    def _factorise(self, counts: Array) -> Iterator[_Tier]:
        order, starts = np.argsort(counts.astype(np.int16), kind="stable"), counts.cumsum() - counts
        ordered, end, size = counts[order], len(counts), len(self.block.covariance)
        first_open = np.searchsorted(ordered, 1)
        while end > first_open:
            width = ordered[end - 1]
            start = min(np.searchsorted(ordered, width / 1.3), end - _LEAST_TIER_SIZE // width**2)
            start = int(max(start, end - _TIER_SIZE // width**2, first_open))
            rows, slots, end = order[start:end], np.arange(width)[:, None], start
            is_used = slots < counts[rows]
            entries = np.where(is_used, starts[rows] + slots, -1)
            scores = self.open_scores[entries]
            joint = self.block.precision.take(scores[:, None] * size + scores)
            # Padding is so precise that nothing else feels it.
            np.einsum("iir->ir", joint)[:] += np.where(is_used, self._precisions[entries], np.inf)
            yield _Tier(rows, entries, _inverse_root(joint))


def observations(scores: Array) -> tuple[Array, Array]:
    """Scores with NaN gaps as the arguments of `Conditioned`."""
    gaps = np.isnan(scores)
    return np.where(gaps, 0, scores), np.where(gaps, 0, np.inf)


def inverse(matrices: Array) -> Array:
    """Of covariances or precisions (..., k, k), with at most one leading axis."""
    if matrices.shape[-1] == 1 or matrices.ndim == 2:
        return np.asarray(1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices))
    root = _inverse_root(np.ascontiguousarray(matrices.transpose(1, 2, 0)))
    return np.asarray(np.einsum("ijr,kjr->ikr", root, root).transpose(2, 0, 1))


def _inverse_root(matrices: Array) -> Array:
    """Upper triangular U with U Uᵀ the inverse of each matrix (k, k, rows), a border at a time.

    On small matrices this is several times as fast as a call to LAPACK for each.
    """
    root = np.zeros_like(matrices)
    for at in range(len(matrices)):
        earlier = root[:at, :at]
        whitened = np.einsum("ijr,ir->jr", earlier, matrices[at, :at])
        root[at, at] = (matrices[at, at] - np.einsum("jr,jr->r", whitened, whitened)) ** -0.5
        root[:at, at] = np.einsum("ijr,jr->ir", earlier, whitened * -root[at, at])
    return root


def _spans(columns: Sequence[int], sizes: Sequence[int] | Array) -> dict[int, slice]:
    ends = np.cumsum(sizes).tolist()
    return dict(zip(columns, map(slice, [0, *ends[:-1]], ends), strict=True))
