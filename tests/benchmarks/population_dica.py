"""The worst error over unseen environments with and without DICA, and its time on a large table."""

import argparse
import time
from collections import defaultdict

import numpy as np
import pandas as pd
from population_simulations import hospitals
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline

import rda_core as rda

TRAINED, UNSEEN = (-1, -0.3, 0.3, 1), (0, -3, 3)


def fitted_models(X, y, place):
    def through(**parameters):
        return make_pipeline(rda.DICA(**parameters), LinearRegression())

    yield "linear model", LinearRegression().fit(X, y)
    yield "boosted trees", HistGradientBoostingRegressor(max_iter=60, max_leaf_nodes=8).fit(X, y)
    for name, parameters in {
        "invariance=0": {"invariance": 0},
        "invariance=1": {"invariance": 1},
        "default": {},
        "linear kernel": {"kernel": "linear", "n_components": 1},
        "unsupervised": {"supervised": False},
    }.items():
        yield name, through(**parameters).fit(X, y, dica__environment=place)
    search = GridSearchCV(through(), {"dica__invariance": [0, 30, 1000]}, cv=LeaveOneGroupOut())
    yield "tuned", search.fit(X, y, groups=place, dica__environment=place)


def errors(runs):
    found = defaultdict(list)
    for design in ("batch", "moved", "spread", "nuisance"):
        for seed in range(100, 100 + runs):
            rng = np.random.default_rng(seed)
            training = hospitals(rng, design, TRAINED)
            tests = [hospitals(rng, design, [offset]) for offset in UNSEEN]
            for name, model in fitted_models(*training):
                each = [np.sqrt(np.mean((model.predict(X) - y) ** 2)) for X, y, _ in tests]
                found[name, design].append((max(each), each[0]))
    cells = {key: "{:.2f} ({:.2f})".format(*np.mean(each, axis=0)) for key, each in found.items()}
    return pd.Series(cells).unstack(sort=False)


def seconds(rows):
    X, y, place = hospitals(np.random.default_rng(0), "nuisance", TRAINED, rows // len(TRAINED))
    started = time.process_time()
    model = rda.DICA().fit(X, y, environment=place)
    fitted = time.process_time()
    model.transform(X)
    ended = time.process_time()
    return f"{rows:,} rows: fit {fitted - started:.1f} s, transform {ended - fitted:.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    print(errors(given.runs).to_string())
    print(seconds(given.rows))
