"""Reading a runtime table and learning how it was corrupted."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rda_core.detection import detect
from rda_core.detection.units import check_units
from rda_core.protocols import Array, warn
from rda_core.restoration.posterior import Posterior
from rda_core.table.frames import listing
from rda_core.table.schema import Schema

SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Survey:
    """`rows` are a shuffled sample of the `count` runtime rows; `all_rows` are all at hand."""

    schema: Schema
    posterior: Posterior
    rows: Array
    all_rows: Array
    count: int
    absent: tuple[str, ...]
    unseen: dict[str, Counter[str]]
    notes: tuple[str, ...]


def survey(
    schema: Schema,
    source: Posterior,
    runtime_X: Any,
    seed: int,
    trust: Iterable[Any] = (),
    distrust: Iterable[Any] = (),
    can_judge: bool = True,
    count: int | None = None,
) -> Survey:
    """`count` is the size of the table that `runtime_X` was sampled from, if it was."""
    trusted, distrusted = _positions(schema, trust), _positions(schema, distrust)
    if both := [schema.columns[at].name for at in trusted if at in distrusted]:
        raise ValueError(f"{listing(both)} cannot be both trusted and distrusted")
    reading = schema.read(runtime_X)
    if not len(reading.rows):
        raise ValueError("runtime_X has no rows, so there is nothing to adapt to")
    corruption = replace(source.corruption, trusted=(*source.corruption.trusted, *trusted))
    posterior = Posterior(source.profile, corruption, seed)
    check_units(schema, posterior, reading.rows)
    for name, unread in reading.unseen.items():
        if unread.total() > len(reading.rows) / 2 > 2:
            warn(f"most of column {name!r} is unknown to the model, such as {listing(unread, 3)}")
    rows = _sample(reading.rows, seed)
    notes: tuple[str, ...] = (
        "The training rows are unknown, so only missing cells are handled. Pass source_X= to "
        "look for false values too.",
    )
    if can_judge:
        corruption, notes = detect(posterior, rows, distrusted)
    return Survey(
        schema,
        replace(posterior, corruption=corruption),
        rows,
        reading.rows,
        count or len(reading.rows),
        reading.absent,
        reading.unseen,
        notes,
    )


def _sample(rows: Array, seed: int) -> Array:
    """Rows in an order that their contents decide, so that sorting the table changes nothing."""
    weights = np.random.default_rng(seed).integers(0, 2**62, (int(rows.shape[1]),)).tolist()
    keys = np.zeros(len(rows), dtype=np.uint64)
    for cells, weight in zip(rows.T, weights, strict=True):
        bits = np.nan_to_num(cells, nan=1e300).view(np.uint64)
        keys += (bits ^ (bits >> np.uint64(32))) * np.uint64(weight | 1)
    shuffle = np.random.default_rng(seed).permutation(len(rows))[:SAMPLE_ROWS]
    return np.asarray(rows[np.argsort(keys)[shuffle]])


def _positions(schema: Schema, names: Iterable[Any]) -> tuple[int, ...]:
    return tuple(schema.position(name) for name in ([names] if isinstance(names, str) else names))
