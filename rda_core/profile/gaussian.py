"""The source profile: a joint model of the training covariates that holds none of their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rda_core.profile.dependence import Block, group_columns, learn_block, sightings
from rda_core.profile.marginals import LevelMarginal, Marginal, NumberMarginal, message_strengths
from rda_core.profile.mixtures import Message
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.table.column import Column
from rda_core.threads import single_threaded

_MOST_ROWS = 50_000
_CALIBRATION_ROWS = 1_500
_FOLDS = 3
_STRENGTHS = (1.0, 0.8, 1.25, 0.55, 1.7, 0.3, 2.5, 0.0)
_SLIPS = np.array([0, 0.004, 0.01, 0.02, 0.04])
_MISFITS = np.array([0, 0.03, 0.1, 0.25])


@dataclass(frozen=True)
class Profile:
    """`gains` says how much better each held-out cell was predicted from its row, in nats."""

    marginals: tuple[Marginal, ...]
    blocks: tuple[Block, ...]
    count: int
    missing_rates: Array
    gains: Array

    @classmethod
    @single_threaded()
    def learn(cls, columns: Sequence[Column], rows: Array) -> Self:
        """Model coded rows, which may have gaps."""
        count, missing_rates = len(rows), np.isnan(rows).mean(0)
        marginals = [
            _marginal(column, cells) for column, cells in zip(columns, rows.T, strict=True)
        ]
        rows = rows[np.random.default_rng(0).permutation(count)[:_MOST_ROWS]]
        scores = [marginal.score(cells) for marginal, cells in zip(marginals, rows.T, strict=True)]
        blocks, gains = [], np.zeros(len(columns))
        for group in track(group_columns(scores), "Profiling the columns"):
            sizes = tuple(marginals[column].size for column in group)
            joined = np.hstack([scores[column] for column in group])
            blocks.append(learn_block(group, sizes, joined))
            if len(rows) >= 4 * _FOLDS and len(group) > 1:
                held_out = _held_out_messages(blocks[-1], joined)
                for column, message in zip(group, held_out, strict=True):
                    cells = rows[: len(message.linear), column]
                    marginals[column], gains[column] = _calibrate(marginals[column], cells, message)
        return cls(tuple(marginals), tuple(blocks), count, missing_rates, gains)

    @cached_property
    def bounds(self) -> Array:
        """Each column's lowest and highest training code: (2, columns)."""
        return np.transpose(
            [
                (0, len(m.mass) - 1)
                if isinstance(m, LevelMarginal)
                else (m.low * m.scale + m.center, m.high * m.scale + m.center)
                for m in self.marginals
            ]
        )

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Synthetic source rows, drawn one column after another."""
        rows = np.empty((count, len(self.marginals)))
        for block in self.blocks:
            innovations = np.zeros((count, len(block.covariance)))
            for column, span in zip(block.columns, block.spans, strict=True):
                marginal, own = self.marginals[column], block.factor[span, span]
                mean = innovations[:, : span.start] @ block.factor[span, : span.start].T
                covariance = np.broadcast_to(own @ own.T, (count, *own.shape))
                message = block.message(span, mean, covariance)
                rows[:, column] = marginal.sample(message, rng.random((count, 1)))[:, 0]
                surprise = marginal.score(rows[:, column]) - mean
                innovations[:, span] = surprise @ np.linalg.inv(own).T
        return rows


def join_messages(parts: Sequence[Sequence[Message]]) -> list[Message]:
    """Each column's messages for consecutive chunks of rows, as one message."""
    return [
        Message(np.vstack([m.linear for m in chunks]), np.vstack([m.quadratic for m in chunks]))
        for chunks in zip(*parts, strict=True)
    ]


def _marginal(column: Column, cells: Array) -> Marginal:
    known = cells[np.isfinite(cells)]
    if column.is_discrete:
        return LevelMarginal.learn(known, len(column.levels))
    return NumberMarginal.learn(known, float(known.mean()), float(known.std()) or column.scale)


def _held_out_messages(block: Block, scores: Array) -> list[Message]:
    """Messages for the first rows, each from a block that was estimated without that row."""
    folds = np.array_split(np.arange(len(scores)), _FOLDS)
    if len(folds[0]) >= _CALIBRATION_ROWS:
        folds = [np.arange(_CALIBRATION_ROWS)]
    parts = []
    for fold in folds:
        other = learn_block(block.columns, block.sizes, np.delete(scores, fold, axis=0))
        for chunk in np.array_split(fold, -(-len(fold) // block.chunk_rows)):
            parts.append(other.condition(*sightings(scores[chunk])).messages())
    return [message[:_CALIBRATION_ROWS] for message in join_messages(parts)]


def _calibrate(marginal: Marginal, cells: Array, message: Message) -> tuple[Marginal, float]:
    """Choose how far to believe the other columns, by the likelihood of held-out cells."""
    known = np.isfinite(cells)
    if known.sum() < 10:
        return marginal, 0.0
    cells, message = cells[known], message[known]
    needed = {part for strength in _STRENGTHS for part in message_strengths(strength)}
    likelihood = {part: marginal.likelihood(cells, message.scaled(part)) + 1e-5 for part in needed}
    fits = np.empty((len(_STRENGTHS), len(_MISFITS)))
    for row, strength in enumerate(_STRENGTHS):
        full, weak = (likelihood[part][:, None] for part in message_strengths(strength))
        fits[row] = np.log((1 - _MISFITS) * full + _MISFITS * weak).sum(0)
    # A departure from the plain model has to pay for itself.
    prior = -2 * np.abs(np.array(_STRENGTHS) - 1).clip(max=1)[:, None] - 4 * _MISFITS
    best = np.unravel_index((fits + prior).argmax(), fits.shape)
    calibrated = replace(marginal, strength=_STRENGTHS[best[0]], misfit=float(_MISFITS[best[1]]))
    if isinstance(calibrated, LevelMarginal):
        own = calibrated.given(message)[np.arange(len(cells)), cells.astype(int)][:, None]
        slips = np.log((1 - _SLIPS) * own + _SLIPS / len(marginal.mass) + 1e-9).sum(0)
        calibrated = replace(calibrated, slip=float(_SLIPS[(slips - 2 * (_SLIPS > 0)).argmax()]))
    return calibrated, float(fits[best] - fits[-1, 0]) / len(cells)
