"""What one would do without `adapt`: nothing, fill the gaps, or train with the adversary."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer

from rda_core.bench.trial import Trial
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array, Capabilities
from rda_core.table.schema import Schema
from rda_core.training.adversary import SecondStageAdversary


@dataclass(frozen=True)
class Filled:
    """A backbone that takes coded rows, once `fill` has been over them, as complete and true."""

    model: Backbone
    fill: Callable[[Array], Array]

    @property
    def capabilities(self) -> Capabilities:
        return self.model.capabilities

    def effect(self, X: Any, *, treated: Any = None) -> Array:
        return self.model.clean_effect(self._rows(X), *self.model.arms_.contrast(treated))

    def effect_interval(self, X: Any, alpha: float, *, treated: Any = None) -> tuple[Array, Array]:
        rows, arms = self._rows(X), self.model.arms_.contrast(treated)
        effects = self.model.clean_effect(rows, *arms)
        margin = ndtri(1 - alpha / 2) * self.model.clean_effect_sd(rows, *arms)
        return effects - margin, effects + margin

    def _rows(self, X: Any) -> Array:
        return self.fill(self.model.schema_.encode(X))


def unadapted(trial: Trial) -> Backbone:
    """The model's own `effect`, which averages over what missing cells could be."""
    return trial.model


def zero_fill(trial: Trial) -> Filled:
    """The paper's zero padding: a gap is the mean of a number, and halfway for a flag."""
    return Filled(trial.model, lambda rows: rows)


def screened_zero_fill(trial: Trial) -> Filled:
    """Impossible values count as gaps too, as under the adversary: the control for its merit."""
    return Filled(trial.model, trial.model.posterior_.blank)


def mean_fill(trial: Trial) -> Filled:
    return _imputed(trial, SimpleImputer(keep_empty_features=True))


def mice(trial: Trial) -> Filled:
    return _imputed(trial, IterativeImputer(keep_empty_features=True, random_state=trial.seed))


def joint_adversary(trial: Trial) -> Backbone:
    """The paper's X+: the backbone trained anew against the train/runtime discriminator."""
    return trial.refit(hooks=[SecondStageAdversary(trial.runtime_X)])


def gappy_features(schema: Schema, rows: Array) -> Array:
    """`Schema.features`, but with NaN for a missing cell."""
    widths = [span.stop - span.start for span in schema.spans]
    return np.where(np.repeat(np.isnan(rows), widths, axis=1), np.nan, schema.features(rows))


def _imputed(trial: Trial, imputer: Any) -> Filled:
    """Fill gaps with an imputer fitted to the training rows; a category takes its top level."""
    schema = trial.model.schema_

    def learn() -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            features = gappy_features(schema, schema.encode(trial.training.X))
            return imputer.fit(features.astype(float))

    fitted = trial.shared(type(imputer).__name__, learn)

    def fill(rows: Array) -> Array:
        filled = schema.rows_from(fitted.transform(gappy_features(schema, rows).astype(float)))
        return np.where(np.isnan(rows), filled, rows)

    return Filled(trial.model, fill)
