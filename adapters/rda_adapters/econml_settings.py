"""Making a user's unfitted econml estimator fit the rows that a backbone gives it."""

import io
import pickle
from typing import Any, Self

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from rda_adapters.recognition import is_a
from rda_core.protocols import Array

# Where each family keeps its model of the outcome.
_IN_META_LEARNERS = ("overall_model", "models")
_IN_OTHERS = ("model_y", "model_regression")


class Probability(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that predicts its probability. Meta-learners would subtract its labels."""

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        # An arm may hold no event, which many classifiers refuse.
        self.share_, self.fitted_ = float(np.mean(y)), None
        if 0 < self.share_ < 1:
            self.fitted_ = clone(self.classifier, safe=False)
            step = f"{self.fitted_.steps[-1][0]}__" if isinstance(self.fitted_, Pipeline) else ""
            weights = {} if sample_weight is None else {f"{step}sample_weight": sample_weight}
            self.fitted_.fit(X, np.asarray(y, dtype=int), **weights)
        return self

    def predict(self, X: Array) -> Array:
        if self.fitted_ is None:
            return np.full(len(X), self.share_)
        return np.asarray(self.fitted_.predict_proba(X)[:, 1])


def classifies(estimator: Any) -> bool:
    """Whether the estimator's model of the outcome is a classifier."""
    models = [getattr(estimator, name, None) for name in (*_IN_META_LEARNERS, *_IN_OTHERS)]
    listed = [each for model in models for each in _listed(model)]
    return any(isinstance(each, Probability) or _is_classifier(each) for each in listed)


def use_probabilities(estimator: Any) -> None:
    """Make an estimator that `classifies` give differences of probabilities."""
    if hasattr(estimator, "discrete_outcome"):
        estimator.discrete_outcome = True
        return
    if is_a(estimator, "XLearner") and estimator.cate_models is None:
        raise ValueError("an XLearner of classifiers needs a regressor as cate_models=")
    for name in vars(estimator).keys() & _IN_META_LEARNERS:
        given = getattr(estimator, name)
        models = [*map(_as_regressor, _listed(given))]
        setattr(estimator, name, models if isinstance(given, list | tuple) else models[0])


def seeded_copy(estimator: Any, seed: int) -> Any:
    """A copy in which nothing falls back on NumPy's global generator."""
    shared, own = check_random_state(None), np.random.RandomState(seed)

    # Unlike `deepcopy`, this also reaches the models that an orthogonal forest holds in closures.
    class Writer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> str | None:
            return "generator" if part is shared else None

    class Reader(pickle.Unpickler):
        def persistent_load(self, _: Any) -> Any:
            return own

    Writer(stream := io.BytesIO()).dump(estimator)
    copied = Reader(io.BytesIO(stream.getvalue())).load()
    _seed(copied, seed)
    return copied


def _seed(part: Any, seed: int) -> None:
    """Set every `random_state` that is unset, also among the candidates of a search."""
    if isinstance(part, list | tuple | dict):
        for item in part.values() if isinstance(part, dict) else part:
            _seed(item, seed)
    elif not isinstance(part, type) and (hasattr(part, "fit") or hasattr(part, "get_n_splits")):
        if vars(part).get("random_state", seed) is None:
            part.random_state = seed
        _seed(vars(part), seed)


def _listed(models: Any) -> list[Any]:
    return list(models) if isinstance(models, list | tuple) else [models]


def _is_classifier(model: Any) -> bool:
    return hasattr(model, "predict_proba") or (
        isinstance(model, BaseEstimator) and is_classifier(model)
    )


def _as_regressor(model: Any) -> Any:
    if not _is_classifier(model):
        return model
    if not hasattr(model, "predict_proba"):
        raise ValueError(
            f"{type(model).__name__} gives labels but no probabilities, which effects are "
            "differences of; wrap it in CalibratedClassifierCV"
        )
    return Probability(model)
