"""Computing a report from a survey of the runtime rows."""

import numpy as np

from rda_core.detection.survey import SAMPLE_ROWS, Survey
from rda_core.methods.base import Method
from rda_core.models.backbone import Backbone
from rda_core.models.summary import Propensity
from rda_core.profile.density_ratio import contrast, effective_sample_size
from rda_core.protocols import Array
from rda_core.report.columns import column_findings
from rda_core.report.costs import assess
from rda_core.report.report import Report
from rda_core.report.support import is_improbable, is_outside_range
from rda_core.threads import single_threaded

_ROWS = 2_000
# A row overlaps if each arm's chance is at least this share of the arm's overall share.
_LEAST_RELATIVE_CHANCE = 0.1


@single_threaded()
def measure(
    found: Survey,
    model: Backbone | None = None,
    method: Method | None = None,
    source: Array | None = None,
    propensity: Propensity | None = None,
) -> Report:
    """`source` has coded training rows; without them, rows drawn from the profile stand in."""
    schema, posterior = found.schema, found.posterior
    profile, rng = posterior.profile, np.random.default_rng(posterior.seed)
    if source is None:
        source = profile.sample(int(np.clip(profile.count, 100, _ROWS)), rng)
    source = source[rng.permutation(len(source))[:_ROWS]]
    rows = found.rows[:_ROWS]
    restored = posterior.draw_each(posterior.blank(rows), rng)
    trained = schema.features(posterior.missing_only().draw_each(source, rng))
    arrived, true = schema.features(posterior.blank(rows)), schema.features(restored)

    # The classifier sees the rows as they arrived; the weights concern the people behind them.
    as_given = contrast(*(_with_shape(schema.features(r), r) for r in (source, rows)))
    population = contrast(_with_shape(trained), _with_shape(true))
    kept_share = effective_sample_size(population.weights) / len(source)
    spread = np.linalg.norm(np.vstack([trained, arrived]).std(0))
    outside = is_outside_range(posterior, found.all_rows)
    is_outside = np.asarray(outside.any(1))
    if len(is_outside) <= SAMPLE_ROWS:
        is_outside |= is_improbable(posterior, found.all_rows)

    if model is not None and model.summary_ is not None:
        propensity = model.summary_.propensity
    overlap = float("nan")
    if propensity is not None:
        least = _LEAST_RELATIVE_CHANCE * propensity.chances(trained).mean(0)
        overlap = float((propensity.chances(true) >= least).all(1).mean())
    adaptation, costs = None, np.full(len(schema.columns), np.nan)
    if model is not None and method is not None:
        adaptation, costs = assess(found, model, method, source, restored)
    # Positions in a sample would mean nothing to the user.
    is_whole = found.count == len(found.all_rows)
    return Report(
        columns=column_findings(found, costs, outside.mean(0)),
        training_rows=profile.count,
        runtime_rows=found.count,
        auc=as_given.auc,
        non_iid_index=float(np.linalg.norm(trained.mean(0) - arrived.mean(0)) / (spread or 1)),
        effective_sample_size=kept_share * profile.count,
        overlap=overlap,
        outside_support=tuple(np.flatnonzero(is_outside & is_whole).tolist()),
        outside_support_rate=float(is_outside.mean()),
        notes=found.notes,
        adaptation=adaptation,
    )


def _with_shape(features: Array, rows: Array | None = None) -> Array:
    """Features with their squares, and the rows' gaps, so that a linear model sees those too."""
    gaps = [] if rows is None else [np.isnan(rows)]
    return np.hstack([features, np.minimum(features**2, 16), *gaps])
