"""econml's learners with settings that need no tuning."""

from typing import Any

import numpy as np
from econml import dml, dr, metalearners
from lightgbm import LGBMRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from rda_adapters.econml_backbone import Learner, econml_capabilities
from rda_core.models.data import TrainingData


class Preset(Learner):
    """`trees` is the size of each boosted model; `n_jobs` the threads that each model uses."""

    trees: int = 150
    n_jobs: int = 1

    capabilities = econml_capabilities(sample_weight=False)

    def regressor(self, leaves: int = 12, least_rows: int = 10) -> Any:
        return LGBMRegressor(
            n_estimators=self.trees,
            learning_rate=min(1, 7.5 / self.trees),
            num_leaves=leaves,
            min_child_samples=least_rows,
            subsample=0.8,
            subsample_freq=1,
            n_jobs=self.n_jobs,
            deterministic=True,
            force_col_wise=True,
            verbose=-1,
        )

    def propensity(self, data: TrainingData) -> Any:
        return LogisticRegression(C=min(1, 5 / data.shape.features), max_iter=1000)

    def folds(self, data: TrainingData) -> int:
        if (fewest := int(np.bincount(data.arm).min())) < 2:
            raise ValueError("cross-fitting needs 2 rows in every arm, but one arm has only 1")
        return min(3, fewest)

    def nuisances(self, data: TrainingData) -> dict[str, Any]:
        """What double machine learning removes from the outcome and the treatment."""
        models = {"model_y": self.regressor(), "model_t": self.propensity(data)}
        return models | {"discrete_treatment": True, "cv": self.folds(data)}


class SLearner(Preset):
    def make(self, data: TrainingData) -> Any:
        return metalearners.SLearner(overall_model=self.regressor())


class TLearner(Preset):
    def make(self, data: TrainingData) -> Any:
        return metalearners.TLearner(models=self.regressor())


class XLearner(Preset):
    def make(self, data: TrainingData) -> Any:
        return metalearners.XLearner(
            models=self.regressor(),
            cate_models=self.regressor(leaves=4, least_rows=20),
            propensity_model=self.propensity(data),
        )


class DRLearner(Preset):
    capabilities = econml_capabilities()

    def make(self, data: TrainingData) -> Any:
        return dr.DRLearner(
            model_propensity=self.propensity(data),
            model_regression=self.regressor(),
            # Doubly robust scores are noisy, so the model of them is kept coarse.
            model_final=self.regressor(leaves=3, least_rows=40),
            min_propensity=0.1 / data.shape.arms,
            cv=self.folds(data),
        )


class LinearDML(Preset):
    capabilities = econml_capabilities(uncertainty=True)

    def make(self, data: TrainingData) -> Any:
        # A category's indicators sum to the intercept. This drops such empty directions.
        independent = PCA(1 - 1e-6, svd_solver="full")
        return dml.LinearDML(**self.nuisances(data), featurizer=independent)


class CausalForest(Preset):
    """`forest_trees` must be a multiple of 4."""

    forest_trees: int = 100

    capabilities = econml_capabilities(uncertainty=True)

    def make(self, data: TrainingData) -> Any:
        return dml.CausalForestDML(
            **self.nuisances(data), n_estimators=self.forest_trees, n_jobs=self.n_jobs, drate=False
        )
