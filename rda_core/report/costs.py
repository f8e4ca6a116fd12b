"""What the corruption costs a model, with and without adaptation."""

import numpy as np

from rda_core.detection.survey import Survey
from rda_core.methods.base import Method
from rda_core.models.backbone import Backbone
from rda_core.profile.distances import mmd
from rda_core.protocols import Array
from rda_core.report.report import Adaptation, Bound
from rda_core.restoration.averaging import effects_of, over_draws

_ROWS = 500
_COST_CELLS = 20_000


def assess(
    found: Survey, model: Backbone, method: Method, source: Array, restored: Array
) -> tuple[Adaptation, Array]:
    """The report's account of the adaptation, and each column's cost.

    `restored` has one posterior draw for each of the first runtime rows.
    """
    posterior, rows = found.posterior, found.rows[:_ROWS]
    mean, variance = np.empty((2, len(rows), len(model.arms_) - 1))
    for at, _, answers in over_draws(posterior, rows, model.clean_responses):
        mean[at], variance[at] = effects_of(answers).mean(1), effects_of(answers).var(1)

    def expected_error(responses: Array) -> float:
        return float(np.sqrt(np.mean((effects_of(responses) - mean) ** 2 + variance)))

    alignment = getattr(method, "alignment", None)
    history = alignment.history if alignment else model.history_
    adaptation = Adaptation(
        method=method.name,
        action=method.action,
        expected_error=expected_error(method.responses(model, posterior, rows)),
        expected_error_unadapted=expected_error(model.responses(rows)),
        effect_sd=float(np.sqrt(np.mean(mean.var(0) + variance.mean(0)))),
        effect_rms=float(np.sqrt(np.mean(mean**2 + variance))),
        **_bounds(found, model, method, source[:_ROWS], restored[:_ROWS]),
        discriminator_losses=tuple(history.get("discriminator", ())),
    )
    return adaptation, _column_costs(found, model, restored)


def _bounds(
    found: Survey, model: Backbone, method: Method, source: Array, restored: Array
) -> dict[str, Bound]:
    summary, rows, nan = model.summary_, found.rows[:_ROWS], float("nan")
    factual = sum(summary.factual_errors) if summary and summary.factual_errors else nan
    arm_distance = summary.arm_distance if summary else nan
    trained = model.encode_rows(source)
    before = Bound(factual, arm_distance, mmd(trained, model.encode_rows(rows)))
    alignment = getattr(method, "alignment", None)
    if alignment is None:
        after = Bound(factual, arm_distance, mmd(trained, model.encode_rows(restored)))
        return {"before": before, "after": after}
    # The labelled rows are gone, so the tuned encoder's terms are carried over by simulation.
    tuned = model.encode_rows(source, alignment)
    drift = method.responses(model, found.posterior, source) - model.responses(source)
    if summary:
        chances = summary.propensity.chances(model.schema_.features(source))
        is_control = np.random.default_rng(0).random(len(source)) < chances[:, 0]
        old, new = (mmd(each[is_control], each[~is_control]) for each in (trained, tuned))
        arm_distance = max(arm_distance + new - old, 0)
    runtime_distance = mmd(tuned, model.encode_rows(rows, alignment))
    after = Bound(factual + float((drift**2).mean(0).sum()), arm_distance, runtime_distance)
    return {"before": before, "after": after}


def _column_costs(found: Survey, model: Backbone, restored: Array) -> Array:
    """Redraw one column at a time, and see how far the effects move."""
    posterior = found.posterior
    count = int(np.clip(_COST_CELLS // restored.shape[1], 100, _ROWS))
    rng = np.random.default_rng([posterior.seed, 1])
    rows = posterior.blank(found.rows[:count])
    rows, first = (np.tile(r, (max(count // len(rows), 1), 1)) for r in (rows, restored[:count]))
    second = posterior.draw_each(rows, rng)
    effects = effects_of(model.clean_responses(first))
    costs = np.zeros(rows.shape[1])
    for column in range(rows.shape[1]):
        moved = np.flatnonzero(first[:, column] != second[:, column])
        if len(moved):
            redrawn = first[moved]
            redrawn[:, column] = second[moved, column]
            change = effects_of(model.clean_responses(redrawn)) - effects[moved]
            costs[column] = np.sqrt((change**2).mean(1).sum() / (2 * len(rows)))
    return costs
