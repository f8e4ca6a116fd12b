"""Checks of an adapter, through one model that it claims. `check_adapter` runs them."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rda_core.adaptation.adapt import adapt
from rda_core.models.backbone import Backbone
from rda_core.models.wrapping import wrap
from rda_core.storage.models import load, save
from rda_core.table.frames import as_frame
from rda_core.testing.problem import with_gaps
from rda_core.testing.shared_checks import (
    SHARED_CHECKS,
    effects,
    global_state_kept,
    require,
    require_same,
)


@dataclass(frozen=True)
class ForeignSubject:
    """A model that was fitted elsewhere, with what `check_adapter` holds it to.

    Parameters
    ----------
    foreign, source_X
        The fitted model and its training covariates, as `adapt` takes them.
    expected : array of shape (rows,) or (rows, arms - 1)
        Its library's own effects for those rows, of each further arm against the control.
    tolerance : float
        How far the adapter's effects may be from those, as a share of their root mean square.
    control, outcome : optional
        As for `adapt`.
    """

    foreign: Any
    source_X: Any
    expected: Any
    tolerance: float
    control: Any = None
    outcome: Any = None

    @cached_property
    def model(self) -> Backbone:
        with global_state_kept():
            return wrap(self.foreign, self.source_X, self.source_X, self.control, self.outcome)

    @cached_property
    def rows(self) -> pd.DataFrame:
        frame, named = as_frame(self.source_X)
        return frame if named else frame.set_axis(self.model.schema_.names, axis=1)


def same_effects(subject: ForeignSubject) -> None:
    """On the training rows, each arm's effects are the expected ones."""
    model, expected = subject.model, np.asarray(subject.expected, dtype=float)
    found = [model.effect(subject.source_X, treated=arm) for arm in model.arms_.labels[1:]]
    differences = np.column_stack(found) - expected.reshape(len(expected), -1)
    require(differences.size == expected.size, f"found {len(found) + 1} arms")
    share = np.sqrt(np.mean(differences**2) / np.mean(expected**2))
    require(share <= subject.tolerance, f"effects are off by {share:.3g} of the expected ones")


def takes_adversary(subject: ForeignSubject) -> None:
    """The adversary runs on rows with gaps, and leaves the model as it was."""
    model, runtime = subject.model, with_gaps(subject.rows)
    before = effects(model, subject.rows)
    with global_state_kept():
        adapted = adapt(model, runtime, method="adversary")
    require(np.isfinite(effects(adapted, runtime)).all(), "adapted effects are not finite")
    require_same(effects(model, subject.rows), before, "the adversary changed the model", 1e-12)


def saving(subject: ForeignSubject) -> None:
    """Saved without the estimator and loaded with it, the model gives the same effects."""
    with tempfile.TemporaryDirectory() as folder:
        save(subject.model, Path(folder) / "model")
        loaded = load(Path(folder) / "model", estimator=subject.foreign)
    before = effects(subject.model, subject.rows)
    require_same(effects(loaded, subject.rows), before, "the loaded model's effects differ")


ADAPTER_CHECKS = (same_effects, *SHARED_CHECKS, takes_adversary, saving)
