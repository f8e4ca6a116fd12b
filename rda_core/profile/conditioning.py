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
        return {at: np.linalg.inv(self.covariance[span, span]) for at, span in self.spans.items()}

    @cached_property
    def pairs(self) -> tuple[Array, Array, dict[int, slice]]:
        """Each two scores of one column, and each column's place among those pairs."""
        grids = [np.mgrid[span, span].reshape(2, -1) for span in self.spans.values()]
        first, second = np.hstack(grids)
        return first, second, _spans(self.columns, np.square(self.sizes))

    def among(self, columns: Sequence[int]) -> "Block":
        """The Gaussian of some of the columns alone."""
        if len(columns) in (0, len(self.columns)):
            return self
        is_kept = np.isin(self.columns, columns)
        scores = np.repeat(is_kept, self.sizes)
        sizes = tuple(np.compress(is_kept, self.sizes).tolist())
        return Block(tuple(columns), sizes, self.covariance[np.ix_(scores, scores)])

    def chunks(self, rows: Array) -> list[slice]:
        """Of rows with NaN for each open cell: runs whose matrices fit in tens of megabytes."""
        counts = np.array(self.sizes, dtype=np.float32) @ np.isnan(rows).T[list(self.columns)]
        sizes = np.cumsum(counts**2 + 4 * len(self.covariance), dtype=float)
        starts = np.flatnonzero(np.diff(sizes // _CHUNK_SIZE, prepend=-1)).tolist()
        return list(map(slice, starts, [*starts[1:], len(rows)]))


class Pseudo(NamedTuple):
    """Noisy observations of scores. One with a precision of 0 says nothing."""

    values: Array
    precisions: Array


class _Tier(NamedTuple):
    """Some `rows` with like numbers of open scores, each row's packed into its first slots.

    `entries` (slots, rows) are places among all open scores.
    `root` (slots, slots, rows) times its transpose is the covariance, and is 0 for padding.
    """

    rows: Array
    entries: Array
    root: Array


class Conditioned:
    """A block's Gaussian, given `scores` (scores, rows) that are NaN where they are open.

    An open score may have a pseudo-observation, in arrays of the same shape. Only the open scores
    take part in the linear algebra, which runs over many rows at once. They are listed in
    `open_scores`, row by row and then one for padding.
    """

    def __init__(self, block: Block, scores: Array, pseudo: Pseudo | None = None) -> None:
        self.block, self.is_open, (size, count) = block, np.isnan(scores), scores.shape
        listed = np.flatnonzero(self.is_open.T)
        row = listed // size
        self.open_scores = np.append(listed - row * size, 0)
        flat = self.open_scores[:-1] * count + row
        self._entries = np.empty((size, count), dtype=np.int32)
        self._entries.reshape(-1)[flat] = np.arange(len(flat))
        self._precisions, self._pull, self._means = np.zeros((3, len(flat) + 1))
        if pseudo is not None:
            self._precisions[:-1] = pseudo.precisions.take(flat)
            self._pull[:-1] = self._precisions[:-1] * pseudo.values.take(flat)
        self._mean = scores.copy()
        self._mean.reshape(-1)[flat] = 0
        pull = self._pull - np.append((block.precision @ self._mean).take(flat), 0)
        # Each entry's covariance with the next few, which covers the other scores of its column.
        self._band = np.empty((max(block.sizes), len(pull)))
        self._tiers = list(self._factorise(np.bincount(row, minlength=count)))
        for _, entries, root in self._tiers:
            whitened = np.einsum("ijr,ir->jr", root, pull.take(entries))
            self._means[entries] = np.einsum("ijr,jr->ir", root, whitened)
            for step, band in enumerate(self._band[: len(root)]):
                last, ends = len(root) - step, root[:, step:]
                band[entries[:last]] = np.einsum("ijr,ijr->ir", ends[:last], ends[step:])
        self._mean.reshape(-1)[flat] = self._means[:-1]

    def entries(self, column: int, rows: Array) -> Array:
        """The places (k, rows) in `open_scores` of a column's scores, in rows where it is open."""
        return self._entries[self.block.spans[column]].take(rows, axis=1).astype(np.intp)

    def covariance(self, entries: Array) -> Array:
        """Of one column's `entries`: (k, k, rows)."""
        places = np.arange(len(entries))
        earlier = np.minimum(places[:, None], places)
        starts = (places[:, None] + places - 2 * earlier) * self._band.shape[1] + earlier
        return np.asarray(self._band.take(starts[:, :, None] + entries[0]))

    def without(self, column: int, rows: Array) -> tuple[Array, Array]:
        """A column's Gaussian given only the row's other cells.

        That is its precision times its mean (rows, k), and its precision (rows, k, k).
        """
        span = self.block.spans[column]
        size, is_open = span.stop - span.start, self.is_open[span.start].take(rows)
        if is_open.all():
            entries = self.entries(column, rows)
            own = inverse(self.covariance(entries))
            linear = np.einsum("ijr,jr->ir", own, self._means[entries]) - self._pull[entries]
            np.einsum("iir->ir", own)[:] -= self._precisions[entries]
            return linear.T, own.T
        slopes, precisions = self._known
        own = precisions[self.block.pairs[2][column]].take(rows, axis=1).reshape(size, size, -1)
        mean, slope = (each[span].take(rows, axis=1) for each in (self._mean, slopes))
        linear = np.einsum("ijr,jr->ir", own, mean) - slope
        if is_open.any():
            linear.T[is_open], own.T[is_open] = self.without(column, rows[is_open])
        return linear.T, own.T

    def deviations(self, normals: Array) -> Array:
        """Centred draws (entries, draws) of the open scores, from normals of that shape."""
        drawn = np.empty_like(normals)
        for _, entries, root in self._tiers:
            drawn[entries.T] = np.ascontiguousarray(root.transpose(2, 0, 1)) @ normals[entries.T]
        return drawn

    def second_moments(self) -> Array:
        """The expected sum over the rows of each product of two scores."""
        size, total = len(self._mean), self._mean @ self._mean.T
        for _, entries, root in self._tiers:
            scores, own = self.open_scores[entries.T], np.ascontiguousarray(root.transpose(2, 0, 1))
            places, spread = scores[:, :, None] * size + scores[:, None, :], own @ own.mT
            total += np.bincount(places.ravel(), spread.ravel(), size**2).reshape(size, size)
        return np.asarray(total)

    @cached_property
    def _known(self) -> tuple[Array, Array]:
        """For known scores: the log density's fall at the mean, and the precision of each pair."""
        precision, (first, second, _) = self.block.precision, self.block.pairs
        precisions = np.tile(precision[first, second], (self._mean.shape[1], 1))
        for rows, entries, root in self._tiers:
            tied = np.ascontiguousarray(root.T) @ precision[self.open_scores[entries.T]]
            precisions[rows] -= np.einsum("rjp,rjp->rp", tied[:, :, first], tied[:, :, second])
        return precision @ self._mean, np.ascontiguousarray(precisions.T)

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


def inverse(matrices: Array) -> Array:
    """Of covariances or precisions (k, k, rows)."""
    if len(matrices) == 1:
        return 1 / matrices
    root = _inverse_root(matrices)
    return np.asarray(np.einsum("ijr,kjr->ikr", root, root))


def _inverse_root(matrices: Array) -> Array:
    """Upper triangular U with U Uᵀ the inverse of each matrix (k, k, rows), a border at a time.

    On small matrices this is several times as fast as a call to LAPACK for each.
    """
    root = np.zeros_like(matrices)
    for at in range(len(matrices)):
        earlier = root[:at, :at]
        whitened = np.einsum("ijr,ir->jr", earlier, matrices[at, :at])
        root[at, at] = 1 / np.sqrt(matrices[at, at] - np.einsum("jr,jr->r", whitened, whitened))
        root[:at, at] = np.einsum("ijr,jr->ir", earlier, whitened * -root[at, at])
    return root


def _spans(columns: Sequence[int], sizes: Sequence[int] | Array) -> dict[int, slice]:
    ends = np.cumsum(sizes).tolist()
    return dict(zip(columns, map(slice, [0, *ends[:-1]], ends), strict=True))
