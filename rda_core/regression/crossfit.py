"""The flexible regression behind `dr`, the intervals and the density ratios.

Each fold fits a `Surface`, then boosted trees on what is left, for as long as held-out rows gain.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.regression.folds import deal
from rda_core.regression.linear import deviance, expected
from rda_core.regression.surface import Surface

_MANY_ROWS = 20_000
_LEAST_TREE_ROWS = 100
_MOST_TREE_ROWS = 20_000
_TREES_PER_STAGE = 10
_MOST_STAGES = 20


@dataclass(frozen=True)
class CrossFit:
    """`held_out` has each row's score from the fold that did not see it."""

    surfaces: tuple[Surface, ...]
    is_binary: bool
    held_out: Array
    boosters: tuple[Any, ...] = ()
    trees: int = 0

    @classmethod
    def learn(
        cls,
        features: Array,
        y: Array,
        is_binary: bool,
        seed: int,
        weight: Array | None = None,
        cluster: Array | None = None,
    ) -> Self:
        """Needs two rows or clusters or more, on the scales that `Linear` asks for."""
        weight = np.ones(len(y)) if weight is None else weight / weight.mean()
        folds = 5 if len(y) < _MANY_ROWS else 2
        fold = deal(y * is_binary, cluster, folds, np.random.default_rng(seed))
        surfaces = tuple(
            Surface.learn(features[at], y[at], is_binary, weight[at])
            for at in track([fold != held for held in np.unique(fold)], "Cross-fitting")
        )
        scores = np.array([surface.scores(features) for surface in surfaces])
        smooth = cls(surfaces, is_binary, scores[fold, np.arange(len(y))])
        if len(y) < _LEAST_TREE_ROWS or y.min() == y.max():
            return smooth
        return smooth._boosted(features, y, weight, fold, scores, seed)

    @property
    def is_curved(self) -> bool:
        """Whether most folds found a product, a hinge or a use for trees."""
        bends = [len(surface.terms.knots) > 0 for surface in self.surfaces]
        return self.trees > 0 or 2 * sum(bends) > len(bends)

    def predict(self, features: Array) -> Array:
        """The expected outcome of new rows, averaged over the folds."""
        total = np.zeros(len(features))
        for at, surface in enumerate(self.surfaces):
            scores = surface.scores(features)
            if self.trees:
                inputs = np.column_stack([features[:, surface.columns], scores])
                scores = scores + _tree_scores(self.boosters[at], inputs, 0, self.trees)
            total += expected(scores, self.is_binary)
        return total / len(self.surfaces)

    def gap_variance(self, source: Array, weights: Array, target: Array, shares: Array) -> float:
        """How unsure the fit is of the difference between its weighted means over two samples."""
        variances = []
        for surface in self.surfaces:
            gap = surface.gradient(target, shares, self.is_binary)
            gap -= surface.gradient(source, weights, self.is_binary)
            variances.append(gap @ surface.linear.covariance @ gap)
        # Together the folds have seen every row.
        return float(np.mean(variances) * (1 - 1 / len(variances)))

    def _boosted(
        self, features: Array, y: Array, weight: Array, fold: Array, scores: Array, seed: int
    ) -> Self:
        import lightgbm

        settings = {
            "objective": "binary" if self.is_binary else "l2",
            "learning_rate": 0.15,
            "num_leaves": 6 if len(y) < 5_000 else 16,
            "min_data_in_leaf": 15,
            "lambda_l2": 5,
            "max_bin": 63,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        order = np.random.default_rng(seed).permutation(len(y))
        boosters, held_inputs = [], []
        for held, surface in enumerate(self.surfaces):
            inputs = np.column_stack([features[:, surface.columns], scores[held]])
            at = order[fold[order] != held][:_MOST_TREE_ROWS]
            rows = lightgbm.Dataset(
                inputs[at], y[at], weight=weight[at], init_score=scores[held, at], params=settings
            )
            boosters.append(lightgbm.Booster(settings, rows))
            held_inputs.append(inputs[fold == held])
        best = self
        for stage in track(range(_MOST_STAGES), "Boosting"):
            held_out = best.held_out.copy()
            for held, booster in enumerate(boosters):
                for _ in range(_TREES_PER_STAGE):
                    booster.update()
                held_out[fold == held] += _tree_scores(
                    booster, held_inputs[held], stage * _TREES_PER_STAGE, _TREES_PER_STAGE
                )
            before, after = (
                weight @ deviance(s, y, self.is_binary) for s in (best.held_out, held_out)
            )
            if after >= 0.997 * before:
                break
            trees = best.trees + _TREES_PER_STAGE
            best = replace(self, held_out=held_out, boosters=tuple(boosters), trees=trees)
        return best


def _tree_scores(booster: Any, inputs: Array, start: int, count: int) -> Array:
    return np.asarray(booster.predict(inputs, start, count, raw_score=True, num_threads=1))


def held_out_log_odds(
    features: Array,
    is_member: Array,
    seed: int,
    weight: Array | None = None,
    cluster: Array | None = None,
) -> Array:
    """Each row's log-odds of membership, pulled towards the base rate as held-out rows ask.

    Between two stacked samples, this is their log density ratio up to a constant.
    """
    y = is_member.astype(float)
    weight = np.ones(len(y)) if weight is None else weight
    base = np.log((weight @ y) / (weight @ (1 - y)))
    scores = CrossFit.learn(features, y, True, seed, weight, cluster).held_out
    options = [base + trust * (scores - base) for trust in np.linspace(0, 1, 11)]
    return np.asarray(min(options, key=lambda option: weight @ deviance(option, y, True)))
