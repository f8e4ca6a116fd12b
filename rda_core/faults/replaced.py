"""Made-up numbers, or those of some other measurement."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from rda_core.faults.base import CellFault, Proposal, significant
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.protocols import Array

# In the column's standard deviations. A tighter cluster is a default value, or a true group.
_LEAST_SPREAD = 0.5


class Replaced(CellFault):
    """The column arrives as normal values that have nothing to do with the true ones.

    Parameters
    ----------
    column : str
    mean, spread : float
        The false values' mean and standard deviation.
    rate : float
        The share of rows that it befalls.
    """

    mean: float
    spread: float

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return rng.normal(self.mean, self.spread, len(cells))

    def preimages(self, sent: Sent) -> list[Preimage]:
        return _preimages(sent, self.mean, self.spread)

    def describe(self) -> str:
        return "is replaced by unrelated values"

    def remedy(self) -> str:
        return "the true values are inferred from the other columns"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sample = suspect.sample
        if sample.is_number:
            low, middle, high = suspect.typical(sample.values, np.array([0.16, 0.5, 0.84]))
            least = _LEAST_SPREAD * sample.number.scale
            starts = np.array(
                [(middle, (high - low) / 2), (sample.values.mean(), sample.values.std())]
            )
            mean, spread = suspect.climb(
                lambda sent, mean, spread: _preimages(sent, mean, np.maximum(spread, least)),
                starts,
                np.full(2, max(starts[0, 1], least) / 2),
            )
            fault = cls(sample.name, significant(mean, 6), significant(max(spread, least), 3))
            yield Proposal(fault, 6, mimics_shift=True)


def _preimages(sent: Sent, mean: Array | float, spread: Array | float) -> list[Preimage]:
    width, distance = sent.number.resolution, np.abs(sent.values - mean)
    chance = ndtr((width / 2 - distance) / spread) - ndtr((-width / 2 - distance) / spread)
    return [Preimage(chance / width)]
