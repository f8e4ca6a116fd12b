"""What a stack's held-out residuals say of each arm's mean."""

import numpy as np
from scipy.special import softmax

from rda_core.protocols import Array
from rda_core.regression.folds import design_effect
from rda_core.regression.sample import Sample, robust_scale

# How far discounting outliers may have moved a mean, in scales of the noise, and the prior chances.
_MOVES, _MOVE_CHANCES = (
    np.array([[0.1], [0.3], [1.0], [3.0]]),
    np.array([[0.5], [0.3], [0.15], [0.05]]),
)


def arm_offsets(sample: Sample, surprise: Array, residuals: Array) -> tuple[Array, Array]:
    """What to add to each arm's outcomes, and variances that sum to a contrast's.

    The residuals are regressed on `surprise`, the arm less its propensities, which undoes the
    confounding that shrinkage lets through (Robinson 1988; Chernozhukov et al. 2018). Then each arm
    gets back the part of its mean that went with the discounted outliers.
    """
    weight, design = sample.weights_for(residuals), np.insert(surprise, 0, 1, axis=1)
    fitted, variances = _regression(sample, design, residuals, weight)
    if sample.is_binary:
        # One event more, so that an arm without any is not taken as certain.
        variances[1:] += 1 / (np.bincount(sample.arm, minlength=sample.arms) + 2) ** 2
    offsets, mean_variances = fitted, np.zeros(len(fitted))
    if not sample.is_median:
        left = residuals - design @ fitted
        discounted = left * (1 - weight / sample.weight)
        taken, noise = _regression(sample, design, discounted, sample.weight)
        kept = _credible_share(taken, noise, robust_scale(left))
        offsets, mean_variances = fitted + kept * taken, kept * noise
    # The members saw the same rows, so an offset well within its own error is mostly noise.
    offsets = offsets**3 / (offsets**2 + variances / 2 + 1e-30)
    return offsets[0] + offsets[1:], (variances + mean_variances)[1:] / 2


def _regression(sample: Sample, design: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """Weighted least squares, with each coefficient's sandwich variance."""
    weighted = design * weight[:, None]
    influence = weighted @ np.linalg.pinv(weighted.T @ design, 1e-9, hermitian=True)
    fitted = y @ influence
    influence *= (y - design @ fitted)[:, None]
    clustering = [design_effect(column, sample.cluster) for column in influence.T]
    return fitted, (influence**2).sum(0) * clustering


def _credible_share(taken: Array, noise: Array, scale: float) -> Array:
    """Nearly all of it, unless the tails are so heavy that the rows hardly determine a mean."""
    sizes = (scale * _MOVES) ** 2 + 1e-12
    fits = np.log(_MOVE_CHANCES) - (np.log(sizes + noise) + taken**2 / (sizes + noise)) / 2
    return np.asarray((softmax(fits, axis=0) * sizes / (sizes + noise)).sum(0))
