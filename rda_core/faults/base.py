"""The contract of a fault. Detection, restoration, `replay` and the report use nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import (
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    dataclass_transform,
    get_args,
    get_origin,
)

import numpy as np
import pandas as pd

from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Batch, Sent
from rda_core.faults.suspect import Suspect
from rda_core.protocols import Array


class Proposal(NamedTuple):
    """A fault that a column may have. Detection weighs it, and finds its rate.

    Attributes
    ----------
    fault
        With any rate.
    cost
        In nats, minus the log prior chance of its parameters: about the logarithm of the number of
        settings that the search could tell apart.
    rates
        The lowest and the highest rate that it can have.
    mimics_shift
        Whether a population that has truly moved could look like this fault in most rows. Only the
        rest of the row can then speak for it.
    """

    fault: "Fault"
    cost: float = 0.0
    rates: tuple[float, float] = (0.0, 1.0)
    mimics_shift: bool = False


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Record:
    """Turns a subclass's annotated attributes into its constructor's parameters."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, repr=False)(cls)


class Fault(_Record, ABC):
    """One way in which values go wrong. Subclass `CellFault` or `RowFault`.

    Annotated class attributes become parameters. They are JSON values, in the user's units.

    Parameters
    ----------
    rate
        The share of rows that it befalls.
    origin
        With `adapt(by=...)`, the one site, client or app whose rows it befalls. None is all.
    """

    # Whether rows without it speak against it. A rule such as "999 is a gap" holds regardless.
    is_refutable: ClassVar[bool] = True

    rate: float = field(default=1.0, kw_only=True)
    origin: bool | int | float | str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for each in fields(self):
            _check_parameter(
                f"{type(self).__name__}'s {each.name}", getattr(self, each.name), each.type
            )
        if not 0 < self.rate <= 1:
            raise ValueError(f"a fault's rate must lie above 0 and up to 1, got {self.rate!r}")

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The training columns that it befalls."""

    @property
    def rates(self) -> tuple[float, float]:
        """The lowest and the highest rate that a fault with these parameters can have."""
        return 0.0, 1.0

    @property
    def reads(self) -> tuple[str, ...]:
        """Runtime columns that undoing it needs, beyond those of training."""
        return ()

    @abstractmethod
    def on(self, *columns: str) -> Self:
        """The same fault, with its `columns` under these names."""

    @abstractmethod
    def describe(self) -> str:
        """What happens, in a few words that follow the columns' names: "is multiplied by 10"."""

    @abstractmethod
    def apply(self, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """A copy of a true table, with this fault in the share `rate` of its rows."""

    def remedy(self) -> str:
        """What undoing it in all rows comes to, in a few words."""
        return "this is undone"

    def at(self, origin: bool | int | float | str | None) -> Self:
        """The same fault, at this origin."""
        return replace(self, origin=origin)

    def __str__(self) -> str:
        where = "" if self.rate == 1 else f" in about {max(self.rate, 0.01):.0%} of rows"
        where += "" if self.origin is None else f" at {self.origin}"
        *others, last = self.columns
        return f"{', '.join(others)}{' and ' * bool(others)}{last} {self.describe()}{where}"

    def __repr__(self) -> str:
        own = sorted(
            (each for each in fields(self) if each.repr), key=lambda each: each.kw_only is True
        )
        given = [(each.name, getattr(self, each.name), each.default) for each in own]
        shown = [f"{name}={value!r}" for name, value, default in given if value != default]
        return f"{type(self).__name__}({', '.join(shown)})"


class CellFault(Fault):
    """A fault in one column. Write `corrupt`, `preimages`, `propose` and `describe`.

    Parameters
    ----------
    column
        Its name in training.
    off_grid
        The share of false values that lie off the column's grid, where that tells them apart.
    """

    # Whether it can make values of cells that could not be read.
    reads_labels: ClassVar[bool] = False

    column: str
    off_grid: float | None = field(default=None, kw_only=True, repr=False, compare=False)

    @abstractmethod
    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        """What each true cell would be sent as. The cells are in the user's units and labels."""

    @abstractmethod
    def preimages(self, sent: Sent) -> list[Preimage]:
        """Were the cells false: where their true values lie, and how likely that makes them."""

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterable[Proposal]:
        """The few faults of this kind that best explain a column. With none, users declare it."""
        return ()

    @classmethod
    def evident(cls, suspect: Suspect) -> Iterable["CellFault"]:
        """Faults that need no weighing, in a column with values outside the training range."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def on(self, *columns: str) -> Self:
        return replace(self, column=columns[0])

    def apply(self, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        cells, result = table[self.column], table.copy()
        # No draw depends on the rate, so a higher rate hits the same cells and more.
        is_hit = (rng.random(len(cells)) < self.rate) & cells.notna().to_numpy()
        false = pd.Series(self.corrupt(cells, rng), index=cells.index)
        result[self.column] = _mixed(cells, false, is_hit)
        return result


class RowFault(Fault):
    """A fault in several cells of a row. Write `corrupt`, `undo`, `propose` and `describe`."""

    # Whether it leaves each column's own distribution as it was, and only breaks ties. Any other
    # fault breaks them too, so it is looked for once those that show in a shape are dealt with.
    keeps_shapes: ClassVar[bool] = False

    @abstractmethod
    def corrupt(self, cells: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """What the true cells of its `columns` would be sent as, in every row."""

    @abstractmethod
    def undo(self, batch: Batch) -> Array:
        """Were the rows false: their true cells (rows, `columns`), coded, with NaN where lost."""

    def weight(self, batch: Batch) -> Array | float:
        """The density of the cells as they were sent, given those that `undo` returns."""
        return 1.0

    @classmethod
    @abstractmethod
    def propose(cls, batch: Batch, suspects: Mapping[int, Suspect]) -> Iterable[Proposal]:
        """As `CellFault.propose`. The `suspects` go by position, the most suspect first."""

    def apply(self, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        is_hit, result = rng.random(len(table)) < self.rate, table.copy()
        false = self.corrupt(table[list(self.columns)], rng).set_axis(table.index)
        for name, (_, cells) in zip(self.columns, false.items(), strict=True):
            result[name] = _mixed(table[name], cells, is_hit)
        return result


def _check_parameter(name: str, value: Any, annotation: Any) -> None:
    if annotation is float and not (isinstance(value, Real) and value == value):
        raise ValueError(f"{name} must be a number, got {value!r}")
    if get_origin(annotation) is Literal and value not in get_args(annotation):
        raise ValueError(f"{name} must be one of {get_args(annotation)}, got {value!r}")


def _mixed(true: pd.Series, false: pd.Series, is_hit: Array) -> pd.Series:
    if true.dtype == false.dtype or true.dtype.kind + false.dtype.kind in ("if", "fi"):
        return true.astype(false.dtype if false.dtype.kind == "f" else true.dtype).mask(
            is_hit, false
        )
    return true.astype(object).mask(is_hit, false).infer_objects()


def significant(value: float | Array, digits: int = 4) -> float:
    """A fitted parameter, without the digits that mean nothing."""
    return float(f"{float(value):.{digits}g}")
