"""The form in which a foreign model knows its table: container, labels, dtypes and levels."""

import datetime
import importlib
import json
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rda_core.profile.source import Source
from rda_core.protocols import Array
from rda_core.table.column import Column
from rda_core.table.schema import Schema


@dataclass(frozen=True)
class Form:
    """What `Schema.decode` does not know about the user's table. Cells are held as JSON values.

    Parameters
    ----------
    container, array_dtype, labels
        "pandas", "series", "polars" or "pyarrow", and its header; or "numpy" or "torch", and
        its dtype.
    categories, ordered
        The levels of each categorical dtype, in order, and the columns where that order counts.
    spellings
        Pairs of a level and the user's cell for it, where the two differ.
    date_formats
        For dates that are not datetime64: their format, or "" for `datetime.date` objects.
    stand_ins, real_stand_ins
        For each column that the model reads though it is not modelled, the cell that made-up rows
        hold there; and the columns where only a real cell would do.
    """

    container: str = "pandas"
    array_dtype: str | None = None
    labels: list[Any] | None = None
    categories: dict[str, list[Any]] = field(default_factory=dict)
    ordered: list[str] = field(default_factory=list)
    spellings: dict[str, list[Any]] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    stand_ins: dict[str, Any] = field(default_factory=dict)
    real_stand_ins: list[str] = field(default_factory=list)

    def with_cells(self, frame: pd.DataFrame, source: Source) -> Self:
        """This form, with the levels and dates of the table that `source` was read from."""
        categories, ordered, spellings, formats = {}, [], {}, {}
        for column, codes in zip(source.schema.columns, source.rows.T, strict=True):
            name, cells = column.name, frame[column.name][~np.isnan(codes)]
            if column.kind == "date" and (pattern := date_format(cells)) is not None:
                formats[name] = pattern
            if not column.is_discrete or cells.dtype.kind in "biuf":
                continue
            if isinstance(cells.dtype, pd.CategoricalDtype):
                categories[name] = [*map(as_plain, cells.cat.categories)]
                ordered += [name] if cells.cat.ordered else []
            commonest_last = list(cells.astype(object).value_counts().index[::-1])
            typed = dict(zip(_levels_of(column, commonest_last), commonest_last, strict=True))
            if odd := [[level, as_plain(cell)] for level, cell in typed.items() if cell != level]:
                spellings[name] = odd
        return replace(
            self, categories=categories, ordered=ordered, spellings=spellings, date_formats=formats
        )

    def shareable(self, schema: Schema) -> Self:
        """This form with no cell that the saved schema withholds. Categories keep their places."""
        categories, spellings = {}, {}
        for column in schema.columns:
            name, is_named = column.name, set(column.levels).__contains__
            if cells := self.categories.get(name):
                levels = _levels_of(column, [*map(_as_cell, cells)])
                categories[name] = [
                    cell if is_named(level) else f"withheld level {place}"
                    for place, (cell, level) in enumerate(zip(cells, levels, strict=True))
                ]
            if pairs := self.spellings.get(name):
                spellings[name] = [pair for pair in pairs if is_named(pair[0])]
        stand_ins = self.stand_ins | dict.fromkeys(self.real_stand_ins)
        return replace(self, categories=categories, spellings=spellings, stand_ins=stand_ins)

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    def frame(
        self, schema: Schema, dtypes: dict[str, str], rows: Array, cells: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Complete coded rows in the user's dtypes. `cells` replace the stand-ins, row by row."""
        frame, changed = schema.decode(rows), {}
        decoded = dict(zip(schema.names, map(str, frame.dtypes), strict=True))
        for column, codes in zip(schema.columns, rows.T, strict=True):
            name, dtype = column.name, dtypes.get(column.name)
            if dtype is None or (dtype == decoded[name] and name not in self.spellings):
                continue
            if column.is_discrete and not dtype.lower().startswith(("int", "uint", "float")):
                changed[name] = self._typed(column, codes, dtype)
            elif (pattern := self.date_formats.get(name)) is not None:
                moments = frame[name].dt
                written = moments.strftime(pattern) if pattern else moments.date
                changed[name] = written.astype(dtype)
            else:
                changed[name] = _cast(frame[name], dtype)
        for name, stand_in in self.stand_ins.items():
            if cells is None:
                changed[name] = pd.Series([_as_cell(stand_in)] * len(rows), dtype=dtypes[name])
            else:
                changed[name] = cells[name]
        for name, values in changed.items():
            # Naming the dtype keeps pandas from inferring another for objects.
            frame[name] = pd.Series(values.array, dtype=values.dtype, copy=False)
        return frame

    def contain(self, frame: pd.DataFrame, named: bool) -> Any:
        """A frame as the model is given it."""
        if not named:
            array = frame.infer_objects().to_numpy()
            if self.array_dtype is not None:
                array = _cast_array(array, np.dtype(self.array_dtype))
            is_tensor = self.container == "torch"
            return importlib.import_module("torch").tensor(array) if is_tensor else array
        if self.labels is not None:
            frame = frame.set_axis(pd.Index([*map(_as_cell, self.labels)]), axis=1)
        if self.container == "polars":
            polars = importlib.import_module("polars")
            enums = {
                name: polars.Enum(list(cells.cat.categories))
                for name, cells in frame.select_dtypes("category").items()
                if cells.cat.ordered
            }
            return polars.from_pandas(frame).cast(enums)
        if self.container == "pyarrow":
            return importlib.import_module("pyarrow").Table.from_pandas(frame, preserve_index=False)
        return frame.iloc[:, 0] if self.container == "series" else frame

    def _typed(self, column: Column, codes: Array, dtype: str) -> pd.Index:
        """The user's own cell for each code of a column that holds no plain numbers."""
        # The adversary can leave a flag between its levels, which only a number can be.
        positions, distinct = pd.factorize(codes.round() if column.kind == "flag" else codes)
        typed = {level: _as_cell(cell) for level, cell in self.spellings.get(column.name, [])}
        cells = [typed.get(level, level) for level in column.decode(distinct).tolist()]
        if dtype != "category":
            return pd.Index(cells, dtype=dtype).take(positions)
        categories = [*map(_as_cell, self.categories.get(column.name, column.levels))]
        return pd.CategoricalIndex(cells, categories, column.name in self.ordered).take(positions)


def date_format(cells: pd.Series) -> str | None:
    """The format that writes all these dates as they are, "" for date objects, or else None."""
    distinct = pd.Series(cells.dropna().unique(), dtype=object)
    if len(distinct) and all(type(cell) is datetime.date for cell in distinct):
        return ""
    if not len(distinct) or not isinstance(distinct[0], str):
        return None
    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(distinct[0])
    if pattern is None or "%z" in pattern.lower():
        return None
    moments = pd.to_datetime(distinct, format=pattern, errors="coerce")
    return str(pattern) if (moments.dt.strftime(pattern) == distinct).all() else None


def as_plain(cell: Any) -> Any:
    """A cell or a column's label as a JSON value."""
    if isinstance(cell, pd.Interval):
        return {"interval": [as_plain(cell.left), as_plain(cell.right), cell.closed]}
    if isinstance(cell, pd.Timestamp):
        return {"time": [cell.isoformat(), cell.tz and str(cell.tz)]}
    if type(cell) is datetime.date:
        return {"date": [cell.isoformat()]}
    if isinstance(cell, pd.Period):
        return {"period": [str(cell), cell.freqstr]}
    if isinstance(cell, bytes):
        return {"bytes": [cell.hex()]}
    if isinstance(cell, list | np.ndarray):
        return {"array": [*map(as_plain, cell)]}
    if isinstance(cell, tuple):
        return {"tuple": [*map(as_plain, cell)]}
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return cell if cell is None or isinstance(cell, bool | int | float) else str(cell)


def _as_cell(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    ((kind, parts),) = plain.items()
    makers: dict[str, Any] = {
        "interval": pd.Interval,
        "time": lambda text, zone: pd.Timestamp(text, tz=zone),
        "date": datetime.date.fromisoformat,
        "period": pd.Period,
        "bytes": bytes.fromhex,
        "array": lambda *items: np.array(items),
        "tuple": lambda *items: items,
    }
    return makers[kind](*map(_as_cell, parts))


def _levels_of(column: Column, cells: list[Any]) -> list[Any]:
    """The level that each cell is read as, or None."""
    codes = column.encode(pd.Series(cells, dtype=object))[0]
    levels = column.decode(np.nan_to_num(codes)).tolist()
    return [None if np.isnan(code) else level for code, level in zip(codes, levels, strict=True)]


def _cast(cells: pd.Series, dtype: str) -> pd.Series:
    """Decoded numbers or dates in the dtype that the model was fitted on, where they fit it."""
    if dtype.startswith(("timedelta", "duration")):
        return pd.to_timedelta(cells, unit="D").dt.round("us").astype(dtype)
    if cells.dtype.kind == "M":
        is_zoned = "," in dtype
        return (cells.dt.tz_localize("UTC") if is_zoned else cells).astype(dtype)
    if "int" not in dtype.lower():
        return cells.astype(dtype)
    with suppress(TypeError, ValueError, OverflowError), np.errstate(invalid="ignore"):
        for whole in (dtype, "int64"):
            if ((cast := cells.astype(whole)) == cells).all():
                return cast
    return cells


def _cast_array(array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype)
    return cast if dtype.kind not in "iu" or (cast == array).all() else array
