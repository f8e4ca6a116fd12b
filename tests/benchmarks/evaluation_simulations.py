"""Studies whose true effects are known, and the true measures of a model in each."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import rda_core as rda

COLUMNS = ["a", "b", "c", "flag", "spare"]
SETTINGS = ("trial", "observed", "three arms, yes/no", "clusters", "observed, gaps")


@dataclass
class Drawn:
    """`effects` are the true ones, and `predicted` an imperfect model's: a column for each arm."""

    X: pd.DataFrame
    y: np.ndarray
    options: dict
    effects: np.ndarray
    predicted: np.ndarray


def draw(setting, count, seed):
    rng = np.random.default_rng(seed)
    size = 10 if setting == "clusters" else 1
    cluster = np.arange(count) // size
    shared = rng.normal(size=(cluster[-1] + 1, 4))[cluster]
    a = shared[:, 0]
    b, c, spare = 0.6 * a + 0.8 * rng.normal(size=count), *rng.normal(size=(2, count))
    flag = rng.integers(2, size=count)
    X = pd.DataFrame(np.column_stack([a, b, c, flag, spare]), columns=COLUMNS)
    if setting == "observed, gaps":
        X = X.mask(rng.random(X.shape) < 0.15)
    known = X.fillna(0)
    predicted = (0.7 + 0.9 * known["a"] + 0.4 * known["c"] + 0.3 * known["flag"]).to_numpy()
    effect, baseline = 0.5 + 0.6 * a + 0.5 * flag * (b > 0), a + np.sin(b) + 0.4 * b * c
    if setting == "three arms, yes/no":
        arm = rng.choice(3, count, p=[0.5, 0.25, 0.25])
        risks = expit(0.5 * baseline[:, None] - 1 + np.outer(effect, [0, 1, -0.7]))
        y = rng.random(count) < risks[np.arange(count), arm]
        options = {"treatment": arm, "propensity": 0.25}
        return Drawn(X, y, options, risks[:, 1:] - risks[:, :1], np.outer(predicted, [0.15, -0.1]))
    chance = expit(0.6 * a - 0.5 * b + 0.4 * flag) if "observed" in setting else 0.5
    arm = (rng.random(count) < chance)[cluster * size].astype(int)
    y = baseline + arm * effect + shared[:, 1] + (0.5 + 0.5 * flag) * rng.standard_t(6, count)
    options = {"treatment": arm}
    options |= {} if "observed" in setting else {"propensity": 0.5}
    options |= {"cluster": cluster} if size > 1 else {}
    return Drawn(X, y, options, effect[:, None], predicted[:, None])


@cache
def truths(setting):
    """Each measure by its definition, on a large population and with the true effects."""
    drawn = draw(setting, 400_000, 10**6)
    true, predicted = drawn.effects, drawn.predicted
    centred, spread = true - true.mean(0), predicted - predicted.mean(0)
    cuts = np.percentile(predicted, np.linspace(5, 95, 50)[:-1], axis=0)
    best = np.insert(predicted, 0, 0, axis=1).argmax(1)
    return {
        "calibration": (centred * spread).sum() / (spread**2).sum(),
        "qini": 0.9 * np.mean([np.mean(centred * (predicted >= cut)) for cut in cuts]),
        "gain": np.mean(centred**2 - (true - predicted) ** 2),
        "policy": np.insert(true, 0, 0, axis=1)[np.arange(len(best)), best].mean(),
    }


def judged(setting, count, seed):
    """Whether each interval holds its truth, and whether a model of pure noise is credited."""
    drawn, truth = draw(setting, count, seed), truths(setting)
    noise = np.random.default_rng([seed, 1]).normal(size=drawn.predicted.shape)
    models = {"model": drawn.predicted, "noise": noise * drawn.predicted.std(0)}
    found = rda.evaluate(models, drawn.X, drawn.y, **drawn.options)
    own, paired = found["model"], found.difference("model", "noise")
    intervals = own.calibration, own.qini, own.gain, own.policy.over_no_one
    covered = {
        name: each.low <= truth[name] <= each.high
        for name, each in zip(truth, intervals, strict=True)
    }
    return covered | {
        "paired qini": paired.qini.low <= truth["qini"] <= paired.qini.high,
        "noise credited": found["noise"].finds_heterogeneity,
        "model credited": own.finds_heterogeneity,
    }
