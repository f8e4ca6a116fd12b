"""Weighing all columns' evidence together.

One column of a short table says little. But a table has habits: its population has moved or has
not, and those who withhold answers also falsify them, at like rates. Each habit is a hypothesis
about every column, and the columns are independent given the habits.
"""

import numpy as np
from scipy.special import logsumexp

from rda_core.detection.evidence import RATES
from rda_core.protocols import Array

# Each column's chance of each kind of shift, where the population has moved not at all, in a few
# columns, or throughout.
_DRIFTS = np.array([[0.985, 0.005, 0.006, 0.004], [0.7, 0.1, 0.15, 0.05], [0.2, 0.3, 0.3, 0.2]])
_DRIFT_PRIOR = np.array([0.5, 0.25, 0.25])
# The chance of any false values under each drift: in a table without new gaps, and with them.
_FALSE_PRIOR = np.array([[0.05, 0.005, 1e-4], [0.5, 0.1, 0.005]])
_SHARED_RATES = (0.025, 0.05, 0.08, 0.125, 0.18, 0.25, 0.33)
# False cells for each missing one.
_RATIOS = (0.5, 1.0, 1.5)


def drift_chances(tables: Array, withheld: Array) -> Array:
    """How far the population has moved, judged with no prejudice against false values."""
    habits, weights = _habits(withheld)
    prior = _DRIFT_PRIOR[:, None] * np.r_[1, weights]
    return np.asarray(_posterior(tables, habits, prior)[0].sum(1))


def pool(tables: Array, withheld: Array, distrusted: Array, drift: Array) -> Array:
    """Each column's posterior over `RATES`, from evidence of shape (columns, shifts, rates).

    `withheld` is each column's share of newly missing cells, and `drift` is from `drift_chances`.
    """
    habits, weights = _habits(withheld)
    habits[:, distrusted] = 0.1 * habits[:, distrusted] + 0.9 * _around(0.12, 1.0)
    false_prior = _FALSE_PRIOR[int(withheld.any())][:, None]
    prior = np.hstack([1 - false_prior, false_prior * weights])
    chances, rates = _posterior(tables, habits, prior, each_drift=True)
    return np.asarray(np.einsum("d,dh,dhcr->cr", drift, chances, rates))


def _posterior(
    tables: Array, habits: Array, prior: Array, each_drift: bool = False
) -> tuple[Array, Array]:
    """The chances (drifts, habits), and given those, of each column's rate."""
    logs = logsumexp(tables[None] + np.log(_DRIFTS)[:, None, :, None], axis=2)
    likelihood = np.exp(np.maximum(logs - logs.max((0, 2), keepdims=True), -600))
    joint = likelihood[:, None] * habits
    each = joint.sum(3)
    total = np.log(each).sum(2) + np.log(prior)
    chances = np.exp(total - logsumexp(total, axis=1 if each_drift else None, keepdims=True))
    return chances, joint / each[..., None]


def _habits(withheld: Array) -> tuple[Array, Array]:
    """Priors (habits, columns, rates), the truthful habit first, and the other habits' weights."""
    is_gappy, everywhere = withheld > 0, np.ones(len(withheld))
    any_rate = _around(0.12, 1.0)
    few = min(0.15, 2 / len(withheld))
    found = [(0.0, 0 * everywhere, any_rate), (3.0, few * everywhere, any_rate)]
    found.append((1.0, 0.5 * everywhere, any_rate))
    for rate in _SHARED_RATES:
        found += [
            (1 / len(_SHARED_RATES), share * everywhere, _around(rate))
            for share in (few, 0.3, 0.95)
        ]
    if is_gappy.any():
        scope = np.where(is_gappy, 0.97, 0.003)
        found.append((3.0, 0.6 * scope, any_rate))
        found += [(6 / len(_SHARED_RATES), scope, _around(rate)) for rate in _SHARED_RATES]
        typical = float(np.median(withheld[is_gappy]))
        smoothed = np.where(is_gappy, np.sqrt(withheld * typical), typical)
        found += [(4.0, scope, _around(ratio * smoothed[:, None])) for ratio in _RATIOS]
    habits = np.array(
        [p[:, None] * rates + (1 - p[:, None]) * (RATES == 0) for _, p, rates in found]
    )
    weights = np.array([weight for weight, _, _ in found[1:]])
    return habits, weights / weights.sum()


def _around(rate: float | Array, spread: float = 0.2) -> Array:
    """A log-normal prior over the positive `RATES`, with a little left for all of them."""
    logs = np.log(RATES[1:])
    density = (np.exp(-0.5 * ((logs - np.log(rate)) / spread) ** 2) + 1e-4) * np.gradient(logs)
    density /= density.sum(-1, keepdims=True)
    return np.concatenate([np.zeros((*density.shape[:-1], 1)), density], axis=-1)
