"""The report on a model's runtime rows, from one origin or from many."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rda_core.models.backbone import Backbone
from rda_core.report.part import Part

if TYPE_CHECKING:
    from rda_core.report.report import Report


def report_on(model: Backbone, parts: Sequence[Part], has_origins: bool) -> "Report":
    # A script that only wants effects does not wait for these to load.
    from rda_core.report.measure import measure
    from rda_core.report.origins import measure_by
    from rda_core.report.population import Training

    propensity = model.summary_.propensity if model.summary_ else None
    training = Training.of(model.schema_, parts[0].found.posterior, propensity)
    if has_origins:
        return measure_by(parts, training, model)
    return measure(parts[0].found, training, model, parts[0].method)
