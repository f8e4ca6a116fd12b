"""A poorer instrument, or values blurred for privacy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal, significant
from rda_core.faults.preimages import Preimage, linear_preimages
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect


class Noise(CellFault):
    """The column arrives with a normal error.

    Parameters
    ----------
    column : str
    spread : float
        The error's standard deviation.
    rate : float
        The share of rows that it befalls.
    """

    spread: float

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return cells + rng.normal(0, self.spread, len(cells))

    def preimages(self, sent: Sent) -> list[Preimage]:
        return linear_preimages(sent, 1, 0, self.spread)

    def describe(self) -> str:
        return f"is blurred by noise of about {self.spread:,.3g}"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sample = suspect.sample
        if sample.is_number:
            miss = (
                suspect.typical(np.abs(sample.values - suspect.expected)) + sample.number.resolution
            )
            (log,) = suspect.climb(
                lambda sent, log: linear_preimages(sent, 1, 0, np.exp(log)),
                np.log(np.r_[miss, np.geomspace(0.05, 3, 5) * sample.number.scale])[:, None],
                np.array([0.4]),
                3,
            )
            if suspect.matters(np.exp(log)):
                yield Proposal(cls(sample.name, significant(np.exp(log), 3)), 2, mimics_shift=True)
