"""Finding out how a foreign model reads its columns, by changing one at a time in real rows."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.agreement import Ask, agrees
from rda_core.models.foreign_table import Sample
from rda_core.models.forms import as_plain
from rda_core.profile.source import Source
from rda_core.protocols import Array
from rda_core.table.limits import MAX_LEVELS
from rda_core.table.schema import Schema

# Values that repeat less often than this cannot be modelled as levels.
_ROWS_PER_CODE = 5


def coded_columns(ask: Ask, sample: Sample, source: Source) -> list[str]:
    """Columns of numbers, such as store codes, where the model takes only values it has seen."""
    unseen = {}
    for column, codes in zip(source.schema.columns, source.rows.T, strict=True):
        known = codes[~np.isnan(codes)]
        values = np.unique(known)
        if column.kind == "number" and 1 < len(values) <= min(
            MAX_LEVELS, len(known) / _ROWS_PER_CODE
        ):
            unseen[column.name] = _unseen(values)

    def is_taken(names: list[str]) -> bool:
        return _tried(ask, sample.frame[:2].assign(**{n: unseen[n] for n in names})) is not None

    # A model that fails on two rows as they are says nothing about their cells.
    if not unseen or is_taken(list(unseen)) or not is_taken([]):
        return []
    return [name for name in unseen if not is_taken([name])]


def stand_ins(
    ask: Ask, sample: Sample, schema: Schema, expected: Array
) -> tuple[dict[str, Any], list[str]]:
    """`Form.stand_ins` and `Form.real_stand_ins`, given the sample's `expected` responses."""
    found, real = {}, []
    for name in schema.left_out:
        blanked = _tried(ask, sample.frame.assign(**{name: np.nan}))
        if blanked is not None and agrees(blanked, expected):
            continue
        cell = sample.frame[name].iloc[0]
        masked = _masked(cell)
        is_enough = _takes(ask, sample.frame, name, masked)
        found[name] = as_plain(masked if is_enough else cell)
        real += [] if is_enough else [name]
    return found, real


def _takes(ask: Ask, frame: pd.DataFrame, name: str, cell: Any) -> bool:
    """Whether the model answers with this cell all down a column, in that column's dtype."""
    try:
        cells = pd.Series([cell] * len(frame), frame.index, str(frame[name].dtype))
    except (TypeError, ValueError):
        return False
    return _tried(ask, frame.assign(**{name: cells})) is not None


def _masked(cell: Any) -> Any:
    """A cell of the same shape that tells nothing of this one."""
    if isinstance(cell, list | np.ndarray | np.number):
        return np.zeros_like(cell)[()]
    return re.sub(r"\d", "1", re.sub(r"[^\W\d_]", "x", str(cell)))


def _unseen(values: Array) -> float:
    """A value like these sorted ones that is none of them, if possible inside their range."""
    if (values % 1).any():
        return float(values[:2].mean())
    return int(values[np.argmax(np.diff(values, append=np.inf) > 1)]) + 1


def _tried(ask: Ask, frame: pd.DataFrame) -> Array | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ask(frame)
    except Exception:
        return None
