"""Weights, invariant columns and components, and average effects as baselines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from rda_core.bench.scoring import ALPHA
from rda_core.bench.selection import contexts
from rda_core.bench.study import Study
from rda_core.bench.trial import Standalone, Trial
from rda_core.models.backbone import Backbone
from rda_core.population import EFFECT_METHODS, SHIFT_METHODS, STABLE_METHODS
from rda_core.population.average import average_effect
from rda_core.population.dica import DICA
from rda_core.population.invariance import invariant_columns
from rda_core.population.predictors import CRLR, DGBR
from rda_core.population.result import AverageEffect
from rda_core.population.shift_weights import shift_weights
from rda_core.population.stable import stable_weights
from rda_core.protocols import Array, warn


@dataclass(frozen=True)
class _ArmClassifiers:
    """A classifier of the outcome for each arm. The effect is the difference in probability."""

    control: Any
    treated: Any

    def effect(self, X: Any, *, treated: Any = None) -> Array:
        return np.asarray((self.treated.predict_proba(X) - self.control.predict_proba(X))[:, 1])


@dataclass(frozen=True)
class _OnComponents:
    """A backbone that was fitted to the `components` of the rows."""

    components: Callable[[Any], Array]
    model: Backbone

    def effect(self, X: Any, *, treated: Any = None) -> Array:
        return self.model.effect(self.components(X), treated=treated)


def invariant(trial: Trial) -> Backbone:
    """Refit on the columns whose relation to either arm's outcome holds across the contexts."""
    kept: set[str] = set()
    environment = contexts(trial.training.X[trial.context])
    for rows in _arms(trial.training):
        arm = trial.training.take(rows)
        found = invariant_columns(
            arm.X.drop(columns=trial.context),
            arm.y,
            environment=environment[rows],
            random_state=trial.seed,
        )
        kept.update(found.columns if found.found else arm.X.columns)
    if not kept:
        warn("no column is needed for invariance, so the model keeps them all")
    return trial.refit([name for name in trial.training.X if name in kept] or None)


def _dica(supervised: bool, trial: Trial) -> _OnComponents:
    """Refit on components that agree across the contexts. Each arm's outcome gets its own."""
    study = trial.training
    X, environment = study.X.drop(columns=trial.context), contexts(study.X[trial.context])
    maps = [
        DICA(supervised=supervised, random_state=trial.seed).fit(
            X.iloc[rows], study.y[rows], environment=environment[rows]
        )
        for rows in (_arms(study) if supervised else [np.arange(len(X))])
    ]

    def components(table: Any) -> Array:
        return np.column_stack([each.transform(table) for each in maps])

    trial.training = replace(study, X=pd.DataFrame(components(X)))
    return _OnComponents(components, trial.refit())


def _shifted(method: str, trial: Trial) -> Backbone:
    X = trial.training.X
    weights = shift_weights(X, trial.runtime_X, method=method, random_state=trial.seed)
    return trial.refit(sample_weight=weights)


def _stable(method: str, trial: Trial) -> Backbone:
    weigh = partial(stable_weights, trial.training.X, method=method, random_state=trial.seed)
    return trial.refit(sample_weight=trial.shared(f"stable {method}", weigh))


def _average(method: str, trial: Trial) -> AverageEffect:
    study = trial.training
    return average_effect(
        study.X,
        study.y,
        treatment=study.treatment,
        control=study.control,
        treated=study.treated,
        target=trial.runtime_X,
        method=method,
        alpha=ALPHA,
        random_state=trial.seed,
    )


def _classifiers(kind: type, trial: Trial) -> _ArmClassifiers:
    if not np.isin(trial.training.y, (0, 1)).all():
        raise ValueError(f"{kind.__name__} is a classifier, so it needs a yes/no outcome")
    arms = map(trial.training.take, _arms(trial.training))
    return _ArmClassifiers(*(kind(random_state=trial.seed).fit(arm.X, arm.y) for arm in arms))


def _arms(study: Study) -> list[Array]:
    return [np.flatnonzero(study.treatment == arm) for arm in (study.control, study.treated)]


def _family(methods: Iterable[str], make: Callable[[str], Any]) -> SimpleNamespace:
    return SimpleNamespace(**{name.replace("-", "_"): make(name) for name in methods})


shift = _family(SHIFT_METHODS, lambda method: partial(_shifted, method))
stable = _family(STABLE_METHODS, lambda method: partial(_stable, method))
average = _family(EFFECT_METHODS, lambda method: Standalone(partial(_average, method)))
dica, udica = partial(_dica, True), partial(_dica, False)
crlr = Standalone(partial(_classifiers, CRLR))
dgbr = Standalone(partial(_classifiers, DGBR))
