"""A box ticked at random, or an answer that hides the truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect


class Flipped(CellFault):
    """A flag arrives as its opposite, or a category as any other level, all equally likely.

    Parameters
    ----------
    column : str
    rate : float
        The share of rows that it befalls.
    """

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        levels = pd.Index(cells.dropna().unique())
        # A rare flag may show only one of its values.
        if len(levels) == 1 and levels[0] in (0, 1):
            levels = pd.Index([0, 1]).astype(type(levels[0]))
        if len(levels) < 2:
            return cells
        steps = rng.integers(1, len(levels), len(cells))
        return levels[(levels.get_indexer(cells) + steps) % len(levels)]

    def preimages(self, sent: Sent) -> list[Preimage]:
        if not len(sent.codes):
            raise ValueError(f"column {sent.name!r} is a number, which has no levels to flip")
        if len(sent.marginal.points) == 2:
            return [Preimage.exactly(1 - np.round(sent.values))]
        half = sent.marginal.resolution / 2
        weight = np.isin(sent.values, sent.codes) / (2 * half * max(len(sent.codes) - 1, 1))
        return [Preimage(weight, high=sent.values - half), Preimage(weight, low=sent.values + half)]

    def describe(self) -> str:
        return "is flipped to another level"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sent, (_, counts) = suspect.sent, suspect.commonest
        if len(sent.codes) < 2 or not len(counts):
            return
        # Whatever the population, flips leave that share of the rows outside the commonest level.
        others = counts[1:].sum()
        most = float((others + 3 * np.sqrt(others + 1)) / counts.sum())
        if len(sent.codes) > 2:
            yield Proposal(cls(sent.name), rates=(0.02, most if most < 0.5 else 1))
        # A flag that is flipped in all rows is `Recoded`.
        elif most >= 0.5:
            yield Proposal(cls(sent.name), rates=(0.02, 0.97))
        elif most > 0.04:
            yield from (Proposal(cls(sent.name), rates=r) for r in ((0.02, most), (1 - most, 0.97)))
