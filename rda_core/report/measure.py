"""Computing a report from a survey of the runtime rows."""

from typing import NamedTuple

import numpy as np

from rda_core.detection.survey import Survey
from rda_core.methods.base import Method
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array
from rda_core.report import costs, population
from rda_core.report.columns import column_findings
from rda_core.report.faults import fault_findings
from rda_core.report.findings import Alternative
from rda_core.report.population import Training
from rda_core.report.report import Report
from rda_core.report.support import is_improbable, is_outside_range
from rda_core.restoration.posterior import Posterior
from rda_core.threads import single_threaded

_MOST_JUDGED_ROWS = 20_000
_MOST_DOUBTS = 8
# A doubt that a later batch cannot settle is a change if it moves effects by this many times
# what is material.
_TELLING = 2


class Brief(NamedTuple):
    """What `restore` and `costs.try_out` gave for the first rows of a survey's sample."""

    restored: Array
    tried: Array


@single_threaded()
def measure(
    found: Survey,
    training: Training,
    model: Backbone | None = None,
    method: Method | None = None,
    brief: Brief | None = None,
) -> Report:
    """A `brief` report, for one of many origins, leaves out the figures that are slow to find."""
    posterior, nan, is_brief = found.posterior, float("nan"), brief is not None
    restored = brief.restored if brief else restore(posterior, found.rows[: population.ROWS])
    sent = found.sample(len(restored)).rows
    outside = is_outside_range(posterior, found.all_rows)
    is_outside = np.asarray(outside.any(1))
    if len(is_outside) <= _MOST_JUDGED_ROWS and not is_brief:
        is_outside |= is_improbable(posterior, found.all_rows)

    priced = None
    if model is not None and method is not None:
        tried = (
            brief.tried
            if brief
            else costs.try_out(model, method, posterior, found.sample(costs.ROWS))
        )
        priced = costs.Costs(found, model, method, tried)
    doubts = sorted(found.doubts, key=lambda doubt: -doubt.chance)[:_MOST_DOUBTS]
    others = [
        Alternative(
            d.fault.columns,
            str(d.fault),
            repr(d.fault),
            d.chance,
            d.has_gone,
            priced.of_doubt(d) if priced else nan,
        )
        for d in doubts
    ]
    adaptation, by_column = None, np.full(len(found.schema.columns), nan)
    if priced:
        doubted = sum(other.chance * other.cost**2 for other in others)
        adaptation = priced.adaptation(doubted, None if is_brief else training.rows, restored)
        by_column = by_column if is_brief else priced.by_column(restored)
    least = _TELLING * adaptation.material if adaptation else 0
    changes = [
        o
        for o, d in zip(others, doubts, strict=True)
        if d.is_change and (d.chance == 1 or o.cost > least)
    ]
    # Positions in a sample would mean nothing to the user.
    is_whole = found.count == len(found.all_rows)
    return Report(
        columns=column_findings(found, by_column, outside.mean(0)),
        training_rows=posterior.profile.count,
        runtime_rows=found.count,
        auc=nan if is_brief else training.auc(sent),
        non_iid_index=nan if is_brief else training.non_iid_index(sent),
        effective_sample_size=nan if is_brief else training.effective_sample_size(restored),
        overlap=training.overlap(restored),
        outside_support=tuple(np.flatnonzero(is_outside & is_whole).tolist()),
        outside_support_rate=float(is_outside.mean()),
        notes=found.notes,
        adaptation=adaptation,
        faults=fault_findings(found, restored, not is_brief),
        doubts=tuple(other for other in others if other not in changes),
        changes=tuple(changes),
    )


def restore(posterior: Posterior, rows: Array) -> Array:
    """One posterior draw for each coded row."""
    return posterior.draw_each(posterior.blank(rows), np.random.default_rng(posterior.seed))
