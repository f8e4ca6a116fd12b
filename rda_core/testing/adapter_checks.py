"""Checks of an adapter, through one model that it claims."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rda_core.adaptation import adapt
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
    foreign: Any
    source_X: Any
    expected: Any
    tolerance: float

    @cached_property
    def model(self) -> Backbone:
        with global_state_kept():
            return wrap(self.foreign, self.source_X, self.source_X)

    @cached_property
    def rows(self) -> pd.DataFrame:
        frame, named = as_frame(self.source_X)
        return frame if named else frame.set_axis(self.model.schema_.names, axis=1)


def same_effects(subject: ForeignSubject) -> None:
    model, expected = subject.model, np.asarray(subject.expected, dtype=float)
    found = [model.effect(subject.source_X, treated=arm) for arm in model.arms_.labels[1:]]
    differences = np.column_stack(found) - expected.reshape(len(expected), -1)
    require(differences.size == expected.size, f"found {len(found) + 1} arms")
    share = np.sqrt(np.mean(differences**2) / np.mean(expected**2))
    require(share <= subject.tolerance, f"effects are off by {share:.3g} of the expected ones")


def takes_adversary(subject: ForeignSubject) -> None:
    model, runtime = subject.model, with_gaps(subject.rows)
    before = effects(model, subject.rows)
    with global_state_kept():
        adapted = adapt(model, runtime, method="adversary")
    require(np.isfinite(effects(adapted, runtime)).all(), "adapted effects are not finite")
    require_same(effects(model, subject.rows), before, "the adversary changed the model", 1e-12)


def saving(subject: ForeignSubject) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save(subject.model, Path(folder) / "model")
        loaded = load(Path(folder) / "model", estimator=subject.foreign)
    before = effects(subject.model, subject.rows)
    require_same(effects(loaded, subject.rows), before, "the loaded model's effects differ")


ADAPTER_CHECKS = (same_effects, *SHARED_CHECKS, takes_adversary, saving)
