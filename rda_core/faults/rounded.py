"""Ages to the nearest ten, or cut down to their decade."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal, significant
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect

Direction = Literal["nearest", "down", "up"]

# Where the values that are sent as 0 begin, in steps.
_STARTS: dict[Direction, float] = {"nearest": -0.5, "down": 0.0, "up": -1.0}
# In the column's standard deviations. Finer rounding moves no answer.
_LEAST_STEP = 0.25


class Rounded(CellFault):
    """The column arrives as a multiple of `step`.

    Parameters
    ----------
    column : str
    step : float
    direction : {"nearest", "down", "up"}
    rate : float
        The share of rows that it befalls.
    """

    step: float
    direction: Direction = "nearest"

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        rounding: Any = {"nearest": np.round, "down": np.floor, "up": np.ceil}[self.direction]
        return rounding(cells.astype(float) / self.step) * self.step

    def preimages(self, sent: Sent) -> list[Preimage]:
        is_multiple = sent.equals(np.round(sent.values / self.step) * self.step)
        # A value on a grid fills its cell, which reaches half a step to each side.
        cell = sent.number.step * sent.number.scale
        low = sent.values + _STARTS[self.direction] * (self.step - cell) - cell / 2
        return [
            Preimage(is_multiple / min(sent.number.resolution, self.step), low, low + self.step)
        ]

    def describe(self) -> str:
        how = "to the nearest" if self.direction == "nearest" else f"{self.direction} to a"
        return f"is rounded {how} multiple of {self.step:,g}"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sample = suspect.sample
        if not sample.is_number or len(suspect.commonest[0]) < 2:
            return
        marginal = sample.number
        steps = np.outer(
            10 ** np.floor(np.log10(marginal.scale) - np.array([1, 0])), [1, 2, 2.5, 5, 10]
        ).ravel()
        steps = np.r_[steps, suspect.spacing]
        steps = np.unique(
            steps[steps > max(_LEAST_STEP * marginal.scale, 1.5 * marginal.resolution)]
        )
        shares = sample.equals(np.round(sample.values / steps[:, None]) * steps[:, None]).mean(1)
        faults = [
            cls(sample.name, significant(step), direction)
            for step in steps[shares > 0.05 + marginal.resolution / steps]
            for direction in _STARTS
        ]
        if faults:
            yield Proposal(max(faults, key=lambda f: suspect.fit(f.preimages(sample))[0]), 3)
