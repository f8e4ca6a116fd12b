"""The built-in profile: each column's own distribution, joined by a Gaussian and a few ties.

Doubted cells exchange messages through the Gaussian by expectation propagation (Minka 2001).
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from rda_core.profile.conditioning import Block, Conditioned, Pseudo, inverse
from rda_core.profile.distributions import Histogram, Message
from rda_core.profile.level_ties import LevelTie
from rda_core.profile.marginals import Marginal
from rda_core.profile.one_hot import OneHot
from rda_core.profile.protocol import Doubts, OpenCells
from rda_core.profile.ties import Tie
from rda_core.protocols import Array

# Two cells that blame each other would otherwise swap roles for ever.
_DAMPING = 0.8
# A pseudo-observation with less variance than this needs no second look.
_CLEAR = 0.01
# A gap's message is rounded to this many steps in a deviation, and in a doubling of its precision.
_MEAN_STEPS, _PRECISION_STEPS = 8, 4


@dataclass(frozen=True)
class GaussianProfile:
    """Meets `Profile`. `learning.learn_profile` makes one."""

    marginals: tuple[Marginal, ...]
    blocks: tuple[Block, ...]
    count: int
    missing_rates: Array
    ties: tuple[Tie, ...] = ()
    one_hots: tuple[OneHot, ...] = ()
    level_ties: tuple[LevelTie, ...] = ()

    @cached_property
    def associations(self) -> Array:
        found = self._strongest([block.covariance for block in self.blocks])
        for tie in self.ties:
            tied = np.ix_(*[[tie.target, *tie.inputs]] * 2)
            found[tied] = np.maximum(found[tied], np.sqrt(1 - tie.variance))
        return found

    @cached_property
    def partial_associations(self) -> Array:
        return self._strongest([block.precision for block in self.blocks])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        rows = np.empty((count, len(self.marginals)))
        for chunk in np.array_split(rows, count // 8192 + 1):
            for block in self.blocks:
                self._sample_block(block, chunk, rng)
            for tie in self.ties:
                ((_, given),) = self.conditionals(chunk, [tie.target])
                drawn = given.quantiles(rng.random(len(chunk)))
                chunk[:, tie.target] = self.marginals[tie.target].snap(drawn)
            for group in self.one_hots:
                shares = np.array([self.marginals[at].mass[1] for at in group.columns])
                chances = chunk[:, group.columns] + 1e-6 * shares
                chunk[:, group.columns] = group.draw(chances, rng.random((1, len(chunk))))[:, 0].T
        return rows

    def conditionals(
        self, rows: Array, columns: Iterable[int], doubts: Doubts | None = None
    ) -> Iterator[tuple[int, Histogram]]:
        for column, message in self.messages(rows, columns, doubts):
            yield column, self.marginals[column].given(message)

    def messages(
        self, rows: Array, columns: Iterable[int], doubts: Doubts | None = None
    ) -> Iterator[tuple[int, Message]]:
        """As `conditionals`, before they meet each column's own distribution."""
        columns, trusted = set(columns), _trusted(rows, doubts)
        is_absent = np.asarray(np.isnan(rows).all(0))
        for whole in self.blocks:
            parts: dict[int, list[Message]] = {at: [] for at in whole.columns if at in columns}
            # An absent column says nothing, and would add to every row's matrix.
            block = whole.among([at for at in whole.columns if at in parts or not is_absent[at]])
            for chunk in block.chunks(trusted) if parts else ():
                known = trusted[chunk]
                given, at = (
                    self._condition(block, rows[chunk], known, doubts),
                    np.arange(len(known)),
                )
                for column, found in parts.items():
                    found.append(self._message(given, column, at, known))
            for column, found in parts.items():
                yield column, Message.join(found)

    def open_cells(
        self,
        rows: Array,
        columns: Collection[int],
        doubts: Doubts,
        draws: int,
        randomness: int | np.random.Generator,
    ) -> Iterator[OpenCells]:
        trusted = _trusted(rows, doubts)
        for block in self.blocks:
            wanted = [column for column in block.columns if column in columns]
            needy = np.flatnonzero(np.isnan(trusted.T[wanted]).any(0))
            sent, known = (each.T.take(needy, axis=1).T for each in (rows, trusted))
            for chunk in block.chunks(known):
                given = self._condition(block, sent[chunk], known[chunk], doubts)
                drawn = given.deviations(_normals(given, draws, randomness)) if draws else None
                for column in wanted:
                    if len(at := np.flatnonzero(np.isnan(known[chunk, column]))):
                        message = self._message(given, column, at, known[chunk])
                        message, which = _rounded(message, np.isnan(sent[chunk, column][at]))
                        along = None if drawn is None else self._along(given, column, at, drawn)
                        prior = self.marginals[column].given(message)
                        yield OpenCells(column, needy[chunk][at], prior, which, along)

    def _strongest(self, matrices: list[Array]) -> Array:
        """For each two columns, the largest correlation of their scores in their block's matrix."""
        found = np.zeros((len(self.marginals),) * 2, dtype=np.float32)
        for block, matrix in zip(self.blocks, matrices, strict=True):
            starts, scale = [span.start for span in block.spans.values()], np.diag(matrix) ** 0.5
            strongest = np.maximum.reduceat(np.abs(matrix) / np.outer(scale, scale), starts)
            found[np.ix_(block.columns, block.columns)] = np.maximum.reduceat(strongest, starts, 1)
        return found

    def _along(self, given: Conditioned, column: int, at: Array, drawn: Array) -> Array:
        """A column's deviations (draws, rows), standardised, in the direction of its values."""
        direction, entries = self.marginals[column].direction, given.entries(column, at)
        spread = np.sqrt(direction @ (direction @ given.covariance(entries))) + 1e-12
        return np.asarray(np.einsum("k,krd->dr", direction, drawn.take(entries, axis=0)) / spread)

    @cached_property
    def _blocks(self) -> dict[int, Block]:
        return {column: block for block in self.blocks for column in block.columns}

    @cached_property
    def _ties(self) -> dict[int, Tie]:
        return {tie.target: tie for tie in self.ties}

    @cached_property
    def _level_ties(self) -> dict[int, LevelTie]:
        return {tie.target: tie for tie in self.level_ties}

    def _message(self, given: Conditioned, column: int, at: Array, trusted: Array) -> Message:
        block = self._blocks[column]
        strength: Array | float = self.marginals[column].strength
        linear, precision = given.without(column, at)
        message = Message(linear, precision - block.own_precisions[column])
        if strength > 1:
            # Only a complete row has earned more belief than the Gaussian gives it.
            span = block.spans[column]
            full = np.trace(block.precision[span, span] - block.own_precisions[column]) + 1e-9
            strength = 1 + (strength - 1) * np.minimum(
                np.einsum("rii->r", message.quadratic) / full, 1
            )
        message = message.scaled(strength)
        if tie := self._ties.get(column):
            variance, place = 1 / precision[:, 0, 0], block.spans[column].start
            predicted = tie.score(self.marginals, trusted[at])
            mean = tie.blend[0] + tie.blend[1] * predicted + tie.blend[2] * linear[:, 0] * variance
            # Gaps in the row make the Gaussian's mean less sure than when the blend was fitted.
            unsure = np.maximum(variance - 1 / block.precision[place, place], 0)
            variance = np.minimum(tie.variance + tie.blend[2] ** 2 * unsure, 1)
            holds = ~np.isnan(mean)
            message.linear[holds, 0] = (mean / variance)[holds]
            message.quadratic[holds, 0, 0] = 1 / variance[holds] - 1
        if level_tie := self._level_ties.get(column):
            linear = level_tie.linear(self.marginals, trusted[at])
            holds = ~np.isnan(linear[:, 0])
            message.linear[holds], message.quadratic[holds] = linear[holds], 0
        return message

    def _condition(
        self, block: Block, rows: Array, trusted: Array, doubts: Doubts | None
    ) -> Conditioned:
        """Replace each doubted cell by the pseudo-observation that has the same influence."""
        scores = np.empty((len(block.covariance), len(rows)))
        for column, span in block.spans.items():
            scores[span] = self.marginals[column].score(trusted[:, column]).T
        if doubts is None or not (is_doubted := np.isnan(trusted) > np.isnan(rows)).any():
            return Conditioned(block, scores)
        unclear, pseudo = {}, Pseudo(*np.zeros((2, *scores.shape)))
        values, precisions = pseudo.values.T, pseudo.precisions.T
        for column, span in block.spans.items():
            if len(at := np.flatnonzero(is_doubted[:, column])):
                moments = doubts.moments(column, rows[at, column], self.marginals[column].alone)
                values[at, span], noise = _pseudo_observation(*moments, 0, 1)
                precisions[at, span] = 1 / noise
                if len(at := at[noise.max(1) > _CLEAR]):
                    unclear[column] = at
        given = Conditioned(block, scores, pseudo)
        for column, at in unclear.items():
            span, (linear, precision) = block.spans[column], given.without(column, at)
            covariance = inverse(precision.T).T
            prior = self.marginals[column].given(self._message(given, column, at, trusted))
            score, noise = _pseudo_observation(
                *doubts.moments(column, rows[at, column], prior),
                (covariance * linear[:, None, :]).sum(2),
                np.einsum("rii->ri", covariance),
            )
            new, old = _DAMPING / (1 + noise), (1 - _DAMPING) / (1 + 1 / precisions[at, span])
            values[at, span] = (new * score + old * values[at, span]) / (new + old)
            precisions[at, span] = 1 / np.maximum(1 / (new + old) - 1, 1e-6)
        return Conditioned(block, scores, pseudo) if unclear else given

    def _sample_block(self, block: Block, rows: Array, rng: np.random.Generator) -> None:
        """Fill the block's columns, each given those before it."""
        innovations = np.zeros((len(rows), len(block.covariance)))
        for column, span in block.spans.items():
            marginal, root = self.marginals[column], np.linalg.inv(block.factor[span, span])
            mean = innovations[:, : span.start] @ block.factor[span, : span.start].T
            quadratic = (root.T @ root - block.own_precisions[column])[None]
            message = Message(mean @ root.T @ root, quadratic).scaled(marginal.strength)
            rows[:, column] = marginal.snap(
                marginal.given(message).quantiles(rng.random(len(rows)))
            )
            innovations[:, span] = (marginal.score(rows[:, column]) - mean) @ root.T


def _trusted(rows: Array, doubts: Doubts | None) -> Array:
    """The rows, with a gap for each doubted cell."""
    if doubts is None:
        return rows
    return np.where(doubts.doubted(rows), np.nan, rows)


def _pseudo_observation(
    mean: Array, variance: Array, prior_mean: Array | float, prior_variance: Array | float
) -> tuple[Array, Array]:
    """The value and the noise variance that turn the prior into a Gaussian of these moments."""
    # A belief wider than its prior would need a negative variance; it then only moves the mean.
    share = np.clip(variance / prior_variance, 1e-6, 0.9)
    return prior_mean + (mean - prior_mean) / (1 - share), prior_variance * share / (1 - share)


def _rounded(message: Message, is_gap: Array) -> tuple[Message, Array]:
    """The distinct messages, once those of gaps are rounded, and each row's place among them.

    A histogram is dear, and thousands of gaps need only a few hundred. A doubted cell is weighed
    in the tails, where rounding would show.
    """
    if message.linear.shape[1] > 1:
        return message, np.arange(len(is_gap))
    linear, precision = message.linear[:, 0], np.maximum(message.quadratic[:, 0, 0], 0) + 1
    doublings = np.rint(np.log2(precision) * _PRECISION_STEPS)
    sharpness = np.exp2(doublings / _PRECISION_STEPS)
    step = np.sqrt(sharpness) / _MEAN_STEPS
    steps = np.rint(linear * (sharpness / precision) / step)
    keys = np.where(is_gap, steps * 1024 + doublings, np.arange(len(steps)) + 0.5)
    distinct, which = np.unique(keys, return_inverse=True)
    rounded = np.empty((2, len(distinct)))
    rounded[:, which] = np.where(is_gap, (steps * step, sharpness), (linear, precision))
    return Message(rounded[0, :, None], rounded[1, :, None, None] - 1), which


def _normals(given: Conditioned, draws: int, randomness: int | np.random.Generator) -> Array:
    """For each open score: normals of its own, or under a seed those that all rows share."""
    if isinstance(randomness, np.random.Generator):
        return randomness.standard_normal((len(given.open_scores), draws))
    block = given.block
    shared = _shared_normals(randomness, block.columns[0], len(block.covariance), draws)
    return np.asarray(shared[given.open_scores])


@lru_cache(maxsize=64)
def _shared_normals(seed: int, block: int, size: int, count: int) -> Array:
    """Antithetic normals (size, count), uncorrelated as far as their number allows."""
    half = np.random.default_rng([seed, block]).standard_normal((size, (count + 1) // 2))
    width = half.shape[1]
    for start in range(0, size, width):
        half[start : start + width] = np.linalg.qr(half[start : start + width].T)[0].T
    return np.asarray(np.hstack([half, -half])[:, :count] * np.sqrt(width))
