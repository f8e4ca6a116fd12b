"""Any supported table as a pandas DataFrame, and the matching of its header."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa


def as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    """Return the table as a DataFrame, and whether its columns have names."""
    if isinstance(table, pd.DataFrame):
        return table, True
    if isinstance(table, pd.Series):
        return table.to_frame(), table.name is not None
    if isinstance(table, pa.RecordBatch | pa.RecordBatchReader):
        table = pa.table(table)
    if isinstance(table, tuple) and hasattr(table, "_asdict"):
        table = table._asdict()
    if isinstance(table, Mapping):
        is_one_row = all(np.ndim(cells) == 0 for cells in table.values())
        return pd.DataFrame([table] if is_one_row else table), True
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        return pd.DataFrame(table), True
    wrapped = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return wrapped.to_pandas(), True
    if isinstance(wrapped, nw.Series):
        return wrapped.to_pandas().to_frame(), bool(wrapped.name)
    if isinstance(table, np.ma.MaskedArray):
        return pd.DataFrame(table), False
    array = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
    if array.dtype.names:
        return pd.DataFrame(array), True
    if array.ndim not in (1, 2):
        found = f"an array of shape {array.shape}" if array.ndim else type(table).__name__
        raise TypeError(f"expected a pandas, Polars, Arrow or NumPy table, got {found}")
    return pd.DataFrame(array, copy=False), False


def header(frame: pd.DataFrame) -> list[str]:
    """The column names as text. A repeated name is an error."""
    return distinct_names(frame.columns.tolist())


def distinct_names(given: Iterable[Any]) -> list[str]:
    names = [str(name) for name in given]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"more than one column is named {listing(repeated)}; rename or drop one")
    return names


def match_names(wanted: Sequence[str], offered: Sequence[str]) -> dict[str, int]:
    """Find each wanted name among the offered ones, forgiving case, spaces and punctuation."""
    positions = {name: position for position, name in enumerate(offered)}
    found = {name: positions.pop(name) for name in wanted if name in positions}
    if len(found) == len(wanted):
        return found
    for key in (lambda name: name.strip().casefold(), _letters_and_digits):
        spare, sought = defaultdict(list), defaultdict(list)
        for name in positions:
            spare[key(name)].append(name)
        for name in wanted:
            if name not in found:
                sought[key(name)].append(name)
        for spelling in sorted(spare.keys() & sought.keys()):
            if len(spare[spelling]) > 1 or len(sought[spelling]) > 1:
                raise ValueError(
                    f"cannot tell which of {listing(spare[spelling])} stands for "
                    f"{listing(sought[spelling])}; use the exact name"
                )
            found[sought[spelling][0]] = positions.pop(spare[spelling][0])
    return found


def listing(items: Iterable[Any], most: int = 12) -> str:
    """Items quoted for a message, cut short when there are many."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\s._\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()
