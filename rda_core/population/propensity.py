"""Weights from a classifier that tells two samples apart."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rda_core.population.balancing import tilted
from rda_core.population.study import Estimate, Study
from rda_core.population.weighting import Solution, capped
from rda_core.profile.density_ratio import effective_sample_size
from rda_core.protocols import Array
from rda_core.regression.crossfit import held_out_log_odds

# From features, a mask of one class, weights and clusters: each row's log-odds, and any failure.
Classifier = Callable[[Array, Array, Array, Array | None], tuple[Array, str | None]]

_MOST_STEPS = 1_000


def logistic(
    features: Array, is_member: Array, weight: Array, _: Array | None
) -> tuple[Array, str | None]:
    """Plain logistic regression, penalised just enough to stay finite."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(C=100, tol=1e-7, max_iter=_MOST_STEPS)
        model.fit(features, is_member, weight)
    scores, failure = model.decision_function(features), None
    if model.n_iter_[0] >= _MOST_STEPS:
        failure = f"the logistic model did not converge in {_MOST_STEPS:,} steps"
    elif scores[is_member].min() > scores[~is_member].max():
        failure = "the logistic model did not converge, because the columns separate the samples"
    return scores, failure


def cross_fitted(
    features: Array, is_member: Array, weight: Array, cluster: Array | None, seed: int
) -> tuple[Array, None]:
    return held_out_log_odds(features, is_member, seed, weight, cluster), None


def between(
    source: Array,
    target: Array,
    classify: Classifier,
    weight: Array | None = None,
    cluster: Array | None = None,
) -> tuple[Array, str | None]:
    """The log-odds of being a target row: for the source rows, then for the target rows.

    `weight` and `cluster` cover the rows in that order too.
    """
    is_target = np.arange(len(source) + len(target)) >= len(source)
    weight = np.ones(len(is_target)) if weight is None else weight
    return classify(np.vstack([source, target]), is_target, weight, cluster)


def inverse_weights(
    study: Study, classify: Classifier, limit: Callable[[Solution], Solution] = lambda same: same
) -> tuple[Solution, ...]:
    """Each row's chance of being in the target over that of its arm, times its sampling weight.

    `limit` may change the first factor.
    """
    features, given = study.features, (study.weight, study.cluster)

    def weighted(rows: Array, logs: Array, failure: str | None) -> Solution:
        return _sampled(limit(Solution(softmax(logs), failure)), study.weight[rows])

    if study.is_target(study.arms[1]):
        both = np.concatenate(study.arms)
        arms = features[study.arms[0]], features[study.arms[1]]
        scores, failure = between(*arms, classify, study.weight[both], study.clusters_of(both))
        return study.each_arm(lambda rows: weighted(rows, scores[: len(rows)], failure))
    ratio, shift_failure = np.zeros(len(features)), None
    if study.inside is None:
        own = np.arange(1, study.draws.shape[1] + 1)
        cluster = None if study.cluster is None else np.r_[study.cluster, -own]
        weight = np.r_[study.weight, np.ones(len(own))]
        ratio, shift_failure = between(features, study.draws[0], classify, weight, cluster)
    positions = np.arange(len(features))
    treated = classify(features, np.isin(positions, study.arms[1]), *given)
    control = -treated[0], treated[1]
    if sum(map(len, study.arms)) < len(features):
        control = classify(features, np.isin(positions, study.arms[0]), *given)
    return tuple(
        weighted(rows, ratio[rows] - log_expit(scores[rows]), failure or shift_failure)
        for rows, (scores, failure) in zip(study.arms, (control, treated), strict=True)
    )


class InverseWeighting:
    """Normalised inverse propensity weighting, on a logistic model."""

    takes_sample_weight = True

    def estimate(self, study: Study) -> Estimate:
        return Estimate(inverse_weights(study, logistic))


class DoublyRobust:
    """Outcome models, mended by their weighted errors. Every model is cross-fitted."""

    takes_sample_weight = True

    def estimate(self, study: Study) -> Estimate:
        classify = partial(cross_fitted, seed=study.seed)
        starts, goal = inverse_weights(study, classify, capped), study.goal
        solutions = tuple(
            _calibrated(start, study.features[rows] - goal, study.weight[rows])
            for start, rows in zip(starts, study.arms, strict=True)
        )
        return Estimate(solutions, study.correction(solutions))


def _calibrated(start: Solution, gaps: Array, weight: Array) -> Solution:
    """Both models shrink, which leaves some confounding. Balance it, as far as the rows afford."""
    slack = gaps.shape[1] / effective_sample_size(start.weights)
    factors = tilted(gaps, start.weights, slack) / np.maximum(weight, 1e-12) * (weight > 0)
    return _sampled(capped(Solution(factors / factors.sum(), start.failure)), weight)


def _sampled(factors: Solution, weight: Array) -> Solution:
    """Sampling weights are given by design, so they come on top of any cap."""
    return Solution(factors.weights * weight / (factors.weights @ weight), factors.failure)


class DensityRatio:
    """How much likelier each source row is in the target, by a cross-fitted classifier."""

    def solve(self, source: Array, target: Array, seed: int) -> Solution:
        scores, _ = between(source, target, partial(cross_fitted, seed=seed))
        return Solution(softmax(scores[: len(source)]))
