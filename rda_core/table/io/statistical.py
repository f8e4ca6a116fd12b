"""A Stata, SPSS or SAS file. Its missing codes are gaps, and its value labels are kept."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyreadstat

from rda_core.table.io.source import TEXT, FileSource

_READERS: dict[str, Callable[..., Any]] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
SUFFIXES = frozenset(_READERS)
# Large, since some formats are read from the top again for each batch.
_BATCH_CELLS = 4_000_000


class StatisticalFile(FileSource):
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._options = {"encoding": encoding} if encoding else {}
        about = self._read(path, metadataonly=True)[1]
        self.names, self.count = about.column_names, about.number_rows
        self._kinds = about.readstat_variable_types
        formats = about.value_labels
        # SAS keeps value labels in a catalog beside the data.
        for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
            if path.suffix.casefold() == ".sas7bdat" and catalog.is_file():
                formats = formats | self._read(catalog)[1].value_labels
        # A SAS format is followed by its width, as in SEXF8.
        self.labels = {
            name: labels
            for name, key in about.variable_to_label.items()
            if (labels := formats.get(key) or formats.get(key.rstrip(".0123456789")))
        }

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        rows = max(_BATCH_CELLS // len(columns), 1)
        for start in count(0, rows):
            choice = {"usecols": list(columns), "row_offset": start, "row_limit": rows}
            frame = self._read(self._path, dates_as_pandas_datetime=True, **choice)[0]
            arrays = [_as_arrow(frame[name], self._kinds[name]) for name in columns]
            if len(frame) or not start:
                yield pa.table(arrays, names=list(columns))
            if len(frame) < rows or start + rows == self.count:
                return

    def _read(self, path: Path, **options: Any) -> Any:
        read = _READERS.get(path.suffix.casefold(), pyreadstat.read_sas7bcat)
        try:
            return read(path, **self._options, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise ValueError(f"cannot read {path} as a {path.suffix} file: {error}") from None


def _as_arrow(cells: pd.Series, kind: str) -> pa.Array:
    """One type for a column in every batch, with gaps or without."""
    column = pa.array(cells)
    if pa.types.is_temporal(column.type):
        return column
    return column.cast(TEXT if kind == "string" else pa.int64() if "int" in kind else pa.float64())
