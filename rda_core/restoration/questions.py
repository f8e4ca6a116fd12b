"""Which missing cells are worth asking for."""

import numpy as np

from rda_core.profile.marginals import LevelMarginal
from rda_core.protocols import Array
from rda_core.restoration.averaging import Answer, over_draws
from rda_core.restoration.posterior import Posterior

_QUESTION_DRAWS = 128


def narrowing(posterior: Posterior, rows: Array, effect: Answer) -> Array:
    """For each missing cell, by how much its true value would lower the effect's deviation."""
    gaps = posterior.gaps(posterior.blank(rows))
    gappy = np.flatnonzero(gaps.any(1))
    gains = np.zeros(rows.shape)
    for at, drawn, answers in over_draws(posterior, rows[gappy], effect, _QUESTION_DRAWS):
        effects = answers[:, :, 0] - answers[:, :, 0].mean(1, keepdims=True)
        for column in np.flatnonzero(gaps[gappy[at]].any(0)).tolist():
            asked = gaps[gappy[at], column]
            is_level = isinstance(posterior.profile.marginals[column], LevelMarginal)
            left = _variance_within(effects[asked], drawn[asked, :, column], is_level)
            gain = effects[asked].std(1, ddof=1) - np.sqrt(left)
            gains[gappy[at[asked]], column] = np.maximum(gain, 0)
    return gains


def _variance_within(effects: Array, values: Array, is_level: bool) -> Array:
    """Var(effect | value), pooled over groups of draws with like values."""
    order = np.argsort(values, axis=1, kind="stable")
    effects, values = np.take_along_axis(effects, order, 1), np.take_along_axis(values, order, 1)
    starts = np.diff(values, axis=1, prepend=np.nan) != 0
    if not is_level:
        # Groups of about a sixteenth of the draws, which never split equal values.
        band = np.maximum.accumulate(starts * np.arange(values.shape[1]), axis=1) * 16
        starts = np.diff(band // values.shape[1], axis=1, prepend=-1) != 0
    group = np.cumsum(starts.ravel()) - 1
    means = np.bincount(group, effects.ravel()) / np.bincount(group)
    residual = effects - means[group].reshape(effects.shape)
    return np.asarray((residual**2).sum(1) / np.maximum(values.shape[1] - starts.sum(1), 1))
