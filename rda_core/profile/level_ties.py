"""Logistic models for the flags and categories that the Gaussian predicts poorly.

A Gaussian gives too much weight to the other levels of a row, since they are not normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rda_core.profile.conditioning import Block
from rda_core.profile.distributions import Message
from rda_core.profile.logistic import fit_logistic
from rda_core.profile.marginals import LevelMarginal, Marginal
from rda_core.protocols import Array

_INPUTS, _MOST_ROWS, _LEAST_OF_A_LEVEL = 6, 3_000, 15
# In nats for each held-out row: what the Gaussian must tell of a column, and a tie add to that.
_INFORMED, _LEAST_GAIN = 0.1, 0.02


@dataclass(frozen=True)
class LevelTie:
    """`weights` turn 1 and the `inputs`' scores into the linear part of the `target`'s message."""

    target: int
    inputs: tuple[int, ...]
    weights: Array

    def linear(self, marginals: Sequence[Marginal], rows: Array) -> Array:
        """NaN where an input is missing."""
        return np.asarray(
            self.weights[0] + _scores(marginals, rows, self.inputs) @ self.weights[1:]
        )


def find_level_tie(
    marginals: Sequence[Marginal], block: Block, target: int, rows: Array, message: Message
) -> LevelTie | None:
    """One that beats the Gaussian's held-out `message` for the first rows, fitted on the others."""
    marginal, cut = marginals[target], min(len(message.linear), len(rows) // 3)
    if not isinstance(marginal, LevelMarginal) or len(marginal.mass) != marginal.size + 1:
        return None
    inputs, rows = _closest(block, target), rows[:_MOST_ROWS]
    at = np.flatnonzero(~np.isnan(rows[:, [target, *inputs]]).any(1))
    held, fitted, cells = at[at < cut], rows[at[at >= cut]], rows[at[at < cut], target]
    levels = fitted[:, target].astype(int)
    counts = np.bincount(levels, minlength=len(marginal.mass))
    if min(counts.min(), len(held)) < _LEAST_OF_A_LEVEL:
        return None

    def fit(message: Message) -> float:
        return float(np.log(marginal.given(message).density(cells)).mean())

    plain = fit(message[held].scaled(marginal.strength))
    if plain < np.log(marginal.alone.density(cells)).mean() + _INFORMED:
        return None
    model = fit_logistic(_scores(marginals, fitted, inputs), levels, 1.0)
    logits = np.vstack([model.intercept_, model.coef_.T])
    logits = np.pad(logits, [(0, 0), (len(marginal.mass) - logits.shape[1], 0)])
    logits[0] -= np.log(marginal.mass)
    weights = np.linalg.solve(np.c_[marginal.scores, np.ones(len(counts))], logits.T)[:-1].T
    tie, flat = LevelTie(target, inputs, weights), np.zeros((1, marginal.size, marginal.size))
    return (
        tie if fit(Message(tie.linear(marginals, rows[held]), flat)) > plain + _LEAST_GAIN else None
    )


def _closest(block: Block, target: int) -> tuple[int, ...]:
    """The columns with the highest partial correlations."""
    partial = np.abs(block.precision[block.spans[target]]).max(0) / np.diag(block.precision) ** 0.5
    strengths = {at: partial[span].max() for at, span in block.spans.items() if at != target}
    return tuple(sorted(strengths, key=strengths.__getitem__, reverse=True)[:_INPUTS])


def _scores(marginals: Sequence[Marginal], rows: Array, columns: Sequence[int]) -> Array:
    return np.hstack([marginals[at].score(rows[:, at]) for at in columns])
