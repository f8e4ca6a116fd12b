"""A file's repaired rows and its queries, one chunk at a time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from rda_core.cli.runtime import Runtime, require_adapted
from rda_core.protocols import Array
from rda_core.table.frames import listing, match_names
from rda_core.table.io.writing import check_writable_kind, write_chunks

_CHUNK_ROWS = 20_000
_QUERY = ("column", "sent", "believed", "probability")


def write_repairs(runtime: Runtime, output: Path, queries: Path) -> tuple[int, int]:
    """Returns the numbers of rows and of queries."""
    model, file, ids = require_adapted(runtime.model), runtime.file, runtime.id_columns
    if taken := [name for name in ids if name in _QUERY]:
        raise ValueError(f"the queries have their own column {listing(taken)}; rename that id")
    check_writable_kind(queries)
    numbers = {column.name for column in model.schema_.columns if column.kind == "number"}
    kept, counts = (
        [
            *ids,
            *(
                []
                if model.by is None
                else [file.names[at] for at in match_names([model.by], file.names).values()]
            ),
        ],
        [0, 0],
    )

    with tempfile.TemporaryDirectory() as folder:
        spooled: list[Path] = []

        def tables() -> Iterator[pa.Table]:
            for chunk in file.tracked_chunks(
                list(dict.fromkeys([*ids, *file.covariates])), "Repairing", _CHUNK_ROWS
            ):
                frame = file.frame(chunk)
                repaired, false = model.judge(frame)
                names = (
                    chunk.select(ids)
                    if ids
                    else pa.table({"row": counts[0] + 1 + np.arange(len(frame))})
                )
                places = model.schema_.read(frame[:0]).places
                asked = _queries(names, places, frame, repaired, false)
                spooled.append(Path(folder, str(len(spooled))))
                with pa.ipc.new_file(spooled[-1], asked.schema) as writer:
                    writer.write_table(asked)
                counts[:] = counts[0] + len(frame), counts[1] + len(asked)
                own = {
                    name: chunk[name]
                    for name in kept
                    if name not in repaired or name in model.schema_.left_out
                }
                yield pa.table(
                    own
                    | {
                        name: _cells(cells, name in numbers)
                        for name, cells in repaired.items()
                        if name not in own
                    }
                )

        write_chunks(tables(), output)
        write_chunks((pa.ipc.open_file(path).read_all() for path in spooled), queries)
    return counts[0], counts[1]


def _queries(
    names: pa.Table,
    places: dict[str, int],
    sent: pd.DataFrame,
    repaired: pd.DataFrame,
    false: pd.DataFrame,
) -> pa.Table:
    """Row by row, each cell that is more likely false than true."""
    rows, columns = np.nonzero(false.to_numpy() > 0.5)
    values = np.full((2, len(rows)), None, dtype=object)
    for at in np.unique(columns):
        name, mine = false.columns[at], columns == at
        if name in places:
            values[0, mine] = _texts(sent.iloc[rows[mine], places[name]])
        values[1, mine] = _texts(repaired[name].iloc[rows[mine]])
    texts = (pa.array(each, pa.string()) for each in (false.columns[columns], *values))
    chances = pa.array(np.round(false.to_numpy()[rows, columns], 3))
    return pa.table([*names.take(rows).columns, *texts, chances], [*names.column_names, *_QUERY])


def _cells(cells: pd.Series, is_number: bool) -> pa.Array:
    """In a type that is the same for every chunk."""
    return (
        pa.array(cells.astype(float), from_pandas=True)
        if is_number
        else pa.array(_texts(cells), pa.string())
    )


def _texts(cells: pd.Series) -> Array:
    """Each distinct cell is written once. A gap is None."""
    positions, distinct = pd.factorize(cells)
    texts = [f"{cell:.10g}" if isinstance(cell, float) else str(cell) for cell in distinct]
    return np.asarray(np.array([*texts, None], dtype=object)[positions])
