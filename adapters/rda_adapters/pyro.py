"""Pyro's fitted CEVAE. Its own `ite` samples afresh; here every row meets the same fixed draws."""

from functools import cache, partial
from typing import Any

import numpy as np
from scipy import stats

from rda_adapters.recognition import comes_from, is_a, require_fitted
from rda_adapters.torch_calls import frozen_copy, run
from rda_core.protocols import Array, Foreign

_DRAWS = 32


def view(model: Any) -> Foreign | None:
    if not comes_from(model, "pyro.contrib.cevae"):
        return None
    require_fitted(model, "whiten")
    effects = partial(_effects, frozen_copy(model).float())
    return Foreign(partial(run, effects, chunk_rows=256), width=model.feature_dim)


def _effects(model: Any, rows: Any) -> Any:
    """E[y(1) - y(0) | x] under q(t | x) q(y | x, t) q(z | x, t, y), with t summed out exactly."""
    x, guide, effects = model.whiten(rows), model.guide, 0
    noise = x.new_tensor(_latent_noise(guide.latent_dim))[:, None]
    control, treated = x.new_zeros(len(x)), x.new_ones(len(x))
    for t in (control, treated):
        y, shares = _outcome_draws(guide.y_dist(t, x))
        posterior = guide.z_dist(y, t, x.expand(_DRAWS, -1, -1))
        z = posterior.mean + posterior.stddev * noise
        differences = model.model.y_dist(treated, z).mean - model.model.y_dist(control, z).mean
        effects += guide.t_dist(x).log_prob(t).exp() * (shares * differences).sum(0)
    return effects


def _outcome_draws(outcome: Any) -> tuple[Any, Any]:
    """Values (draws, rows) that stand for a distribution, and the share of each."""
    mean = outcome.mean
    levels = (np.arange(_DRAWS)[:, None] + 0.5) / _DRAWS
    if is_a(outcome, "Bernoulli"):
        values = mean.new_tensor(levels.round()).expand(-1, len(mean))
        return values, outcome.log_prob(values).exp() * 2 / _DRAWS
    if is_a(outcome, "StudentT"):
        quantiles = mean.new_tensor(stats.t.ppf(levels, float(outcome.df[0])))
        return outcome.loc + outcome.scale * quantiles, 1 / _DRAWS
    return outcome.icdf(mean.new_tensor(levels)), 1 / _DRAWS


@cache
def _latent_noise(latent: int) -> Array:
    """Draws with a standard Gaussian's exact mean and variance, in opposite pairs."""
    half = stats.norm.ppf(stats.qmc.LatinHypercube(latent, rng=0).random(_DRAWS // 2))
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.stack([half, -half], 1).reshape(_DRAWS, latent)
