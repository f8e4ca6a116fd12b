"""A gap that someone filled: with zero, the mean, or a form's first choice."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.table.codes import is_code
from rda_core.table.limits import MIN_GROUP


class Default(CellFault):
    """The column arrives as one value, whatever the true one. That value may also be true.

    Parameters
    ----------
    column : str
    value : a number or a level
    rate : float
        The share of rows that it befalls.
    """

    value: bool | int | float | str

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return [self.value] * len(cells)

    def preimages(self, sent: Sent) -> list[Preimage]:
        code = sent.true_code(self.value)
        # Off the column's grid, the value stands out from its neighbours far more sharply.
        width = sent.marginal.resolution / (25 if sent.marginal.is_off_grid(np.array(code)) else 1)
        return [Preimage(sent.equals(code) / width)]

    def describe(self) -> str:
        return f"is stuck at {self.value!r}" if self.rate == 1 else f"is replaced by {self.value!r}"

    def remedy(self) -> str:
        return "the true values are inferred from the other columns"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sent, (values, counts) = suspect.sent, suspect.commonest
        marginal = sent.marginal
        excess = counts - counts.sum() * marginal.alone.density(values) * marginal.resolution
        at = excess.argmax()
        if counts[at] >= MIN_GROUP and excess[at] > 0:
            value = float(values[at])
            # A default makes its value commoner, so its rate cannot be far above what that shows.
            most = 2 * excess[at] / (counts.sum() - counts[at] + excess[at])
            cost = 1 if _is_usual(sent, value) else 4
            yield Proposal(cls(sent.name, sent.label(value)), cost, (0, min(float(most), 1)))


def _is_usual(sent: Sent, value: float) -> bool:
    """Whether people fill gaps with this: a code, the commonest value, the mean or the median."""
    if abs(value - sent.marginal.mode) < sent.marginal.resolution / 2:
        return True
    if not sent.is_number:
        return value == 0
    centres = np.r_[sent.number.center, sent.marginal.alone.quantiles(np.array([0.5]))]
    # Just past the training range, 99 is as likely to be the next true value.
    is_next = 0 < sent.number.beyond(np.array([value]))[0] < 0.5 and value != 0
    return bool(
        (is_code(value) and not is_next)
        or (np.abs(value - centres) < 0.2 * sent.number.scale).any()
    )
