"""Income brackets and age groups, each sent as one figure."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal, significant
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.table.limits import MIN_GROUP

_MOST_BANDS = 12


class Banded(CellFault):
    """The column arrives as the figure of its band.

    Parameters
    ----------
    column : str
    cuts : tuple of float
        Where each band but the first begins.
    values : tuple of float
        What each band is sent as: one more than `cuts`.
    rate : float
        The share of rows that it befalls.
    """

    cuts: tuple[float, ...]
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.values) != len(self.cuts) + 1 or (np.diff(self.cuts) < 0).any():
            raise ValueError(f"expected rising cuts, and one more value than cuts, in {self!r}")

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return np.array(self.values)[np.searchsorted(self.cuts, cells.astype(float), side="right")]

    def preimages(self, sent: Sent) -> list[Preimage]:
        matches = sent.equals(np.array(self.values)[:, None])
        edges = np.r_[-np.inf, self.cuts, np.inf] - sent.number.step * sent.number.scale / 2
        band = matches.argmax(0)
        return [Preimage(matches.any(0) / sent.number.resolution, edges[band], edges[band + 1])]

    def describe(self) -> str:
        return f"is cut into {len(self.values)} bands"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sent, (distinct, counts) = suspect.sent, suspect.commonest
        if not sent.is_number:
            return
        marginal = sent.number
        usual = counts.sum() * marginal.alone.density(distinct) * marginal.resolution
        is_figure = counts > np.maximum(1.5 * usual + 2 * np.sqrt(usual), MIN_GROUP - 1)
        if not 2 <= is_figure.sum() <= _MOST_BANDS or counts[is_figure].sum() < 0.1 * counts.sum():
            return
        order = np.argsort(distinct[is_figure])
        values, sizes = distinct[is_figure][order], counts[is_figure][order]
        # Bands cover the whole range, where a subgroup's values lie on one side.
        if marginal.alone.below(values[:1]) > 0.4 or marginal.alone.below(values[-1:]) < 0.6:
            return
        matched = marginal.alone.quantiles(np.cumsum(sizes)[:-1, None] / sizes.sum())[:, 0]
        cell = marginal.step * marginal.scale
        # A band is sent as its middle, its start or its end, or else the shares must tell.
        for cuts, cost in (
            ((values[:-1] + values[1:]) / 2, 0),
            (values[1:], 0),
            (values[:-1] + cell, 0),
            (matched + cell / 2, len(matched)),
        ):
            if ((values[:-1] <= cuts) & (cuts <= values[1:] + cell)).all():
                fault = cls(sent.name, tuple(map(significant, cuts)), tuple(values.tolist()))
                yield Proposal(fault, cost + 3 * len(values), (0.3, 1))
