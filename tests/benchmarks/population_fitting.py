"""`auto` and `average_effect` on training tables that invite a wrong conclusion."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import rda_core as rda

ROWS = 1500


def targeted(rng, X):
    base = np.sin(X.to_numpy() @ rng.normal(0, 0.5, (6, 12)) + np.arange(12)).sum(1)
    return X, base + rng.normal(size=ROWS), 0.0, rng.random(ROWS) < expit(-0.7 * base)


def tested(rng, X):
    sick = rng.random(ROWS) < 0.4
    untreated = X["x0"] - 3 * sick + rng.normal(size=ROWS)
    return X.assign(x5=X["x5"].where(sick)), untreated, 1.0, rng.random(ROWS) < 0.3 + 0.5 * sick


def wards(rng, X):
    ward = np.arange(ROWS) % 150
    severity = rng.normal(size=150)[ward]
    untreated = X["x0"] - 2 * severity + rng.normal(size=ROWS)
    return X.assign(ward=pd.Categorical(ward)), untreated, 1.0, rng.random(ROWS) < expit(severity)


def repeated(rng, X):
    person = np.arange(ROWS) // 6
    X, luck = X.iloc[person].reset_index(drop=True), rng.normal(size=ROWS)[person]
    return X, X["x0"] + luck + rng.normal(0, 0.5, ROWS), 1.0, person % 2 == 0


def subgroup(rng, X):
    X = (X > 0.8).astype(int)
    return X, X["x1"] + rng.normal(size=ROWS), 0.45 * X["x0"] - 0.2, rng.random(ROWS) < 0.5


def rare(rng, X):
    chance, draw = 0.02 * np.exp(0.5 * X["x0"]), rng.random(ROWS)
    treated = rng.random(ROWS) < 0.5
    # Adding the effect to this gives each treated row's own yes or no.
    untreated = (draw < np.where(treated, chance / 2, chance)) + treated * chance / 2
    return X, untreated, -chance / 2, treated


DESIGNS = {
    design.__name__: design for design in (targeted, tested, wards, repeated, subgroup, rare)
}


def measure(design, seed):
    rng = np.random.default_rng(seed)
    X, untreated, effect, treated = design(
        rng, pd.DataFrame(rng.normal(size=(ROWS, 6))).add_prefix("x")
    )
    effect, start = np.broadcast_to(effect, ROWS), time.process_time()
    y = np.round(untreated + treated * effect, 9)
    model = rda.backbone().fit(X, y, treatment=treated)
    seconds, (low, high) = time.process_time() - start, model.effect_interval(X[:300])
    error, average = (
        model.effect(X[:300]) - effect[:300],
        rda.average_effect(X, y, treatment=treated),
    )
    return {
        "root-PEHE": np.sqrt(np.mean(error**2)),
        "bias": error.mean(),
        "90% cover": np.mean((low <= effect[:300]) & (effect[:300] <= high)),
        "average's bias": average.value - effect.mean(),
        "its 95% cover": float(average.low <= effect.mean() <= average.high),
        "seconds": seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", rda.RDAWarning)
    for name in options.designs:
        runs = pd.DataFrame(measure(DESIGNS[name], seed) for seed in range(options.runs))
        print(name, runs.mean().round(3).to_dict(), flush=True)
