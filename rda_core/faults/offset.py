"""A scale that was not zeroed, or an answer that was bent by a usual amount."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal, significant
from rda_core.faults.preimages import Preimage, linear_preimages
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect


class Offset(CellFault):
    """The column arrives as `true + amount`.

    Parameters
    ----------
    column : str
    amount : float
    noise : float
        The standard deviation of the amount between rows.
    rate : float
        The share of rows that it befalls.
    """

    amount: float
    noise: float = 0.0

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return cells + rng.normal(self.amount, self.noise, len(cells))

    def preimages(self, sent: Sent) -> list[Preimage]:
        return linear_preimages(sent, 1, self.amount, self.noise)

    def describe(self) -> str:
        return f"is moved by about {self.amount:+,.3g}"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sample = suspect.sample
        if not sample.is_number or len(suspect.commonest[0]) < 2:
            return
        marginal, levels = sample.number, np.linspace(0.05, 0.95, 9)
        peak = marginal.mode
        # The column's peak must have landed on some of the strange values, or on a common one.
        amounts = np.r_[
            suspect.typical(sample.values, levels) - peak,
            suspect.commonest[0][:4] - peak,
            suspect.typical(sample.values - suspect.expected, levels),
            np.linspace(-3, 3, 12) * marginal.scale,
        ][:, None]
        reach = max(marginal.resolution, 0.05 * marginal.scale)
        start = amounts[
            suspect.fit(
                [Preimage(0.5 / reach, *(sample.values - amounts + [[[-reach]], [[reach]]]))]
            ).argmax(),
            0,
        ]
        finest = np.log(marginal.resolution / 20)
        amount, log = suspect.climb(
            lambda sent, amount, log: linear_preimages(
                sent, 1, amount, np.exp(np.maximum(log, finest))
            ),
            np.array([(start, log) for log in np.linspace(finest, np.log(marginal.scale / 2), 6)]),
            np.array([0.25 * marginal.scale, 1.0]),
            5,
        )
        if suspect.matters(amount) and abs(amount) > np.exp(log) / 2:
            noise = significant(np.exp(max(log, finest)), 2)
            amount = _by_whole_cells(suspect, amount, noise)
            blurred, exact = (cls(sample.name, significant(amount), each) for each in (noise, 0.0))
            is_exact = (
                suspect.fit(exact.preimages(sample)) > suspect.fit(blurred.preimages(sample)) - 2
            )
            yield Proposal(exact if is_exact else blurred, 5, mimics_shift=True)


def _by_whole_cells(suspect: Suspect, amount: float, noise: float) -> float:
    """The best amount that lies as far off the column's grid as this one.

    A sharp offset off the grid fits well only once in each cell, and a climb stops at the first.
    """
    marginal = suspect.sent.number
    cell = marginal.resolution
    if not (suspect.off_grid and marginal.is_coarse and noise < cell / 2):
        return amount
    step = max(marginal.scale / cell / 8, 1)
    (cells,) = suspect.climb(
        lambda sent, cells: linear_preimages(sent, 1, amount + cell * cells.round(), noise),
        step * np.array([[0], [-1], [1], [-2], [2], [-4], [4]]),
        np.array([4.0 * np.ceil(step / 8)]),
        3,
    )
    return float(amount + cell * cells.round())
