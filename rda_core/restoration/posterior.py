"""The posterior of each clean row, by expectation propagation (Minka 2001).

Cells exchange messages through their block's Gaussian. Draws then follow each cell's own belief
exactly, tied together by that Gaussian's correlations. Every row uses the same random numbers, so
its draws depend on nothing but the row.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from rda_core.faults.corruption import Corruption
from rda_core.profile.dependence import UNKNOWN, Block, Conditioned, sightings
from rda_core.profile.gaussian import Profile, join_messages
from rda_core.profile.mixtures import Message
from rda_core.protocols import Array
from rda_core.restoration.beliefs import Belief, NumberBelief, believe
from rda_core.threads import single_threaded

DRAWS = 64
_SWEEPS = 1
_DAMPING = 0.8
_CLEAR = 0.01


@dataclass(frozen=True)
class Posterior:
    """Its methods take rows that `blank` has prepared."""

    profile: Profile
    corruption: Corruption
    seed: int = 0

    @classmethod
    def of(cls, profile: Profile, seed: int = 0) -> "Posterior":
        """For rows whose cells may be missing or impossible, and are otherwise true."""
        return cls(profile, Corruption.none(profile), seed)

    def trusting(self, columns: Iterable[int]) -> "Posterior":
        """With the finite values of these columns taken as they come."""
        trusted = tuple(sorted({*self.corruption.trusted, *columns}))
        return replace(self, corruption=replace(self.corruption, trusted=trusted))

    def blank(self, rows: Array) -> Array:
        return self.corruption.blank(self.profile, rows)

    def missing_only(self) -> "Posterior":
        return Posterior.of(self.profile, self.seed)

    def is_certain(self, rows: Array) -> Array:
        """Which rows are complete and trusted."""
        return np.asarray(~np.isnan(rows).any(1) & (not self.corruption.faulty))

    @single_threaded()
    def draws(
        self, rows: Array, count: int = DRAWS, rng: np.random.Generator | None = None
    ) -> Array:
        """Clean rows that each row may have been: (rows, count, columns).

        With `rng` they are plain random draws, which differ from row to row.
        """
        draws = np.empty((rows.shape[1], len(rows), count))
        draws[:] = rows.T[:, :, None]
        is_open = self._is_open(rows)
        for block in self.profile.blocks:
            unsettled = np.flatnonzero(is_open[:, block.columns].any(1))
            for chunk in _chunks(unsettled, block.chunk_rows):
                for column, at, values in self._draw(block, rows[chunk], count, rng):
                    draws[column, chunk[at]] = values
        return draws.transpose(1, 2, 0)

    def draw_each(self, rows: Array, rng: np.random.Generator, count: int = 0) -> Array:
        """One clean row for each row, or `count` of them (count, rows, columns), independently."""
        drawn = self.draws(rows, max(count, 1), rng).transpose(1, 0, 2)
        return drawn if count else drawn[0]

    @single_threaded()
    def messages(self, rows: Array, sweeps: int = _SWEEPS) -> list[Message]:
        """For each column, what the rest of each row says about it."""
        found: dict[int, Message] = {}
        for block in self.profile.blocks:
            chunks = _chunks(np.arange(len(rows)), block.chunk_rows)
            parts = [self._settle(block, rows[chunk], sweeps).messages() for chunk in chunks]
            found |= zip(block.columns, join_messages(parts), strict=True)
        return [found[column] for column in range(rows.shape[1])]

    def belief(self, column: int, cells: Array, message: Message) -> Belief:
        marginal, faults = self.profile.marginals[column], self.corruption.faults[column]
        return believe(marginal, faults, cells, message)

    def _draw(
        self, block: Block, rows: Array, count: int, rng: np.random.Generator | None
    ) -> Iterator[tuple[int, Array, Array]]:
        given, is_open, size = (
            self._settle(block, rows, _SWEEPS),
            self._is_open(rows),
            sum(block.sizes),
        )
        spans = {
            c: s for c, s in zip(block.columns, block.spans, strict=True) if is_open[:, c].any()
        }
        wanted = np.array([span.start for span in spans.values()])
        if rng is None:
            deviations = given.deviations(
                _normals(self.seed, block.columns[0], size, count), wanted
            )
        else:
            deviations = given.deviations(rng.standard_normal((2, len(rows), size, count)), wanted)
            deviations /= given.spreads(wanted)[:, :, None]
        for index, (column, span) in enumerate(spans.items()):
            at = np.flatnonzero(is_open[:, column])
            message = block.message(span, *(part[at] for part in given.without(span)))
            belief = self.belief(column, rows[at, column], message)
            if rng is not None:
                yield column, at, belief.quantiles(ndtr(deviations[at, index]))
            elif (moves := belief.doubt >= 0.5 / count).any():
                yield column, at[moves], _stratified(belief[moves], deviations[at[moves], index])

    def _is_open(self, rows: Array) -> Array:
        is_open = np.isnan(rows)
        is_open[:, self.corruption.faulty] = True
        return np.asarray(is_open)

    def _settle(self, block: Block, rows: Array, sweeps: int) -> Conditioned:
        """Replace each doubtful cell by the Gaussian sighting that has the same influence."""
        marginals = self.profile.marginals
        scores, noise = sightings(
            np.hstack([marginals[c].score(rows[:, c]) for c in block.columns])
        )
        doubtful = []
        for column, span in zip(block.columns, block.spans, strict=True):
            if self.corruption.faults[column]:
                at = np.flatnonzero(~np.isnan(rows[:, column]))
                silence = Message.silent(len(at), span.stop - span.start)
                belief = self.belief(column, rows[at, column], silence)
                scores[at, span], noise[at, span] = _sighting(belief, 0, 1)
                # A cell that is plain on its own needs no second look.
                if len(unclear := at[noise[at, span].max(1) > _CLEAR]):
                    doubtful.append((column, span, unclear))
        given = block.condition(scores, noise)
        for _ in range(sweeps if doubtful else 0):
            scores, noise = scores.copy(), noise.copy()
            for column, span, at in doubtful:
                mean, spread = (part[at] for part in given.without(span))
                belief = self.belief(column, rows[at, column], block.message(span, mean, spread))
                sighting = _sighting(belief, mean, np.einsum("rii->ri", spread))
                scores[at, span], noise[at, span] = _damped(
                    *sighting, scores[at, span], noise[at, span]
                )
            given = block.condition(scores, noise)
        return given


def _stratified(belief: Belief, deviations: Array) -> Array:
    """Evenly spread quantiles, dealt out in the order of the deviations."""
    ordered = belief.quantiles((np.arange(deviations.shape[1])[None] + 0.5) / deviations.shape[1])
    if isinstance(belief, NumberBelief):
        ordered.sort(axis=1)
    values = np.empty_like(ordered)
    np.put_along_axis(values, np.argsort(deviations, axis=1), ordered, axis=1)
    return values


def _sighting(
    belief: Belief, prior_mean: Array | float, prior_variance: Array | float
) -> tuple[Array, Array]:
    mean, variance = belief.score_moments()
    # A belief wider than its prior would need a negative variance; it then only moves the mean.
    share = np.clip(variance / prior_variance, 1e-6, 0.9)
    noise = np.minimum(prior_variance * share / (1 - share), UNKNOWN)
    return prior_mean + (mean - prior_mean) / (1 - share), noise


def _damped(score: Array, noise: Array, old_score: Array, old_noise: Array) -> tuple[Array, Array]:
    """Mix two sightings, so that two cells that blame each other do not swap roles for ever."""
    new, old = _DAMPING / (1 + noise), (1 - _DAMPING) / (1 + old_noise)
    return (new * score + old * old_score) / (new + old), np.maximum(1 / (new + old) - 1, 0)


@lru_cache(maxsize=64)
def _normals(seed: int, block: int, size: int, count: int) -> Array:
    """Antithetic normals, uncorrelated as far as their number allows."""
    half = np.random.default_rng([seed, block]).standard_normal((2, size, (count + 1) // 2))
    width = half.shape[2]
    for part in half:
        for start in range(0, size, width):
            part[start : start + width] = np.linalg.qr(part[start : start + width].T)[0].T
    return np.asarray(np.concatenate([half, -half], axis=2)[:, :, :count] * np.sqrt(width))


def _chunks(indexes: Array, size: int) -> list[Array]:
    return [indexes[start : start + size] for start in range(0, len(indexes), size)]
