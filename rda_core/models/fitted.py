"""What every model that can be asked for effects has in common."""

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import isfunction
from typing import Any, Self

import numpy as np
import pandas as pd

from rda_core import registry
from rda_core.detection.units import check_units
from rda_core.models.contrasts import Contrasts, DoseResponse, Doses, Pair
from rda_core.models.partitions import lazy
from rda_core.models.policy import recommend
from rda_core.protocols import Array, Capabilities
from rda_core.restoration import averaging, intervals, questions
from rda_core.restoration.posterior import Posterior
from rda_core.table.frames import listing
from rda_core.table.labels import Arms
from rda_core.table.schema import Reading, Schema

# From complete coded rows to one number for each.
ByRow = Callable[[Array], Array]


class FittedModel(ABC):
    """The user's questions, answered from a model of complete rows and a posterior over them."""

    capabilities: Capabilities
    schema_: Schema
    arms_: Arms
    is_binary_: bool
    posterior_: Posterior
    outcome_name_ = ""
    is_checked = True

    @abstractmethod
    def clean_responses(self, rows: Array) -> Array:
        """For complete, true coded rows: (rows, arms), whose differences are the effects."""

    @abstractmethod
    def clean_effect_sd(self, rows: Array, treated: int, control: int) -> Array:
        """For complete, true coded rows: the standard error of one contrast."""

    @property
    def for_effects(self) -> Self:
        """A model with the same effects, whose responses may lack what all arms share."""
        return self

    def responses(self, rows: Array) -> Array:
        """As `clean_responses`, for coded rows as they arrived."""
        return averaging.average(self.posterior_, rows, self.clean_responses, len(self.arms_))

    def effect(
        self, X: Any, *, treated: Any = None, control: Any = None, T0: Any = None, T1: Any = None
    ) -> Array:
        """Each row's effect of one arm against another.

        Parameters
        ----------
        X : table
            Covariates, matched by name. Cells and columns may be missing.
        treated : label or one label for each row, optional
            The arm to compare, which two arms need not name. For a continuous treatment, a dose.
        control : label or one label for each row, optional
            The arm or dose to compare with. The default is the model's control.
        T0, T1 : optional
            econml's names for `control` and `treated`.

        Returns
        -------
        ndarray of shape (rows,)
            For a Dask DataFrame, a lazy Dask Series.

        Examples
        --------
        >>> model.effect(X, treated="drug", control="diet")
        """
        treated, control = _under_our_names(treated, control, T0, T1)
        contrasts = self._contrasts(treated, control)
        if is_dask(X):
            if np.ndim(treated) or np.ndim(control):
                raise ValueError(
                    "a Dask DataFrame takes one pair of arms or doses for all its rows"
                )
            ask = partial(self.effect, treated=treated, control=control)
            return lazy(self.schema_, ask, X, pd.Series(name="effect", dtype=float))  # type: ignore[no-any-return]

        def effects(model: FittedModel, rows: Array, arm: int, base: int) -> Array:
            responses = model.responses(rows)
            return np.asarray(responses[:, [arm]] - responses[:, [base]])

        return self._compare(X, contrasts, effects, 1)[:, 0]

    def ate(
        self, X: Any, *, treated: Any = None, control: Any = None, T0: Any = None, T1: Any = None
    ) -> float:
        """The mean of `effect` over the rows.

        Parameters
        ----------
        X, treated, control, T0, T1
            As for `effect`.

        Returns
        -------
        float

        Examples
        --------
        >>> model.ate(X[X["age"] > 65])
        """
        effects: Any = self.effect(X, treated=treated, control=control, T0=T0, T1=T1)
        if is_dask(X):
            return float(effects.mean().compute())
        if not len(effects):
            raise ValueError("an average effect needs at least one row, got none")
        return float(effects.mean())

    def effect_interval(
        self,
        X: Any,
        alpha: float = 0.1,
        *,
        treated: Any = None,
        control: Any = None,
        T0: Any = None,
        T1: Any = None,
    ) -> tuple[Array, Array]:
        """An interval for each row's true effect: model error and corruption together.

        Parameters
        ----------
        X, treated, control, T0, T1
            As for `effect`.
        alpha : float, default 0.1
            The share of true effects that the intervals may miss.

        Returns
        -------
        low, high : ndarray of shape (rows,)

        Raises
        ------
        TypeError
            If the model has no uncertainty of its own.

        Examples
        --------
        >>> low, high = model.effect_interval(X, alpha=0.05)
        """
        treated, control = _under_our_names(treated, control, T0, T1)

        def ends(model: FittedModel, rows: Array, arm: int, base: int) -> Array:
            return np.transpose(model.interval(rows, alpha, arm, base))

        # A lower dose against a higher one turns the interval round.
        low, high = np.sort(self._compare(X, self._contrasts(treated, control), ends, 2)).T
        return low, high

    def interval(self, rows: Array, alpha: float, arm: int, base: int) -> tuple[Array, Array]:
        """`effect_interval` for coded rows and arm positions."""
        if not self.capabilities.uncertainty:
            raise TypeError(
                "this model has no uncertainty of its own, so an interval would be too narrow; "
                f"these backbones have it: {listing(_backbones_with_uncertainty(), 30)}"
            )
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
        centre, sd = self.unadapted.clean_gaussian(alpha, arm, base)
        low, high = intervals.interval(
            self.posterior_, rows, lambda clean: centre(clean)[:, None], sd, alpha
        )
        # A rare large error can pull the mean outside the central interval. But the model's own
        # answer keeps its own interval, even one from a bootstrap that misses it.
        effects, posterior = np.subtract(*self.responses(rows)[:, [arm, base]].T), self.posterior_
        is_outside = (effects < low) | (effects > high)
        if len(at := np.flatnonzero(is_outside & posterior.is_certain(posterior.blank(rows)))):
            own = self.clean_effect(posterior.filled(posterior.blank(rows[at])), arm, base)
            is_outside[at] = ~np.isclose(effects[at], own)
        low, high = np.where(
            is_outside, [np.fmin(low, effects), np.fmax(high, effects)], [low, high]
        )
        return (np.maximum(low, -1), np.minimum(high, 1)) if self.is_binary_ else (low, high)

    def potential_outcomes(self, X: Any) -> pd.DataFrame:
        """Each row's expected outcome under each arm.

        Parameters
        ----------
        X : table
            As for `effect`.

        Returns
        -------
        DataFrame
            Rows by arms.

        Raises
        ------
        TypeError
            If the model estimates effects only.

        Examples
        --------
        >>> model.potential_outcomes(X)["drug"]
        """
        self.check_fitted()
        if not self.capabilities.potential_outcomes:
            raise TypeError("this model estimates effects only, not the outcome under each arm")

        def outcomes(model: FittedModel, rows: Array) -> Array:
            responses, quick = model.responses(rows), model.for_effects
            if quick.posterior_ is model.posterior_:
                return responses
            # The arms must differ by just what `effect` says.
            effects = quick.responses(rows)
            responses = effects + (responses - effects).mean(1, keepdims=True)
            return np.asarray(np.clip(responses, 0, 1) if self.is_binary_ else responses)

        responses = self.answer(X, outcomes)
        return pd.DataFrame(
            responses, index=_index(self.schema_, X), columns=list(self.arms_.labels)
        )

    def recommend(
        self, X: Any, *, cost: Any = 0, budget: float | None = None, minimise: bool = False
    ) -> Any:
        """The arm with the best effect net of its cost, for each row.

        Parameters
        ----------
        X : table
            As for `effect`.
        cost : number or dict, default 0
            In the outcome's units: that of every arm but the control, or each arm's by its label.
        budget : float, optional
            The largest share of the rows that may leave the control. Those that gain most do.
        minimise : bool, default False
            Whether a lower outcome is better.

        Returns
        -------
        ndarray of shape (rows,)
            The arms' labels. A tie goes to the control or the earlier arm, and to the earlier row.
            For a Dask DataFrame, which takes no budget, a lazy Dask Series.

        Examples
        --------
        >>> model.recommend(X, cost={"mail": 0.01, "call": 0.05}, budget=0.3)
        """
        return recommend(self, X, is_dask(X), cost, budget, minimise)

    def worth_asking(self, X: Any, *, treated: Any = None, control: Any = None) -> pd.DataFrame:
        """How much knowing each missing cell would narrow its row's effect.

        Parameters
        ----------
        X, treated, control
            As for `effect`.

        Returns
        -------
        DataFrame
            Rows by covariates: the expected drop in the effect's standard deviation, in the
            outcome's units. It is 0 for a cell that is present.

        Examples
        --------
        >>> model.worth_asking(X).idxmax(axis=1)  # the best question for each row
        """
        contrasts = self._contrasts(treated, control)
        names = [column.name for column in self.schema_.columns]
        gains = self._compare(X, contrasts, lambda model, *rest: model.narrowing(*rest), len(names))
        return pd.DataFrame(np.abs(gains), index=_index(self.schema_, X), columns=names)

    def narrowing(self, rows: Array, arm: int, base: int) -> Array:
        """`worth_asking` for coded rows and arm positions."""
        return questions.narrowing(
            self.posterior_, rows, lambda clean: self.clean_effect(clean, arm, base)[:, None]
        )

    def clean_gaussian(self, alpha: float, arm: int, base: int) -> tuple[ByRow, ByRow]:
        """The mean and deviation, for clean rows, of a Gaussian with this model's own interval."""
        return (
            lambda rows: self.clean_effect(rows, arm, base),
            lambda rows: self.clean_effect_sd(rows, arm, base),
        )

    def clean_effect(self, rows: Array, treated: int, control: int) -> Array:
        """For complete, true coded rows: the effect of one arm against another, by position."""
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
        if self.is_checked:
            check_units(self.schema_, self.posterior_, reading.rows)
        return reading.rows

    def unchecked(self) -> "FittedModel":
        """The same model, which answers any batch without looking whether it is stale."""
        model = copy.copy(self)
        model.is_checked = False
        return model

    def check_reading(self, reading: Reading) -> None:  # noqa: B027
        """A model's chance to refuse a table that it cannot answer for."""

    @property
    def unadapted(self) -> "FittedModel":
        """The model that answers for clean rows: a backbone itself, or the one that was adapted."""
        return self

    @property
    def title(self) -> str:
        """The kind of model, in words."""
        model = self.unadapted
        kind = model if self.capabilities.exportable else vars(model)["estimator_"]
        return "a function" if isfunction(kind) else f"the {type(kind).__name__} model"

    @property
    def comparison(self) -> str:
        """The arms that are compared, in words: `'mail' against 'no mail'`."""
        control, *others = self.arms_.labels
        words = f"{listing(others, 6)} against {control!r}"
        return words if self.unadapted.dose_response is None else f"dose {words}"

    @property
    def dose_response(self) -> DoseResponse | None:
        """How effects depend on a continuous treatment. None where the treatment has arms."""
        return None

    @property
    def carried(self) -> list[str]:
        """The columns that a foreign model reads though they are not modelled, such as text."""
        return []

    def carried_cells(self, X: Any) -> pd.DataFrame | None:
        """A table's `carried` columns, if there are any."""
        return None

    def variant(
        self, asked: "FittedModel", doses: Doses | None, cells: pd.DataFrame | None
    ) -> "FittedModel":
        """`asked`, which is this model or one adapted from it, at other doses or carried cells."""
        return asked

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> Array:
        """The training table's column names, if it had any."""
        if not self.schema_.named:
            raise AttributeError("this model was fitted on a table without column names")
        return np.array(self.schema_.names, dtype=object)

    def predict(self, features: Array) -> Array:
        """Only a backbone's own code calls this. For a table, call `effect`."""
        raise TypeError("for a table's effects, call effect(X) in place of predict(X)")

    def check_fitted(self) -> None:
        """Raise a ValueError unless the model is fitted."""
        if not hasattr(self, "arms_"):
            raise ValueError(
                f"this {type(self).__name__} is not fitted; call fit(X, y, treatment=...) first"
            )

    def _contrasts(self, treated: Any, control: Any) -> Contrasts:
        self.check_fitted()
        return Contrasts.read(self.arms_, self.unadapted.dose_response, treated, control)

    def _compare(
        self,
        X: Any,
        contrasts: Contrasts,
        ask: "Callable[[FittedModel, Array, int, int], Array]",
        width: int,
    ) -> Array:
        """`answer` for a question about two arms, whose answers are (rows, width)."""
        cells = self.unadapted.carried_cells(X)

        def put(model: FittedModel, rows: Array, pair: Pair, at: Array | None = None) -> Array:
            model = model.unadapted.variant(
                model, pair.doses, None if cells is None else cells.iloc[at]
            )
            return ask(model.for_effects, rows, pair.arm, pair.base)

        if cells is None and contrasts.pair_of_row is None:
            return contrasts.scaled(self.answer(X, partial(put, pair=contrasts.pairs[0])))
        shares = self._shares(X)
        count = sum(len(at) for _, _, at in shares)
        answers = np.empty((count, width))
        for model, rows, at in shares:
            for pair, chosen in contrasts.among(at, count):
                answers[at[chosen]] = put(model, rows[chosen], pair, at[chosen])
        return contrasts.scaled(answers)

    def _shares(self, X: Any) -> "list[tuple[FittedModel, Array, Array]]":
        """Each model that `answer` asks, with its coded rows and their positions in the table."""
        asked: list[tuple[FittedModel, Array]] = []

        def number(model: FittedModel, rows: Array) -> Array:
            start = sum(len(earlier) for _, earlier in asked)
            asked.append((model, rows))
            return np.arange(start, start + len(rows), dtype=float)

        positions = np.argsort(self.answer(X, number))
        parts = np.split(positions, np.cumsum([len(rows) for _, rows in asked], dtype=int))
        return [(model, rows, at) for (model, rows), at in zip(asked, parts, strict=False)]


def _under_our_names(treated: Any, control: Any, T0: Any, T1: Any) -> tuple[Any, Any]:
    if (treated is not None and T1 is not None) or (control is not None and T0 is not None):
        raise TypeError("T1 and T0 are other names for treated and control; give each only once")
    return (T1 if treated is None else treated), (T0 if control is None else control)


def is_dask(table: Any) -> bool:
    dataframe = sys.modules.get("dask.dataframe")
    return dataframe is not None and isinstance(table, dataframe.DataFrame)


def _index(schema: Schema, table: Any) -> Any:
    if schema.is_one_row(table):
        return [table.name]
    return table.index if isinstance(table, pd.DataFrame | pd.Series) else None


def _backbones_with_uncertainty() -> list[str]:
    names = []
    for name in registry.backbones():
        # A broken plugin must not hide the answer.
        with suppress(Exception):
            if registry.backbone(name).capabilities.uncertainty:
                names.append(name)
    return names
