"""What a data pipeline may do to one column, sized to that column's own values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from rda_core.bench import corruptions
from rda_core.faults.bad_join import BadJoin
from rda_core.faults.banded import Banded
from rda_core.faults.base import Fault, significant
from rda_core.faults.capped import Capped
from rda_core.faults.default import Default
from rda_core.faults.flipped import Flipped
from rda_core.faults.impossible import Impossible
from rda_core.faults.noise import Noise
from rda_core.faults.offset import Offset
from rda_core.faults.recoded import Recoded
from rda_core.faults.renamed import Renamed
from rda_core.faults.replaced import Replaced
from rda_core.faults.rounded import Rounded
from rda_core.faults.swapped import Swapped
from rda_core.faults.unit import Unit
from rda_core.table.cells import as_level
from rda_core.table.column import Column, Kind

_JOINED_COLUMNS = 3


@dataclass(frozen=True)
class Target:
    """A column with its true cells, and the `others` that may be damaged with it, nearest first."""

    column: Column
    cells: pd.Series
    others: Sequence[Column]

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def spread(self) -> float:
        return significant(self.cells.std(), 2)

    def quantile(self, share: float) -> float:
        return significant(self.cells.quantile(share), 3)


@dataclass(frozen=True)
class Lost:
    """Gaps and absent columns, which are no `Fault`, since every model averages over them."""

    column: str
    how: Literal["missing", "absent"]

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def __str__(self) -> str:
        return f"{self.column} is {self.how}"


@dataclass(frozen=True)
class Injection:
    """A fault as a corruption, whose level is the share of rows that it befalls."""

    fault: Fault | Lost

    def __call__(self, X: pd.DataFrame, level: float, random_state: int, _: Any) -> pd.DataFrame:
        if not level:
            return X
        if isinstance(self.fault, Lost):
            lose = getattr(corruptions, self.fault.how)
            return lose(X, level, random_state, self.fault.columns)
        return replace(self.fault, rate=level).apply(X, corruptions.generator(random_state, 0))


@dataclass(frozen=True)
class PipelineFault:
    """`make` gives the fault for a column of a kind that it `suits`, or None if it cannot.

    `levels` are the shares of rows that the preset tries.
    """

    suits: tuple[Kind, ...]
    make: Callable[[Target], Fault | Lost | None]
    levels: tuple[float, ...] = (1.0,)
    is_all_or_nothing: bool = False


def _banded(target: Target) -> Fault:
    cuts, values = (
        tuple(target.quantile(sixths / 6) for sixths in places) for places in ((2, 4), (1, 3, 5))
    )
    return Banded(target.name, cuts, values)


def _rotated(target: Target) -> Fault:
    levels = target.column.levels
    return Recoded(target.name, dict(zip([*levels[1:], levels[0]], levels, strict=True)))


def _relabelled(target: Target) -> Fault:
    levels = enumerate(target.column.levels, 1)
    return Recoded(target.name, {f"code {number}": level for number, level in levels})


def _stuck(target: Target) -> Fault:
    is_number = target.column.kind == "number"
    usual = target.quantile(0.5) if is_number else as_level(target.cells.value_counts().idxmax())
    return Default(target.name, usual)


def _swapped(target: Target) -> Fault | None:
    """With the column that looks most like it, since that swap is the likeliest to go unseen."""
    own = target.column
    alike = [c for c in target.others if (c.kind, c.levels) == (own.kind, own.levels)]
    if not alike:
        return None
    partner = min(alike, key=lambda c: np.hypot(c.center - own.center, c.scale - own.scale))
    return Swapped(*sorted([own.name, partner.name]))


def _badly_joined(target: Target) -> Fault:
    """Neighbours come from one source table. The stranger's side is the smaller."""
    count = min(_JOINED_COLUMNS, (len(target.others) + 1) // 2)
    block = [target.column, *target.others][: max(count, 1)]
    return BadJoin(tuple(sorted(column.name for column in block)))


_NUMBER: tuple[Kind, ...] = ("number",)
_LEVELS: tuple[Kind, ...] = ("flag", "category")
_ANY: tuple[Kind, ...] = (*_NUMBER, *_LEVELS, "date")
# One site or client of several.
_SOME = 0.3

PIPELINE_FAULTS = {
    "times-100": PipelineFault(_NUMBER, lambda t: Unit(t.name, 100), (1, _SOME)),
    "doubled": PipelineFault(_NUMBER, lambda t: Unit(t.name, 2)),
    "shifted": PipelineFault(_NUMBER, lambda t: Offset(t.name, t.spread)),
    "blurred": PipelineFault(_NUMBER, lambda t: Noise(t.name, t.spread)),
    "coarsened": PipelineFault(
        _NUMBER, lambda t: Rounded(t.name, significant(t.spread, 1), "down")
    ),
    "banded": PipelineFault(_NUMBER, _banded),
    "capped": PipelineFault(_NUMBER, lambda t: Capped(t.name, t.quantile(0.75))),
    "made-up": PipelineFault(
        _NUMBER, lambda t: Replaced(t.name, t.quantile(0.5), t.spread), (_SOME,)
    ),
    "zero-default": PipelineFault(_NUMBER, lambda t: Default(t.name, 0), (_SOME,)),
    "impossible-code": PipelineFault(_NUMBER, lambda t: Impossible(t.name, (-999,)), (_SOME,)),
    "inverted-flag": PipelineFault(("flag",), _rotated),
    "rotated-labels": PipelineFault(("category",), _rotated),
    "renamed-labels": PipelineFault(_LEVELS, _relabelled),
    "wrong-labels": PipelineFault(_LEVELS, lambda t: Flipped(t.name), (_SOME,)),
    "stuck": PipelineFault((*_NUMBER, *_LEVELS), _stuck),
    "swapped-columns": PipelineFault((*_NUMBER, *_LEVELS), _swapped),
    "bad-join": PipelineFault(_ANY, _badly_joined, (_SOME,)),
    "gaps": PipelineFault(_ANY, lambda t: Lost(t.name, "missing"), (_SOME,)),
    "absent-column": PipelineFault(_ANY, lambda t: Lost(t.name, "absent"), is_all_or_nothing=True),
    "renamed-column": PipelineFault(
        _ANY, lambda t: Renamed(t.name, f"{t.name}_v2"), is_all_or_nothing=True
    ),
}
