"""Classifiers that learn stable weights together with their predictions."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from rda_core.detection.units import check_units
from rda_core.models.backbone import as_seed
from rda_core.population.global_balancing import EVENNESS, balance_globally, regulariser
from rda_core.population.tables import Covariates
from rda_core.population.weighting import Solution
from rda_core.protocols import Array, warn
from rda_core.restoration.averaging import average
from rda_core.table.labels import Arms, Labels, check_indexes, read_vector
from rda_core.table.limits import MAX_ARMS
from rda_core.threads import single_threaded

_ALTERNATIONS = 2
# More would let the weights drop the rows that are hard to classify.
_LOSS_SHARE = 0.2


class _StableClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Reads tables as a backbone does, and averages over what missing cells could be."""

    evenness: float
    random_state: int | None

    def fit(self, X: Any, y: Any) -> Self:
        if not self.evenness > 0:
            raise ValueError(f"evenness must be above 0, got {self.evenness!r}")
        covariates = Covariates.read(X, as_seed(self.random_state))
        check_indexes({"X": X, "the outcome": y})
        classes, codes = read_classes(read_vector(y, "the outcome", len(covariates.rows)))
        labels = Labels(Arms(tuple(range(len(classes)))), codes, 0.0 * codes, np.ones(len(codes)))
        with single_threaded():
            solution = self._learn(covariates.completions(labels)[0], covariates, codes)
        if solution.failure:
            warn(solution.failure)
        self.classes_, self.weights_ = classes, solution.weights / solution.weights.mean()
        self.schema_, self.posterior_ = covariates.schema, covariates.posterior
        self.scaling_, self.n_features_in_ = covariates.scaling, len(self.schema_.names)
        if self.schema_.named:
            self.feature_names_in_ = np.array(self.schema_.names, dtype=object)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`."""
        check_is_fitted(self, "classes_")
        rows, (center, scale) = self.schema_.encode(X), self.scaling_
        check_units(self.schema_, self.posterior_, rows)

        def chances(clean: Array) -> Array:
            return self._chances((self.schema_.features(clean) - center) / scale)

        return average(self.posterior_, rows, chances, len(self.classes_))

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[likeliest])

    def _learn(self, features: Array, covariates: Covariates, codes: Array) -> Solution:
        raise NotImplementedError

    def _chances(self, features: Array) -> Array:
        raise NotImplementedError


class CRLR(_StableClassifier):
    """Causally regularised logistic regression (Shen et al. 2018).

    Parameters
    ----------
    evenness : float
        A larger one keeps the weights more even, and the columns more correlated.
    C : float
        The inverse strength of the ridge penalty.
    random_state : int or None
        Seeds the draws for gaps.

    Attributes
    ----------
    coef_ : ndarray
        Per standard deviation of each feature.
    weights_ : ndarray
        The training rows' weights, with mean 1.

    Examples
    --------
    >>> chances = rda.CRLR().fit(X, y).predict_proba(runtime_X)
    """

    def __init__(
        self, *, evenness: float = EVENNESS, C: float = 1.0, random_state: int | None = 0
    ) -> None:
        self.evenness, self.C, self.random_state = evenness, C, random_state

    def _learn(self, features: Array, covariates: Covariates, codes: Array) -> Solution:
        imbalance, losses = regulariser(features, covariates.owners), np.zeros(len(codes))
        self.model_ = LogisticRegression(C=self.C, max_iter=1_000)
        for _ in range(_ALTERNATIONS):
            solution = balance_globally(
                imbalance, _LOSS_SHARE * self.evenness * losses, self.evenness
            )
            self.model_.fit(features, codes, sample_weight=len(codes) * solution.weights)
            losses = -np.log(self._chances(features)[np.arange(len(codes)), codes] + 1e-6)
        self.coef_, self.intercept_ = self.model_.coef_, self.model_.intercept_
        return solution

    def _chances(self, features: Array) -> Array:
        return np.asarray(self.model_.predict_proba(features))


class DGBR(_StableClassifier):
    """Deep global balancing regression (Kuang et al. 2018): CRLR on learned codes.

    Parameters
    ----------
    evenness : float
        A larger one keeps the weights more even, and the codes more correlated.
    latent : int
        The number of codes.
    random_state : int or None
        Seeds the network and the draws for gaps.

    Attributes
    ----------
    weights_ : ndarray
        The training rows' weights, with mean 1.

    Examples
    --------
    >>> chances = rda.DGBR(latent=4).fit(X, y).predict_proba(runtime_X)
    """

    def __init__(
        self, *, evenness: float = EVENNESS, latent: int = 8, random_state: int | None = 0
    ) -> None:
        self.evenness, self.latent, self.random_state = evenness, latent, random_state

    def _learn(self, features: Array, covariates: Covariates, codes: Array) -> Solution:
        from rda_core.population.deep_balancing import learn_jointly

        if self.latent < 1:
            raise ValueError(f"latent must be 1 or more, got {self.latent!r}")
        self.network_, solution = learn_jointly(
            features, covariates.owners, codes, covariates.seed, self.latent, self.evenness
        )
        return solution

    def _chances(self, features: Array) -> Array:
        from rda_core.training.network import evaluate

        return np.asarray(softmax(evaluate(self.network_, features, "cpu").astype(float), axis=1))


def read_classes(outcome: pd.Series) -> tuple[Array, Array]:
    if missing := int(outcome.isna().sum()):
        raise ValueError(f"the outcome is missing in {missing} of {len(outcome)} rows")
    classes, codes = np.unique(np.array(outcome.tolist()), return_inverse=True)
    if type_of_target(classes[:20]) == "continuous" or len(classes) > MAX_ARMS:
        raise ValueError(
            f"the outcome looks continuous, with {len(classes):,} distinct values, and this is a "
            "classifier; pass stable_weights(X) to a regressor as sample_weight"
        )
    if len(classes) < 2:
        raise ValueError(f"the outcome has one class: all {len(outcome)} rows are {classes[0]}")
    return classes, codes
