"""A join on the wrong key: a block of columns that belongs to someone else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from rda_core.faults.base import Proposal, RowFault
from rda_core.faults.sent import Batch
from rda_core.faults.suspect import Suspect
from rda_core.profile.protocol import density_alone
from rda_core.protocols import Array

_SEARCH_ROWS, _STARTS, _MOST_COLUMNS, _MOST_CANDIDATES = 400, 5, 10, 24
# In nats: what breaking one column's ties must gain, for a block to be looked for.
_PROMISING = 10.0
_RATES = np.array([[0.05], [0.15], [0.3], [0.6], [0.99]])


class BadJoin(RowFault):
    """Some columns hold, together, the true values of another row.

    Parameters
    ----------
    block : tuple of str
    rate : float
        The share of rows that it befalls.
    """

    keeps_shapes = True

    block: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.block)

    def on(self, *columns: str) -> Self:
        return replace(self, block=columns)

    def corrupt(self, cells: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        return cells.iloc[rng.permutation(len(cells))]

    def undo(self, batch: Batch) -> Array:
        return np.full((len(batch.rows), len(self.block)), np.nan)

    def weight(self, batch: Batch) -> Array:
        columns = [batch.position(name) for name in self.block]
        return density_alone(batch.profile, batch.rows[:, columns], columns)

    def describe(self) -> str:
        return f"{'belong' if len(self.block) > 1 else 'belongs'} to another row"

    def remedy(self) -> str:
        return "the true values are inferred from the other columns"

    @classmethod
    def propose(cls, batch: Batch, suspects: Mapping[int, Suspect]) -> Iterator[Proposal]:
        alone = {at: _ratio_alone(suspect)[:_SEARCH_ROWS] for at, suspect in suspects.items()}
        cost = float(np.log(len(batch.columns)))
        gains = {at: _gain(ratio) for at, ratio in alone.items()}
        starts = sorted((at for at in alone if gains[at] > cost), key=lambda at: -gains[at])
        if starts and gains[starts[0]] > _PROMISING:
            blocks = {tuple(sorted(_grow(batch, at, alone[at], cost))) for at in starts[:_STARTS]}
            block = _best_cut(batch, sorted(blocks), cost)
            # One level on its own is `Flipped`, and may only be recorded differently at this site.
            if len(block) > 1 or batch.sent(block[0]).is_number:
                names = tuple(batch.columns[at].name for at in block)
                yield Proposal(cls(names), cost * (len(block) - 1) + 2, mimics_shift=True)


def _grow(batch: Batch, start: int, ratio: Array, cost: float) -> list[int]:
    """Add columns while they follow the block better than their own row."""
    rows, block = batch.rows[:_SEARCH_ROWS], [start]
    # The rows cannot say which side of a join is the stranger's, so it is the smaller.
    while len(block) < min(_MOST_COLUMNS, rows.shape[1] // 2):
        nearest = np.argsort(-batch.profile.associations[block].max(0), kind="stable")
        others = [at for at in nearest.tolist() if at not in block][:_MOST_CANDIDATES]
        is_inside = np.isin(np.arange(rows.shape[1]), block)
        inside, outside = (
            _densities(batch, rows, side, others) for side in (is_inside, ~is_inside)
        )
        ratios = {at: ratio * inside[at] / outside[at] for at in others}
        best = max(others, key=lambda at: _gain(ratios[at]))
        if _gain(ratios[best]) < _gain(ratio) + 2 * cost:
            break
        block, ratio = [*block, best], ratios[best]
    return block


def _best_cut(batch: Batch, blocks: Sequence[tuple[int, ...]], cost: float) -> tuple[int, ...]:
    """The block after which every cell is best explained by its own side of the row."""
    rows, every = batch.rows[:_SEARCH_ROWS], np.arange(batch.rows.shape[1])
    nearness = batch.profile.associations[np.concatenate(blocks)].max(0)
    judged = np.argsort(-nearness, kind="stable")[:_MOST_CANDIDATES].tolist()
    whole = _densities(batch, rows, every >= 0, judged)

    def gain(block: tuple[int, ...]) -> float:
        apart: dict[int, Array] = {}
        for side in (np.isin(every, block), ~np.isin(every, block)):
            apart |= _densities(batch, rows, side, [at for at in judged if side[at]])
        # Each tie is counted from both of its ends.
        logs = np.sum([np.log(apart[at] / whole[at]) for at in judged], axis=0) / 2
        return _gain(np.exp(logs)) - cost * len(block)

    return max(blocks, key=gain) if len(blocks) > 1 else blocks[0]


def _densities(
    batch: Batch, rows: Array, is_seen: Array, columns: Sequence[int]
) -> dict[int, Array]:
    """Each column's density given the row's other cells that are seen."""
    return {
        at: np.where(np.isnan(rows[:, at]), 1, given.density(rows[:, at]))
        for at, given in batch.profile.conditionals(np.where(is_seen, rows, np.nan), columns)
    }


def _ratio_alone(suspect: Suspect) -> Array:
    alone, given = suspect.as_sent
    return np.where(np.isnan(suspect.sent.values), 1, alone / given)


def _gain(ratio: Array) -> float:
    return float(np.log1p(_RATES * (ratio - 1)).sum(1).max())
