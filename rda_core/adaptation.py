"""`adapt`, and the model that it returns."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from rda_core import registry
from rda_core.detection.survey import SAMPLE_ROWS, survey
from rda_core.methods.base import Method, Situation
from rda_core.methods.restore import Restore
from rda_core.models.backbone import Backbone, as_seed
from rda_core.models.fitted import FittedModel, is_dask
from rda_core.models.foreign import ForeignModel
from rda_core.models.wrapping import as_backbone
from rda_core.protocols import Array
from rda_core.report.measure import measure
from rda_core.report.report import Report
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading


class AdaptedModel(FittedModel):
    """A model with the same `effect` methods as the one it came from, and a `report`."""

    def __init__(
        self,
        model: Backbone,
        posterior: Posterior,
        method: Method,
        report: Report | Callable[[], Report],
    ) -> None:
        self.model, self.posterior_, self.method, self._report = model, posterior, method, report
        self.schema_, self.arms_, self.is_binary_ = model.schema_, model.arms_, model.is_binary_
        self.capabilities = model.capabilities

    @property
    def report(self) -> Report:
        """What was found in the runtime rows, what was done, and the expected error."""
        if not isinstance(self._report, Report):
            self._report = self._report()
        return self._report

    @property
    def is_averaged(self) -> bool:
        return type(self.method) is Restore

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
        return self.model.encode_rows(self.encode(X), getattr(self.method, "alignment", None))

    def __reduce__(self) -> tuple[Any, ...]:
        # A pending report holds runtime rows, which must not travel.
        return AdaptedModel, (self.model, self.posterior_, self.method, self.report)

    def __repr__(self) -> str:
        return f"AdaptedModel({self.model!r}, method={self.method.name!r})"


def adapt(
    model: Any,
    runtime_X: Any,
    *,
    method: str = "auto",
    source_X: Any = None,
    random_state: int | None = 0,
    trust: Iterable[Any] = (),
    distrust: Iterable[Any] = (),
    control: Any = None,
    outcome: Any = None,
) -> AdaptedModel:
    """Adapt a fitted model to the unlabelled rows that it now meets. `model` is never changed.

    `source_X` gives the training covariates of a model that was fitted elsewhere. Values in the
    `trust` columns are never called false; the `distrust` columns need less evidence than others.
    """
    method_class, seed = registry.installed().load("method", method), as_seed(random_state)
    count = None
    if is_dask(runtime_X):
        from rda_core.models.partitions import sample

        runtime_X, count = sample(runtime_X, SAMPLE_ROWS, seed)
    model = model.model if isinstance(model, AdaptedModel) else model
    base = as_backbone(model, source_X, runtime_X, control, outcome)
    can_judge = not isinstance(base, ForeignModel) or base.has_source
    found = survey(
        base.schema_, base.posterior_, runtime_X, seed, trust, distrust, can_judge, count
    )
    situation = Situation(base, found.posterior, found.rows, found.count, seed)
    chosen = method_class.learn(situation)
    return AdaptedModel(base, found.posterior, chosen, partial(measure, found, base, chosen))
