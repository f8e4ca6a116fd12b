"""`backbone("auto")`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from rda_core.models.backbone import Backbone
from rda_core.models.data import TrainingData
from rda_core.models.levels import CompactFeatures
from rda_core.protocols import Array, Capabilities, State
from rda_core.regression.process import pieces
from rda_core.regression.sample import Sample
from rda_core.state import from_state, to_state
from rda_core.table.limits import MIN_GROUP
from rda_core.threads import single_threaded
from rda_core.training.hooks import TrainingHook
from rda_plugins.auto.stack import Stack
from rda_plugins.auto.stacking import learn_stack

# How far past the training range, in standard deviations, a number still moves the answer.
_MARGIN = 1.0
_LEAST_ROWS = 10


class Auto(Backbone):
    """The default backbone: several kinds of model, stacked by a loss that is about effects.

    They are a Gaussian process, a single-index model, a sparse sum of interactions and boosted
    trees. It needs no tuning, and runs on the CPU whatever the `device`.

    Parameters
    ----------
    folds : int
        The folds on which the kinds are compared; at most 3 past 20,000 rows.
    estimand : {"mean", "median"}
        With "median" an effect is a difference of medians, which a skewed outcome gives far more
        precisely.
    """

    folds: int = 5
    estimand: Literal["mean", "median"] = "mean"

    capabilities = Capabilities(uncertainty=True)
    adjusts_for_levels = True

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
        has_weight = data.weight > 0
        labels = data.arm[has_weight], data.outcome[has_weight], data.weight[has_weight]
        cluster = None if data.cluster is None else data.cluster[has_weight]
        completions = [rows[has_weight] for rows in data.completions]
        compact = CompactFeatures.learn(data.schema, completions[0], *labels)
        self.compact_: CompactFeatures | None = compact
        task = data.shape.arms, data.shape.is_binary, self.estimand == "median"
        versions = [
            Sample(compact.of_rows(data.schema, rows), *labels, cluster, compact.owners, *task)
            for rows in completions
        ]
        self.stack_ = learn_stack(versions, self.folds, np.random.default_rng(data.seed))
        self.reach_ = _reach(versions[0].features)

    @single_threaded()
    def predict(self, features: Array) -> Array:
        return self.stack_.predict(self._inputs(features))

    @single_threaded()
    def predict_sd(self, features: Array, treated: int, control: int) -> Array:
        parts = pieces(self._inputs(features))
        variances = [self.stack_.variance(part, treated, control) for part in parts]
        return np.asarray(np.sqrt(np.concatenate(variances)))

    def export_state(self) -> State:
        return to_state({"stack": self.stack_, "reach": self.reach_, "compact": self.compact_})  # type: ignore[no-any-return]

    def import_state(self, state: State) -> None:
        self.stack_, self.reach_ = from_state(Stack, state["stack"]), state["reach"]
        self.compact_ = (
            from_state(CompactFeatures, state["compact"]) if state.get("compact") else None
        )

    def _inputs(self, features: Array) -> Array:
        return np.asarray(
            np.clip(self.compact_(features) if self.compact_ else features, *self.reach_)
        )


def _reach(features: Array) -> Array:
    """How far each feature is followed: a margin past its likely ends, which are no row's own.

    In an exponential tail, the last row is as far past the fifth as that is past the 25th.
    """
    near, far = MIN_GROUP - 1, min(MIN_GROUP**2, len(features) // 2) - 1
    ordered = np.sort(features, axis=0)
    low, high = 2 * ordered[[near, -1 - near]] - ordered[[far, -1 - far]]
    return np.array([np.floor(4 * low) / 4 - _MARGIN, np.ceil(4 * high) / 4 + _MARGIN], np.float32)
