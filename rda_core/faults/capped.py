"""Top-coding: every age over 80 is sent as 80."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.table.limits import MIN_GROUP


class Capped(CellFault):
    """Values past a limit arrive as that limit.

    Parameters
    ----------
    column : str
    limit : float
    side : {"top", "bottom"}
    rate : float
        The share of rows that are subject to the limit.
    """

    limit: float
    side: Literal["top", "bottom"] = "top"

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return (np.minimum if self.side == "top" else np.maximum)(cells.astype(float), self.limit)

    def preimages(self, sent: Sent) -> list[Preimage]:
        is_capped, width = sent.equals(self.limit), sent.number.resolution
        if self.side == "top":
            is_within, past = sent.values < self.limit, (self.limit - width / 2, np.inf)
        else:
            is_within, past = sent.values > self.limit, (-np.inf, self.limit + width / 2)
        return [
            Preimage.exactly(sent.values, is_within & ~is_capped),
            Preimage(is_capped / width, *past),
        ]

    def describe(self) -> str:
        return f"is {self.side}-coded at {self.limit:,g}"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sent, (values, counts) = suspect.sent, suspect.commonest
        if not sent.is_number or len(values) < 2:
            return
        alone = sent.marginal.alone
        excess = counts - counts.sum() * alone.density(values) * sent.number.resolution
        for at in np.argsort(-excess)[:2]:
            if counts[at] >= MIN_GROUP and excess[at] > counts[at] / 3:
                is_top = counts[values > values[at]].sum() < counts[values < values[at]].sum()
                yield Proposal(cls(sent.name, float(values[at]), "top" if is_top else "bottom"), 3)
