"""A model fitted elsewhere, dressed as a backbone so that it can be adapted."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rda_core.models.backbone import Backbone
from rda_core.models.carrying import Carrying
from rda_core.models.contrasts import DoseResponse, Doses
from rda_core.models.fitted import ByRow, FittedModel
from rda_core.models.forms import Form
from rda_core.models.views import DEFAULT_ALPHA, as_numbers, view_of
from rda_core.protocols import Array, Capabilities, Foreign
from rda_core.table.frames import listing
from rda_core.table.labels import Arms
from rda_core.table.schema import Reading

if TYPE_CHECKING:
    from rda_core.training.network import Network


class ForeignModel(Backbone):
    """`estimator_` is the user's model, which is never changed.

    Parameters
    ----------
    has_source : bool
        Without it, the profile came from runtime rows and can judge no value false.
    dtypes : dict, optional
        Those that the model's columns had.
    form : str
        The rest of what the model knows of its table: a `Form`, as text.
    control, outcome : int
        Positions among the model's own arms and outcomes.
    has_intervals : bool, optional
        Whether the view's intervals exist. If unknown, rows drawn from the profile tell.
    has_network : bool
        Whether the view's encoder and head, if it offers any, reproduce its effects.
    """

    has_source: bool = True
    dtypes: dict[str, str] | None = None
    form: str = "{}"
    control: int = 0
    outcome: int | None = None
    has_intervals: bool | None = None
    has_network: bool = True

    # The estimator answers in the outcome's own units.
    outcome_center_, outcome_scale_ = 0.0, 1.0

    @property
    def capabilities(self) -> Capabilities:  # type: ignore[override]
        if self.has_intervals is None:
            rows = self.posterior_.profile.sample(2, np.random.default_rng(0))
            self.has_intervals = self.gives_intervals(rows)
        return Capabilities(
            potential_outcomes=False, uncertainty=self.has_intervals, exportable=False
        )

    @property
    def view(self) -> Foreign:
        """The estimator's view. That of a continuous treatment compares the doses in `arms_`."""
        view = self._own_view
        if view.between is None or self.arms_.labels == view.arms:
            return view
        return view.between(*self.arms_.labels)

    @property
    def dose_response(self) -> DoseResponse | None:
        if self._own_view.between is None:
            return None
        return "linear" if self._own_view.is_linear else "curved"

    @property
    def carried(self) -> list[str]:
        return list(self._form.stand_ins)

    def fit(self, *_: Any, **__: Any) -> Any:
        raise TypeError("this model was fitted elsewhere; refit it there")

    def but(self, **attributes: Any) -> Self:
        """A shallow copy with other parameters or attributes."""
        other = copy.copy(self)
        other.__dict__.update(attributes, _own_view=self._own_view)
        return other

    def frame(self, rows: Array) -> pd.DataFrame:
        """Coded rows in the dtypes that the estimator knows."""
        cells = vars(self).get("_cells")
        if cells is not None and len(cells) != len(rows):
            cells = cells.iloc[np.zeros(len(rows), dtype=int)]
        return self._form.frame(self.schema_, self.dtypes or {}, rows, cells)

    def table(self, rows: Array) -> Any:
        """Coded rows as the estimator takes them."""
        return self._form.contain(self.frame(rows), self.schema_.named)

    def own_responses(self, table: Any) -> Array:
        """`clean_responses` for a table that goes to the estimator as it is."""
        effects = self._of_outcome(self.view.effects(table))
        return self._from_control(self.to_responses(effects, len(table)))

    def clean_responses(self, rows: Array) -> Array:
        return self.own_responses(self.table(rows))

    def clean_effect_sd(self, rows: Array, treated: int, control: int) -> Array:
        return self.clean_gaussian(DEFAULT_ALPHA, treated, control)[1](rows)

    def clean_gaussian(self, alpha: float, arm: int, base: int) -> tuple[ByRow, ByRow]:
        view, own_arms = self.view, (self._order[arm], self._order[base])

        def by_row(answer: Any, rows: Array) -> Array:
            return self._of_outcome(answer).reshape(len(rows))

        if view.effect_interval is None:
            effect_sd = view.effect_sd
            assert effect_sd is not None
            return (
                lambda rows: self.clean_effect(rows, arm, base),
                lambda rows: by_row(effect_sd(self.table(rows), *own_arms), rows),
            )
        own_interval: Callable[..., Any] = view.effect_interval

        def ends(rows: Array) -> Array:
            found = own_interval(self.table(rows), *own_arms, alpha)
            return np.array([by_row(end, rows) for end in found])

        # An interval need not be symmetric about the effect, so its own middle is the mean.
        return (
            lambda rows: ends(rows).mean(0),
            lambda rows: np.ptp(ends(rows), axis=0) / (2 * ndtri(1 - alpha / 2)),
        )

    def gives_intervals(self, rows: Array) -> bool:
        """Whether the view has intervals for these rows. Many libraries say so only when asked."""
        if self.view.effect_sd is None and self.view.effect_interval is None:
            return False
        try:
            with warnings.catch_warnings(action="ignore"):
                self.clean_effect_sd(rows, 1, 0)
        except Exception as error:
            # With any other error effects are still of use, and `effect_interval` will show it.
            return not isinstance(error, AttributeError | NotImplementedError)
        return True

    def carried_cells(self, X: Any) -> pd.DataFrame | None:
        if not self.carried:
            return None
        reading = self.schema_.read(X)
        if absent := [name for name in self.carried if name not in reading.places]:
            raise ValueError(
                f"the model reads {listing(absent)}, which the table lacks and which cannot be "
                f"filled in: it is {self.schema_.left_out[absent[0]]}"
            )
        cells = reading.frame.iloc[:, [reading.places[name] for name in self.carried]]
        return cells.set_axis(self.carried, axis=1)

    def variant(
        self, asked: FittedModel, doses: Doses | None, cells: pd.DataFrame | None
    ) -> FittedModel:
        if doses is None and cells is None:
            return asked
        # A method that was taught the model's answers knows neither, so these are averaged.
        model = self.but(posterior_=asked.posterior_, arms_=Arms(doses) if doses else self.arms_)
        return model if cells is None else Carrying(model.holding, cells)

    def holding(self, cells: pd.DataFrame) -> Self:
        """The model with these carried cells: one row of them, or one for each row it is asked."""
        return self.but(_cells=cells, _form=self._form)

    def check_reading(self, reading: Reading) -> None:
        """Without the training rows, a new level may be one that the model knows well."""
        for column in self.schema_.columns if not self.has_source else ():
            if column.is_discrete and column.name in reading.unseen:
                raise ValueError(
                    f"column {column.name!r} holds {listing(reading.unseen[column.name], 3)}, "
                    "which adapt did not see; pass the training covariates as source_X="
                )

    def check_shareable(self) -> None:
        """Refuse to be saved where a loaded copy could not run without the cells it withholds."""
        shared = self.but(**self.fitted_params_)
        rows = self.posterior_.profile.sample(2, np.random.default_rng(0))
        try:
            shared.clean_responses(rows)
        except Exception as error:
            own, kept = self._form, shared._form.categories
            names = own.real_stand_ins + [n for n in kept if kept[n] != own.categories[n]]
            if not names:
                raise
            raise ValueError(
                f"cannot save this model: it needs values of {listing(names)} that hardly any row "
                "holds, and a saved file names none; adapt it anew where it is used, or drop them"
            ) from error

    def network(self) -> Network | None:
        return self._network

    def from_head(self, outputs: Array) -> Array:
        return self._from_control(outputs)[:, 1:]

    def __getstate__(self) -> dict[str, Any]:
        # An adapter's view holds closures, and is cheap to make again.
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self, *_: Any) -> str:
        name = getattr(self.estimator_, "__name__", type(self.estimator_).__name__)
        outcomes = self.view.outcomes
        on = f" on {outcomes[self.outcome]!r}" if outcomes and self.outcome is not None else ""
        return f"ForeignModel({name}, {self.comparison}{on})"

    @cached_property
    def _own_view(self) -> Foreign:
        return view_of(self.estimator_)

    @cached_property
    def _form(self) -> Form:
        return Form.from_text(self.form)

    @cached_property
    def _network(self) -> Network | None:
        build = self.view.network
        return build(self.schema_) if build is not None and self.has_network else None

    @property
    def _order(self) -> list[int]:
        """Each arm's position among the model's own."""
        return sorted(range(len(self.arms_)), key=lambda position: position != self.control)

    def _from_control(self, responses: Array) -> Array:
        """From the model's own order of arms to ours, and against our control."""
        return np.asarray(responses[:, self._order] - responses[:, [self.control]])

    def _of_outcome(self, answer: Any) -> Array:
        numbers = as_numbers(answer)
        return numbers if self.outcome is None else numbers[:, self.outcome]
