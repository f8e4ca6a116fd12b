"""Fitted econml estimators. All reads of their private attributes are here."""

import copy
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from rda_adapters.recognition import comes_from, is_a, require_fitted
from rda_core.protocols import Array, Foreign
from rda_core.table.labels import read_arms


def view(model: Any) -> Foreign | None:
    if not comes_from(model, "econml") or not is_a(
        model, "BaseCateEstimator", "EnsembleCateEstimator"
    ):
        return None
    # These combine fitted estimators, and know nothing of the data themselves.
    fitted = model
    if is_a(model, "EnsembleCateEstimator", "FederatedEstimator"):
        fitted = (getattr(model, "cate_models", None) or model.estimators)[0]
    require_fitted(fitted, "_d_y")
    names = fitted._input_names
    if names["feature_names"] is None:
        raise ValueError(
            f"this {type(model).__name__} was fitted without X, so runtime rows cannot affect it"
        )
    known = partial(
        replace,
        columns=tuple(names["feature_names"]),
        outcomes=tuple(names["output_names"]),
    )
    encoder: Any = getattr(fitted, "transformer", None)
    if not hasattr(encoder, "categories_") or getattr(fitted, "treatment_featurizer", None):
        is_linear = (
            is_a(fitted, "LinearCateEstimator") and not encoder and np.prod(fitted._d_t) == 1
        )

        def between(control: Any, treated: Any) -> Foreign:
            two = _arms_view(model, (control, treated))
            return known(two, between=between, is_linear=bool(is_linear))

        return between(0, 1)
    arms = encoder.categories_[0].tolist()
    if not hasattr(fitted, "discrete_treatment"):
        # Meta-learners make an arm of each value of a continuous treatment, which this refuses.
        read_arms(pd.Series(arms), arms[0])
    # Unless it is given an order, econml sorts the arms, which makes only a 0 the control.
    control = None if isinstance(encoder.categories, str) and arms[0] != 0 else 0
    return known(_arms_view(model, tuple(arms)), control=control)


def standard_errors(model: Any, table: Any, treated: Any, control: Any) -> Array:
    """The standard errors of one contrast: (rows, outcomes)."""
    if not is_a(model._inference, "GenericModelFinalInferenceDiscrete"):
        return _own_errors(model, table, treated, control)
    # A DR learner fits each arm against its first, and keeps no covariance between those fits.
    # They share the first arm's noise, so leaving the covariance out errs on the wide side.
    first = model.transformer.categories_[0][0]
    variance = np.zeros((len(table), 1))
    for arm in {treated, control} - {first} if treated != control else ():
        variance += _own_errors(model, table, arm, first) ** 2
    return np.sqrt(variance)


def _own_errors(model: Any, table: Any, treated: Any, control: Any) -> Array:
    spread = model.effect_inference(table, **_pair(table, treated, control)).stderr
    if spread is None:
        raise AttributeError(f"this {type(model).__name__} gives point estimates only")
    return np.reshape(spread, (len(table), -1))


def _arms_view(model: Any, arms: tuple[Any, ...]) -> Foreign:
    def effects(table: Any) -> Array:
        each = [model.effect(table, **_pair(table, arm, arms[0])) for arm in arms[1:]]
        return np.stack([np.reshape(effect, (len(table), -1)) for effect in each], axis=2)

    def effect_sd(table: Any, treated: int, control: int) -> Array:
        return standard_errors(_with_float_features(model), table, arms[treated], arms[control])

    def effect_interval(table: Any, treated: int, control: int, alpha: float) -> Array:
        pair = _pair(table, arms[treated], arms[control])
        return np.reshape(model.effect_interval(table, **pair, alpha=alpha), (2, len(table), -1))

    inference = getattr(model, "_inference", None)
    if is_a(inference, "BootstrapInference"):
        return Foreign(effects, arms, effect_interval=effect_interval)
    return Foreign(effects, arms, effect_sd=None if inference is None else effect_sd)


def _with_float_features(model: Any) -> Any:
    """Numbers that pass a featurizer beside text stay objects, of which econml can take no root."""
    featurizer = vars(model._inference).get("featurizer")
    if featurizer is None:
        return model

    def transform(table: Any) -> Any:
        features = featurizer.transform(table)
        return features.astype(float) if getattr(features, "dtype", None) == "O" else features

    other = copy.copy(model)
    other._inference = copy.copy(model._inference)
    other._inference.featurizer = SimpleNamespace(transform=transform)
    return other


def _pair(table: Any, treated: Any, control: Any) -> dict[str, Any]:
    """econml's `T0` and `T1`. It takes a dose of several treatments only row by row."""
    return {
        name: np.tile(dose, (len(table), 1)) if isinstance(dose, tuple) else dose
        for name, dose in (("T0", control), ("T1", treated))
    }
