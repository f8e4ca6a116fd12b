"""Learning the built-in profile, and how far held-out cells bear it out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rda_core.profile.conditioning import Block
from rda_core.profile.dependence import group_columns, learn_block
from rda_core.profile.distributions import Message
from rda_core.profile.gaussian import GaussianProfile
from rda_core.profile.level_ties import find_level_tie
from rda_core.profile.marginals import LevelMarginal, Marginal, NumberMarginal
from rda_core.profile.one_hot import find_one_hots
from rda_core.profile.ties import Tie, blended, find_ties
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.table.column import Column
from rda_core.threads import single_threaded

_MOST_ROWS = 50_000
_CALIBRATION_ROWS = 1_200
_FOLDS = 3
_STRENGTHS = (1.0, 0.8, 1.25, 0.55, 1.7, 0.3, 2.5, 0.0)
_LABEL_NOISES = np.array([0, 0.004, 0.01, 0.02, 0.04])
_MISFITS = (0.0, 0.03, 0.1, 0.25)
# A histogram cannot follow a formula more closely than this.
_LEAST_TIE_VARIANCE = 3e-4


@single_threaded()
def learn_profile(columns: Sequence[Column], rows: Array) -> GaussianProfile:
    """Model coded rows, which may have gaps."""
    count, missing_rates = len(rows), np.isnan(rows).mean(0)
    marginals = [_marginal(column, cells) for column, cells in zip(columns, rows.T, strict=True)]
    rows = rows[np.random.default_rng(0).permutation(count)[:_MOST_ROWS]]
    scores = [marginal.score(cells) for marginal, cells in zip(marginals, rows.T, strict=True)]
    plain = GaussianProfile(tuple(marginals), (), count, missing_rates)
    blocks: list[Block] = []
    messages: dict[int, Message] = {}
    for group in track(group_columns(scores), "Profiling the columns"):
        joined = np.hstack([scores[column] for column in group])
        blocks.append(learn_block(group, tuple(marginals[at].size for at in group), joined))
        if len(rows) >= 4 * _FOLDS:
            messages |= _held_out_messages(plain, blocks[-1], rows, joined)
    held_out = rows[:_CALIBRATION_ROWS]
    for column, message in messages.items():
        marginals[column] = _calibrated(marginals[column], held_out[:, column], message)
    ties = [
        _calibrated_tie(tie, marginals, held_out, messages[tie.target])
        for tie in find_ties(marginals, rows)
    ]
    level_ties = [
        find_level_tie(marginals, block, at, rows, messages[at])
        for block in blocks
        for at in block.columns
        if at in messages
    ]
    flags = [at for at, column in enumerate(columns) if len(column.levels) == 2]
    parts = tuple(marginals), tuple(blocks), count, missing_rates
    return GaussianProfile(
        *parts,
        tuple(filter(None, ties)),
        find_one_hots(rows, flags),
        tuple(filter(None, level_ties)),
    )


def _marginal(column: Column, cells: Array) -> Marginal:
    known = cells[np.isfinite(cells)]
    if column.is_discrete:
        return LevelMarginal.learn(known, len(column.levels))
    return NumberMarginal.learn(known, float(known.mean()), float(known.std()) or column.scale)


def _held_out_messages(
    plain: GaussianProfile, block: Block, rows: Array, scores: Array
) -> dict[int, Message]:
    """Messages for the first rows, each from a block that was estimated without that row."""
    folds = np.array_split(np.arange(len(scores)), _FOLDS)
    parts = []
    for fold in (fold[fold < _CALIBRATION_ROWS] for fold in folds):
        if len(fold):
            other = learn_block(block.columns, block.sizes, np.delete(scores, fold, axis=0))
            parts.append(dict(replace(plain, blocks=(other,)).messages(rows[fold], block.columns)))
    return {column: Message.join([part[column] for part in parts]) for column in block.columns}


def _calibrated(marginal: Marginal, cells: Array, message: Message) -> Marginal:
    """Choose how far to believe the other columns, by the likelihood of held-out cells."""
    known = np.isfinite(cells)
    if known.sum() < 10:
        return marginal
    cells, message = cells[known], message[known]
    likelihood = marginal.likelihoods(cells, message)
    fits = {
        # A departure from the plain model has to pay for itself.
        (strength, misfit): np.log(likelihood(strength, misfit)).sum()
        - 2 * min(abs(strength - 1), 1)
        - 4 * misfit
        for strength in _STRENGTHS
        for misfit in _MISFITS
    }
    strength, misfit = max(fits, key=fits.__getitem__)
    marginal = replace(marginal, strength=strength, misfit=misfit)
    if isinstance(marginal, LevelMarginal):
        own = likelihood(strength, misfit)[:, None]
        by_noise = np.log((1 - _LABEL_NOISES) * own + _LABEL_NOISES / len(marginal.mass)).sum(0)
        return replace(
            marginal,
            label_noise=float(_LABEL_NOISES[(by_noise - 2 * (_LABEL_NOISES > 0)).argmax()]),
        )
    return marginal


def _calibrated_tie(
    tie: Tie, marginals: Sequence[Marginal], rows: Array, message: Message
) -> Tie | None:
    """The tie, blended with the Gaussian, if held-out cells are likelier that way."""
    marginal, predicted = marginals[tie.target], tie.score(marginals, rows)
    known = ~np.isnan(predicted + rows[:, tie.target])
    cells, message, predicted = rows[known, tie.target], message[known], predicted[known]
    straight = message.linear[:, 0] / (message.quadratic[:, 0, 0] + 1)
    tie = blended(tie, predicted, straight, marginal.score(cells)[:, 0])
    mean = tie.blend[0] + tie.blend[1] * predicted + tie.blend[2] * straight

    def fit(message: Message) -> float:
        return float(np.log(marginal.given(message).density(cells)).mean())

    variances = np.clip(tie.variance * np.array([0.25, 0.5, 1, 2]), _LEAST_TIE_VARIANCE, 1)
    fits = [fit(Message(mean[:, None] / v, np.full((1, 1, 1), 1 / v - 1))) for v in variances]
    if max(fits) < fit(message.scaled(marginal.strength)) + 0.1:
        return None
    return replace(tie, variance=float(variances[np.argmax(fits)]))
