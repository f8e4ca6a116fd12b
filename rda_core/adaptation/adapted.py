"""The model that `adapt` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from rda_core.adaptation.origins import number_origins, origin_cells, rows_of_each
from rda_core.adaptation.regime import SCREENED_ROWS, Regime
from rda_core.adaptation.reporting import report_on
from rda_core.detection.sampling import SAMPLE_ROWS, shuffled, take
from rda_core.detection.survey import Doubt, Survey
from rda_core.detection.units import check_units
from rda_core.faults.base import Fault
from rda_core.models import partitions
from rda_core.models.backbone import Backbone
from rda_core.models.fitted import FittedModel, is_dask
from rda_core.models.foreign import ForeignModel
from rda_core.protocols import Array, warn
from rda_core.report.part import Part
from rda_core.restoration.best_guess import as_table, judge_cells
from rda_core.restoration.corruption import Corruption
from rda_core.table.cells import Level
from rda_core.table.frames import listing
from rda_core.table.schema import Reading

if TYPE_CHECKING:
    from rda_core.report.report import Report

# Fewer rows than this are each judged on their own.
_LEAST_BATCH = 20
_MOST_SCREENED, _MOST_SUSPECTS = 4_000, 4


class AdaptedModel(FittedModel):
    """A model with the same `effect` methods as the one it came from. `adapt` makes one.

    Those methods refuse a batch that is plainly stale in a way that would move its effects.

    Attributes
    ----------
    model
        The model before adaptation.
    by : str or None
        The runtime column that names each row's origin.
    report, faults
        What was found.
    """

    def __init__(
        self,
        model: Backbone,
        regime: Regime,
        report: Report | Callable[[], Report],
        by: str | None = None,
        origins: Mapping[Level, Regime] | None = None,
        is_checked: bool = True,
    ) -> None:
        self.model, self.regime_, self._report = model, regime, report
        self.by, self.origins_, self.is_checked = by, dict(origins or {}), is_checked
        self.posterior_, self.method = regime.posterior, regime.method
        self.schema_, self.arms_, self.is_binary_ = model.schema_, model.arms_, model.is_binary_
        self.capabilities = model.capabilities

    @property
    def report(self) -> Report:
        """What was found in the runtime rows, what was done, and the expected error."""
        if callable(self._report):
            self._report = self._report()
        return self._report

    @property
    def faults(self) -> list[Fault]:
        """The faults that were declared or found, in the form that `adapt(known=...)` takes."""
        return self._faults(lambda corruption: corruption.faults)

    @property
    def declared(self) -> list[Fault]:
        """Those of the `faults` that were passed as `known=`."""
        return self._faults(lambda corruption: corruption.faults[: corruption.declared])

    def repair(self, X: Any) -> pd.DataFrame:
        """The table as it should have been.

        Effects come from averaging over all that a row may have been, not from this one guess.

        Parameters
        ----------
        X : table
            Runtime rows. A Dask DataFrame gives a lazy one.

        Returns
        -------
        DataFrame
            In the training table's columns, units and labels, with gaps filled. A cell that is
            more likely true than false is unchanged.

        Examples
        --------
        >>> adapted.repair(runtime_X).to_csv("repaired.csv")
        """
        if is_dask(X):
            meta = self.schema_.decode(self.posterior_.profile.sample(1, np.random.default_rng(0)))
            loose = [c.name for c in self.schema_.columns if c.kind == "date" or c.pooled]
            meta = meta.astype(dict.fromkeys([*self.schema_.left_out, *loose], object))[:0]
            return partitions.lazy(self.schema_, self.repair, X, meta)
        return self.judge(X)[0]

    def false_probability(self, X: Any) -> pd.DataFrame:
        """Each cell's chance of being false, under the faults that were found.

        Parameters
        ----------
        X : table
            Runtime rows. A Dask DataFrame gives a lazy one.

        Returns
        -------
        DataFrame
            Rows by covariates. A gap has 0.
        """
        if is_dask(X):
            meta = pd.DataFrame(
                columns=[column.name for column in self.schema_.columns], dtype=float
            )
            return partitions.lazy(self.schema_, self.false_probability, X, meta)
        return self.judge(X)[1]

    def judge(self, X: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`repair` and `false_probability`, for the work of one."""
        reading = self.read(X)
        best, false = np.empty((2, *reading.rows.shape))
        for regime, at in self._shares_of(reading):
            best[at], false[at] = judge_cells(regime.posterior, take(reading, at))
        names = [column.name for column in self.schema_.columns]
        return as_table(self.schema_, reading, best), pd.DataFrame(
            false, reading.frame.index, names
        )

    def check(self, X: Any) -> Report:
        """Judge a later batch under this adaptation.

        Parameters
        ----------
        X : table
            Of a Dask DataFrame, 100,000 rows are sampled.

        Returns
        -------
        Report
            It is `stale` if a fault has appeared or gone, and not if the population has only
            moved. Its expected error counts what the changes cost.

        Examples
        --------
        >>> if adapted.check(next_month).stale:
        ...     adapted = rda.adapt(adapted, next_month)
        """
        count = None
        if is_dask(X):
            X, count = partitions.sample(X, SAMPLE_ROWS, self.posterior_.seed)
        reading = self.schema_.read(X)
        if not len(reading.rows):
            raise ValueError("the table has no rows, so there is nothing to check")
        self.check_reading(reading)
        names, parts = [*self.origins_, None], []
        for number, at in rows_of_each(self._origin_numbers(reading)).items():
            regime, own = self._regimes[number], take(reading, at)
            order, size = (
                shuffled(own.rows, regime.posterior.seed),
                len(at) * (count or len(reading.rows)) // len(reading.rows),
            )
            found = Survey(self.schema_, regime.posterior, own, order, size)
            is_large = len(self.origins_) > _MOST_SUSPECTS * 2
            if not is_large or len(
                regime.surprising(
                    found.sample(SCREENED_ROWS), np.zeros(min(len(at), SCREENED_ROWS), int)
                )
            ):
                seen, _ = regime.changes(found.setting)
                doubts = (Doubt(c.fault, 1 if c.is_sure else 0.5, c.has_gone, True) for c in seen)
                found = replace(found, doubts=tuple(doubts))
            parts.append(Part(names[number], found.placed(names[number]), regime.method, at))
        return report_on(self.model, parts, self.by is not None)

    def unchecked(self) -> AdaptedModel:
        """The same model, which answers any batch without looking whether it is stale."""
        return AdaptedModel(
            self.model, self.regime_, lambda: self.report, self.by, self.origins_, False
        )

    def reporting(self, report: Callable[[], Report]) -> AdaptedModel:
        """The same model with another report."""
        return AdaptedModel(
            self.model, self.regime_, report, self.by, self.origins_, self.is_checked
        )

    def read(self, X: Any) -> Reading:
        """Code a table as it was sent, refusing one that is plainly stale."""
        reading = self.schema_.read(X)
        self.check_reading(reading)
        numbers = self._origin_numbers(reading)
        if self.by is not None and (strangers := numbers == len(self.origins_)).any():
            names = listing(origin_cells(reading.frame, self.by)[strangers].unique().tolist(), 4)
            warn(
                f"adapt did not learn {names} in column {self.by!r}, "
                "so those rows get no origin's repairs"
            )
        for regime, at in self._shares_of(reading) if self.is_checked else ():
            self._refuse_if_stale(regime, take(reading, at), numbers[at])
        return reading

    def answer(self, X: Any, ask: Callable[[FittedModel, Array], Array]) -> Array:
        reading = self.read(X)
        answers = None
        for regime, at in self._shares_of(reading):
            rows = regime.method.rows(regime.posterior, take(reading, at))
            if self.is_checked:
                check_units(self.schema_, regime.posterior, rows)
            if isinstance(at, slice):
                return ask(self, rows)
            own = ask(AdaptedModel(self.model, regime, self._report), rows)
            answers = np.empty((len(reading.rows), *own.shape[1:])) if answers is None else answers
            answers[at] = own
        assert answers is not None
        return answers

    def encode(self, X: Any) -> Array:
        """Code a table, with the faults undone that leave no doubt."""
        return self.answer(X, lambda _, rows: rows)

    @property
    def unadapted(self) -> Backbone:
        return self.model

    @property
    def for_effects(self) -> Self:
        adapted = object.__new__(type(self))
        posterior = self.method.effects_posterior(self.posterior_)
        vars(adapted).update(vars(self), model=self.model.for_effects, posterior_=posterior)
        return adapted

    @property
    def reads(self) -> list[str]:
        """The runtime columns that this adaptation needs, beyond those of training."""
        return [
            *([self.by] if self.by else []),
            *(name for fault in self.faults for name in fault.reads),
        ]

    def responses(self, rows: Array) -> Array:
        responses = np.asarray(self.method.responses(self.model, self.posterior_, rows))
        if responses.shape != (len(rows), len(self.arms_)) or not np.isfinite(responses).all():
            raise ValueError(
                f"expected finite responses of shape {(len(rows), len(self.arms_))} from method "
                f"{self.method.name!r}, got shape {responses.shape}"
            )
        return responses

    def check_reading(self, reading: Reading) -> None:
        self.model.check_reading(reading)

    def clean_responses(self, rows: Array) -> Array:
        return self.model.clean_responses(rows)

    def clean_effect_sd(self, rows: Array, treated: int, control: int) -> Array:
        return self.model.clean_effect_sd(rows, treated, control)

    def encodings(self, X: Any) -> Array:
        """What the encoder, as the adversary left it, makes of each zero-padded row."""

        def encode(adapted: Any, rows: Array) -> Array:
            return self.model.encode_rows(rows, getattr(adapted.method, "alignment", None))

        return self.answer(X, encode)

    @cached_property
    def _regimes(self) -> list[Regime]:
        """By origin's number. The last is for the rows of no known origin."""
        return [*self.origins_.values(), self.regime_]

    def _faults(self, choose: Callable[[Corruption], Sequence[Fault]]) -> list[Fault]:
        shared = list(choose(self.posterior_.corruption))
        own = (
            (name, choose(regime.posterior.corruption)) for name, regime in self.origins_.items()
        )
        return shared + [
            fault.at(name) for name, faults in own for fault in faults if fault not in shared
        ]

    def _origin_numbers(self, reading: Reading) -> Array:
        if self.by is None:
            return np.zeros(len(reading.rows), dtype=int)
        return number_origins(origin_cells(reading.frame, self.by), list(self.origins_))

    def _shares_of(self, reading: Reading) -> Iterator[tuple[Regime, Array | slice]]:
        """Each regime with its rows. Origins that send rows in the same way share one."""
        if self.by is None or not len(reading.rows):
            yield self.regime_, slice(None)
            return
        first: dict[int, int] = {}
        shared = np.array(
            [first.setdefault(id(regime), at) for at, regime in enumerate(self._regimes)]
        )
        for number, at in rows_of_each(shared[self._origin_numbers(reading)]).items():
            yield self._regimes[number], at

    def _refuse_if_stale(self, regime: Regime, reading: Reading, numbers: Array) -> None:
        """Screen some rows of each origin, and look closely only where they surprise."""
        if len(numbers) < _LEAST_BATCH or len(regime.posterior.corruption.trusted) == len(
            self.schema_.columns
        ):
            return
        groups = {n: at for n, at in rows_of_each(numbers).items() if len(at) >= _LEAST_BATCH}
        most = int(np.clip(_MOST_SCREENED // max(len(groups), 1), _LEAST_BATCH, SCREENED_ROWS))
        spaced = [at[:: -(-len(at) // most)] for at in groups.values()]
        if spaced:
            labels = np.repeat(np.arange(len(spaced)), [len(at) for at in spaced])
            # Only a change that moves the effects is refused.
            negligible = regime.method.effects_posterior(regime.posterior).negligible
            screened = take(reading, np.concatenate(spaced))
            for index in regime.surprising(screened, labels, negligible)[:_MOST_SUSPECTS]:
                number, at = list(groups.items())[index]
                regime.refuse_if_stale(
                    self.model, take(reading, at), [*self.origins_, None][number]
                )

    def __reduce__(self) -> tuple[Any, ...]:
        # A pending report holds runtime rows, which must not travel.
        return AdaptedModel, (
            self.model,
            self.regime_,
            self.report,
            self.by,
            self.origins_,
            self.is_checked,
        )

    def __repr__(self) -> str:
        # A foreign model names its arms itself.
        arms = "" if isinstance(self.model, ForeignModel) else f"{self.comparison}, "
        by = "" if self.by is None else f", by={self.by!r}"
        return f"AdaptedModel({self.model!r}, {arms}method={self.method.name!r}{by})"
