"""What every model that can be asked for effects has in common."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rda_core import registry
from rda_core.detection.units import check_units
from rda_core.models.partitions import lazy_effect
from rda_core.protocols import Array, Capabilities
from rda_core.restoration import averaging
from rda_core.restoration.posterior import Posterior
from rda_core.table.frames import listing
from rda_core.table.labels import Arms
from rda_core.table.schema import Reading, Schema


class FittedModel(ABC):
    """The user's questions, answered from a model of complete rows and a posterior over them."""

    capabilities: Capabilities
    schema_: Schema
    arms_: Arms
    is_binary_: bool
    posterior_: Posterior

    @abstractmethod
    def clean_responses(self, rows: Array) -> Array:
        """For complete, true coded rows: (rows, arms), whose differences are the effects."""

    @abstractmethod
    def clean_effect_sd(self, rows: Array, treated: int, control: int) -> Array:
        """For complete, true coded rows: the standard error of one contrast."""

    @property
    def is_averaged(self) -> bool:
        """Whether `responses` is the plain average over the posterior."""
        return True

    def responses(self, rows: Array) -> Array:
        """As `clean_responses`, for coded rows as they arrived."""
        return averaging.average(self.posterior_, rows, self.clean_responses, len(self.arms_))

    def effect(self, X: Any, *, treated: Any = None, control: Any = None) -> Array:
        """The effect of one arm against the control for each row: shape (rows,).

        A Dask DataFrame gives a lazy Dask Series.
        """
        self.check_fitted()
        arm, base = self.arms_.contrast(treated, control)
        if is_dask(X):
            ask = partial(self.effect, treated=treated, control=control)
            return lazy_effect(self.schema_, ask, X)  # type: ignore[no-any-return]
        responses = self.answer(X, lambda model, rows: model.responses(rows))
        return np.asarray(responses[:, arm] - responses[:, base])

    def effect_interval(
        self, X: Any, alpha: float = 0.1, *, treated: Any = None, control: Any = None
    ) -> tuple[Array, Array]:
        """`(low, high)` for each row's true effect: model error and corruption together."""
        self.check_fitted()
        arms = self.arms_.contrast(treated, control)
        ends = self.answer(X, lambda model, rows: np.transpose(model.interval(rows, alpha, *arms)))
        return ends[:, 0], ends[:, 1]

    def interval(self, rows: Array, alpha: float, arm: int, base: int) -> tuple[Array, Array]:
        """`effect_interval` for coded rows and arm positions."""
        if not self.capabilities.uncertainty:
            raise TypeError(
                "this model has no uncertainty of its own, so an interval would be too narrow; "
                f"these backbones have it: {listing(_backbones_with_uncertainty(), 30)}"
            )
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
        low, effects, high = averaging.interval(
            self.posterior_,
            rows,
            lambda clean: self.clean_effect(clean, arm, base)[:, None],
            lambda clean: self.clean_effect_sd(clean, arm, base),
            alpha,
        )
        if not self.is_averaged:
            effects = np.subtract(*self.responses(rows)[:, [arm, base]].T)
        # A rare large error can pull the mean outside the central interval.
        low, high = np.minimum(low, effects), np.maximum(high, effects)
        return (np.maximum(low, -1), np.minimum(high, 1)) if self.is_binary_ else (low, high)

    def potential_outcomes(self, X: Any) -> pd.DataFrame:
        """Each row's expected outcome under each arm, with a column for each arm."""
        self.check_fitted()
        if not self.capabilities.potential_outcomes:
            raise TypeError("this model estimates effects only, not the outcome under each arm")
        responses = self.answer(X, lambda model, rows: model.responses(rows))
        return pd.DataFrame(responses, index=_index(X), columns=list(self.arms_.labels))

    def worth_asking(self, X: Any, *, treated: Any = None, control: Any = None) -> pd.DataFrame:
        """How much knowing each missing cell would narrow its row's effect; 0 for other cells.

        The value is the expected drop in the effect's standard deviation, in the outcome's units.
        """
        self.check_fitted()
        arm, base = self.arms_.contrast(treated, control)

        def narrowing(model: FittedModel, rows: Array) -> Array:
            return averaging.narrowing(
                model.posterior_, rows, lambda clean: model.clean_effect(clean, arm, base)[:, None]
            )

        gains = self.answer(X, narrowing)
        return pd.DataFrame(gains, index=_index(X), columns=[c.name for c in self.schema_.columns])

    def clean_effect(self, rows: Array, treated: int, control: int) -> Array:
        responses = self.clean_responses(rows)
        return np.asarray(responses[:, treated] - responses[:, control])

    def answer(self, X: Any, ask: "Callable[[FittedModel, Array], Array]") -> Array:
        """Put a question, from a model and coded rows to an array by row, to a user's table.

        A model may share the rows out among several others, so `ask` must use the one it is given.
        """
        return ask(self, self.encode(X))

    def encode(self, X: Any) -> Array:
        """Code a table for this model, refusing a column that arrives in another unit."""
        reading = self.schema_.read(X)
        self.check_reading(reading)
        check_units(self.schema_, self.posterior_, reading.rows)
        return reading.rows

    def check_reading(self, reading: Reading) -> None:  # noqa: B027
        """A model's chance to refuse a table that it cannot answer for."""

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> Array:
        if not self.schema_.named:
            raise AttributeError("this model was fitted on a table without column names")
        return np.array(self.schema_.names, dtype=object)

    def check_fitted(self) -> None:
        if not hasattr(self, "arms_"):
            raise ValueError(
                f"this {type(self).__name__} is not fitted; call fit(X, y, treatment=...) first"
            )


def is_dask(table: Any) -> bool:
    dataframe = sys.modules.get("dask.dataframe")
    return dataframe is not None and isinstance(table, dataframe.DataFrame)


def _index(table: Any) -> Any:
    return table.index if isinstance(table, pd.DataFrame | pd.Series) else None


def _backbones_with_uncertainty() -> list[str]:
    names = []
    for name in registry.backbones():
        # A broken plugin must not hide the answer.
        with suppress(Exception):
            if registry.backbone(name).capabilities.uncertainty:
                names.append(name)
    return names
