"""`backbone("auto")`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from rda_core.models.backbone import Backbone
from rda_core.models.data import TrainingData
from rda_core.protocols import Array, Capabilities, State
from rda_core.state import from_state, to_state
from rda_core.threads import single_threaded
from rda_core.training.hooks import TrainingHook
from rda_plugins.auto.sample import Sample
from rda_plugins.auto.stacking import Stack, pieces

# How far past the training range, in standard deviations, a number still moves the answer.
_MARGIN = 1.0
_LEAST_ROWS = 10


class Auto(Backbone):
    """A single-index model, a sparse sum of interactions and boosted trees, stacked.

    It needs no tuning, and runs on the CPU whatever the `device`. With `estimand="median"` an
    effect is a difference of medians, which a skewed outcome gives far more precisely.
    """

    folds: int = 5
    estimand: Literal["mean", "median"] = "mean"

    capabilities = Capabilities(uncertainty=True)

    @single_threaded()
    def learn(self, data: TrainingData, hooks: Sequence[TrainingHook]) -> None:
        count = int((data.weight > 0).sum())
        if self.folds < 2 or count < _LEAST_ROWS:
            raise ValueError(
                f"expected at least 2 folds and {_LEAST_ROWS} rows with weight, "
                f"got {self.folds} and {count}"
            )
        if self.estimand not in ("mean", "median"):
            raise ValueError(f"estimand must be 'mean' or 'median', got {self.estimand!r}")
        task = data.shape.arms, data.shape.is_binary, self.estimand == "median"
        labels = data.arm, data.outcome, data.weight, *task
        versions = [Sample(features, *labels)[data.weight > 0] for features in data.all_features]
        self.stack_ = Stack.learn(versions, self.folds, np.random.default_rng(data.seed))
        ends = np.floor(data.features.min(0) * 4), np.ceil(data.features.max(0) * 4)
        self.reach_ = (np.array(ends) / 4 + [[-_MARGIN], [_MARGIN]]).astype(np.float32)

    @single_threaded()
    def predict(self, features: Array) -> Array:
        return np.asarray(self.stack_.predict(np.clip(features, *self.reach_)))

    @single_threaded()
    def predict_sd(self, features: Array, treated: int, control: int) -> Array:
        parts = pieces(np.clip(features, *self.reach_))
        variances = [self.stack_.variance(part, treated, control) for part in parts]
        return np.asarray(np.sqrt(np.concatenate(variances)))

    def export_state(self) -> State:
        return {"stack": to_state(self.stack_), "reach": self.reach_}

    def import_state(self, state: State) -> None:
        self.stack_, self.reach_ = from_state(Stack, state["stack"]), state["reach"]
