"""Intervals that cover both a model's own error and the doubt about each row."""

import numpy as np
from scipy.special import ndtr, ndtri

from rda_core.profile.marginals import LevelMarginal
from rda_core.protocols import Array
from rda_core.restoration.averaging import Answer, over_draws
from rda_core.restoration.posterior import DRAWS, Posterior

_FEW, _SPREAD_DRAWS = 16, 3
_MOST_STEPS = 40
# As a share of the chance in a tail.
_TOLERANCE = 0.01


def interval(
    posterior: Posterior, rows: Array, effect: Answer, effect_sd: Answer, alpha: float
) -> Array:
    """The low and high ends (2, rows) of the mixture of each draw's Gaussian."""
    ends = np.empty((2, len(rows)))
    for at, drawn, answers in over_draws(posterior, rows, effect, _counts(posterior, rows, alpha)):
        # The model's own error varies little between a row's draws, so a few of them will do.
        means, few = answers[:, :, 0].T, drawn[:, :_SPREAD_DRAWS].T
        errors = effect_sd(few.reshape(len(few), -1).T).reshape(-1, len(at))
        sd = np.sqrt((errors**2).mean(0))
        ends[:, at] = lower_end(means, sd, alpha / 2), -lower_end(-means, sd, alpha / 2)
    return ends


def _counts(posterior: Posterior, rows: Array, alpha: float) -> Array:
    """A lone missing number needs only as many of its quantiles as reach the tails."""
    rows, few = posterior.blank(rows), int(np.clip(2 ** np.ceil(-np.log2(alpha)), _FEW, DRAWS))
    is_level = [isinstance(each, LevelMarginal) for each in posterior.profile.marginals]
    gaps = posterior.gaps(rows)
    is_lone = posterior.is_trusted(rows) & (gaps.sum(1) == 1) & ~gaps[:, is_level].any(1)
    return np.where(is_lone, few, DRAWS)


def lower_end(means: Array, sd: Array, tail: float) -> Array:
    """The `tail` quantile of an even mixture of Gaussians with `means` (components, rows).

    Newton's method on the normal scale, where one Gaussian needs no step, falls back on bisection.
    """
    goal, sd = ndtri(tail), sd + 1e-12 * np.ptp(means, axis=0)
    low, high = means.min(0) + goal * sd, means.max(0) + goal * sd
    end = np.clip(means.mean(0) + goal * np.sqrt(sd**2 + means.var(0)), low, high)
    at = np.flatnonzero(low < high)
    for _ in range(_MOST_STEPS):
        if not len(at):
            break
        standard = (end[at] - means[:, at]) / sd[at]
        chance = ndtr(standard).mean(0)
        is_off = np.abs(chance - tail) > _TOLERANCE * tail
        low[at], high[at] = np.where(chance < tail, (end[at], high[at]), (low[at], end[at]))
        with np.errstate(all="ignore"):
            reached = ndtri(chance)
            slope = np.exp((reached**2 - standard**2) / 2).mean(0) / sd[at]
            step = end[at] + (goal - reached) / slope
        is_inside = (low[at] <= step) & (step <= high[at])
        end[at] = np.where(is_inside, step, np.where(is_off, (low[at] + high[at]) / 2, end[at]))
        at = at[is_off]
    return np.asarray(end)
