"""Checks of a backbone. One that needs an undeclared capability passes without a fit."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from sklearn.base import clone

from rda_core.models.backbone import Backbone
from rda_core.testing.problem import Problem, with_gaps
from rda_core.testing.shared_checks import (
    SHARED_CHECKS,
    effects,
    global_state_kept,
    require,
    require_same,
)
from rda_core.testing.state_checks import no_rows_in_state, require_no_extremes, state_round_trip
from rda_core.training.hooks import TrainingHook
from rda_core.training.network import Batch

# A yes/no outcome says whether the continuous one passed this.
_THRESHOLD = 1.0


@dataclass(frozen=True)
class Subject:
    """The backbone under test, which is never fitted itself, and one fit that checks share."""

    backbone: Backbone

    @cached_property
    def problem(self) -> Problem:
        return Problem.draw()

    @cached_property
    def model(self) -> Backbone:
        return self.fit()

    @property
    def rows(self) -> pd.DataFrame:
        return self.problem.X

    def fit(self, X: Any = None, y: Any = None, **options: Any) -> Backbone:
        X, y = self.rows if X is None else X, self.problem.y if y is None else y
        model: Backbone = clone(self.backbone)
        if model.random_state is None:
            model.random_state = 0
        return model.fit(X, self.observed(y), **{"treatment": self.problem.treatment, **options})

    def observed(self, y: Any) -> Any:
        is_kept = self.backbone.capabilities.continuous_outcome or y.dtype == bool
        return y if is_kept else y > _THRESHOLD

    def require_average(self, found: Any, effect: Any, what: str) -> None:
        """Compare with the average of `effect`, which was added to the untreated outcomes."""
        untreated, slack = self.problem.untreated, 0.5
        if not self.backbone.capabilities.continuous_outcome:
            cut = _THRESHOLD
            effect, slack = (untreated + effect > cut) * 1.0 - (untreated > cut), 0.15
        expected = np.mean(effect)
        failure = f"{what} is {found.mean():.2f} on average, where the truth is {expected:.2f}"
        require(abs(found.mean() - expected) < slack, failure)


def known_effect(subject: Subject) -> None:
    problem, found = subject.problem, effects(subject.model, subject.rows)
    subject.require_average(found, problem.effect, "the effect")
    if subject.backbone.capabilities.continuous_outcome:
        error = np.sqrt(np.mean((found - problem.effect) ** 2))
        require(
            error < 1.15 * problem.effect.std(), f"root-PEHE is {error:.2f}: a constant's is less"
        )


def potential_outcomes(subject: Subject) -> None:
    if subject.model.capabilities.potential_outcomes:
        outcomes = subject.model.potential_outcomes(subject.rows).to_numpy()
        factual = outcomes[np.arange(len(outcomes)), subject.problem.treatment]
        y = subject.observed(subject.problem.y)
        failure = "potential outcomes explain under half of the observed outcomes' variance"
        require(np.mean((factual - y) ** 2) < y.var() / 2, failure)


def seeds(subject: Subject) -> None:
    """The same seed gives the same model, and the global generators play no part."""
    before = effects(subject.model, subject.rows)
    with global_state_kept():
        again = effects(subject.fit(), subject.rows)
    require_same(again, before, "two fits with one seed differ", 1e-9)


def parameters(subject: Subject) -> None:
    def settings(model: Backbone) -> dict[str, Any]:
        return {
            name: value if callable(value) else joblib.hash(value)
            for name, value in model.get_params(deep=False).items()
            if name != "random_state" and not isinstance(value, torch.nn.Module)
        }

    require(settings(subject.model) == settings(clone(subject.backbone)), "fit changed a parameter")
    require(not hasattr(clone(subject.model), "arms_"), "a clone of a fitted model is fitted")


def pickling(subject: Subject) -> None:
    copy = pickle.loads(pickle.dumps(subject.model))
    before = effects(subject.model, subject.rows)
    require_same(effects(copy, subject.rows), before, "pickling changed the effects")


def training_gaps(subject: Subject) -> None:
    found = effects(subject.fit(with_gaps(subject.rows, 0.05)), subject.rows)
    subject.require_average(found, subject.problem.effect, "the effect")


def sample_weights(subject: Subject) -> None:
    """Half of the rows have the opposite effect, and almost no weight."""
    if subject.backbone.capabilities.sample_weight:
        problem, counts = subject.problem, np.arange(len(subject.rows)) % 2 == 0
        y = problem.untreated + problem.treatment * np.where(counts, 2, -2)
        found = effects(subject.fit(y=y, sample_weight=counts + 1e-3), subject.rows)
        subject.require_average(found, 2, "the weighted effect")


def multiple_arms(subject: Subject) -> None:
    if subject.backbone.capabilities.multiple_arms:
        true_effects = {"placebo": 0.0, "high": 3.0, "low": -1.5}
        arm = np.random.default_rng(0).choice(list(true_effects), len(subject.rows))
        y = subject.problem.untreated + np.array([true_effects[label] for label in arm])
        model = subject.fit(y=y, treatment=arm, control="placebo")
        for label in ("high", "low"):
            found = model.effect(subject.rows, treated=label)
            subject.require_average(found, true_effects[label], f"the effect of {label!r}")


def binary_outcome(subject: Subject) -> None:
    if subject.backbone.capabilities.binary_outcome:
        problem = subject.problem
        found = effects(subject.fit(y=problem.y > _THRESHOLD), subject.rows).mean()
        before, after = problem.untreated, problem.untreated + problem.effect
        expected = np.mean(after > _THRESHOLD) - np.mean(before > _THRESHOLD)
        failure = f"the difference in probability is {found:.2f}, where the truth is {expected:.2f}"
        require(abs(found - expected) < 0.12, failure)


def no_extremes_in_state(subject: Subject) -> None:
    """The outcome has steps, since a backbone may keep its trees only where they help."""
    if subject.backbone.capabilities.exportable:
        X = subject.rows
        steps = (X["a"] > 0) & (X["c"] > 0) & (X["b"] > 48) | (X["a"] < -0.5) & (X["flag"] == 0)
        require_no_extremes(subject.fit(y=subject.problem.y + 4 * steps.to_numpy()), X)


class _Witness(TrainingHook):
    """Counts the epochs, and the gradients that reach the encoder from its penalty."""

    epochs = gradients = 0

    def start(self, model: Any, encoder: Any, device: torch.device) -> None:
        self._encoder = encoder

    def penalty(self, batch: Batch) -> Any:
        encodings = self._encoder(batch.features[:2])
        encodings.register_hook(self._count)
        return 0 * encodings.sum()

    def _count(self, _: Any) -> None:
        self.gradients += 1

    def epoch_end(self, losses: dict[str, float]) -> None:
        self.epochs += 1


def hooks(subject: Subject) -> None:
    witness = _Witness()
    found = effects(subject.fit(hooks=[witness]), subject.rows)
    require(witness.gradients, "a hook's penalty never reached the encoder")
    require(witness.epochs, "a hook's epoch_end was never called")
    subject.require_average(found, subject.problem.effect, "the effect")


BACKBONE_CHECKS = (
    *SHARED_CHECKS,
    *(known_effect, potential_outcomes, seeds, parameters, pickling),
    *(training_gaps, sample_weights, multiple_arms, binary_outcome, hooks),
    *(state_round_trip, no_rows_in_state, no_extremes_in_state),
)
