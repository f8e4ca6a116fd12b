"""Fitting the boosted trees."""

from typing import Any

import lightgbm
import numpy as np

from rda_core.protocols import Array
from rda_core.regression.folds import deal
from rda_core.regression.hinges import knots_near
from rda_core.regression.sample import Sample
from rda_core.table.limits import MIN_GROUP
from rda_plugins.auto.trees import TreeModel, with_arm

_QUANTILES = np.linspace(0, 1, 62)


def fit_trees(sample: Sample, weight: Array, rng: np.random.Generator) -> TreeModel:
    """LightGBM sees only which knots a value lies between, so it cannot write a value down."""
    knots = [knots_near(values, _QUANTILES) for values in sample.features.T]
    bins = [np.searchsorted(*pair) for pair in zip(knots, sample.features.T, strict=True)]
    inputs = with_arm(np.array(bins, dtype=np.float32).T, sample.arm, sample.arms)
    is_held = deal(sample.arm, sample.cluster, 8, rng) == 0
    repeats = 1 if sample.cluster is None else len(sample) / len(np.unique(sample.cluster))
    settings = {
        # With many rows, fewer and bolder trees do as well, and answer sooner.
        "learning_rate": 0.08 if len(sample) < 3_000 else 0.2,
        "num_leaves": int(np.clip(len(sample) // 200, 6, 31)),
        # LightGBM counts a leaf's rows by their weight, and a leaf should hold several people.
        "min_data_in_leaf": int(MIN_GROUP * max(2, weight.max() / weight.mean() * repeats)),
        "feature_fraction": 0.7,
        "lambda_l2": 3,
        "max_bin": len(_QUANTILES) + 2,
        "min_data_in_bin": 1,
        "num_threads": 1,
        "force_col_wise": True,
        "seed": int(rng.integers(2**31)),
        "verbose": -1,
    }
    fitting, held = (
        lightgbm.Dataset(inputs[rows], sample.outcome[rows], weight=weight[rows])
        for rows in (~is_held, is_held)
    )
    stop = lightgbm.early_stopping(20, verbose=False)
    booster = lightgbm.train(settings, fitting, 300, [held], callbacks=[stop])
    return TreeModel(_in_feature_units(booster, knots), sample.arms)


def _in_feature_units(booster: Any, knots: list[Array]) -> str:
    """The trees' text, with each threshold between bins replaced by the knot that parts them."""
    lines, features = [], []
    for line in booster.model_to_string().splitlines():
        key, _, values = line.partition("=")
        if key == "split_feature":
            features = [int(feature) for feature in values.split()]
        elif key == "threshold":
            cuts = zip(features, map(float, values.split()), strict=True)
            placed = [knots[at][int(cut)] if at < len(knots) else cut for at, cut in cuts]
            line = "threshold=" + " ".join(repr(float(cut)) for cut in placed)
        # The sizes, in bytes, no longer hold, and LightGBM can do without them.
        if key != "tree_sizes":
            lines.append(line)
    return "\n".join(lines)
