"""The corruption model: how a column's true values turn into the ones that arrive."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rda_core.profile.gaussian import Profile
from rda_core.profile.marginals import LevelMarginal, NumberMarginal
from rda_core.profile.mixtures import Bumps
from rda_core.protocols import Array
from rda_core.table.codes import CODES

FaultKind = Literal["swap", "offset", "unit", "linear", "noise", "replaced", "sentinel"]

# In training ranges past the ends of that range: a code this far out is false, and any value
# further than the second.
_CODE_DISTANCE, _WILD_DISTANCE = 0.75, 5.0


@dataclass(frozen=True)
class Fault:
    """What befalls the share `rate` of a column's cells.

    A swap gives any other level, all equally likely. Each other kind turns a standardised number
    x into `gain * x + offset + N(0, noise²)`, off the column's grid with probability `off_grid`;
    that is None where the grid tells nothing.
    """

    kind: FaultKind
    rate: float
    gain: float = 1.0
    offset: float = 0.0
    noise: float = 0.0
    off_grid: float | None = None

    def describe(self, marginal: LevelMarginal | NumberMarginal) -> str:
        """In the user's words and units."""
        if isinstance(marginal, LevelMarginal):
            return "flipped" if len(marginal.mass) == 2 else "swapped with another level"
        return {
            "offset": f"moved by about {self.offset * marginal.scale:+.3g}",
            "unit": f"multiplied by about {self.gain:.3g}, as by a change of unit",
            "linear": f"multiplied by about {self.gain:.3g} and moved, as by a change of scale",
            "noise": f"blurred by noise of about {self.noise * marginal.scale:.3g}",
            "replaced": "replaced by unrelated values",
            "sentinel": f"replaced by {round(self.offset * marginal.scale + marginal.center, 6):g}",
        }[self.kind]

    def terms(self, marginal: NumberMarginal, bumps: Bumps, standard: Array) -> Array:
        """Each bump's part in the density of the observed values, were they false."""
        variance = self.gain**2 * bumps.variance + self.noise**2
        moved = Bumps(bumps.weight, self.gain * bumps.mean + self.offset, variance)
        return np.asarray(marginal.terms(moved, standard) * self.share(marginal, standard)[:, None])

    def share(self, marginal: NumberMarginal, standard: Array) -> Array:
        """How well each value's place on or off the grid, or on the sentinel, suits this fault."""
        if self.kind == "sentinel":
            return np.asarray(np.abs(standard - self.offset) < 1e-9, dtype=float)
        if self.off_grid is None:
            return np.ones(len(standard))
        return np.where(marginal.is_off_grid(standard), self.off_grid, 1 - self.off_grid)


@dataclass(frozen=True)
class Corruption:
    """Each column's `faults` and the `sentinels` that stand for a gap in it.

    Values past a column's `limits` are false.
    A `trusted` column's finite values are taken as they come, however far out.
    """

    faults: tuple[tuple[Fault, ...], ...]
    sentinels: tuple[tuple[float, ...], ...]
    limits: tuple[tuple[float, float], ...]
    trusted: tuple[int, ...] = ()

    @classmethod
    def none(cls, profile: Profile, trusted: tuple[int, ...] = ()) -> "Corruption":
        """Cells may be missing or impossible, and nothing else is wrong."""
        nothing = ((),) * len(profile.marginals)
        return cls(nothing, nothing, ((-np.inf, np.inf),) * len(nothing), trusted)

    @property
    def faulty(self) -> list[int]:
        return [column for column, faults in enumerate(self.faults) if faults]

    def is_wild(self, profile: Profile, column: int, cells: Array) -> Array:
        """Which cells lie too far outside the training range to be true."""
        marginal = profile.marginals[column]
        if isinstance(marginal, LevelMarginal) or column in self.trusted:
            return np.asarray(np.isinf(cells))
        low, high = self.limits[column]
        return np.asarray(is_wild(marginal, cells) | (cells < low) | (cells > high))

    def blank(self, profile: Profile, rows: Array) -> Array:
        """A copy of the rows with NaN for each cell that says nothing about its true value."""
        rows = rows.copy(order="K")
        low, high = profile.bounds
        outside = ((rows < low) | (rows > high)).any(0)
        for column, sentinels in enumerate(self.sentinels):
            cells = rows[:, column]
            if sentinels:
                cells[np.isin(cells, sentinels)] = np.nan
            if outside[column]:
                wild = np.flatnonzero(self.is_wild(profile, column, cells))
                marginal = profile.marginals[column]
                if len(wild) and self.faults[column] and isinstance(marginal, NumberMarginal):
                    wild = wild[~_is_explained(marginal, self.faults[column], cells[wild])]
                cells[wild] = np.nan
        return rows

    def falsify(self, profile: Profile, rows: Array, rng: np.random.Generator) -> Array:
        """A copy of clean rows with the faults applied."""
        false = rows.copy()
        for column in self.faulty:
            marginal, faults = profile.marginals[column], self.faults[column]
            befalls = np.searchsorted(np.cumsum([f.rate for f in faults]), rng.random(len(rows)))
            for index, fault in enumerate(faults):
                hit = befalls == index
                false[hit, column] = _apply(fault, marginal, rows[hit, column], rng)
        return false


def is_wild(marginal: NumberMarginal, values: Array) -> Array:
    standard = marginal.standard(values)
    beyond = np.maximum(marginal.low - standard, standard - marginal.high)
    distance = beyond / max(marginal.high - marginal.low, 1)
    wild = distance > _WILD_DISTANCE
    far = np.flatnonzero((distance > _CODE_DISTANCE) & (np.abs(values) >= 99) & ~wild)
    wild[far] = (values[far, None] == CODES).any(1)
    return np.asarray(wild)


def true_density(marginal: NumberMarginal, terms: Array, values: Array, by_grid: bool) -> Array:
    """The density of the observed values, were they true. `terms` come from `Bumps.terms`."""
    standard = marginal.standard(values)
    # Heavy tails: a true value may be stranger than any in training.
    density = terms.sum(1) + 1e-3 / (1 + standard**2)
    if by_grid:
        density = np.where(
            marginal.is_off_grid(standard), (2e-3 + marginal.strays) * density, density
        )
    return np.asarray(np.where(is_wild(marginal, values), 1e-6 * density, density))


def swap_matrix(levels: int, rate: float) -> Array:
    """The probability of seeing each level (columns) given the true one (rows)."""
    other = rate / max(levels - 1, 1)
    return np.asarray(other + (1 - rate - other) * np.eye(levels))


def _is_explained(marginal: NumberMarginal, faults: tuple[Fault, ...], values: Array) -> Array:
    standard, span = marginal.standard(values), marginal.high - marginal.low
    explained = np.zeros(len(values), dtype=bool)
    for fault in faults:
        middle = fault.gain * (marginal.low + marginal.high) / 2 + fault.offset
        explained |= np.abs(standard - middle) < abs(fault.gain) * span + 4 * fault.noise
    return explained


def _apply(
    fault: Fault, marginal: LevelMarginal | NumberMarginal, cells: Array, rng: np.random.Generator
) -> Array:
    if isinstance(marginal, LevelMarginal):
        levels = len(marginal.mass)
        return np.asarray((cells + rng.integers(1, max(levels, 2), len(cells))) % levels)
    standard = fault.gain * marginal.standard(cells) + fault.offset
    if fault.kind != "sentinel":
        standard += fault.noise * rng.standard_normal(len(cells))
        if fault.off_grid is not None:
            steps = np.round((standard - marginal.anchor) / marginal.step)
            stays_off = rng.random(len(cells)) < fault.off_grid
            standard = np.where(stays_off, standard, marginal.anchor + steps * marginal.step)
    return np.asarray(standard * marginal.scale + marginal.center)
