"""Fitted causalml models: meta-learners, causal and uplift trees and forests, and CEVAE."""

from typing import Any

import numpy as np

from rda_adapters import pyro
from rda_adapters.recognition import comes_from, is_a, require_fitted
from rda_core.protocols import Array, Foreign


def view(model: Any) -> Foreign | None:
    if not comes_from(model, "causalml"):
        return None
    if comes_from(model, "causalml.inference.torch"):
        require_fitted(model, "cevae")
        return pyro.view(model.cevae)
    if comes_from(model, "causalml.inference.tree"):
        return _tree_view(model)
    if is_a(model, "BaseLearner"):
        return _learner_view(model)
    raise TypeError(
        f"cannot adapt causalml's {type(model).__name__} directly; pass a function from rows "
        "to its effects"
    )


def _learner_view(model: Any) -> Foreign:
    require_fitted(model, "t_groups")
    if is_a(model, "BaseXLearner") and not getattr(model, "propensity_model", None):
        raise ValueError("an X-learner needs its own propensity model for new rows; fit without p=")
    by_arm = next(
        getattr(model, name)
        for name in ("models_tau_t", "models_tau", "models_t", "models")
        if hasattr(model, name)
    )
    inner = by_arm[model.t_groups[0]]
    # The DR-learner keeps a model for each fold, and the S-learner puts the treatment first.
    inner, first = inner[0] if isinstance(inner, list) else inner, int(is_a(model, "BaseSLearner"))
    names, width = (getattr(inner, name, None) for name in ("feature_names_in_", "n_features_in_"))
    # An S-learner's model sees numbered columns, so its names are none of the user's.
    if names is not None and first and names[0] in ("0", "Column_0"):
        names = None
    return Foreign(
        model.predict,
        (model.control_name, *model.t_groups.tolist()),
        None if names is None else tuple(map(str, names[first:])),
        None if width is None else width - first,
    )


def _tree_view(model: Any) -> Foreign:
    require_fitted(model, "n_features_in_")
    # A causal forest leaves its arms on the template of its trees.
    tree = model._estimator if is_a(model, "CausalRandomForestRegressor") else model
    treatments = getattr(tree, "unique_treatments", None) or tree.classes_[1:]

    def effects(table: Any) -> Array:
        predictions: Array = model.predict(np.asarray(table, float))
        if is_a(model, "UpliftTreeClassifier"):
            return np.asarray(predictions[:, 1:] - predictions[:, :1])
        # Once asked for outcomes, a causal forest goes on putting them before its effects.
        return predictions.reshape(len(table), -1)[:, -len(treatments) :]

    return Foreign(effects, (model.control_name, *treatments), width=model.n_features_in_)
