"""Each row's held-out prognosis, and the confounding that its errors let through.

Where treatment follows the prognosis, it follows the part that no model has caught as well. Outcome
and propensity models then err together, and no residual shows it. The bias in an arm's mean is the
variance of that part, times the slope of the arm's log-chance in the prognosis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.linear import Linear, spread, with_intercept
from rda_core.regression.process import ProcessModel, pieces
from rda_core.regression.process_fit import ProcessFit
from rda_core.regression.sample import Sample

MOST_FEATURES = 100
_MOST_ROWS = 16_000
# In standard deviations.
_FURTHEST = 5.0


@dataclass(frozen=True)
class Prognosis:
    """A Gaussian process, and its `held_out` outcomes (rows, arms).

    Its length scales were tuned on all rows, which flatters those outcomes as `tuned` parameters
    would; `tuned_for_effects` of them shape the effects. Their mean squared error under `weight` is
    the process's own `doubt`, plus `noise` that no model could explain.
    """

    model: ProcessModel
    held_out: Array
    tuned: float
    tuned_for_effects: float
    weight: Array
    doubt: float
    noise: float

    @classmethod
    def learn(
        cls, sample: Sample, fold: Array, columns: Array, weight: Array, rng: np.random.Generator
    ) -> Self:
        """On the features in `columns`. `weight` is each row's relative precision."""
        order = rng.permutation(len(sample))
        if sample.cluster is not None:
            order = np.argsort(order[np.unique_inverse(sample.cluster)[1]], kind="stable")
        seen, unseen = np.sort(order[:_MOST_ROWS]), order[_MOST_ROWS:]
        fit = ProcessFit.learn(sample[seen], columns, weight[seen], rng)
        held_out = np.empty((len(sample), sample.arms))
        held_out[seen], variances = fit.held_out(fold[seen])
        held_out[unseen] = np.vstack(
            [fit.model.predict(p) for p in pieces(sample.features[unseen])]
        )
        # A length scale that is fitted to noise flatters as much as a third of a parameter. The
        # effect's scales flatter it only so far as it varies at all.
        each = len(np.unique(sample.owners)) / 3
        doubt = float(np.average(variances, weights=weight[seen]))
        error = np.average(sample.residuals(held_out) ** 2, weights=weight)
        noise = float(error * (1 + 4 * each / len(sample)) - doubt)
        return cls(
            fit.model, held_out, 2 * each, min(each, fit.effect_freedom), weight, doubt, noise
        )

    def unseen_bias(
        self, sample: Sample, columns: Array, outcomes: Array, residuals: Array
    ) -> Array:
        """The bias in each arm's mean, for a model whose held-out `residuals` are these.

        `outcomes` is each row's prognosis by that model or a like one.
        """
        unseen = np.clip(np.average(residuals**2, weights=self.weight) - self.noise, 0, self.doubt)
        spaced = slice(None, None, -(-len(sample) // _MOST_ROWS))
        basis = with_intercept(
            with_prognosis(sample.features[spaced][:, columns], outcomes[spaced])
        )
        slopes = np.zeros(sample.arms)
        for arm in range(sample.arms):
            is_in = (sample.arm[spaced] == arm).astype(float)
            line = Linear.learn(basis, is_in, True, sample.weight[spaced])
            slopes[arm] = line.coefficients[-1] * (1 - is_in.mean())
        return np.asarray(unseen * slopes / spread(outcomes[spaced]))


def with_prognosis(features: Array, outcomes: Array) -> Array:
    """The inputs of a propensity model."""
    inputs = np.column_stack([features, (outcomes - outcomes.mean()) / spread(outcomes)])
    return np.asarray(inputs.clip(-_FURTHEST, _FURTHEST, out=inputs))
