"""The interval around an average effect, and the reasons not to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rda_core.population.study import Study
from rda_core.population.weighting import Solution
from rda_core.protocols import Array
from rda_core.regression.folds import design_effect

# A variance, and the degrees of freedom with which it is known.
Part = tuple[float, float]

MOST_SHARE_BEYOND = 0.25


@dataclass(frozen=True)
class Finding:
    """One completion's `value`, and the doubly robust `anchor` that has the same weights."""

    value: float
    anchor: float
    parts: tuple[Part, ...]


def variance_parts(study: Study, solutions: tuple[Solution, ...]) -> tuple[Part, ...]:
    """The anchor's variance: from each arm's outcomes, and from the target's make-up."""
    effects, shares, parts = study.effects, study.shares, []
    target_shares = np.tile(shares / len(effects), len(effects))
    influence = np.zeros(len(study.outcome))
    for sign, rows, solution, model in zip(
        (-1, 1), study.arms, solutions, study.models, strict=True
    ):
        weights, residuals = solution.weights, study.residuals[rows]
        squares, centred = weights**2, residuals - weights @ residuals
        influence[rows] = sign * weights * centred
        # A row that holds much of the weight pulls the mean towards itself.
        errors = centred**2 / np.maximum(1 - weights, 1e-6)
        # Where one row holds nearly all of it, its own error says nothing, and the arm's must do.
        variance = squares @ (errors + weights * residuals.var())
        if study.is_binary:
            # One event more, so that an arm without any is not taken as certain.
            variance += squares.sum() ** 2 / (1 + 2 * squares.sum())
        variance += model.gap_variance(study.features[rows], weights, study.target, target_shares)
        parts.append((float(variance), _freedom(weights, study.clusters_of(rows))))
    own = shares * (effects - (effects @ shares).mean())
    make_up = (own**2).sum(1).mean()
    if study.inside is not None:
        make_up += 2 * influence[study.inside] @ own[0]
        influence[study.inside] += own[0]
    elif len(effects) > 1:
        # Doubtful cells are drawn from a profile that is itself an estimate, and the more so
        # the further the target lies from the training rows.
        leverage = (1 + (study.goal**2).sum()) / len(study.features)
        make_up += effects.var(0, ddof=1).mean() * (leverage + 1 / effects.size)
    factor = design_effect(influence, study.cluster)
    make_up *= 1 if study.inside is None else factor
    return (*((factor * variance, freedom) for variance, freedom in parts), (make_up, np.inf))


def _freedom(weights: Array, cluster: Array | None) -> float:
    """The degrees of freedom of a weighted mean's variance, whose units are the clusters."""
    if cluster is not None:
        weights = np.bincount(np.unique_inverse(cluster)[1], weights)
    squares = weights**2
    return float(min(squares.sum() ** 2 / (squares @ squares) + 2, len(weights) - 1))


def half_width(findings: Sequence[Finding], alpha: float) -> float:
    """Wide enough to hold the truth although the value may stand off its anchor.

    Completions are pooled by Rubin's rules, and degrees of freedom by Satterthwaite's.
    """
    parts = np.mean([finding.parts for finding in findings], axis=0)
    anchors = np.array([finding.anchor for finding in findings])
    if len(findings) > 1:
        between = anchors.var(ddof=1) * (1 + 1 / len(findings))
        parts = np.vstack([parts, (between, len(findings) - 1)])
    variances, freedoms = parts.T
    error = np.sqrt(max(variances.sum(), 1e-24))
    freedom = max(error**4 / ((variances**2 / freedoms).sum() + 1e-60), 1)
    error *= stats.t.isf(alpha / 2, freedom) / stats.norm.isf(alpha / 2)
    bias = abs(np.mean([finding.value for finding in findings]) - anchors.mean())
    if bias > 5 * error:
        return float(bias + error * stats.norm.isf(alpha))
    return float(error * stats.foldnorm.isf(alpha, bias / error))


def share_beyond(source: Array, target: Array) -> float:
    """The share of target rows past every source row, in the direction that parts the two most.

    Half of the rows give the direction and the others are measured, so noise cannot part them.
    """
    if min(len(source), len(target)) < 20:
        return 0.0
    rng = np.random.default_rng(0)
    source, target = rng.permutation(source), rng.permutation(target)
    scale = source[::2].var(0) + 0.1
    direction = (target[::2].mean(0) - source[::2].mean(0)) / scale
    edge = (source[1::2] @ direction).max()
    # Even a twin sample has a share past the edge, and a larger one when the source is small.
    return float((target[1::2] @ direction > edge + 1e-9).mean() - 6 / len(source))
