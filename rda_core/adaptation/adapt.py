"""`adapt`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rda_core import registry
from rda_core.adaptation.adapted import AdaptedModel
from rda_core.adaptation.origin_survey import Origins, of_origins, survey_origins
from rda_core.adaptation.regime import Regime
from rda_core.adaptation.reporting import report_on
from rda_core.detection.sampling import SAMPLE_ROWS
from rda_core.detection.screen import usual_surprise
from rda_core.detection.survey import Knowledge, Survey, survey
from rda_core.faults.base import Fault
from rda_core.methods.base import Method, Situation
from rda_core.methods.integrate import Integrate
from rda_core.models import partitions
from rda_core.models.backbone import Backbone, as_seed
from rda_core.models.fitted import is_dask
from rda_core.models.foreign import ForeignModel
from rda_core.models.wrapping import as_backbone
from rda_core.protocols import Array
from rda_core.report.part import Part
from rda_core.table.cells import Level

if TYPE_CHECKING:
    from rda_core.report.report import Report


def adapt(
    model: Any,
    runtime_X: Any,
    *,
    method: str = "auto",
    source_X: Any = None,
    random_state: int | None = 0,
    known: Iterable[Fault] = (),
    by: str | None = None,
    trust: Iterable[Any] = (),
    distrust: Iterable[Any] = (),
    control: Any = None,
    outcome: Any = None,
) -> AdaptedModel:
    """Adapt a fitted model to the unlabelled rows that it now meets. `model` is never changed.

    Parameters
    ----------
    model
        A fitted backbone, an adapted or loaded model, a model fitted elsewhere, a `Foreign`, or a
        function from rows to effects.
    runtime_X : table
        Rows with no outcome and no treatment. Of a Dask DataFrame, 100,000 are sampled.
    method : str, default "auto"
        One of `methods()`.
    source_X : table, optional
        The training covariates of a model fitted elsewhere. Without them, only gaps are handled.
    random_state : int or None, default 0
    known : iterable of Fault
        Faults that you declare. They are applied, even to one row, and others are still looked for.
    by : str, optional
        The runtime column that names each row's site, client or app. Each gets its own faults.
    trust, distrust : iterable of column names
        Columns whose values are never called false, and those that need less evidence.
    control, outcome : optional
        For a model fitted elsewhere: its control arm or dose, and one of its outcomes.

    Returns
    -------
    AdaptedModel

    Raises
    ------
    ValueError
        If the rows plainly contradict a declared fault, or cannot be read as the model's.

    Examples
    --------
    >>> adapted = rda.adapt(model, runtime_X, by="site", known=[rda.faults.Unit("weight", 2.2046)])
    >>> effects = adapted.effect(runtime_X)
    >>> print(adapted.report)
    """
    kind, seed, count = registry.installed().load("method", method), as_seed(random_state), None
    if is_dask(runtime_X):
        runtime_X, count = partitions.sample(runtime_X, SAMPLE_ROWS, seed)
    model = model.model if isinstance(model, AdaptedModel) else model
    base = as_backbone(model, source_X, runtime_X, control, outcome)
    knowledge = Knowledge.read(base.schema_, known, trust, distrust)
    return Request(base, kind, seed, knowledge, by).adapt(runtime_X, count)


@dataclass(frozen=True)
class Request:
    """`adapt`'s arguments, checked."""

    model: Backbone
    method: type[Method]
    seed: int
    knowledge: Knowledge
    by: str | None

    def adapt(self, runtime_X: Any, count: int | None) -> AdaptedModel:
        """`count` is the size of the table that `runtime_X` was sampled from, if it was."""
        model, knowledge = self.model, self.knowledge
        has_source = not isinstance(model, ForeignModel) or model.has_source
        if not has_source and (knowledge.faults or self.by is not None):
            raise ValueError("known= and by= need the training covariates; pass them as source_X=")
        if self.by is not None:
            return self._adapt_by(str(self.by), runtime_X, count)
        if placed := [fault for fault in knowledge.faults if fault.origin is not None]:
            raise ValueError(f"{placed[0]!r} has an origin, so name the origins' column as by=")
        found = survey(
            model.schema_, model.posterior_, runtime_X, self.seed, knowledge, has_source, count
        )
        regime = self._learn(found)
        every = np.arange(len(found.reading.rows))
        part = Part(None, replace(found, searched=None), regime.method, every)
        return AdaptedModel(model, regime, partial(report_on, model, [part], False))

    def _adapt_by(self, by: str, runtime_X: Any, count: int | None) -> AdaptedModel:
        model = self.model
        origins = survey_origins(
            model.schema_, model.posterior_, runtime_X, by, self.seed, self.knowledge, count
        )
        regimes: dict[Level | None, Regime] = {}
        for names in origins.alike():
            regimes |= dict.fromkeys(names, self._learn_for(origins, names))

        def report() -> Report:
            parts = [
                Part(name, origins.survey([name]).placed(name), regimes[name].method, np.sort(at))
                for name, at in origins.rows.items()
            ]
            return report_on(model, parts, True)

        by_name = {name: regimes[name] for name in origins.found if name is not None}
        return AdaptedModel(model, regimes[None], report, by, by_name)

    def _learn_for(self, origins: Origins, names: Sequence[Level | None]) -> Regime:
        """For origins that send their rows in one way."""
        if not (sending := [name for name in names if name in origins.rows]):
            return Regime(origins.found[names[0]].posterior, Integrate(), None)
        found, where = origins.survey(sending), of_origins(sending)
        found.refuse_unknown_units(where)
        found.warn_of_unseen(where)
        return self._learn(found)

    def _learn(self, found: Survey) -> Regime:
        def sample(size: int) -> Array:
            return self.method.rows(found.posterior, found.sample(size))

        situation = Situation(self.model, found.posterior, sample, found.count, self.seed)
        return Regime(found.posterior, self.method.learn(situation), usual_surprise(found.setting))
