"""Fitting the fault that best explains a number's runtime values."""

import numpy as np

from rda_core.detection.guesses import first_guesses
from rda_core.detection.observed import Observed
from rda_core.faults.corruption import Fault
from rda_core.profile.states import grid_excess
from rda_core.protocols import Array

_SEARCH_ROWS = 300
_FAR_BEHIND = 15
# The table's usual rate weighs as much as this many of a column's own rows.
_HABIT_ROWS = 400


def best_fault(observed: Observed, known: Fault | None) -> Fault:
    """The best of the `known` fault and several first guesses, narrowed down in stages."""
    # The strangest rows come along, so that a rare fault shows in a long table too.
    rows = np.arange(min(len(observed.true), _SEARCH_ROWS))
    sample = observed[np.union1d(rows, np.argsort(observed.true)[:3])]
    candidates = ([known] if known else []) + first_guesses(observed)
    if not candidates:
        return Fault("noise", 0.0)
    for seen, steps, keep in ((sample, 1, 4), (sample, 2, 2), (observed, 3, 1)):
        if len(candidates) > 1 or seen is observed:
            candidates, gains = _improve(seen, candidates, steps)
            scores = gains - np.array([observed.cost(fault) for fault in candidates])
            best = np.argsort(-scores, kind="stable")[:keep]
            candidates = [candidates[at] for at in best if scores[at] > scores.max() - _FAR_BEHIND]
    return candidates[0]


def _improve(observed: Observed, faults: list[Fault], steps: int) -> tuple[list[Fault], Array]:
    """Expectation-maximisation for several faults at once, and each one's gain in likelihood."""
    prior, origin, off_grid = observed.prior, observed.origin, observed.off_grid
    kinds = np.array([fault.kind for fault in faults])
    rate, gain, offset, noise, leaves = np.transpose(
        [[f.rate, f.gain, f.offset, f.noise**2, f.off_grid or 0] for f in faults]
    )
    most = np.array([observed.most_rate(fault) for fault in faults])
    is_sentinel, stretches = kinds == "sentinel", (kinds == "unit") | (kinds == "linear")
    slides = ~is_sentinel & (kinds != "unit") & (kinds != "noise")
    # An offset is as sharp as the table's others.
    ceiling = np.full(len(faults), np.inf)
    if observed.habit and observed.habit.kind == "offset":
        ceiling[kinds == "offset"] = (2 * observed.habit.noise + 0.08) ** 2
    pivot = np.where(kinds == "unit", origin, 0)
    usual, firmness = (observed.habit.rate, _HABIT_ROWS) if observed.habit else (0, 0)
    reach = ~is_sentinel[:, None] | (np.abs(observed.standard - offset[:, None]) < 1e-9)
    weight, mean, variance = (
        p.astype(np.float32) for p in (prior.weight, prior.mean, prior.variance)
    )
    least = observed.marginal.least_variance(observed.standard).astype(np.float32)
    lever = mean - pivot.astype(np.float32)[:, None, None]
    for step in range(steps + 1):
        factor = gain.astype(np.float32)[:, None, None]
        blur = noise.astype(np.float32)[:, None, None]
        total = np.maximum(factor**2 * variance + blur, least)
        precision = 1 / total
        miss = (observed.standard - offset[:, None]).astype(np.float32)[:, :, None] - factor * mean
        pull = miss * precision
        terms = weight * np.sqrt(precision) * np.exp(-0.5 * np.minimum(miss * pull, 80))
        if observed.marginal.step:
            terms /= grid_excess(total, float(observed.marginal.step))
        share = reach / np.sqrt(2 * np.pi)
        if off_grid is not None:
            suits = np.where(off_grid, leaves[:, None], 1 - leaves[:, None])
            share = share * np.where(is_sentinel[:, None], 1, suits)
        height = terms.sum(2) + 1e-300
        false = height * share
        mixed = rate[:, None] * false + (1 - rate[:, None]) * observed.true
        if step == steps:
            break
        blame = rate[:, None] * false / mixed
        terms *= (blame / np.maximum(height, 1e-30)).astype(np.float32)[:, :, None]
        rate = np.clip((blame.sum(1) + usual * firmness) / (len(blame.T) + firmness), 1e-3, most)
        if off_grid is not None:
            seen = (blame @ off_grid + 0.1) / (blame.sum(1) + 0.2)
            leaves = np.where(stretches, seen, leaves)
        firm, pulled = terms * precision, terms * pull
        slide = _total(pulled) / (_total(firm) + 1e-30)
        stretch = _total(pulled * lever) / (_total(firm * lever**2) + 1e-30)
        widen = (_total(pulled * pull) - _total(firm)) / (_total(firm * precision) + 1e-30)
        stretch = np.where(stretches, np.clip(stretch, -gain / 2, gain), 0)
        gain = gain + stretch
        offset = offset + np.where(slides, slide, -pivot * stretch)
        # Unrelated values are spread out; one popular value is a truthful heap, or a sentinel.
        floor = np.where(kinds == "replaced", 0.3, 1e-6 * gain**2)
        widened = np.maximum(np.clip(noise + widen, noise / 10, 4 * noise + 0.1 * gain**2), floor)
        noise = np.where(is_sentinel, noise, np.minimum(widened, ceiling))
    found = np.transpose([rate, gain, offset, noise**0.5, leaves]).tolist()
    fitted = [
        Fault(fault.kind, *own[: 4 if off_grid is None else 5])
        for fault, own in zip(faults, found, strict=True)
    ]
    return fitted, np.log(mixed / observed.true).sum(1)


def _total(terms: Array) -> Array:
    return np.asarray(terms.reshape(len(terms), -1).sum(1), dtype=float)
