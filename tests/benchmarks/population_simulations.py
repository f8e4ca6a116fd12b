"""Simulations with known answers. Those for effects return X, y, the treatment and the truth."""

import numpy as np
from scipy.special import expit


def decomposition(rng, noise_variance=2, rows=1000, width=50):
    """The tutorial's D²VD design: a fifth confounders, a fifth adjustment variables."""
    X, fifth = rng.normal(size=(rows, width)), width // 5
    treated = rng.random(rows) < expit(X[:, :fifth].sum(1))
    causes = X[:, fifth // 2 - 1 : 2 * fifth]
    y = causes @ rng.random(causes.shape[1]) + treated
    return X, y + rng.normal(0, noise_variance**0.5, rows), treated, 1.0


def confounding(rng, noise_variance=3, rows=2000, width=50, rate=0.8, is_linear=True):
    """The tutorial's DCB design. The truth is the effect on the treated rows that were drawn."""
    X = rng.normal(size=(rows, width))
    treated = rng.random(rows) < expit(X[:, : int(rate * width)].sum(1) + rng.normal(size=rows))
    even = X[:, 1::2]
    effect = 1 + even.sum(1)
    y = even @ np.arange(1, even.shape[1] + 1) + treated * effect
    if not is_linear:
        y += width / 2 * (X[:, ::10] * (X[:, ::10] + X[:, 1::10])).sum(1)
    return X, y + rng.normal(0, noise_variance**0.5, rows), treated, effect[treated].mean()


def _linear(X):
    return X[:, 0] + X[:, 1] - X[:, 3], 1 + X[:, 0], 0.7 * X[:, 0] - 0.5 * X[:, 1]


def _curved(X):
    base = 2 * np.sin(1.5 * X[:, 0]) + X[:, 1] ** 2 + X[:, 0] * X[:, 2]
    return base, 1 + X[:, 0] + np.abs(X[:, 1]), 0.6 * X[:, 0] + 0.7 * np.abs(X[:, 1]) - 0.6


def _stepped(X):
    base = 2 * (X[:, 0] > 0.3) + 2 * (X[:, 1] > 0) * (X[:, 2] > 0) + X[:, 3]
    return base, 2.0 * (X[:, 0] > 0), 1.2 * (X[:, 0] > 0.3) + 0.5 * X[:, 1] - 0.5


def _rare(X):
    base = expit(X[:, 0] + 0.5 * X[:, 1] - 2.5)
    return base, expit(1.3 * X[:, 0] + 0.5 * X[:, 1] - 2) - base, 0.6 * X[:, 0] - 0.4 * X[:, 2]


# From covariates: the untreated outcome, the effect and the log-odds of treatment.
SURFACES = {"linear": _linear, "curved": _curved, "stepped": _stepped, "yes/no": _rare}


def covariates(rng, rows, shifted=False):
    """Six normal columns with correlation 0.2. The shift moves two of their shared causes."""
    own = rng.normal(size=(rows, 6)) + shifted * np.array([0.4, -0.3, 0, 0, 0, 0])
    return 0.8**0.5 * own + 0.2**0.5 * rng.normal(size=(rows, 1))


def observed(rng, surface, rows=1000):
    X = covariates(rng, rows)
    base, effect, log_odds = SURFACES[surface](X)
    treated = rng.random(rows) < expit(log_odds)
    mean = base + treated * effect
    y = rng.random(rows) < mean if surface == "yes/no" else mean + rng.normal(size=rows)
    return X, y, treated


def truths(surface, rows=2_000_000):
    """The population's average effect for each target."""
    rng = np.random.default_rng(0)
    _, effect, log_odds = SURFACES[surface](covariates(rng, rows))
    moved = SURFACES[surface](covariates(rng, rows, shifted=True))[1].mean()
    return {
        "ate": effect.mean(),
        "att": np.average(effect, weights=expit(log_odds)),
        "runtime": moved,
    }


def collinear(rng, correlation, bias, rows=2000):
    """The tutorial's two correlated columns. The bias follows their thinnest training direction."""
    own = rng.normal(size=(rows, 2))
    X = own @ np.linalg.cholesky([[1, correlation], [correlation, 1]]).T
    thin = (X[:, 0] - X[:, 1]) / 2**0.5
    extra = {"bounded": np.tanh(thin / 0.1**0.5), "linear": thin, "none": 0}[bias]
    return X, X.sum(1) + extra + rng.normal(0, 0.5, rows)


def selected(rng, agreement, rows=2000):
    """Three causes of a yes/no outcome, and two flags that only agree with a pair of them."""
    causes = rng.random((rows, 3)) < 0.5
    both = causes[:, 0] & causes[:, 1]
    y = rng.random(rows) < expit(5 * both + causes[:, 2] - 3)
    context = both[:, None] == (rng.random((rows, 2)) < agreement)
    return np.column_stack([causes, context]).astype(float), y


def hospitals(rng, design, offsets, rows=250):
    """X, y and the environment, with one environment for each offset. Two columns cause y.

    "batch": two more columns measure y, each with the environment's own error added.
    "moved": the same columns have no such error, and the offset moves the causes instead.
    "spread": the offset scales how closely those columns follow y, and moves no mean.
    "nuisance": eight columns that say nothing of y move together with the offset.
    """
    offset = np.repeat(offsets, rows)[:, None]
    causes = rng.normal(size=(len(offset), 2)) + (design == "moved") * offset / 2
    y = causes[:, 0] + np.sin(1.5 * causes[:, 1]) + rng.normal(0, 0.5, len(offset))
    noise = rng.normal(size=(len(offset), 8))
    others = {
        "batch": y[:, None] + offset + 0.5 * noise[:, :2],
        "moved": y[:, None] + 0.5 * noise[:, :2],
        "spread": y[:, None] * (1 + offset / 2) + 0.5 * noise[:, :2],
        "nuisance": offset + 0.3 * noise,
    }[design]
    return np.column_stack([causes, others]), y, np.repeat(np.arange(len(offsets)), rows)
