"""`adapt`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rda_core import registry
from rda_core.adaptation.adapted import AdaptedModel
from rda_core.adaptation.origins import learn_origins, number_origins, origin_cells, rows_of_each
from rda_core.adaptation.regime import Regime, usual_surprise
from rda_core.adaptation.reporting import report_on
from rda_core.detection.origins import detect_by
from rda_core.detection.sampling import SAMPLE_ROWS, shuffled, take
from rda_core.detection.search import Detection
from rda_core.detection.survey import Knowledge, Survey, refuse_contradicted, survey
from rda_core.faults.base import Fault
from rda_core.methods.base import Method, Situation
from rda_core.methods.restore import Restore
from rda_core.models import partitions
from rda_core.models.backbone import Backbone, as_seed
from rda_core.models.fitted import is_dask
from rda_core.models.foreign import ForeignModel
from rda_core.models.wrapping import as_backbone
from rda_core.report.origins import Part
from rda_core.report.report import Report
from rda_core.restoration.posterior import Posterior
from rda_core.table.cells import spelling
from rda_core.table.schema import Reading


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
        regime = self._learn(found.posterior, found.sample(), found.count)
        part = Part(None, found, regime.method, np.arange(len(found.reading.rows)))
        return AdaptedModel(model, regime, partial(report_on, model, [part], False))

    def _adapt_by(self, by: str, runtime_X: Any, count: int | None) -> AdaptedModel:
        model, reading = self.model, self.model.schema_.read(runtime_X)
        cells = origin_cells(reading.frame, by)
        # An origin with declared faults is known, however few rows it has sent so far.
        origins = learn_origins(cells, [fault.origin for fault in self.knowledge.faults])
        names = [*origins, None]
        numbers, order = number_origins(cells, origins), shuffled(reading.rows, self.seed, None)
        rows = {number: order[at] for number, at in rows_of_each(numbers[order]).items()}
        found = [Detection(posterior) for posterior in self._starts(names)]
        if sending := [number for number in rows if names[number] is not None]:
            each = detect_by(
                [found[n].posterior for n in sending],
                reading,
                [rows[n] for n in sending],
                self.knowledge.distrusted,
            )
            for number, detection in zip(sending, each, strict=True):
                found[number] = detection
        scale = (count or len(cells)) / len(cells)

        def survey_of(number: int) -> Survey:
            at = np.sort(rows[number])
            own_order = np.searchsorted(at, rows[number][:SAMPLE_ROWS])
            start = Survey(
                model.schema_,
                found[number].posterior,
                take(reading, at),
                own_order,
                round(scale * len(at)),
            )
            return start.after(found[number])

        alike = defaultdict(list)
        for number, detection in enumerate(found):
            alike[detection.posterior.corruption].append(number)
            if detection.posterior.corruption.declared and number in rows:
                refuse_contradicted(survey_of(number), names[number])
        regimes: dict[Any, Regime] = {}
        for own in alike.values():
            at = order[np.isin(numbers[order], own)]
            regime = self._learn(
                found[own[0]].posterior, take(reading, at[:SAMPLE_ROWS]), round(scale * len(at))
            )
            regimes |= dict.fromkeys(own, regime)

        def report() -> Report:
            parts = [
                Part(names[n], survey_of(n).placed(names[n]), regimes[n].method, np.sort(at))
                for n, at in rows.items()
            ]
            return report_on(model, parts, True)

        by_name = {name: regimes[number] for number, name in enumerate(origins)}
        return AdaptedModel(model, regimes[len(origins)], report, by, by_name)

    def _starts(self, names: Sequence[Any]) -> Iterator[Posterior]:
        """Each origin's posterior under the faults that are declared for it."""
        made: dict[tuple[Fault, ...], Posterior] = {}
        for name in names:
            key = None if name is None else spelling(name)
            own = tuple(
                f.at(None)
                for f in self.knowledge.faults
                if f.origin is None or spelling(f.origin) == key
            )
            if own not in made:
                made[own] = replace(self.knowledge, faults=own).given(
                    self.model.schema_, self.model.posterior_, self.seed
                )
            yield made[own]

    def _learn(self, posterior: Posterior, sample: Reading, count: int) -> Regime:
        """From a shuffled sample of `count` rows that are all sent in one way."""
        if not count:
            return Regime(posterior, Restore(), None)
        situation = Situation(
            self.model, posterior, self.method.rows(posterior, sample), count, self.seed
        )
        return Regime(posterior, self.method.learn(situation), usual_surprise(posterior, sample))
