"""Checks of what a backbone hands to `save`."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.base import clone

from rda_core.models.backbone import Backbone
from rda_core.protocols import Array
from rda_core.storage import container
from rda_core.testing.problem import NUMBERS
from rda_core.testing.shared_checks import Fitted, effects, require, require_same

_NUMBER = re.compile(r"-?\d+\.\d+(?:e[+-]?\d+)?")
# What `load` restores by itself.
_CORE_STATE = (
    *("schema_", "arms_", "is_binary_", "posterior_"),
    *("outcome_center_", "outcome_scale_", "alignment_"),
)


def state_round_trip(subject: Fitted) -> None:
    model, loaded = subject.model, clone(subject.model)
    vars(loaded).update({name: getattr(model, name) for name in _CORE_STATE})
    if model.capabilities.exportable:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "state"
            container.write({"state": model.export_state(), "params": model.get_params()}, path)
            loaded.import_state(container.read(path)["state"])
    else:
        loaded.estimator_ = model.estimator_
    before = effects(model, subject.rows)
    require_same(effects(loaded, subject.rows), before, "the loaded model's effects differ")


def no_rows_in_state(subject: Fitted) -> None:
    """No array holds a training row's numbers side by side, as typed or as features."""
    model, width = subject.model, len(NUMBERS)
    if not model.capabilities.exportable:
        return
    features = model.schema_.features(model.encode(subject.rows))[:, :width]
    rows = KDTree(np.vstack([features, subject.rows[NUMBERS]]))
    for array in _arrays(model.export_state()):
        for values in (array.ravel("C"), array.ravel("F")):
            if len(values) >= width:
                runs = np.lib.stride_tricks.sliding_window_view(np.nan_to_num(values), width)
                distances, _ = rows.query(runs, distance_upper_bound=1e-4)
                failure = f"an exported array of shape {array.shape} holds a training row"
                require(np.isinf(distances).all(), failure)


def require_no_extremes(model: Backbone, rows: pd.DataFrame) -> None:
    """No array or text holds the largest or smallest value of a column, which is one row's own."""
    features = model.schema_.features(model.encode(rows))[:, : len(NUMBERS)]
    stored = np.concatenate([[], *(array.ravel() for array in _arrays(model.export_state()))])
    for table in (features, rows[NUMBERS].to_numpy()):
        for name, cells in zip(NUMBERS, table.T, strict=True):
            for end in (cells.min(), cells.max()):
                failure = f"the exported state holds an exact extreme of column {name!r}"
                # Text often keeps six digits, which are enough to single a row out.
                require(not np.isclose(stored, end, 5e-6, 0).any(), failure)


def _arrays(state: Any) -> Iterator[Array]:
    if isinstance(state, dict):
        state = list(state.values())
    if isinstance(state, np.ndarray):
        yield state.astype(float)
        if state.dtype == np.uint8:
            yield from _arrays(state.tobytes().decode("ascii", "ignore"))
    elif isinstance(state, str):
        yield np.array(_NUMBER.findall(state), dtype=float)
    elif isinstance(state, list | tuple):
        yield np.array([item for item in state if isinstance(item, float)])
        for item in state:
            yield from _arrays(item)
