"""A small table of every column kind, with a known effect."""

import numpy as np
import pandas as pd


def customers(count=400, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 90, count).round(1)
    return pd.DataFrame(
        {
            "age": age,
            "spend": (20 * age + rng.normal(2000, 300, count)).round(2),
            "member": rng.integers(0, 2, count),
            "region": rng.choice(["north", "south", "west"], count),
        }
    )


def true_effect(X):
    return np.asarray(1 + (X["age"] - 54) / 20 + X["member"], dtype=float)


def trial(X, seed=0, arms=2):
    """The outcome and the arm. Arm 2 has twice the effect of arm 1."""
    rng = np.random.default_rng([seed, 1])
    treatment = rng.integers(0, arms, len(X))
    baseline = np.asarray(X["spend"] / 1000 + (X["region"] == "north"))
    return baseline + treatment * true_effect(X) + rng.normal(0, 0.2, len(X)), treatment
