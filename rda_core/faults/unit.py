"""Pounds for kilograms, cents for euros, Fahrenheit for Celsius."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal, significant
from rda_core.faults.preimages import Preimage, linear_preimages
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.protocols import Array

# Each conversion's factor and offset, and the units that it leads from and to, where they are sure.
_EVERYDAY: dict[tuple[float, float], tuple[str, ...]] = {
    **{(factor, 0.0): () for factor in (10, 100, 1e3, 1e6, 12)},
    (2.2046, 0.0): ("kilograms", "pounds"),
    (2.54, 0.0): ("inches", "centimetres"),
    (1.8, 32.0): ("Celsius", "Fahrenheit"),
}
_RARER: dict[tuple[float, float], tuple[str, ...]] = {
    **{(factor, 0.0): () for factor in (1e4, 1e5, 1e9, -1, 1024)},
    # Spans of time.
    **{(factor, 0.0): () for factor in (7, 24, 30.44, 52.18, 60, 365.25, 3600)},
    # Bilirubin, glucose, cholesterol and creatinine, by mass and by amount.
    **{(factor, 0.0): () for factor in (17.1, 18.016, 38.67, 88.42)},
    (1.6093, 0.0): ("miles", "kilometres"),
    (3.2808, 0.0): ("metres", "feet"),
    (39.37, 0.0): ("metres", "inches"),
    (10.764, 0.0): ("square metres", "square feet"),
    (28.35, 0.0): ("ounces", "grams"),
    (453.59, 0.0): ("pounds", "grams"),
    (3.7854, 0.0): ("gallons", "litres"),
    (4.184, 0.0): ("kilocalories", "kilojoules"),
    (7.5006, 0.0): ("kPa", "mmHg"),
    (1.0, 273.15): ("Celsius", "kelvins"),
}
# Factor, offset and cost, each way round.
_KNOWN = np.array(
    [
        way
        for table, cost in ((_EVERYDAY, 3.0), (_RARER, 5.5))
        for factor, offset in table
        for way in ((factor, offset, cost), (1 / factor, -offset / factor + 0.0, cost))
    ]
)
# A fitted factor this near a well-known one, in logarithms, is that one.
_SNAP = 0.05
_MOST_TRIED = 3
# The most by which a truthful shift multiplies a whole column.
_POPULATIONS_DIFFER = 3


class Unit(CellFault):
    """The column arrives as `true * factor + offset`.

    Parameters
    ----------
    column : str
    factor, offset : float
    noise : float
        The standard deviation of an error that is added as well.
    rate : float
        The share of rows that it befalls.

    Examples
    --------
    >>> print(Unit("weight", 2.2046))
    weight arrives in pounds rather than kilograms
    """

    factor: float
    offset: float = 0.0
    noise: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (np.isfinite([self.factor, self.offset]).all() and self.factor):
            raise ValueError(
                f"expected a finite factor other than 0 and a finite offset in {self!r}"
            )

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return cells * self.factor + self.offset + rng.normal(0, self.noise, len(cells))

    def preimages(self, sent: Sent) -> list[Preimage]:
        return linear_preimages(sent, self.factor, self.offset, self.noise)

    def describe(self) -> str:
        for (factor, offset), units in (_EVERYDAY | _RARER).items():
            for way, order in (((factor, offset), 1), ((1 / factor, -offset / factor), -1)):
                if units and np.allclose((self.factor, self.offset), way, rtol=1e-3):
                    return "arrives in {1} rather than {0}".format(*units[::order])
        moved = f" and moved by {self.offset:+,.4g}" if self.offset else ""
        return f"arrives in another unit, {_scaled(self.factor)}{moved}"

    def remedy(self) -> str:
        return "it is converted back" if self.offset else f"it is {_scaled(1 / self.factor)}"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        if suspect.sample.is_number and len(suspect.commonest[0]) > 1:
            yield from cls._well_known(suspect)
            yield from cls._any_factor(suspect)
            yield from cls._any_scale(suspect)

    @classmethod
    def _well_known(cls, suspect: Suspect) -> Iterator[Proposal]:
        """The best conversion, and any that come close to it."""
        sample, marginal = suspect.sample, suspect.sample.number
        factors, offsets, costs = _KNOWN.T
        fits = suspect.fit(linear_preimages(sample, factors[:, None], offsets[:, None], 0)) - costs
        close = min(int((fits > max(fits.max() / 2, 0)).sum()), _MOST_TRIED)
        for factor, offset, cost in _KNOWN[np.argsort(-fits)[: max(close, 1)]].tolist():
            yield Proposal(cls(sample.name, factor, offset), cost)
        standardised = cls(sample.name, 1 / marginal.scale, -marginal.center / marginal.scale)
        if suspect.fit(standardised.preimages(sample)) > 0:
            yield Proposal(standardised, 6, (1, 1), abs(marginal.center) < marginal.scale / 2)

    @classmethod
    def _any_factor(cls, suspect: Suspect) -> Iterator[Proposal]:
        """Such as a rate of exchange."""
        sample, marginal = suspect.sample, suspect.sample.number
        # It may show in the typical value, in the size of all, in the grid or in the commonest.
        ratios = [
            suspect.typical(np.abs(sample.values) / (np.abs(suspect.expected) + 1e-300)),
            np.sqrt(np.mean(sample.values**2) / (marginal.center**2 + marginal.scale**2)),
            suspect.spacing / marginal.resolution,
            abs(suspect.commonest[0][0] / (marginal.mode or 1)),
        ]
        starts = np.r_[np.log(np.clip(np.array(ratios), 1e-12, 1e12)), np.linspace(-2, 2, 16)][
            :, None
        ]
        (log,) = suspect.climb(
            lambda sent, log: linear_preimages(sent, np.exp(log), 0, 0), starts, np.array([0.1]), 6
        )
        is_known = np.abs(np.log(abs(_KNOWN[_KNOWN[:, 1] == 0, 0])) - log).min() < _SNAP
        if not is_known and suspect.matters(np.expm1(log) * np.abs(sample.values).mean()):
            fault = cls(sample.name, significant(np.exp(log)))
            yield Proposal(fault, 8, mimics_shift=abs(log) < np.log(_POPULATIONS_DIFFER))

    @classmethod
    def _any_scale(cls, suspect: Suspect) -> Iterator[Proposal]:
        """With an offset too. That fits any population, so it takes values out of range."""
        sample, marginal = suspect.sample, suspect.sample.number
        far = sample.values[marginal.beyond(sample.values) > 0]
        if len(far) < 0.1 * len(sample.values) or len(np.unique(far)) < 3:
            return
        middle, (true_middle,) = float(np.median(far)), marginal.alone.quantiles(np.array([0.5]))
        ratios = (
            np.ptp(np.quantile(far, [0.25, 0.75])) / marginal.spread,
            far.std() / marginal.scale,
        )

        def preimages(sent: Sent, log: Array, true: Array) -> list[Preimage]:
            return linear_preimages(sent, np.exp(log), middle - true * np.exp(log), 0)

        starts = np.array([(np.log(ratio), true_middle) for ratio in ratios if ratio])
        log, true = suspect.climb(preimages, starts, np.array([0.15, 0.3 * marginal.scale]), 5)
        factor = significant(np.exp(log))
        fault = cls(sample.name, factor, significant(middle - true * factor, 6))
        yield Proposal(fault, 14, mimics_shift=True)


def _scaled(factor: float) -> str:
    return f"divided by {1 / factor:,.4g}" if abs(factor) < 1 else f"multiplied by {factor:,.4g}"
