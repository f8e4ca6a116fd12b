"""The forests of `econml.grf`, which give the slope of the outcome in each column of `T`."""

from typing import Any

import numpy as np

from rda_adapters.recognition import is_a, require_fitted
from rda_core.protocols import Array, Foreign


def view(model: Any) -> Foreign:
    require_fitted(model, "estimators_")
    is_several = is_a(model, "MultiOutputGRF")
    forests = model.estimators_ if is_several else [model]
    first = forests[0]
    if is_a(first, "RegressionForest"):
        raise TypeError(
            "a RegressionForest predicts outcomes; if those are effects, pass its predict method"
        )
    outcomes = tuple(f"Y{at}" for at in range(len(forests)))

    def contrasts(arms: tuple[Any, ...], doses: Array, **more: Any) -> Foreign:
        """`doses` has each arm's row of `T`."""

        def effects(table: Any) -> Array:
            slopes = np.stack([forest.predict(np.asarray(table, float)) for forest in forests], 1)
            return np.asarray(slopes @ (doses[1:] - doses[0]).T)

        def effect_sd(table: Any, treated: int, control: int) -> Array:
            rows = np.asarray(table, float)
            step = np.tile(doses[treated] - doses[control], (len(rows), 1))
            variances = [forest.predict_projection_and_var(rows, step)[1] for forest in forests]
            return np.asarray(np.sqrt(np.reshape(variances, (len(forests), -1)).T))

        spread = effect_sd if first.inference else None
        return Foreign(effects, arms, None, first.n_features_, spread, outcomes=outcomes, **more)

    def between(control: Any, treated: Any) -> Foreign:
        doses = np.array([[control], [treated]], dtype=float)
        return contrasts((control, treated), doses, between=between, is_linear=True)

    if (width := first.n_relevant_outputs_) == 1:
        return between(0, 1)
    # Several columns are the indicators of arms, and no indicator is set for the control.
    return contrasts(tuple(range(width + 1)), np.eye(width + 1)[:, 1:])
