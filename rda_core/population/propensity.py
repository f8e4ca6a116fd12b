"""Weights from a classifier that tells two samples apart."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rda_core.population.balancing import tilted
from rda_core.population.crossfit import CrossFit
from rda_core.population.linear import deviance
from rda_core.population.study import Estimate, Study
from rda_core.population.weighting import Solution, capped
from rda_core.profile.density_ratio import effective_sample_size
from rda_core.protocols import Array

# From features and a mask of one class: each row's log-odds, and the solver's failure, if any.
Classifier = Callable[[Array, Array], tuple[Array, str | None]]

_MOST_STEPS = 1_000


def logistic(features: Array, is_member: Array) -> tuple[Array, str | None]:
    """Plain logistic regression, penalised just enough to stay finite."""
    if not features.shape[1]:
        return np.full(len(features), np.log(is_member.sum() / (~is_member).sum())), None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(C=100, tol=1e-7, max_iter=_MOST_STEPS).fit(features, is_member)
    scores, failure = model.decision_function(features), None
    if model.n_iter_[0] >= _MOST_STEPS:
        failure = f"the logistic model did not converge in {_MOST_STEPS:,} steps"
    elif scores[is_member].min() > scores[~is_member].max():
        failure = "the logistic model did not converge, because the columns separate the samples"
    return scores, failure


def cross_fitted(features: Array, is_member: Array, seed: int) -> tuple[Array, None]:
    """Held-out log-odds, pulled towards the base rate as far as held-out rows ask."""
    y = is_member.astype(float)
    base = np.log(y.sum() / (1 - y).sum())
    scores = CrossFit.learn(features, y, True, seed).held_out
    options = [base + trust * (scores - base) for trust in np.linspace(0, 1, 11)]
    return min(options, key=lambda option: deviance(option, y, True).sum()), None


def between(source: Array, target: Array, classify: Classifier) -> tuple[Array, str | None]:
    """The log-odds of being a target row: for the source rows, then for the target rows."""
    return classify(
        np.vstack([source, target]), np.arange(len(source) + len(target)) >= len(source)
    )


def inverse_weights(
    study: Study, classify: Classifier, columns: Array | slice = slice(None)
) -> tuple[Solution, ...]:
    """Each row's chance of being in the target, over its chance of being in its arm."""
    features, positions = study.features[:, columns], np.arange(len(study.features))
    if study.is_target(study.arms[1]):
        scores, failure = between(features[study.arms[0]], features[study.arms[1]], classify)
        return study.each_arm(lambda rows: Solution(softmax(scores[: len(rows)]), failure))
    ratio, shift_failure = np.zeros(len(features)), None
    if study.inside is None:
        ratio, shift_failure = between(features, study.draws[0][:, columns], classify)
    treated = classify(features, np.isin(positions, study.arms[1]))
    control = -treated[0], treated[1]
    if sum(map(len, study.arms)) < len(features):
        control = classify(features, np.isin(positions, study.arms[0]))
    return tuple(
        Solution(softmax(ratio[rows] - log_expit(scores[rows])), failure or shift_failure)
        for rows, (scores, failure) in zip(study.arms, (control, treated), strict=True)
    )


class InverseWeighting:
    """Normalised inverse propensity weighting, on a logistic model."""

    def estimate(self, study: Study) -> Estimate:
        return Estimate(inverse_weights(study, logistic))


class DoublyRobust:
    """Outcome models, mended by their weighted errors. Every model is cross-fitted."""

    def estimate(self, study: Study) -> Estimate:
        classify = partial(cross_fitted, seed=study.seed)
        starts, goal = map(capped, inverse_weights(study, classify)), study.target.mean(0)
        solutions = tuple(
            _calibrated(start, study.features[rows] - goal)
            for start, rows in zip(starts, study.arms, strict=True)
        )
        return Estimate(solutions, study.correction(solutions))


def _calibrated(start: Solution, gaps: Array) -> Solution:
    """Both models shrink, which leaves some confounding. Balance it, as far as the rows afford."""
    slack = gaps.shape[1] / effective_sample_size(start.weights)
    return capped(Solution(tilted(gaps, start.weights, slack), start.failure))


class DensityRatio:
    """How much likelier each source row is in the target, by a cross-fitted classifier."""

    def solve(self, source: Array, target: Array, seed: int) -> Solution:
        scores, _ = between(source, target, partial(cross_fitted, seed=seed))
        return Solution(softmax(scores[: len(source)]))
