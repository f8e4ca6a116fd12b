"""Fitting the Gaussian process, at a cost that is linear in rows.

The baseline is exact within blocks of like rows, and passes between them through its inducing
points (PITC; Quiñonero-Candela and Rasmussen 2005). A yes/no outcome gets a Laplace approximation.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import logit

from rda_core.protocols import Array
from rda_core.regression.kernel import Covariance, Kernel, Observations, inverse, learn_covariance
from rda_core.regression.linear import expected, slope
from rda_core.regression.process import Basis, ProcessModel, neighbourhoods
from rda_core.regression.sample import Sample
from rda_core.regression.scores import NormalScores
from rda_core.ridge import Ridge
from rda_core.threads import in_parallel

_BASELINE_POINTS, _EFFECT_POINTS = 192, 128
_MOST_EFFECT_WEIGHTS = 512
# Yes/no rows say too little for fine detail to matter, and are solved several times.
_BLOCK_ROWS, _BINARY_BLOCK_ROWS = 2048, 256
_NEWTON_STEPS = 5
# Prior variances of the overall mean, and of a constant effect.
_MEAN_VARIANCE, _EFFECT_VARIANCE = 100.0, 4.0
_MOST_LOG_ODDS = 9.0


@dataclass(frozen=True)
class _Block:
    """Some `rows`, the `precision` of what the bases leave of them, and its products."""

    rows: Array
    precision: Array
    solved_design: Array
    solved_outcome: Array

    def solved_residuals(self, weights: Array) -> Array:
        return np.asarray(self.solved_outcome - self.solved_design @ weights)


@dataclass(frozen=True)
class ProcessFit:
    """The `model`, and what it takes to tell how it would have predicted rows that it lacked.

    `precision` and `cross` are the normal equations of its weights. The `observations` are on the
    scale of the link, where each has the variance `noise`.
    """

    model: ProcessModel
    observations: Observations
    effect_basis: Array
    blocks: list[_Block]
    precision: Array
    cross: Array
    noise: Array

    @classmethod
    def learn(cls, sample: Sample, columns: Array, weight: Array, rng: np.random.Generator) -> Self:
        """On the features in `columns`. `weight` is each row's relative precision."""
        scores = NormalScores.learn(sample.features, columns, sample.cluster)
        shares = np.bincount(sample.arm, minlength=sample.arms) / len(sample)
        contrasts = helmert(sample.arms).T / np.sqrt(2)
        contrasts -= shares @ contrasts
        parts = scores(sample.features), contrasts[sample.arm], sample.outcome, weight
        inputs, coded, outcome, precision = (part.astype(np.float32) for part in parts)
        rows = Observations(inputs, coded, outcome, np.maximum(precision, 1e-6), sample.cluster)
        covariance = _covariance(rows, sample, np.unique_inverse(sample.owners[columns])[1], rng)

        most = max(min(_EFFECT_POINTS, _MOST_EFFECT_WEIGHTS // (sample.arms - 1)), 1)
        pruned = partial(_pruned, scores, rows, covariance.noise)
        baseline = Basis.around(*pruned(covariance.baseline), sample, _BASELINE_POINTS)
        effect = Basis.around(*pruned(covariance.effect), sample, most)
        level, varying = (basis(sample.features).astype(np.float32) for basis in (baseline, effect))
        design = np.hstack([level, (varying[:, :, None] * coded[:, None]).reshape(len(coded), -1)])
        split, variances = level.shape[1], np.ones(design.shape[1])
        variances[0], variances[split : split + sample.arms - 1] = _MEAN_VARIANCE, _EFFECT_VARIANCE

        own = baseline.scores(sample.features)
        groups = _block_rows(own * baseline.kernel.scales, sample)

        def leftover(at: Array) -> Array:
            spanned, left = level[at, 1:], baseline.kernel(own[at], own[at])
            left -= spanned @ spanned.T
            left += covariance.cluster_variance * rows[at].same_cluster
            return left

        leftovers = in_parallel(leftover, groups)
        linear = np.full(len(sample), logit(_rate(sample)) if sample.is_binary else 0.0)
        for _ in range(_NEWTON_STEPS if sample.is_binary else 1):
            rise = slope(linear, sample.is_binary)
            working = linear + (outcome - expected(linear, sample.is_binary)) / rise
            noise = (1 / rise if sample.is_binary else covariance.noise) / rows.precision
            blocks, gram, cross = _solved(groups, leftovers, design, working, noise)
            fit = Ridge.solve(gram, cross, variances)
            for block in blocks:
                missed = noise[block.rows] * block.solved_residuals(fit.coefficients)
                linear[block.rows] = working[block.rows] - missed
            linear = linear.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)

        shape = varying.shape[1], sample.arms - 1
        weights = fit.coefficients[:split], fit.coefficients[split:].reshape(shape)
        posterior = fit.covariance[split:, split:].reshape(*shape, *shape).astype(np.float32)
        doubt = float(np.vdot(level @ fit.covariance[:split, :split], level) / len(level))
        model = ProcessModel(
            baseline, effect, contrasts, *weights, posterior, doubt, sample.is_binary
        )
        noise += covariance.cluster_variance * (sample.cluster is not None)
        precision = gram + np.diag(1 / variances)
        return cls(model, replace(rows, outcome=working), varying, blocks, precision, cross, noise)

    @property
    def effect_freedom(self) -> float:
        """How many parameters' worth of variation the rows gave the effect."""
        return float((1 - np.einsum("iaia->ia", self.model.effect_covariance)[1:]).sum())

    def held_out(self, fold: Array) -> tuple[Array, Array]:
        """Predict each row from the other folds' rows, under the same kernels.

        Returns its outcome under each arm, and the variance of that under its own arm.
        """
        model, rows, doubt = self.model, self.observations, np.zeros(len(fold))
        linear = np.zeros((len(fold), len(model.contrasts)))
        for held in np.unique(fold):
            gram, cross, parts = self.precision.copy(), self.cross.copy(), []
            for block in self.blocks:
                if len(at := np.flatnonzero(fold[block.rows] == held)):
                    covariance = inverse(block.precision[np.ix_(at, at)].astype(float))
                    spread = covariance @ block.solved_design[at]
                    gram -= block.solved_design[at].T @ spread
                    cross -= block.solved_outcome[at] @ spread
                    doubt[block.rows[at]] = covariance.diagonal()
                    parts.append((block.rows[at], covariance @ block.solved_outcome[at], spread))
            posterior = inverse(gram)
            weights = posterior @ cross
            effect_weights = weights[len(model.baseline_weights) :].reshape(
                -1, rows.contrasts.shape[1]
            )
            for at, unexplained, spread in parts:
                doubt[at] += ((spread @ posterior) * spread).sum(1)
                factual = rows.outcome[at] - (unexplained - spread @ weights)
                effects = self.effect_basis[at] @ effect_weights
                level = factual - (effects * rows.contrasts[at]).sum(1)
                linear[at] = level[:, None] + effects @ model.contrasts.T
        rise = slope(linear.mean(1), model.is_binary)
        return expected(linear, model.is_binary), (doubt - self.noise).clip(0) * rise**2


def _rate(sample: Sample) -> float:
    return float((sample.weight @ sample.outcome + 0.5) / (sample.weight.sum() + 1))


def _covariance(
    rows: Observations, sample: Sample, owners: Array, rng: np.random.Generator
) -> Covariance:
    """For a yes/no outcome it is learned on the probabilities, and restated in log-odds."""
    centre = np.average(rows.outcome, weights=rows.precision).item()
    spread = np.average((rows.outcome - centre) ** 2, weights=rows.precision).item()
    if sample.is_binary:
        spread = _rate(sample) * (1 - _rate(sample))
    standard = replace(rows, outcome=(rows.outcome - centre) / (spread**0.5 or 1))
    found = learn_covariance(standard, owners, spread if sample.is_binary else 0.7, rng)
    unit = 1 / spread if sample.is_binary else spread or 1e-6
    baseline, effect = (
        replace(k, variance=unit * k.variance) for k in (found.baseline, found.effect)
    )
    return Covariance(baseline, effect, unit * found.noise, unit * found.cluster_variance)


def _pruned(
    scores: NormalScores, rows: Observations, noise: float, kernel: Kernel
) -> tuple[NormalScores, Kernel]:
    """Without the inputs whose expected slope is under its standard error, which saves time."""
    strength = (
        kernel.variance * kernel.scales**2 / 3 * rows.inputs.var(0) * len(rows.inputs) / noise
    )
    kept = np.flatnonzero(strength >= min(1, strength.max()))
    return scores.only(kept), replace(kernel, scales=kernel.scales[kept])


def _block_rows(inputs: Array, sample: Sample) -> list[Array]:
    """Blocks of like rows, which keep each cluster together as far as they can."""
    count = -(-len(inputs) // (_BINARY_BLOCK_ROWS if sample.is_binary else _BLOCK_ROWS))
    if sample.cluster is None:
        return neighbourhoods(inputs, count)
    _, first, member = np.unique(sample.cluster, return_index=True, return_inverse=True)
    return neighbourhoods(inputs[first][member], count)


def _solved(
    groups: list[Array], leftovers: list[Array], design: Array, outcome: Array, noise: Array
) -> tuple[list[_Block], Array, Array]:
    """The blocks, and the Gram matrix and cross products of generalised least squares."""

    def solve(number: int) -> tuple[_Block, Array, Array]:
        at, total = groups[number], leftovers[number].copy()
        total[np.diag_indices(len(at))] += noise[at]
        precision, own = inverse(total).astype(float), design[at].astype(float)
        block = _Block(at, precision, precision @ own, precision @ outcome[at])
        return block, own.T @ block.solved_design, own.T @ block.solved_outcome

    blocks, grams, crosses = zip(*in_parallel(solve, range(len(groups))), strict=True)
    return list(blocks), np.sum(grams, 0), np.sum(crosses, 0)
