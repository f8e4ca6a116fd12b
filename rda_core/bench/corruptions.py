"""Simulated damage to cells.

Each corruption is called as `(X, level, random_state=0, columns=None)` and returns a new DataFrame.
`level` is the chance that a cell of `columns` (by default, all) is hit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype
from scipy.special import expit

from rda_core.faults.base import Fault
from rda_core.faults.default import Default
from rda_core.faults.flipped import Flipped
from rda_core.faults.noise import Noise
from rda_core.faults.offset import Offset
from rda_core.faults.unit import Unit
from rda_core.protocols import Array
from rda_core.table.frames import listing

Rng = np.random.Generator
Columns = Sequence[Any] | None

_PAPER_NOISE = 0.1
_OFFSET_DEVIATIONS = 3.0
_UNIT_FACTOR = 10.0
_SENTINEL = -999.0
_BLOCK_WIDTH = 5


def paper(
    X: pd.DataFrame, level: float, random_state: int = 0, columns: Columns = None
) -> pd.DataFrame:
    """The protocol of Wen et al.: each cell is falsified, then dropped, both with chance `level`.

    A false flag is flipped, a false category swapped, and a false number gets normal noise whose
    mean is the column's and whose standard deviation is 0.1.
    """

    def fault(name: Any, cells: pd.Series) -> Fault:
        return Offset(name, cells.mean(), _PAPER_NOISE) if is_number(cells) else Flipped(name)

    false = _cellwise(fault)(X, level, random_state, columns)
    return missing(false, level, random_state, columns)


def missing(
    X: pd.DataFrame, level: float, random_state: int = 0, columns: Columns = None
) -> pd.DataFrame:
    """Cells go missing completely at random."""
    chosen = targets(X, level, columns)
    return _blank(X, chosen, generator(random_state, 1).random((len(X), len(chosen))) < level)


def missing_blocks(
    X: pd.DataFrame, level: float, random_state: int = 0, columns: Columns = None
) -> pd.DataFrame:
    """Runs of up to five neighbouring columns go missing together, like a page of a form."""
    chosen = targets(X, level, columns)
    block = np.arange(len(chosen)) // _BLOCK_WIDTH
    is_lost = generator(random_state, 1).random((len(X), block[-1] + 1)) < level
    return _blank(X, chosen, is_lost[:, block])


def missing_dependent(
    X: pd.DataFrame, level: float, random_state: int = 0, columns: Columns = None
) -> pd.DataFrame:
    """Cells go missing more often where another column, which stays observed, is high."""
    chosen, rng = targets(X, level, columns), generator(random_state, 1)
    spared = [name for name in X.columns if name not in chosen] or chosen
    driver = max(spared, key=lambda name: (is_number(X[name]), X[name].nunique()))
    chosen = [name for name in chosen if name != driver]
    lean = 2 * expit(2 * standardised(X[driver])) - 1
    lean -= lean.mean()
    chance = level + min(level, 1 - level) * lean / max(np.abs(lean).max(), 1)
    return _blank(X, chosen, rng.random((len(X), len(chosen))) < chance[:, None])


def absent(
    X: pd.DataFrame, level: float, random_state: int = 0, columns: Columns = None
) -> pd.DataFrame:
    """The share `level` of the columns, rounded up, is not in the table at all."""
    chosen = targets(X, level, columns)
    order = generator(random_state, 1).permutation(len(chosen))
    return X.drop(columns=[chosen[at] for at in order[: int(np.ceil(level * len(chosen) - 1e-9))]])


def is_flag(cells: pd.Series) -> bool:
    return len(_levels(cells)) == 2


def is_number(cells: pd.Series) -> bool:
    return is_numeric_dtype(cells) and not is_bool_dtype(cells) and not is_flag(cells)


def is_category(cells: pd.Series) -> bool:
    return not is_flag(cells) and not is_number(cells)


def standardised(cells: pd.Series) -> Array:
    """Any column as numbers of mean 0 and deviation 1. Levels count in order; a gap is 0."""
    if not is_numeric_dtype(cells):
        cells = pd.Series(pd.factorize(cells, sort=True)[0]).where(lambda codes: codes >= 0)
    cells = cells.astype(float)
    return np.asarray(((cells - cells.mean()) / cells.std()).fillna(0))


def targets(X: pd.DataFrame, level: float, columns: Columns) -> list[Any]:
    """Check a corruption's arguments, and return the columns that it may touch."""
    if not 0 <= level <= 1:
        raise ValueError(f"a corruption level must lie between 0 and 1, got {level!r}")
    chosen = list(X.columns if columns is None or not len(columns) else columns)
    if unknown := [name for name in chosen if name not in X.columns]:
        raise ValueError(f"no column is named {listing(unknown)}; there are {listing(X.columns)}")
    return chosen


def generator(random_state: int, stream: int) -> Rng:
    """Streams are independent, also of a split or a simulation that was given the same seed."""
    return np.random.default_rng([random_state, 2, stream])


def _cellwise(
    fault: Callable[[Any, pd.Series], Fault], suits: Callable[[pd.Series], bool] = lambda _: True
) -> Callable[..., pd.DataFrame]:
    """A corruption that gives each column that it suits the fault made from its name and cells."""

    def corrupt(
        X: pd.DataFrame, level: float, random_state: int = 0, columns: Columns = None
    ) -> pd.DataFrame:
        result, rng = X.copy(), generator(random_state, 0)
        for name in targets(X, level, columns):
            if level and suits(X[name]):
                result[name] = replace(fault(name, X[name]), rate=level).apply(X[[name]], rng)[name]
        return result

    return corrupt


def _levels(cells: pd.Series) -> pd.Index:
    levels = pd.Index(cells.dropna().unique())
    # A rare flag may show only one of its values.
    if len(levels) == 1 and levels[0] in (0, 1):
        return pd.Index([0, 1]).astype(cells.dtype if is_numeric_dtype(cells) else int)
    return levels


def _blank(X: pd.DataFrame, columns: list[Any], is_lost: Array) -> pd.DataFrame:
    result = X.copy()
    for name, rows in zip(columns, is_lost.T, strict=True):
        result[name] = X[name].mask(rows)
    return result


flips = _cellwise(lambda name, _: Flipped(name), is_flag)
swaps = _cellwise(lambda name, _: Flipped(name), is_category)
noise = _cellwise(lambda name, cells: Noise(name, cells.std()), is_number)
offsets = _cellwise(lambda name, cells: Offset(name, _OFFSET_DEVIATIONS * cells.std()), is_number)
units = _cellwise(lambda name, _: Unit(name, _UNIT_FACTOR), is_number)
sentinels = _cellwise(lambda name, _: Default(name, _SENTINEL), is_number)
