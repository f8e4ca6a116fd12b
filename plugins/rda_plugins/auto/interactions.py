"""Plain interaction tests as a model: the effect changes along a few columns, or along none.

It is a sum of single effects (after Wang, Sarkar, Carbonetto and Stephens 2020), each of which is a
line or a step in one arm. It has already paid for the number of tests, so the stack falls back on
it, and not on a constant, where the richer models' effects are not borne out.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

from rda_core.protocols import Array
from rda_core.regression.hinges import ABOVE, LINE, knots_near, shaped
from rda_plugins.auto.products import Factor
from rda_plugins.auto.terms import Term, TermModel

EFFECTS = 3
_SWEEPS = 2
_DRAWS = 100
_STEPS_AT = np.array([0.15, 0.5, 0.85])
# The prior variances of an interaction, in squared standard errors.
_SIZES = np.array([9.0, 100.0])[:, None, None]
# The prior odds of a first interaction. Half of one is then kept at a Bonferroni level near 0.1.
_ODDS = 2.0
_NEGLIGIBLE = 0.1


@dataclass(frozen=True)
class _SingleEffect:
    """For each candidate and arm: the log-odds that it is the one, and then its size and error."""

    odds: Array
    sizes: Array
    errors: Array

    def estimate(self, features: Array) -> Array:
        """Nearly all of a clear interaction, and nearly nothing of a doubtful one."""
        by_feature = np.logaddexp.reduceat(self.odds, np.unique(features, return_index=True)[1])
        kept = expit(2 * by_feature.max()) * softmax(2 * self.odds)
        return np.asarray(np.where(kept > _NEGLIGIBLE, kept * self.sizes, 0))

    def draw(self, rng: np.random.Generator) -> Array:
        drawn = np.zeros(self.odds.shape)
        at = np.searchsorted(softmax(np.append(self.odds, 0)).cumsum(), rng.random())
        if at < drawn.size:
            drawn.flat[at] = rng.normal(self.sizes.flat[at], self.errors.flat[at])
        return drawn


def fit_interactions(
    features: Array, surprise: Array, residual: Array, noise: float, rng: np.random.Generator
) -> TermModel | None:
    """Regress `residual` on `surprise` (rows, arms) times each centred line and step.

    `surprise` is a row's arm less its propensities. Both are scaled by the weights' roots.
    """
    factors = _candidates(features)
    if not factors:
        return None
    owners, arms = np.array([factor.feature for factor in factors]), surprise.shape[1]
    values = np.array([shaped(features[:, f.feature], f.shape, f.knot) for f in factors])
    # With two arms, the control's tests are the same tests.
    first = int(arms == 2)
    surprise = surprise[:, first:].astype(np.float32)
    information = (surprise**2).sum(0) + 1e-9
    centres = values @ surprise**2 / information
    lengths = np.maximum(values**2 @ surprise**2 - centres**2 * information, 1e-5 * information)
    # A test that leans on the noisier rows has their noise: the sandwich variance (White 1980).
    squares = (residual**2 / (np.mean(residual**2) + 1e-30)).astype(np.float32)
    loudness = surprise**2 * squares[:, None]
    sandwich = values**2 @ loudness - centres * (2 * values @ loudness - centres * loudness.sum(0))
    noises = noise * np.maximum(sandwich / lengths, 1)
    tests = np.bincount(owners)[owners, None] * len(set(owners)) * (arms - first) * len(_SIZES)

    effects, fitted = {}, np.zeros((EFFECTS, len(residual)))
    for rank in list(range(EFFECTS)) * _SWEEPS:
        left = surprise * (residual - fitted.sum(0) + fitted[rank]).astype(np.float32)[:, None]
        slopes, kept = (values @ left - centres * left.sum(0)) / lengths, _SIZES / (1 + _SIZES)
        evidence = (slopes**2 * lengths / noises * kept - np.log1p(_SIZES)) / 2
        # Each further interaction is less likely than the one before.
        odds = logsumexp(evidence, axis=0) + np.log(_ODDS / (1 + rank) ** 2 / tests)
        kept = (softmax(evidence, axis=0) * kept).sum(0)
        effects[rank] = _SingleEffect(odds, kept * slopes, np.sqrt(kept * noises / lengths))
        found = effects[rank].estimate(owners)
        used = np.flatnonzero(found.any(1))
        fitted[rank] = ((values[used].T @ found[used] - (centres * found).sum(0)) * surprise).sum(1)

    def as_terms(coefficients: Array) -> dict[Term, float]:
        terms: dict[Term, float] = defaultdict(float, {Term(0, ()): 0.0})
        for at, arm in np.argwhere(coefficients).tolist():
            terms[Term(first + arm, (factors[at],))] = coefficients[at, arm]
            terms[Term(first + arm, ())] -= coefficients[at, arm] * centres[at, arm]
        return terms

    estimate = np.sum([effect.estimate(owners) for effect in effects.values()], axis=0)
    # Mirrored about the estimate, the draws' variance counts what the estimate left out.
    errors = [sum(each.draw(rng) for each in effects.values()) - estimate for _ in range(_DRAWS)]
    draws = [as_terms(estimate + (-1) ** at * error) for at, error in enumerate(errors)]
    return TermModel.of(as_terms(estimate), draws, arms)


def _candidates(features: Array) -> list[Factor]:
    factors = []
    for feature, values in enumerate(features.T):
        knots = knots_near(values, _STEPS_AT).tolist()
        factors += [Factor(feature, ABOVE, knot) for knot in knots]
        factors += [Factor(feature, LINE, 0.0)] * (len(knots) > 1)
    return factors
