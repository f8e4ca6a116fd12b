"""A model fitted elsewhere, dressed as a backbone so that it can be adapted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rda_core import registry
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array, Capabilities, EffectModel, Foreign, warn
from rda_core.table.frames import listing
from rda_core.table.schema import Reading, Schema

if TYPE_CHECKING:
    from rda_core.training.network import Network


class ForeignModel(Backbone):
    """`estimator_` is never changed. `dtypes` are those that its columns had, where they matter.

    Without `has_source`, the profile came from runtime rows and can judge no value false.
    """

    has_source: bool = True
    dtypes: dict[str, str] | None = None

    @property
    def capabilities(self) -> Capabilities:  # type: ignore[override]
        has_spread = self.view.effect_sd is not None
        return Capabilities(potential_outcomes=False, uncertainty=has_spread, exportable=False)

    @property
    def view(self) -> Foreign:
        if "_view" not in vars(self):
            self._view = view_of(self.estimator_)
        return self._view

    def fit(self, *_: Any, **__: Any) -> Any:
        raise TypeError("this model was fitted elsewhere; refit it there")

    def clean_responses(self, rows: Array) -> Array:
        return self.to_responses(self.view.effects(self.table(rows)), len(rows))

    def clean_effect_sd(self, rows: Array, treated: int, control: int) -> Array:
        assert self.view.effect_sd is not None
        spread = self.view.effect_sd(self.table(rows), treated, control)
        return np.asarray(spread, dtype=float).reshape(len(rows))

    def check_reading(self, reading: Reading) -> None:
        """Without the training rows, a new level may be one that the model knows well."""
        for column in self.schema_.columns if not self.has_source else ():
            if column.is_discrete and column.name in reading.unseen:
                raise ValueError(
                    f"column {column.name!r} holds {listing(reading.unseen[column.name], 3)}, "
                    "which adapt did not see; pass the training covariates as source_X="
                )

    def network(self) -> Network | None:
        if self.view.network is None:
            return None
        if "_network" not in vars(self):
            self._network: Network = self.view.network(self.schema_)
        return self._network

    def from_head(self, outputs: Array) -> Array:
        return np.asarray(outputs[:, 1:] - outputs[:, :1])

    def __getstate__(self) -> dict[str, Any]:
        # An adapter's view holds closures, and is cheap to make again.
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def table(self, rows: Array) -> Any:
        """Coded rows as the estimator takes them."""
        table = self.schema_.decode(rows)
        for name, dtype in (self.dtypes or {}).items():
            table[name] = _as_given(table[name], dtype, self.schema_)
        return table if self.schema_.named else table.infer_objects().to_numpy()


def view_of(model: Any) -> Foreign:
    """Ask the installed adapters about a model, then fall back on its `effect` or its call."""
    plugins = registry.installed()
    for name in plugins.names("adapter"):
        try:
            adapter = plugins.load("adapter", name)
        except ImportError as error:
            warn(str(error))
            continue
        if (view := adapter(model)) is not None:
            return view  # type: ignore[no-any-return]
    if isinstance(model, type) or not (isinstance(model, EffectModel) or callable(model)):
        raise TypeError(
            f"cannot adapt a {type(model).__name__}: expected a fitted backbone, an object with an "
            f"effect(X) method, a function from rows to effects, or a model of "
            f"{listing(plugins.names('adapter'))}"
        )
    return Foreign(model.effect if isinstance(model, EffectModel) else model)


def _as_given(cells: pd.Series, dtype: str, schema: Schema) -> pd.Series:
    """Decoded cells in the dtype that the model was fitted on, where that loses nothing."""
    if cells.isna().any():
        return cells
    if dtype == "category":
        levels = schema.columns[schema.position(cells.name)].levels
        return cells.astype(pd.CategoricalDtype(levels)) if cells.isin(levels).all() else cells
    if dtype.startswith("datetime"):
        return cells.dt.tz_localize("UTC").astype(dtype)
    return cells.astype("int64") if (cells % 1 == 0).all() and cells.abs().max() < 2**53 else cells
