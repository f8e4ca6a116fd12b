"""Weighing the kinds by a loss that is about effects: the R-loss (Nie and Wager 2021).

A kind may predict outcomes well while the variation in its effects is noise, or confounding. So the
outcome's expectation at given covariates is taken out first, and what is left is regressed on each
kind's held-out effects, times the arm less its propensity.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, softmax

from rda_core.protocols import Array
from rda_core.regression.crossfit import held_out_log_odds
from rda_core.regression.folds import deal, design_effect
from rda_core.regression.prognosis import with_prognosis
from rda_core.regression.sample import Sample
from rda_plugins.auto.interactions import EFFECTS, fit_interactions
from rda_plugins.auto.members import fit_kinds
from rda_plugins.auto.offsets import arm_offsets
from rda_plugins.auto.stack import Kind, Stack, differences, predict
from rda_plugins.auto.terms import TermModel

# A smaller share is dropped, which saves its time at each prediction.
_LEAST_SHARE = 0.07
# The prior standard deviation of a kind's share of the effects, about its share of the outcomes.
_SHARE_SPREAD = 0.2
# The part of the kinds' variation in effects that is real: often none, often all, or in between.
_REAL = np.linspace(0, 1, 11)
# A difference of probabilities is seldom constant, for it moves with the risk.
_CHANCE_OF_NONE, _BINARY_CHANCE_OF_NONE, _CHANCE_BETWEEN = 0.4, 0.1, 0.3
# An interaction that was picked from many fits the rows as two parameters would.
_PARAMETERS_PER_INTERACTION = 2
_INTERACTION_CELLS = 5_000_000
# The members' posteriors leave out that their structure is chosen from the rows as well.
_UNDERSTATEMENT = 1.15


def learn_stack(versions: list[Sample], folds: int, rng: np.random.Generator) -> Stack:
    """`versions` are the same rows with their gaps filled differently."""
    sample = versions[0]
    fitted = fit_kinds(versions, deal(sample.arm, sample.cluster, folds, rng), rng)
    held_out, prognosis = fitted.held_out, fitted.prognosis
    is_process = np.arange(len(held_out)) == 0

    residuals = np.array([sample.residuals(each) for each in held_out])
    root = np.sqrt(sample.weights_for(np.median(residuals, axis=0)))
    residuals[0] *= 1 + prognosis.tuned / len(sample)
    outcome_shares = _best_mixture((residuals * root).T)
    outcomes = np.tensordot(outcome_shares, held_out, 1)
    chances = _propensities(sample, fitted.columns, outcomes.mean(1), int(rng.integers(2**31)))
    loss = _RLoss.of(sample, outcomes, chances)

    arm_shares = np.bincount(sample.arm, minlength=sample.arms) / len(sample)
    effects = differences(held_out, arm_shares)
    typical = effects.mean(1)
    interactions = _interactions(sample, loss, rng)
    plain = 0 * outcomes if interactions is None else predict(interactions, sample.features)
    found = 0 if interactions is None else min(int(interactions.mean[1:].any(1).sum()), EFFECTS)
    contest = _Contest(
        loss,
        np.array([loss.explained_by(each) for each in effects]),
        prognosis.tuned_for_effects * is_process,
        loss.explained_by(plain),
        _PARAMETERS_PER_INTERACTION * found,
        _BINARY_CHANCE_OF_NONE if sample.is_binary else _CHANCE_OF_NONE,
    )
    shares = contest.shares_near(outcome_shares)
    real = contest.real_share(shares)

    stacked = real * np.tensordot(shares, effects, 1) + (1 - real) * (shares @ typical + plain)
    expected = (outcomes * chances).sum(1)
    left = sample.outcome - expected - (stacked * loss.surprise).sum(1)
    offsets, variances = arm_offsets(sample, loss.surprise, left)
    bias = prognosis.unseen_bias(
        sample, fitted.columns, outcomes.mean(1), outcome_shares @ residuals
    )
    kinds = tuple(
        Kind(fitted.members[at], shares[at], arm_shares, typical[at], real)
        for at in np.flatnonzero(shares)
    )
    inflation = _UNDERSTATEMENT * loss.clustering
    return Stack(kinds, offsets - bias, variances + bias**2 / 2, interactions, inflation)


@dataclass(frozen=True)
class _RLoss:
    """`target` is the outcome less its expectation, weighted by `root`, less constant effects.

    `noise` is raised by the factor `clustering`, so that it measures the evidence in the rows.
    """

    surprise: Array
    root: Array
    constants: Array
    target: Array
    noise: float
    clustering: float

    @classmethod
    def of(cls, sample: Sample, outcomes: Array, chances: Array) -> "_RLoss":
        residuals = sample.residuals(outcomes)
        root = np.sqrt(sample.weights_for(residuals))
        surprise = (sample.arm[:, None] == np.arange(sample.arms)) - chances
        constants = np.linalg.qr(surprise[:, 1:] * root[:, None])[0]
        target = (sample.outcome - (outcomes * chances).sum(1)) * root
        scores = surprise.T * residuals * root**2
        clustering = float(np.mean([design_effect(each, sample.cluster) for each in scores]))
        noise = clustering * np.mean((residuals * root) ** 2) + 1e-12
        return cls(
            surprise, root, constants, target - constants @ (target @ constants), noise, clustering
        )

    def explained_by(self, effects: Array) -> Array:
        """The part of `target` that these effects (rows, arms) claim."""
        claimed = (effects * self.surprise).sum(1) * self.root
        return np.asarray(claimed - self.constants @ (claimed @ self.constants))


@dataclass(frozen=True)
class _Contest:
    """What the kinds and the plain interactions claim, and how many parameters flatter each."""

    loss: _RLoss
    claims: Array
    parameters: Array
    plain_claim: Array
    plain_parameters: float
    chance_of_none: float

    def real_share(self, shares: Array) -> float:
        """The part of the variation that goes to these kinds: 0 if that is likelier than not."""
        claim, left = shares @ self.claims - self.plain_claim, self.loss.target - self.plain_claim
        fits = (_REAL * (claim @ left) - _REAL**2 * (claim @ claim) / 2) / self.loss.noise
        fits -= _REAL * (shares @ self.parameters - self.plain_parameters)
        prior = np.full(len(_REAL), _CHANCE_BETWEEN / (len(_REAL) - 2))
        prior[[0, -1]] = self.chance_of_none, 1 - _CHANCE_BETWEEN - self.chance_of_none
        posterior = softmax(np.log(prior) + fits)
        return 0.0 if posterior[0] > 0.5 else float(posterior @ _REAL)

    def shares_near(self, outcome_shares: Array) -> Array:
        """Effects are seen through much noise, so the shares of the outcomes are the prior."""
        real, count = self.real_share(outcome_shares), len(self.loss.target)
        missed = self.loss.target - (1 - real) * self.plain_claim - real * self.claims
        missed *= (1 + real * self.parameters / count)[:, None]
        pull = (np.eye(len(missed)) - outcome_shares[:, None]) / _SHARE_SPREAD
        return _best_mixture(np.vstack([missed.T, pull * np.sqrt(self.loss.noise)]))


def _propensities(sample: Sample, columns: Array, prognosis: Array, seed: int) -> Array:
    """Each row's cross-fitted chance of each arm."""
    inputs, odds = with_prognosis(sample.features[:, columns], prognosis), []
    for arm in range(sample.arms == 2, sample.arms):
        odds.append(
            held_out_log_odds(inputs, sample.arm == arm, seed, sample.weight, sample.cluster)
        )
    chances = expit(np.column_stack([-odds[0], odds[0]] if sample.arms == 2 else odds))
    return np.asarray(chances / chances.sum(1, keepdims=True))


def _best_mixture(errors: Array) -> Array:
    """The convex combination of the columns that has the least sum of squares."""
    system = np.vstack([errors / (np.linalg.norm(errors) + 1e-12), np.ones(errors.shape[1])])
    shares = nnls(system, np.r_[np.zeros(len(errors)), 1])[0]
    shares = np.where(shares >= _LEAST_SHARE * shares.sum(), shares, 0)
    return np.asarray(shares / shares.sum())


def _interactions(sample: Sample, loss: _RLoss, rng: np.random.Generator) -> TermModel | None:
    at = rng.permutation(len(sample))[: _INTERACTION_CELLS // sample.features.shape[1]]
    surprise, noise = loss.surprise[at] * loss.root[at, None], loss.clustering * loss.target.var()
    return fit_interactions(sample.features[at], surprise, loss.target[at], noise + 1e-12, rng)
