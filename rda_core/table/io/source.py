"""What the reader of each file format offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from types import MappingProxyType

import pyarrow as pa

TEXT = pa.large_string()
# Python holds a cell in some sixty bytes.
_PYTHON_CELLS = 100_000


class FileSource(ABC):
    """`names` is the header, and `count` a guess at the rows, or None.

    With `is_text`, every cell is text, or null if it is empty. `separator` stands between the cells
    of a delimited file. `labels` has the value labels of each column that has some.
    """

    names: list[str]
    count: int | None = None
    is_text: bool = False
    separator: str | None = None
    labels: Mapping[str, Mapping[float | str, str]] = MappingProxyType({})

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """These columns in every row, as one or more tables of a bounded size."""

    def whole(self) -> pa.Table | None:
        """All `batches` as one, where there is a quicker way. Decimals may be numbers already."""
        return None


def text_batches(rows: Iterable[Sequence[str]], names: Sequence[str]) -> Iterator[pa.Table]:
    """Rows of text as one or more tables."""
    rest, size = iter(rows), max(_PYTHON_CELLS // len(names), 1)
    while True:
        part = list(islice(rest, size))
        columns = zip(*part, strict=True) if part else [()] * len(names)
        arrays = [pa.array([cell or None for cell in cells], TEXT) for cells in columns]
        yield pa.table(arrays, names=list(names))
        if len(part) < size:
            return


def true_number(digits: str) -> str:
    """A stored number as text that nobody takes for thousands: 1.357 is written 1.3570."""
    return f"{digits}0" if digits[-4:-3] == "." and digits[-3:].isdigit() else digits
