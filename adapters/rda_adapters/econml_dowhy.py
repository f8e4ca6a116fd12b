"""DoWhy's estimates and estimators that wrap econml, and econml's own wrapper of DoWhy."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rda_adapters import econml_estimators
from rda_adapters.recognition import comes_from, is_a
from rda_core.protocols import Foreign
from rda_core.table.labels import Arms


def view(model: Any) -> Foreign | None:
    if is_a(model, "DoWhyWrapper") and comes_from(model, "econml"):
        if "estimate_" not in vars(model):
            raise ValueError("this DoWhyWrapper is not fitted; fit it before adapting it")
        model = model.estimate_
    if not comes_from(model, "dowhy"):
        return None
    wrapper: Any = getattr(model, "estimator", None) if is_a(model, "CausalEstimate") else model
    inner = econml_estimators.view(wrapper.estimator) if is_a(wrapper, "Econml") else None
    if inner is None:
        raise TypeError(
            f"cannot adapt DoWhy's {type(wrapper or model).__name__}, which gives no effect for "
            "each row; pass the result of estimate_effect with an econml method"
        )
    names = tuple(wrapper._effect_modifier_names)
    # The estimate keeps its own arms, whereas the estimator has those of its latest estimate.
    control = getattr(model, "control_value", getattr(wrapper, "_control_value", None))
    treated: Any = getattr(model, "treatment_value", getattr(wrapper, "_treatment_value", None))

    def encoded(table: Any) -> Any:
        return wrapper._encode(pd.DataFrame(table, columns=names), "effect_modifiers")

    def on_raw_columns(view: Foreign) -> Foreign:
        def raw(function: Any) -> Any:
            return function and (lambda table, *rest: function(encoded(table), *rest))

        between = view.between
        return replace(
            view,
            columns=names,
            effects=raw(view.effects),
            effect_sd=raw(view.effect_sd),
            effect_interval=raw(view.effect_interval),
            between=between and (lambda *doses: on_raw_columns(between(*doses))),
        )

    if control is None:
        return on_raw_columns(inner)
    if inner.between is not None:
        return on_raw_columns(inner.between(control, np.ravel(treated).tolist()[0]))
    return on_raw_columns(replace(inner, control=Arms(inner.arms).index(control)))
