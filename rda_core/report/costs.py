"""What the corruption costs a model, with and without adaptation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.detection.survey import Doubt, Survey
from rda_core.methods.base import Method
from rda_core.models.backbone import Backbone
from rda_core.profile.distances import mmd
from rda_core.protocols import Array
from rda_core.report.findings import Adaptation, Bound
from rda_core.restoration.averaging import effects_of, over_draws
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading

ROWS = 500
_COST_CELLS = 20_000


@dataclass(frozen=True)
class Costs:
    """A model and a method, with what `try_out` gave for the first rows of a survey's sample."""

    found: Survey
    model: Backbone
    method: Method
    tried: Array

    def of_doubt(self, doubt: Doubt) -> float:
        """By how much the effects would move, were the other reading the right one."""
        (mean, variance), other = self.tried[:2], doubt.applied_to(self.found.posterior)
        other_mean, other_variance = effect_moments(self.model, other, self._sample)
        return float(
            np.sqrt(np.mean((other_mean - mean) ** 2) + max(np.mean(other_variance - variance), 0))
        )

    def adaptation(self, doubted: float, source: Array | None, restored: Array) -> Adaptation:
        """`doubted` is the mean square that other readings add. `source` rows add the bounds."""
        (mean, variance, adapted, unadapted), model, method = self.tried, self.model, self.method

        def expected_error(effects: Array) -> float:
            return float(np.sqrt(np.mean((effects - mean) ** 2 + variance) + doubted))

        alignment = getattr(method, "alignment", None)
        history = alignment.history if alignment else model.history_
        return Adaptation(
            method.name,
            method.action,
            expected_error(adapted),
            expected_error(unadapted),
            float(np.sqrt(np.mean(mean.var(0) + variance.mean(0)))),
            float(np.sqrt(np.mean(mean**2 + variance))),
            *(
                (Bound(), Bound())
                if source is None
                else self._bounds(source[:ROWS], restored[:ROWS])
            ),
            discriminator_losses=tuple(history.get("discriminator", ())),
            effect_means=tuple(mean.mean(0).tolist()),
            model=model.title,
            outcome=model.outcome_name_,
            comparison=model.comparison,
        )

    def by_column(self, restored: Array) -> Array:
        """Redraw one column at a time, and see how far the effects move."""
        posterior, model = self.found.posterior, self.model.for_effects
        count = int(np.clip(_COST_CELLS // restored.shape[1], 100, ROWS))
        rng = np.random.default_rng([posterior.seed, 1])
        rows = posterior.blank(self.found.rows[: min(count, len(restored))])
        rows, first = (
            np.tile(r, (max(count // len(rows), 1), 1)) for r in (rows, restored[:count])
        )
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

    @cached_property
    def _sample(self) -> Reading:
        return self.found.sample(self.tried.shape[1])

    def _bounds(self, source: Array, restored: Array) -> tuple[Bound, Bound]:
        model, method, nan = self.model, self.method, float("nan")
        summary, rows = model.summary_, method.rows(self.found.posterior, self._sample)
        factual = sum(summary.factual_errors) if summary and summary.factual_errors else nan
        arm_distance = summary.arm_distance if summary else nan
        trained = model.encode_rows(source)
        before = Bound(factual, arm_distance, mmd(trained, model.encode_rows(self._sample.rows)))
        alignment = getattr(method, "alignment", None)
        if alignment is None:
            return before, Bound(factual, arm_distance, mmd(trained, model.encode_rows(restored)))
        # The labelled rows are gone, so the tuned encoder's terms are carried over by simulation.
        tuned = model.encode_rows(source, alignment)
        drift = method.responses(model, self.found.posterior, source) - model.responses(source)
        if summary:
            chances = summary.propensity.chances(model.schema_.features(source))
            is_control = np.random.default_rng(0).random(len(source)) < chances[:, 0]
            old, new = (mmd(each[is_control], each[~is_control]) for each in (trained, tuned))
            arm_distance = max(arm_distance + new - old, 0)
        runtime_distance = mmd(tuned, model.encode_rows(rows, alignment))
        return before, Bound(
            factual + float((drift**2).mean(0).sum()), arm_distance, runtime_distance
        )


def try_out(model: Backbone, method: Method, posterior: Posterior, reading: Reading) -> Array:
    """The `effect_moments`, then the adapted and the unadapted effects: (4, rows, further arms)."""
    model, rows = model.for_effects, method.rows(posterior, reading)
    adapted = method.responses(model, method.effects_posterior(posterior), rows)
    answers = effects_of(np.array([adapted, model.responses(reading.rows)]))
    return np.concatenate([effect_moments(model, posterior, reading), answers])


def effect_moments(model: Backbone, posterior: Posterior, reading: Reading) -> Array:
    """The mean and the variance (2, rows, further arms) of each row's clean effects."""
    moments = np.empty((2, len(reading.rows), len(model.arms_) - 1))
    rows = posterior.repairs.undo(reading)
    for at, _, answers in over_draws(posterior, rows, model.for_effects.clean_responses):
        moments[:, at] = effects_of(answers).mean(1), effects_of(answers).var(1)
    return moments
