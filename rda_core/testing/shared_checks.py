"""Checks that hold for every fitted model, wherever it was fitted."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch

from rda_core.adaptation.adapt import adapt
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array
from rda_core.testing.problem import with_gaps


class Fitted(Protocol):
    @property
    def model(self) -> Backbone: ...

    @property
    def rows(self) -> pd.DataFrame:
        """Complete rows to ask about."""


def require(holds: Any, failure: str) -> None:
    if not holds:
        raise AssertionError(failure)


def require_same(found: Any, expected: Any, failure: str, tolerance: float = 1e-4) -> None:
    """Equal but for rounding, which in single precision depends on a batch's size."""
    distance = np.abs(np.subtract(found, expected)).max()
    require(distance <= tolerance * np.abs(expected).max(), f"{failure}, by up to {distance:.3g}")


def effects(model: Any, X: Any) -> Array:
    """The last arm against the control."""
    return np.asarray(model.effect(X, treated=model.arms_.labels[-1]))


@contextmanager
def global_state_kept() -> Iterator[None]:
    def state() -> dict[str, Any]:
        _, keys, *position = np.random.get_state()
        return {
            "Python's random state": random.getstate(),
            "NumPy's random state": (np.asarray(keys).tolist(), position),
            "torch's random state": torch.get_rng_state().tolist(),
            "torch's thread count": torch.get_num_threads(),
        }

    before = state()
    yield
    changed = [name for name, value in state().items() if value != before[name]]
    require(not changed, f"changed {' and '.join(changed)}")


def shapes(subject: Fitted) -> None:
    for count in (len(subject.rows), 1, 0):
        found = effects(subject.model, subject.rows.iloc[:count])
        require(found.shape == (count,), f"{count} rows gave effects of shape {found.shape}")
        require(np.isfinite(found).all(), "some effects are not finite")


def row_independence(subject: Fitted) -> None:
    model, rows = subject.model, pd.concat([subject.rows[:20], with_gaps(subject.rows[20:24])])
    together = effects(model, rows)
    require_same(effects(model, rows), together, "a second call gave other effects", 1e-12)
    require_same(effects(model, rows[::-1])[::-1], together, "effects depend on the rows' order")
    apart = np.concatenate([effects(model, part) for part in (rows[:1], rows[1:7], rows[7:])])
    require_same(apart, together, "a row's effect depends on its neighbours")


def columns_by_name(subject: Fitted) -> None:
    model, rows = subject.model, subject.rows
    if model.schema_.named:
        shuffled = rows[rows.columns[::-1]].assign(**{"an extra column": 1.0})
        require_same(effects(model, shuffled), effects(model, rows), "column order matters")


def runtime_gaps(subject: Fitted) -> None:
    rows = with_gaps(subject.rows[:12])
    rows = pd.concat([rows, with_gaps(rows[:1], share=1)])
    require(
        np.isfinite(effects(subject.model, rows)).all(), "gaps gave effects that are not finite"
    )


def intervals(subject: Fitted) -> None:
    model, rows = subject.model, subject.rows[:20]
    if not model.capabilities.uncertainty:
        return
    treated, centre = model.arms_.labels[-1], effects(model, rows)
    low, high = model.effect_interval(rows, treated=treated)
    require(((low < centre) & (centre < high)).all(), "an interval is empty or not finite")
    apart = model.effect_interval(rows[5:9], treated=treated)
    require_same(apart, (low[5:9], high[5:9]), "a row's interval depends on the call")


def adapt_leaves_model(subject: Fitted) -> None:
    model, runtime = subject.model, with_gaps(subject.rows[:40])
    before = effects(model, subject.rows)
    with global_state_kept():
        adapted = effects(adapt(model, runtime), runtime)
    require(np.isfinite(adapted).all(), "adapted effects are not finite")
    require_same(effects(model, subject.rows), before, "adapt changed the model's effects", 1e-12)


SHARED_CHECKS = (
    *(shapes, row_independence, columns_by_name),
    *(runtime_gaps, intervals, adapt_leaves_model),
)
