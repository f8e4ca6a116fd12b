"""Values that are false on their face, once the whole runtime column is in view."""

from dataclasses import replace

import numpy as np

from rda_core.faults.corruption import CODES, Corruption
from rda_core.profile.marginals import NumberMarginal
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior

LEAST_ROWS = 10


def find_impossible(posterior: Posterior, rows: Array) -> Corruption:
    """The posterior's corruption, with each number's sentinels and limits."""
    sentinels: list[tuple[float, ...]] = [()] * rows.shape[1]
    limits = [(-np.inf, np.inf)] * rows.shape[1]
    for at, marginal in enumerate(posterior.profile.marginals):
        if isinstance(marginal, NumberMarginal) and at not in posterior.corruption.trusted:
            sentinels[at] = _sentinels(marginal, rows[:, at])
            if len(rows) >= LEAST_ROWS:
                limits[at] = _limits(marginal, rows[:, at])
    return replace(posterior.corruption, sentinels=tuple(sentinels), limits=tuple(limits))


def _sentinels(marginal: NumberMarginal, cells: Array) -> tuple[float, ...]:
    """Codes that stand apart, outside the training range, from all else in the column."""
    standard, counts = marginal.standard(cells), (cells[:, None] == CODES).sum(0)
    span, found = max(marginal.high - marginal.low, 1), []
    for code, count in zip(CODES[counts > 0], counts[counts > 0], strict=True):
        at = float(marginal.standard(code))
        beyond = max(marginal.low - at, at - marginal.high)
        if beyond > max(0.05 * span, 1.5 * marginal.step):
            nearby = (np.abs(standard - at) < 0.7 * beyond).sum() - count
            if count > 3 * nearby and (count > 2 or beyond > 0.3 * span):
                found.append(float(code))
    return tuple(found)


def _limits(marginal: NumberMarginal, cells: Array) -> tuple[float, float]:
    """Bounds past which a few values stand alone, far from a short tail: slips such as age 250."""
    standard, span = (
        marginal.standard(cells[np.isfinite(cells)]),
        max(marginal.high - marginal.low, 1),
    )
    limits = []
    for side, edge in ((-1, marginal.low), (1, marginal.high)):
        beyond = side * (standard - edge) / span
        far, between = (beyond > 1).sum(), ((beyond > 0.3) & (beyond <= 1)).sum()
        is_slip = abs(edge) < 4.5 and 2 * between < far <= max(0.02 * len(standard), 1)
        limits.append(
            (edge + side * span) * marginal.scale + marginal.center if is_slip else side * np.inf
        )
    return limits[0], limits[1]
