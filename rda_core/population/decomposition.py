"""Data-driven variable decomposition, D²VD (Kuang et al. 2017).

One problem finds the outcome's coefficients a, the treatment's b and the effect's c:

    minimise |(y - U a) ⊙ W(b) - U c|²,  where W = (t - e) / (e (1 - e)) and e = expit(U b),

subject to a small logistic loss, sparse a, b and c, and a ⊙ b = 0, all here as penalties. Columns
with b ≠ 0 are the confounders, and those with a ≠ 0 the adjustment variables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from rda_core.population.propensity import between, logistic
from rda_core.population.study import Estimate, Study
from rda_core.population.weighting import Solution, capped
from rda_core.protocols import Array
from rda_core.regression.linear import Linear, deviance, with_intercept

# In standard errors. A confounder that is missed costs bias, so the lasso drops only coefficients
# under the first figure. A column is named in the result from the second.
_FAINT, _CLEAR = 1.0, 2.5
# The weight of |a ⊙ b|², in squared standard errors, rises in steps, so the roles settle slowly.
_SEPARATIONS = (0.01, 1.0)
# The logistic loss is a constraint, so it outweighs the squared error, which favours even weights.
_TREATMENT_WEIGHT = 20.0
# In log-odds: the weights of W stop growing here.
_MOST_ODDS = 3.0


class VariableDecomposition:
    """Weigh by the confounders, after taking the adjustment variables out of the outcome."""

    def estimate(self, study: Study) -> Estimate:
        rows = np.concatenate(study.arms)
        basis, y = with_intercept(study.features[rows]), study.outcome[rows]
        treated = np.isin(rows, study.arms[1]).astype(float)
        problem = JointProblem.of(basis, treated, y)
        (outcome, treatment, effect), failure = problem.solve()
        solutions = _weights(study, with_intercept(study.features) @ treatment, failure)
        is_clear = np.abs(problem.pilot / problem.errors) > _CLEAR

        # The lasso shrinks, and the weights are bounded. A regression on the columns that the
        # problem kept removes the imbalance that is left. Only its interactions are shrunk.
        main = (outcome != 0) | (treatment != 0) | (effect != 0)
        main[0], share = True, treated.mean()
        design = np.hstack([basis[:, main], basis[:, main] * (treated - share)[:, None]])
        slopes = Linear.learn(design, y, False).coefficients
        plain = slice(main.sum() + 1)
        unshrunk = Linear.learn(design[:, plain], y - design @ slopes, False, shrink=False)
        slopes[plain] += unshrunk.coefficients
        missed = np.zeros(len(slopes))
        for arm, (at, solution) in enumerate(zip(study.arms, solutions, strict=True)):
            gap = np.r_[0, study.goal - solution.weights @ study.features[at]][main]
            missed += (2 * arm - 1) * np.r_[gap, (arm - share) * gap]
        variance = float(missed[plain] @ unshrunk.covariance @ missed[plain])

        confounders = (is_clear[1] & main)[1:]
        adjusters = ((is_clear[0] | is_clear[2]) & main)[1:] & ~confounders
        roles = {"confounders": confounders, "adjustment_variables": adjusters}
        return Estimate(solutions, float(missed @ slopes), roles, variance)


@dataclass(frozen=True)
class JointProblem:
    """`pilot` and `errors` are separate fits of a, b and c, and their standard errors: (3, width).

    They set the penalties, which the tutorial leaves to the user. `noise` is the pilot's variance
    of the adjusted outcome, which puts its squared error on the scale of a log-likelihood. A clear
    cause of the treatment (`is_cause`) must stay in b, or the logistic loss would not be small.
    """

    basis: Array
    treated: Array
    y: Array
    pilot: Array
    errors: Array
    is_cause: Array
    noise: float

    @classmethod
    def of(cls, basis: Array, treated: Array, y: Array) -> Self:
        interacted = np.hstack([basis, basis * (treated - treated.mean())[:, None]])
        outcome = Linear.learn(interacted, y, False, shrink=False)
        treatment = Linear.learn(basis, treated, True, shrink=False)
        pilot = np.insert(outcome.coefficients.reshape(2, -1), 1, treatment.coefficients, axis=0)
        errors = np.insert(outcome.errors.reshape(2, -1), 1, treatment.errors, axis=0)
        is_cause = np.r_[False, treatment.significance > _CLEAR]
        adjusted = y - basis @ (pilot[0] * ~is_cause)
        noise = (adjusted * _signed_weights(basis @ pilot[1], treated)[0]).var() + 1e-9
        return cls(basis, treated, y, pilot, errors, is_cause, float(noise))

    def objective(self, coefficients: Array, separation: float) -> tuple[float, Array]:
        """Everything but the lasso, and its gradient, at coefficients of shape (3, width)."""
        adjustment, odds, effect = coefficients @ self.basis.T
        signed, signed_slope = _signed_weights(odds, self.treated)
        missed = ((self.y - adjustment) * signed - effect) / self.noise
        loss = self.noise * missed @ missed / 2
        loss += _TREATMENT_WEIGHT * deviance(odds, self.treated, True).sum()
        in_odds = missed * (self.y - adjustment) * signed_slope
        in_odds += _TREATMENT_WEIGHT * (expit(odds) - self.treated)
        gradient = np.array([-missed * signed, in_odds, -missed]) @ self.basis
        sizes = coefficients[:2, 1:] / self.errors[:2, 1:]
        gradient[:2, 1:] += separation * sizes * sizes[::-1] ** 2 / self.errors[:2, 1:]
        return float(loss + separation * (sizes.prod(0) ** 2).sum() / 2), gradient

    def solve(self) -> tuple[Array, str | None]:
        """a, b and c, and the solver's failure, if any. Each is split by sign for the lasso."""
        sizes = (self.pilot / self.errors).ravel()
        most = np.where(np.r_[self.is_cause, np.zeros(2 * len(self.is_cause))], 0, np.inf)
        parts = np.clip([sizes, -sizes], 0, most).ravel()
        for separation in _SEPARATIONS:
            found = minimize(
                self._penalised(separation),
                parts,
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(0, np.tile(most, 2)),
                options={"ftol": 1e-7},
            )
            parts = found.x
        failure = "the variable decomposition did not converge" if found.status == 1 else None
        return self._joined(parts), failure

    def _penalised(self, separation: float) -> Callable[[Array], tuple[float, Array]]:
        # An adaptive lasso (Zou 2006), which spares the intercepts.
        lasso = _FAINT**2 / np.maximum(np.abs(self.pilot / self.errors), 0.01)
        lasso[:, 0] = 0
        lasso[1] *= _TREATMENT_WEIGHT
        lasso = np.tile(lasso.ravel(), 2)

        def penalised(parts: Array) -> tuple[float, Array]:
            loss, gradient = self.objective(self._joined(parts), separation)
            gradient = (gradient * self.errors).ravel()
            return float(loss + lasso @ parts), np.r_[gradient, -gradient] + lasso

        return penalised

    def _joined(self, parts: Array) -> Array:
        return np.asarray(np.subtract(*parts.reshape(2, 3, -1)) * self.errors)


def _signed_weights(odds: Array, treated: Array) -> tuple[Array, Array]:
    """W, which is 1 / e for the treated and -1 / (1 - e) for the others, and its slope."""
    sign, bounded = 2 * treated - 1, np.tanh(odds / _MOST_ODDS)
    against = np.exp(-sign * _MOST_ODDS * bounded)
    return sign * (1 + against), -against * (1 - bounded**2)


def _weights(study: Study, odds: Array, failure: str | None) -> tuple[Solution, ...]:
    """Inverse propensities, times each row's odds of being in the target against the two arms."""
    both, towards = np.concatenate(study.arms), np.zeros(len(odds))
    if study.is_target(study.arms[1]):
        towards = -np.logaddexp(0, -odds)
    elif study.inside is None or len(both) < len(odds):
        scores, shift_failure = between(study.features[both], study.draws[0], logistic)
        towards[both], failure = scores[: len(both)], failure or shift_failure

    def solve(rows: Array) -> Solution:
        treated = np.full(len(rows), rows is study.arms[1])
        logs = towards[rows] + np.log(np.abs(_signed_weights(odds[rows], treated)[0]))
        return Solution(np.exp(logs - logs.max()), failure)

    return tuple(map(capped, study.each_arm(solve)))
