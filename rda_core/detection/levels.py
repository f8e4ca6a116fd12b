"""Evidence that a flag is flipped or a category swapped.

A truthful shift moves a level's odds alike in all rows. A swap also puts levels in rows whose other
cells rule them out.
"""

from collections.abc import Sequence

import numpy as np

from rda_core.detection.evidence import RATES, Evidence
from rda_core.faults.corruption import Fault
from rda_core.profile.marginals import LevelMarginal
from rda_core.profile.mixtures import Message
from rda_core.protocols import Array

# For each kind of shift: the spread of each level's change in log odds, and the share of its
# strength that the message keeps.
_SHIFTS = ((0.0, 1.0), (0.25, 0.85), (1.0, 1.0), (1.0, 0.55))
_NEWTON_STEPS = 6


def level_evidence(
    marginals: Sequence[LevelMarginal], cells: Array, messages: Sequence[Message], trained: int
) -> list[Evidence]:
    """For columns with the same number of levels. `cells` is (columns, rows)."""
    levels = len(marginals[0].mass)
    possible = RATES[min(1 - 1 / levels, 0.6) - 0.01 > RATES].astype(np.float32)
    seen = (cells[:, :, None] == np.arange(levels)).astype(np.float32)
    # The profile's own sampling error moves the odds a little, even in the same population.
    sampling = 1 / (trained * np.array([marginal.mass for marginal in marginals]))
    table = np.full((len(marginals), len(_SHIFTS), len(RATES)), -np.inf)
    for shift, (spread, kept) in enumerate(_SHIFTS):
        chances = [m.given(told.scaled(kept)) for m, told in zip(marginals, messages, strict=True)]
        variance = (spread**2 + sampling).astype(np.float32)[:, None, :]
        stacked = np.array(chances, dtype=np.float32) + np.float32(1e-7)
        table[:, shift, : len(possible)] = _integrated(stacked, seen, possible, variance)
    # A rarer swap cannot be told from the profile's own slips.
    table[:, :, (RATES > 0) & (RATES < 0.02)] = -np.inf
    counts = (~np.isnan(cells)).sum(1).tolist()
    return [Evidence(own, Fault("swap", 0.0), n) for own, n in zip(table, counts, strict=True)]


def _integrated(chances: Array, seen: Array, rates: Array, variance: Array) -> Array:
    """The likelihood (columns, rates), with the levels' log odds integrated out (Laplace)."""
    levels = chances.shape[2]
    present = seen.sum(2)[:, None, :]
    other = (rates / max(levels - 1, 1))[:, None]
    kept = 1 - rates[:, None] - other
    across, across_seen = chances.transpose(0, 2, 1), (chances * seen).transpose(0, 2, 1)
    squares = chances**2
    # One of the levels' odds is redundant, which this factor accounts for.
    free = np.float32(max(levels - 1, 1) / levels)
    change = np.zeros((len(chances), len(rates), levels), dtype=np.float32)
    for step in range(_NEWTON_STEPS + 1):
        boost = np.exp(change)
        scale = present / (boost @ across)
        own = (boost @ across_seen) * scale
        likelihood = other * present + kept * own + (1 - present)
        spread = boost * (scale @ chances) - boost**2 * (scale**2 @ squares)
        information = np.maximum(spread, 0) * kept / free
        if step < _NEWTON_STEPS:
            truthful = kept * own / likelihood
            slope = truthful @ seen - boost * ((truthful * scale) @ chances) - change / variance
            change += np.clip(slope / (information + 1 / variance), -1, 1)
    occam = change**2 / variance + free * np.log1p(information * variance)
    return np.asarray(np.log(likelihood).sum(2, dtype=float) - occam.sum(2) / 2)
