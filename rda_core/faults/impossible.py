"""An age of -999 or 250: values that are false on their face."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, significant
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.profile.marginals import NumberMarginal
from rda_core.protocols import Array
from rda_core.table.codes import standing_apart

# In standard deviations: a tail that ends before this is short.
_SHORT_TAIL = 4.5
_MOST_TYPOS = 0.02


class Impossible(CellFault):
    """Some values stand for a gap wherever they occur.

    Parameters
    ----------
    column : str
    values : tuple of float
        Codes for "no answer".
    low, high : float or None
        No true value lies past these.
    """

    is_refutable = False

    values: tuple[float, ...] = ()
    low: float | None = None
    high: float | None = None

    @property
    def rates(self) -> tuple[float, float]:
        return 1.0, 1.0

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        ends = [(self.low, -1), (self.high, 1)]
        past = [end + side * (1 + abs(end)) for end, side in ends if end is not None]
        return rng.choice([*self.values, *past], len(cells))

    def preimages(self, sent: Sent) -> list[Preimage]:
        low, high = (
            -np.inf if self.low is None else self.low,
            np.inf if self.high is None else self.high,
        )
        is_false = np.isin(sent.values, self.values) | (sent.values < low) | (sent.values > high)
        return [Preimage(is_false / sent.number.resolution)]

    def describe(self) -> str:
        ends = (("under", self.low), ("over", self.high))
        values = [f"{value:g}" for value in self.values]
        values += [f"{side} {end:g}" for side, end in ends if end is not None]
        return f"has impossible values ({', '.join(values)})"

    def remedy(self) -> str:
        return "they count as missing"

    @classmethod
    def evident(cls, suspect: Suspect) -> Iterator["Impossible"]:
        sent = suspect.sent
        if not sent.is_number:
            return
        marginal, values = sent.number, sent.values[~np.isnan(sent.values)]
        codes = standing_apart(values, *marginal.bounds, marginal.span, marginal.resolution)
        values = values[~np.isin(values, codes)]
        low, high = (_limit(marginal, values, side) for side in (0, 1))
        if codes or low is not None or high is not None:
            yield cls(sent.name, codes, low, high)


def _limit(marginal: NumberMarginal, values: Array, side: int) -> float | None:
    """One range past a short tail, if a few values stand alone out there."""
    sign, edge = 2 * side - 1, marginal.bounds[side]
    beyond = sign * (values - edge) / marginal.span
    far, between = (beyond > 1).sum(), ((beyond > 0.3) & (beyond <= 1)).sum()
    is_short = (
        abs(edge - marginal.center) <= _SHORT_TAIL * marginal.scale and not marginal.is_skewed
    )
    if is_short and 2 * between < far <= max(_MOST_TYPOS * len(values), len(values) >= 10):
        return significant(edge + sign * marginal.span, 6)
    return None
