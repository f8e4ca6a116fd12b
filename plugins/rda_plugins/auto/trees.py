"""Boosted trees, for what sums of few terms and smooth curves both miss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np

from rda_core.protocols import Array


@dataclass(frozen=True)
class TreeModel:
    """`text` is LightGBM's own description of the trees, over the features and arm indicators."""

    text: str
    arms: int

    def predict(self, features: Array) -> Array:
        inputs, outcomes = with_arm(features, np.zeros(len(features)), self.arms), []
        for indicators in np.eye(self.arms):
            inputs[:, features.shape[1] :] = indicators
            outcomes.append(self._booster.predict(inputs, num_threads=1))
        return np.column_stack(outcomes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TreeModel, (self.text, self.arms)

    @cached_property
    def _booster(self) -> Any:
        return lightgbm.Booster(model_str=self.text)


def with_arm(features: Array, arm: Array, arms: int) -> Array:
    return np.hstack([features, (arm[:, None] == np.arange(arms)).astype(np.float32)])
