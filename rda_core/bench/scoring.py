"""Running one cell, and its metrics."""

from typing import Any

import numpy as np

from rda_core.bench.cases import Case
from rda_core.bench.held_out import ENDINGS, MEASURES
from rda_core.bench.study import Study
from rda_core.bench.trial import Fit, Standalone, Trial, timed
from rda_core.protocols import Array, StaleError

# Intervals are meant to cover 90%.
ALPHA = 0.1
METRICS = (
    *("root_pehe", "clean_distance", "average_error", "clean_spread"),
    *(name + ending for name in MEASURES for ending in ENDINGS),
    *("in_sample_root_pehe", "in_sample_average_error", "volatility", "coverage"),
    *("fit_seconds", "adapt_seconds", "predict_seconds", "epoch_seconds"),
    *("runtime_discriminator", "prior_discriminator"),
)
# A cell's columns of text, which are empty where there is nothing to say.
NOTES = ("injected", "found", "refusal", "warning", "failure")
# The names under which a fit records its discriminators' losses.
_DISCRIMINATORS = {
    "runtime_discriminator": "discriminator",
    "prior_discriminator": "prior discriminator",
}


def score(method: Any, case: Case, base: Fit | None) -> dict[str, Any]:
    """Apply the method and measure its answers. A metric that does not apply is left out."""
    try:
        return _measure(method, case, base)
    except StaleError as error:
        return {"refusal": error.reason}


def _measure(method: Any, case: Case, base: Fit | None) -> dict[str, Any]:
    trial = Trial(case.training, case.runtime_X, case.context, case.seed, case.training_key, base)
    answerer, seconds = timed(
        lambda: (method.run if isinstance(method, Standalone) else method)(trial)
    )
    scores = {"adapt_seconds": seconds + trial.borrowed_seconds}
    truth, treated = case.runtime.effect, case.runtime.treated
    if not hasattr(answerer, "effect"):
        return scores | _average_scores(answerer, truth)

    effects, scores["predict_seconds"] = timed(lambda: _effects(answerer, case.runtime_X, treated))
    clean = _effects(answerer if base is None else base.model, case.runtime.X, treated)
    scores["clean_distance"] = root_mean_square(effects - clean)
    scores["average_error"] = abs(np.mean(effects - (clean if truth is None else truth)))
    scores["clean_spread"] = clean.std()
    if case.held_out is not None:
        scores |= case.held_out.measure(effects, case.runtime.X.index)
    fitted = trial.refitted or base
    if truth is not None:
        scores["root_pehe"] = root_mean_square(effects - truth)
        scores |= _in_sample_scores(answerer if fitted is None else fitted.model, trial.training)
        scores["volatility"] = volatility(scores["in_sample_root_pehe"], scores["root_pehe"])
        if getattr(getattr(answerer, "capabilities", None), "uncertainty", False):
            low, high = answerer.effect_interval(case.runtime_X, ALPHA, treated=treated)
            scores["coverage"] = np.mean((low <= truth) & (truth <= high))
    if base is not None and fitted is not None:
        scores |= {"fit_seconds": base.seconds} | _training_scores(fitted, answerer)
    found = "; ".join(map(str, getattr(answerer, "faults", ())))
    return {name: float(value) for name, value in scores.items()} | {"found": found}


def root_mean_square(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def volatility(in_sample: Any, corrupted: Any) -> Any:
    """The paper's delta: how far corruption moves the error, in percent of the in-sample error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 100 * np.abs(in_sample - corrupted) / in_sample


def _effects(model: Any, X: Any, treated: Any) -> Array:
    effects = np.asarray(model.effect(X, treated=treated), dtype=float).reshape(len(X))
    if not np.isfinite(effects).all():
        raise ValueError("the method gave NaN or infinite effects")
    return effects


def _average_scores(estimate: Any, truth: Array | None) -> dict[str, float]:
    if truth is None:
        raise ValueError("an average effect can only be scored where the true effects are known")
    return {
        "average_error": float(abs(estimate.value - truth.mean())),
        "coverage": float(estimate.low <= truth.mean() <= estimate.high),
    }


def _in_sample_scores(model: Any, training: Study) -> dict[str, float]:
    errors = _effects(model, training.X, training.treated) - training.effect
    return {
        "in_sample_root_pehe": root_mean_square(errors),
        "in_sample_average_error": abs(errors.mean()),
    }


def _training_scores(fitted: Fit, answerer: Any) -> dict[str, float]:
    """Time for an epoch, and each discriminator's loss over the last quarter of its training."""
    scores = {} if fitted.epoch_seconds is None else {"epoch_seconds": fitted.epoch_seconds}
    alignment = getattr(getattr(answerer, "method", None), "alignment", None)
    history = fitted.model.history_ | (alignment.history if alignment else {})
    for metric, name in _DISCRIMINATORS.items():
        if losses := history.get(name):
            scores[metric] = float(np.mean(losses[3 * len(losses) // 4 :]))
    return scores
