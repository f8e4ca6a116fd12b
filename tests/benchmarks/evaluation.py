"""The figures of docs/evaluation.md and docs/hillstrom.md.

Run as `python tests/benchmarks/evaluation.py coverage`, or with `speed DATA`, `hillstrom DATA` or
`stroke DATA`, where DATA holds `real/hillstrom.csv.gz` and `real/ist.csv.gz`.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from evaluation_simulations import SETTINGS, draw, judged

import rda_core as rda

sys.path.append(str(Path(__file__).parents[1]))


def coverage(options):
    for setting in options.setting or SETTINGS:
        seeds = range(options.first_seed, options.first_seed + options.runs)
        runs = pd.DataFrame(judged(setting, options.rows, seed) for seed in seeds)
        print(setting, runs.mean().round(3).to_dict(), flush=True)


class Fixed:
    """Effects that cost neither side any time."""

    def effect(self, X, T0=0, T1=1):
        return np.asarray(X)[:, 0] * T1


def speed(options):
    """Each side cross-fits both nuisances, and gives the slope and the Qini curve with errors."""
    from econml.validate import DRTester
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.linear_model import LinearRegression, LogisticRegression

    mails = pd.read_csv(options.data / "real" / "hillstrom.csv.gz")[::2]
    features = pd.get_dummies(mails.loc[:, "recency":"channel"]).astype(float)
    arm = pd.Categorical(mails["segment"], ["No E-Mail", "Mens E-Mail", "Womens E-Mail"]).codes
    tables = {"Hillstrom, 32,000": (features.to_numpy(), mails["visit"].to_numpy(), arm)}
    for count in (2_000, 100_000):
        drawn = draw("observed", count, 0)
        tables[f"simulated, {count:,}"] = drawn.X.to_numpy(), drawn.y, drawn.options["treatment"]

    def ours(X, y, arm):
        found = rda.evaluate(Fixed().effect(X)[:, None] * np.unique(arm)[1:], X, y, treatment=arm)
        return found.to_dict()

    def theirs(regression, propensity):
        def run(X, y, arm):
            tester = DRTester(
                model_regression=regression, model_propensity=propensity, cate=Fixed()
            )
            tester.fit_nuisance(X, arm, y)
            return tester.evaluate_uplift(X, X), tester.evaluate_blp()

        return run

    quiet = {"verbosity": -1, "n_jobs": 1}
    sides = {
        "evaluate": ours,
        "DRTester, LightGBM": theirs(LGBMRegressor(**quiet), LGBMClassifier(**quiet)),
        "DRTester, linear": theirs(LinearRegression(), LogisticRegression()),
    }
    for name, table in tables.items():
        seconds = {}
        for side, run in sides.items():
            run(*(each[:500] for each in table))
            started = time.process_time()
            run(*table)
            seconds[side] = round(time.process_time() - started, 2)
        print(name, seconds, flush=True)


def hillstrom(options):
    """The page's own code, on the real table."""
    from manual import run_page

    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(options.data / "real" / "hillstrom.csv.gz", folder)
        with contextlib.chdir(folder):
            run_page("hillstrom.md")


def stroke(options):
    """A model of death or dependency at six months, fitted in the UK and judged abroad."""
    trial = pd.read_csv(options.data / "real" / "ist.csv.gz", encoding="latin1", low_memory=False)
    trial = trial[trial["OCCODE"].between(1, 4)]
    X, is_poor, at_home = (
        trial.loc[:, "RDELAY":"STYPE"],
        trial["OCCODE"] <= 2,
        trial["COUNTRY"] == "UK",
    )
    model = rda.backbone().fit(X[at_home], is_poor[at_home], treatment=trial["RXASP"][at_home])
    abroad = trial[~at_home]
    labels = {"treatment": abroad["RXASP"], "propensity": 0.5, "by": abroad["COUNTRY"]}
    print(rda.evaluate(model, X[~at_home], is_poor[~at_home], **labels, minimise=True))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (coverage, speed, hillstrom, stroke)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--setting", action="append", choices=SETTINGS)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs[options.job](options)
