"""econml estimators that are fitted here, and so get the schema, the gaps and the profile."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from rda_adapters.econml_estimators import standard_errors
from rda_adapters.econml_settings import classifies, seeded_copy, use_probabilities
from rda_adapters.recognition import comes_from, is_a, require_fitted
from rda_core.models.backbone import Backbone
from rda_core.models.data import TrainingData
from rda_core.progress import track
from rda_core.protocols import Array, Capabilities
from rda_core.training.hooks import TrainingHook

_WITH_STANDARD_ERRORS = (
    *("LinearDML", "SparseLinearDML", "CausalForestDML", "BaseOrthoForest"),
    *("LinearDRLearner", "SparseLinearDRLearner", "ForestDRLearner"),
)


def econml_capabilities(**declared: bool) -> Capabilities:
    return Capabilities(potential_outcomes=False, exportable=False, **declared)


class Learner(Backbone):
    """`estimator_` is the fitted estimator or, where rows had gaps, one for each completion."""

    def make(self, data: TrainingData) -> Any:
        """A new, unfitted econml estimator."""
        raise NotImplementedError(f"{type(self).__name__} must define make")

    def learn(self, data: TrainingData, hooks: Sequence[TrainingHook]) -> None:
        weights = {} if (data.weight == 1).all() else {"sample_weight": data.weight}
        members = []
        for features in track(data.all_features, "Fitting econml"):
            members.append(seeded_copy(self.make(data), data.seed))
            takes_groups = "groups" in inspect.signature(members[-1].fit).parameters
            groups = {"groups": data.cluster} if takes_groups and data.cluster is not None else {}
            members[-1].fit(data.outcome, data.arm, X=features.astype(float), **weights, **groups)
        self.estimator_ = members[0] if len(members) == 1 else tuple(members)

    def predict(self, features: Array) -> Array:
        effects = [
            member.const_marginal_effect(features.astype(float)) for member in self._members()
        ]
        return np.reshape(np.mean(effects, 0), (len(features), -1))

    def predict_sd(self, features: Array, treated: int, control: int) -> Array:
        members, features = self._members(), features.astype(float)
        errors = [standard_errors(member, features, treated, control)[:, 0] for member in members]
        variance = np.square(errors).mean(0)
        if len(members) > 1:
            # Rubin's rule: disagreement between the completions is uncertainty too.
            contrasts = [member.effect(features, T0=control, T1=treated) for member in members]
            variance += (1 + 1 / len(members)) * np.var(contrasts, 0, ddof=1)
        return np.asarray(np.sqrt(variance))

    def _members(self) -> tuple[Any, ...]:
        members = self.estimator_ if isinstance(self.estimator_, tuple) else (self.estimator_,)
        if not hasattr(members[0], "const_marginal_effect"):
            raise TypeError(f"expected a model's estimator_, got {type(members[0]).__name__}")
        require_fitted(members[0], "_d_y")
        return members


class EconML(Learner):
    """Fits a copy of `estimator`: any econml meta-learner, DML or DR learner, or forest."""

    estimator: Any = None

    @property
    def capabilities(self) -> Capabilities:  # type: ignore[override]
        # A loaded model has its fitted estimator, but not the one that it was given.
        estimator = self._members()[0] if hasattr(self, "estimator_") else self.estimator
        if not comes_from(estimator, "econml"):
            return econml_capabilities()
        has_arms = getattr(estimator, "discrete_treatment", True)
        return econml_capabilities(
            multiple_arms=has_arms and not is_a(estimator, "NonParamDML"),
            continuous_outcome=not (
                getattr(estimator, "discrete_outcome", False) or classifies(estimator)
            ),
            sample_weight="sample_weight" in inspect.signature(estimator.fit).parameters,
            uncertainty=is_a(estimator, *_WITH_STANDARD_ERRORS)
            and getattr(estimator, "inference", True),
        )

    def make(self, data: TrainingData) -> Any:
        if not comes_from(self.estimator, "econml"):
            raise TypeError(
                f"expected an econml estimator as estimator=, got {self.estimator!r}; "
                "or use a preset, such as backbone('econml-causal-forest')"
            )
        estimator = seeded_copy(self.estimator, data.seed)
        if classifies(estimator):
            use_probabilities(estimator)
        if hasattr(estimator, "categories"):
            # It is given positions of arms, not the user's labels.
            estimator.categories = "auto"
        return estimator
