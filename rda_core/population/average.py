"""The average effect in a population, with an interval."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rda_core.detection.survey import Survey
from rda_core.models.backbone import as_seed
from rda_core.models.data import read_study
from rda_core.population import EFFECT_METHODS, Weighter, resolve
from rda_core.population.adjustment import Adjustment
from rda_core.population.enrichment import enriched
from rda_core.population.propensity import DoublyRobust
from rda_core.population.result import AverageEffect
from rda_core.population.study import Estimate, Study
from rda_core.population.tables import Covariates
from rda_core.population.uncertainty import (
    MOST_SHARE_BEYOND,
    Finding,
    half_width,
    share_beyond,
    variance_parts,
)
from rda_core.population.weighting import LEAST_EFFECTIVE_ROWS, Solution, weigh
from rda_core.profile.density_ratio import effective_sample_size
from rda_core.progress import track
from rda_core.protocols import Array, warn
from rda_core.table.frames import listing
from rda_core.table.labels import Labels
from rda_core.threads import single_threaded


def average_effect(
    X: Any,
    y: Any,
    *,
    treatment: Any,
    target: Any = "ate",
    method: str | Weighter = "dr",
    control: Any = None,
    treated: Any = None,
    sample_weight: Any = None,
    cluster: Any = None,
    event: Any = None,
    alpha: float = 0.05,
    random_state: int | None = 0,
) -> AverageEffect:
    """Estimate the average effect of `treated` against `control`, with an interval.

    Parameters
    ----------
    X : table
        The covariates, all known before the treatment. They may have gaps.
    y, treatment : one value per row
        The outcome, a number or yes/no, and each row's arm.
    target : "ate", "att" or table
        All rows, the treated rows, or runtime rows, which may have gaps, absent columns and false
        values.
    method : str or Weighter
        One of `EFFECT_METHODS`, or your own weights.
    control, treated : label, optional
        The two arms. Arms 0 and 1, or booleans, need neither.
    sample_weight : one number per row, optional
        How many people each row stands for, as in a survey or a case-control sample.
    cluster : one label per row, optional
        Groups of rows that are not independent. They stay in one fold, and the interval widens.
        Rows that repeat in every cell are grouped without it.
    event : label, optional
        For an outcome of two words, such as "Dead" and "Alive", the one that counts as 1.
    alpha : float
        The chance that the interval misses.
    random_state : int or None
        Seeds the folds and the draws for gaps.

    Returns
    -------
    AverageEffect
        `value`, `low`, `high`, whether they are `reliable`, and the weights and their balance.

    Raises
    ------
    ValueError
        If the labels do not fit `X`, the treatment is a dose, or a covariate gives away the
        treatment or the outcome.

    Examples
    --------
    >>> result = rda.average_effect(X, y, treatment=t, target="att", cluster=school)
    >>> result.value, result.low, result.high, result.reliable
    """
    name, estimator = resolve(method, EFFECT_METHODS)
    if target is None or (isinstance(target, str) and target not in ("ate", "att")):
        raise ValueError(f"target must be 'ate', 'att' or a table of rows, got {target!r}")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
    labels = Labels.read(X, y, treatment, control, sample_weight, cluster=cluster, event=event)
    arm, base = labels.arms.contrast(treated)
    names = labels.arms.labels[base], labels.arms.labels[arm]
    arms = np.flatnonzero(labels.arm == base), np.flatnonzero(labels.arm == arm)
    for label, rows in zip(names, arms, strict=True):
        if len(rows) < 2:
            raise ValueError(f"arm {label!r} has 1 row; an interval needs 2 or more in each arm")
    source, labels = read_study(X, labels)
    covariates = Covariates(source, as_seed(random_state))
    center, scale = (0, 1) if labels.is_binary else (labels.outcome.mean(), labels.outcome.std())
    # Rounding removes the last-digit differences between one outcome in two units.
    outcome = np.round((labels.outcome - center) / (scale or 1), 9)
    found = None if isinstance(target, str) else covariates.survey(target)
    inside = None if found else arms[1] if target == "att" else np.arange(len(outcome))

    estimates, findings, balances, is_helped = [], [], [], True
    with single_threaded():
        adjustment = Adjustment.learn(covariates, labels, outcome)
        draws = None if found is None else adjustment.of_target(covariates.restored(found))
        for features in track(adjustment.completions, "Estimating"):
            goal = features[inside][None] if draws is None else draws
            study = Study(
                features,
                outcome,
                labels.is_binary,
                arms,
                goal,
                inside,
                covariates.seed,
                labels.weight,
                labels.cluster,
            )
            # Completions differ little, so a prognosis that did not help one is not tried again.
            richer, bias = enriched(study, adjustment.owners) if is_helped else (study, 0.0)
            is_helped = richer is not study
            if isinstance(estimator, DoublyRobust):
                estimate = estimator.estimate(richer)
                estimates.append(replace(estimate, correction=estimate.correction - bias))
            else:
                estimates.append(_estimate(estimator, study))
            findings.append(_finding(richer, estimates[-1], bias, adjustment.compact.estimated))
            balances.append(_balance(study, estimates[-1]))
    weights = np.zeros(len(outcome))
    for side, rows in enumerate(arms):
        weights[rows] = len(rows) * np.mean([e.solutions[side].weights for e in estimates], axis=0)
    sizes = {n: effective_sample_size(weights[rows]) for n, rows in zip(names, arms, strict=True)}
    problems = _problems(study, estimates, sizes)
    if problems:
        warn(f"the average effect is not reliable: {'; '.join(problems)}")
    reach = half_width(findings, alpha) * np.array([0, -1, 1])
    figures = scale * (np.mean([finding.value for finding in findings]) + reach)
    value, low, high = (figures.clip(-1, 1) if labels.is_binary else figures).tolist()
    return AverageEffect(
        value=value,
        low=low,
        high=high,
        alpha=alpha,
        method=name,
        target="runtime" if found else target,
        treated=names[1],
        control=names[0],
        effective_sample_sizes=sizes,
        problems=problems,
        notes=_notes(covariates, found),
        weights=weights,
        balance=pd.DataFrame(
            np.mean(balances, axis=0).T,
            pd.Index(adjustment.names, name="column"),
            ["control_before", "control_after", "treated_before", "treated_after"],
        ),
        **_roles(adjustment, estimates),
    )


def _estimate(estimator: Any, study: Study) -> Estimate:
    if np.ptp(study.weight) > 0 and not getattr(estimator, "takes_sample_weight", False):
        return _by_resampling(estimator, study)
    if isinstance(estimator, Weighter) or hasattr(estimator, "solve"):
        return Estimate(
            study.each_arm(
                lambda at: weigh(estimator, study.features[at], study.target, study.seed)
            )
        )
    estimate: Estimate = estimator.estimate(study)
    return estimate


def _by_resampling(estimator: Any, study: Study) -> Estimate:
    """Run a method on rows drawn by their weights, and give each row its copies' share."""
    drawn, origin = study.resampled()
    estimate, solutions = _estimate(estimator, drawn), []
    for rows, copies, solution in zip(study.arms, drawn.arms, estimate.solutions, strict=True):
        weights = np.bincount(origin[copies], solution.weights, len(study.outcome))[rows]
        solutions.append(Solution(weights, solution.failure))
    return replace(estimate, solutions=tuple(solutions))


def _finding(study: Study, estimate: Estimate, bias: float, levels: int) -> Finding:
    """`bias` is what the models cannot see, and is itself known only to about half.

    The mean outcomes of that many `levels` were not cross-fitted, so they cost a row each.
    """
    solutions = estimate.solutions
    plain = float(study.difference(solutions, study.outcome))
    anchor = plain + study.correction(solutions) - bias
    factor = 1 / max(1 - levels / len(study.outcome), 0.1)
    parts = [(factor * variance, rows) for variance, rows in variance_parts(study, solutions)]
    return Finding(
        plain + estimate.correction, anchor, (*parts, (bias**2 / 4 + estimate.variance, np.inf))
    )


def _balance(study: Study, estimate: Estimate) -> Array:
    means = []
    for rows, solution in zip(study.arms, estimate.solutions, strict=True):
        features = study.features[rows]
        means += [np.average(features, 0, study.weight[rows]), solution.weights @ features]
    return np.asarray(np.array(means) - study.goal)


def _problems(
    study: Study, estimates: Sequence[Estimate], sizes: dict[Any, float]
) -> tuple[str, ...]:
    problems = []
    for side, (label, size) in enumerate(sizes.items()):
        rows = study.arms[side]
        if size < LEAST_EFFECTIVE_ROWS - 1e-6:
            problems.append(
                f"arm {label!r} has an effective sample size of {size:.1f} from {len(rows):,} "
                f"rows, under {LEAST_EFFECTIVE_ROWS}, so it has too little overlap with the target"
            )
        elif (beyond := share_beyond(study.features[rows], study.draws[0])) > MOST_SHARE_BEYOND:
            problems.append(
                f"poor overlap: about {beyond:.0%} of the target is unlike any row of arm {label!r}"
            )
        failures = [e.solutions[side].failure for e in estimates if e.solutions[side].failure]
        problems += [f"in arm {label!r}, {failure}" for failure in failures[:1]]
    return tuple(problems)


def _roles(adjustment: Adjustment, estimates: Sequence[Estimate]) -> dict[str, Any]:
    """Each column takes the first role that half of the completions give it."""
    roles: dict[str, tuple[str, ...]] = {}
    for role in estimates[0].roles:
        names = adjustment.columns(np.mean([e.roles[role] for e in estimates], axis=0) >= 0.5)
        roles[role] = tuple(n for n in names if not any(n in taken for taken in roles.values()))
    return roles


def _notes(covariates: Covariates, found: Survey | None) -> tuple[str, ...]:
    notes = [f"Left out: {name!r} is {why}" for name, why in covariates.schema.left_out.items()]
    if found and found.absent:
        notes.append(
            f"Absent from the target: {listing(found.absent)}. They are taken to follow the other "
            "columns as they did in training."
        )
    if found and (faulty := found.posterior.corruption.faulty):
        false = listing(covariates.schema.columns[at].name for at in faulty)
        notes.append(f"Some of the target's values are taken as false in {false}.")
    return tuple(notes)
