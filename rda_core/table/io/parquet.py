"""A Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rda_core.table.frames import distinct_names
from rda_core.table.io.source import TEXT, FileSource

_BATCH_CELLS = 1_000_000
# Most of Arrow's functions lack a kernel for these types.
_VIEWS = {pa.string_view(): TEXT, pa.binary_view(): pa.large_binary()}


class ParquetFile(FileSource):
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as parquet:
            names, self.count = parquet.schema_arrow.names, parquet.metadata.num_rows
        self.names = distinct_names(name for name in names if name != "__index_level_0__")

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        rows = max(_BATCH_CELLS // max(len(columns), 10), 100)
        with self._open() as parquet:
            fields = [parquet.schema_arrow.field(name) for name in columns]
            schema = pa.schema([f.with_type(_VIEWS.get(f.type, f.type)) for f in fields])
            if not self.count:
                yield schema.empty_table()
            # One reader over all row groups would keep each one's buffers to the end.
            for group in range(parquet.num_row_groups):
                for batch in parquet.iter_batches(rows, [group], columns, use_threads=False):
                    yield pa.table(batch).select(columns).cast(schema)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self._path, buffer_size=2**16, pre_buffer=False) as parquet:
                yield parquet
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"cannot read {self._path} as Parquet: {error}") from None
