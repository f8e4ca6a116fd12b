"""Evidence that a number is false in some rows.

A fault has to beat a generous account of a truthful shift, in which the population may hold the
column's values in any proportions, inside the training range or past it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rda_core.detection.evidence import RATES, SHIFTS, Evidence
from rda_core.detection.faults import best_fault
from rda_core.detection.observed import Observed
from rda_core.faults.corruption import Fault, is_wild, true_density
from rda_core.profile.marginals import NumberMarginal
from rda_core.profile.mixtures import Bumps, Message
from rda_core.protocols import Array

# Extra states at these distances past each end of the range, in ranges.
_BEYOND = np.array([0.05, 0.15, 0.35, 0.75, 1.6])
# A fault that adds less than this share to a column's variance is not worth the risk of error.
_NEGLIGIBLE = 0.04
# How far rounding moves a value, in standard deviations.
_ROUNDING = 0.15


def number_evidence(
    marginal: NumberMarginal,
    values: Array,
    message: Message,
    earlier: Evidence | None,
    trained: int,
    habit: Fault | None,
) -> Evidence:
    """`earlier` is the last round's evidence. In the first round the message is silent."""
    table = np.full((SHIFTS, len(RATES)), -np.inf)
    table[:, 0] = 0
    if len(values) < 5:
        return Evidence(table, None, len(values))
    observed = Observed.of(marginal, values, message, habit)
    reweighted = _reweighted_gain(observed, message, trained)
    table[:, 0] = np.maximum(
        [0, max(reweighted, -4), reweighted, reweighted],
        max(_tail_gain(observed), _unrounded_gain(observed)),
    )
    known, alone = (earlier.fault, earlier.alone) if earlier else (None, reweighted)
    is_suspect = habit is not None or (earlier is not None and earlier.weight > 0)
    if not is_suspect and not _is_remarkable(observed, reweighted):
        return Evidence(table, None, len(values), alone)
    if earlier:
        table[-1, 0] = _reweighted_gain(observed, message.scaled(0.6), trained) - 1
    fault = best_fault(observed, known)
    most = observed.most_rate(fault)
    damage = fault.rate * ((fault.gain - 1) ** 2 + fault.offset**2 + fault.noise**2)
    is_slight = damage < _NEGLIGIBLE and habit is None and (fault.off_grid or 0) < 0.5
    # Where most values moved, or some form a tight cluster of their own, the population moved.
    is_cluster = fault.kind == "linear" and fault.gain < 0.25
    if is_slight or is_cluster or most <= fault.rate < 0.9:
        return Evidence(table, None, len(values), alone)
    gains = observed.gains(fault, RATES[1:]) - observed.cost(fault)
    if earlier:
        # False values make their neighbours look wrong too, but only beside them.
        unaided = Observed.of(marginal, values, Message.silent(len(values), 1))
        shortfall = 2 * np.maximum(max(alone, 0) - 4 - unaided.gains(fault, RATES[1:]), 0)
        # A column that has changed by itself may be both shifted and false.
        is_sharp = fault.noise < 0.35 * fault.gain and fault.kind != "noise" and fault.rate < 0.4
        has_changed = is_sharp and alone > 0.1 * len(values)
        gains -= np.minimum(shortfall, 0.08 * len(values)) if has_changed else shortfall
    gains += _implausibility(observed, fault)
    table[:, 1:] = np.where(RATES[1:] <= most, gains, -np.inf)
    return Evidence(table, fault, len(values), alone)


def _implausibility(observed: Observed, fault: Fault) -> float:
    """What speaks against a truthful shift, however well one can be made to fit."""
    marginal, standard = observed.marginal, observed.standard
    if fault.kind == "noise":
        has_left_grid = marginal.step > 0 and observed.off_grid is None
        return 0.03 * len(standard) * has_left_grid
    # Where training was cut off, as by an age limit, true values may well lie beyond.
    heights = marginal.mass / marginal.width
    is_cut = heights[[0, -1]] > 0.4 * np.median(heights[marginal.mass >= np.median(marginal.mass)])
    beyond = np.array(
        [(standard < marginal.low - 0.2).sum(), (standard > marginal.high + 0.2).sum()]
    )
    return float(0.5 * max(beyond[~is_cut].sum() - 1 - 0.015 * len(standard), 0))


def _is_remarkable(observed: Observed, shift_gain: float) -> bool:
    """Whether any fault could gain enough to be worth the search."""
    if shift_gain > 0 or is_wild(observed.marginal, observed.values).sum() > 2:
        return True
    probes = [Fault("noise", 0, noise=noise) for noise in (0.5, 3)]
    return any(observed.gains(probe, np.array([0.01, 0.1])).max() > 3 for probe in probes)


def _tail_gain(observed: Observed) -> float:
    """What a few true values gain by being stranger than any that training happened to hold."""
    broad = Bumps(np.ones((1, 1)), np.zeros((1, 1)), np.full((1, 1), 9.0)).terms(observed.standard)
    density = true_density(observed.marginal, broad, observed.values, observed.off_grid is not None)
    shares = np.array([[0.005], [0.02]])
    return float(np.log1p(shares * (density / observed.true - 1)).sum(1).max() - 1)


def _unrounded_gain(observed: Observed) -> float:
    """What true values gain where people round them less than in training."""
    marginal = observed.marginal
    if not marginal.is_point.any() or marginal.is_point.all() or marginal.step > _ROUNDING:
        return 0.0
    stays_on_grid = None if observed.off_grid is None else 0.002
    blur = Fault("noise", 0, noise=_ROUNDING, off_grid=stays_on_grid)
    return float(observed.gains(blur, np.array([0.05, 0.2, 0.5])).max() - 1)


def _reweighted_gain(observed: Observed, message: Message, trained: int) -> float:
    """The gain in likelihood from giving each state its own weight, less what chance would gain."""
    marginal, count = _extended(observed.marginal), len(observed.values)
    bumps = marginal.given(message)
    chances, terms = (
        p.reshape(count, -1, len(marginal.mass)).sum(1)
        for p in (bumps.weight, marginal.true_terms(bumps, observed.standard))
    )
    boost = np.ones(len(marginal.mass))
    for _ in range(8):
        found = boost * ((1 / (terms @ boost + 1e-12)) @ terms)
        boost = (found + 1e-3) / ((1 / (chances @ boost)) @ chances + 1e-9)
    terms = terms * boost / (chances @ boost)[:, None]
    density = true_density(observed.marginal, terms, observed.values, observed.off_grid is not None)
    states = ((found > 0.5) | (count * marginal.mass > 0.5)).sum()
    return float(np.log(density / observed.true).sum() - 0.6 * states * (1 + count / trained) - 1)


def _extended(marginal: NumberMarginal) -> NumberMarginal:
    reach = _BEYOND * max(marginal.high - marginal.low, 1)
    mean = np.concatenate([marginal.low - reach, marginal.high + reach])
    knots = marginal.score_standard(mean)
    extra = {
        "mass": np.full(len(mean), 1e-4),
        "mean": mean,
        "width": 0.45 * np.maximum(np.concatenate([reach, reach]), marginal.step),
        "is_point": np.zeros(len(mean), dtype=bool),
        "knots": knots,
        "slope": (marginal.score_standard(mean + 0.01) - knots) / 0.01,
    }
    joined: dict[str, Any] = {
        k: np.concatenate([getattr(marginal, k), v]) for k, v in extra.items()
    }
    return replace(marginal, **joined)
