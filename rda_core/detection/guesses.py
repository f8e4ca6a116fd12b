"""Where the search for a number's fault starts."""

from dataclasses import replace

import numpy as np

from rda_core.detection.observed import Observed
from rda_core.faults.corruption import CODES, Fault
from rda_core.profile.mixtures import Bumps
from rda_core.profile.states import point_width
from rda_core.protocols import Array

_SCANNED_OFFSETS = np.linspace(-4, 4, 33)
_SCANNED_GAINS = np.exp(np.outer([-1, 1], np.geomspace(0.3, 9, 16))).reshape(-1, 1)


def first_guesses(observed: Observed) -> list[Fault]:
    standard, prior, origin = observed.standard, observed.prior, observed.origin
    expected = (prior.weight * prior.mean).sum(1)
    spread = float(np.sqrt((prior.weight * ((prior.mean - expected[:, None]) ** 2)).sum(1).mean()))
    strange = 1 / (1 + observed.true * 100 * (1 + standard**2))
    rate = float(np.clip(strange.mean(), 0.02, 0.4))
    miss = standard - expected

    def typical(values: Array) -> float:
        order = np.argsort(values)
        return float(values[order][np.searchsorted(np.cumsum(strange[order]), strange.sum() / 2)])

    def unit(gain: float, rate: float) -> Fault:
        return Fault("unit", rate, gain, origin * (1 - gain), 0.1 * gain * spread)

    middle = typical(standard)
    guesses = [
        Fault("offset", rate, 1, typical(miss), 0.3 * spread),
        Fault("offset", 0.25, 1, float(np.clip(miss, -5, 5).mean()) / 0.25, 0.3 * spread),
        Fault("noise", max(rate, 0.3), 1, 0, typical(np.abs(miss)) + 0.1),
        Fault("replaced", rate, 0, middle, 1.5 * typical(np.abs(standard - middle)) + 0.6),
    ]
    offset, gain = _scan(observed)
    guesses += [Fault("offset", 0.2, 1, offset, 0.03), unit(gain, 0.2)]
    ratio = typical(np.abs(standard - origin) / (np.abs(expected - origin) + 1e-9))
    if 1e-9 < ratio < 1e9:
        guesses.append(unit(ratio, rate))
    stretch = (typical(np.abs(standard - middle)) + 1e-9) / (0.67 * spread + 1e-9)
    if strange.mean() > 0.03:
        guesses.append(
            Fault("linear", rate, float(np.clip(stretch, 0.1, 10)), middle, 0.3 * spread)
        )
    # The first round, which knows no habit, has already tried the other kinds.
    if (habit := observed.habit) is not None:
        guesses = [replace(guess, rate=habit.rate) for guess in guesses if guess.kind == habit.kind]
    counts = (observed.values[:, None] == CODES).sum(0)
    if counts.max() > 2:
        code = float(observed.marginal.standard(CODES[counts.argmax()]))
        width = point_width(observed.marginal.step)
        guesses.append(Fault("sentinel", float(counts.max() / len(standard) / 2), 0, code, width))
    if observed.off_grid is None:
        return guesses
    # False values are either rounded to the grid as true ones are, or not at all.
    share = 0.96 if observed.off_grid.mean() > 0.008 + 2 * observed.marginal.strays else 0.01
    return [replace(guess, off_grid=share) for guess in guesses]


def _scan(observed: Observed) -> tuple[float, float]:
    """The offset and the factor under which a shifted copy of the column's shape fits best."""
    marginal, standard, origin = observed.marginal, observed.standard, observed.origin
    grid, spacing = np.linspace(marginal.low - 1, marginal.high + 1, 400, retstep=True)
    states = Bumps(marginal.mass[None], marginal.mean[None], marginal.width[None] ** 2 + 0.05**2)
    shape = states.terms(grid).sum(1).astype(np.float32)
    shape[[0, -1]] = 0

    def height(values: Array) -> Array:
        return np.asarray(shape[np.clip((values - grid[0]) / spacing + 0.5, 0, 399).astype(int)])

    rate = observed.habit.rate if observed.habit else 0.2
    odds = (rate / (1 - rate) / (height(standard) + 1e-3 / (1 + standard**2))).astype(np.float32)

    def best(moved: Array, heights: Array) -> int:
        return int(np.log(1 + odds * heights.astype(np.float32) * height(moved)).sum(1).argmax())

    # The copy's peak must sit on some of the values.
    distinct, counts = np.unique(standard, return_counts=True)
    spaced = distinct[:: max(len(distinct) // 25, 1)]
    popular = distinct[np.argsort(-counts, kind="stable")[: min(25, (counts > 2).sum())]]
    peak = marginal.mean[(marginal.mass / (marginal.width + 0.05)).argmax()]
    offsets = np.concatenate([spaced - peak, popular - peak, _SCANNED_OFFSETS])
    gains = _SCANNED_GAINS
    offset = offsets[best(standard - offsets[:, None], np.ones(1))]
    return float(offset), float(gains[best((standard - origin) / gains + origin, 1 / gains), 0])
