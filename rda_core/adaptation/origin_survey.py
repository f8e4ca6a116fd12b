"""Reading a table from several origins, and learning how each one's rows were corrupted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from rda_core.adaptation.origins import learn_origins, number_origins, origin_cells, rows_of_each
from rda_core.detection.origins import detect_by
from rda_core.detection.sampling import SAMPLE_ROWS, shuffled, take
from rda_core.detection.search import Detection
from rda_core.detection.survey import Knowledge, Survey
from rda_core.faults.base import Fault
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior
from rda_core.table.cells import Level, spelling
from rda_core.table.frames import listing
from rda_core.table.schema import Reading, Schema


@dataclass(frozen=True)
class Origins:
    """What was `found` at each origin. None stands for the rows of no known origin.

    `rows` has the positions of those that each has sent, shuffled as the whole table is in
    `order`. A row at hand stands for `scale` rows.
    """

    schema: Schema
    reading: Reading
    order: Array
    scale: float
    rows: dict[Level | None, Array]
    found: dict[Level | None, Detection]

    def alike(self) -> list[list[Level | None]]:
        """The origins, grouped by their faults."""
        groups = defaultdict(list)
        for name, detection in self.found.items():
            groups[detection.posterior.corruption].append(name)
        return list(groups.values())

    def survey(self, names: Sequence[Level | None]) -> Survey:
        """Of the rows of one origin, or of several that are `alike`."""
        order, detection = self.rows[names[0]], self.found[names[0]]
        if len(names) > 1:
            own = np.concatenate([self.rows[name] for name in names])
            order = self.order[np.isin(self.order, own, kind="table")]
        at = np.sort(order)
        reading, count = take(self.reading, at), round(self.scale * len(at))
        own_order = np.searchsorted(at, order[:SAMPLE_ROWS])
        return Survey(self.schema, detection.posterior, reading, own_order, count).after(detection)


def survey_origins(
    schema: Schema,
    source: Posterior,
    runtime_X: Any,
    by: str,
    seed: int,
    knowledge: Knowledge,
    count: int | None,
) -> Origins:
    """As `survey`, for a table whose column `by` names each row's origin."""
    reading = schema.read(runtime_X)
    cells = origin_cells(reading.frame, by)
    # An origin with declared faults is known, however few rows it has sent so far.
    known = learn_origins(cells, [fault.origin for fault in knowledge.faults])
    names, order = [*known, None], shuffled(reading.rows, seed, None)
    numbers = number_origins(cells, known)[order]
    rows = {names[number]: order[at] for number, at in rows_of_each(numbers).items()}

    @cache
    def start(faults: tuple[Fault, ...]) -> Posterior:
        return replace(knowledge, faults=faults).given(schema, source, seed)

    found = {name: Detection(start(_declared_at(knowledge.faults, name))) for name in names}
    if sending := [name for name in rows if name is not None]:
        starts, sent = [found[name].posterior for name in sending], [rows[name] for name in sending]
        found |= zip(sending, detect_by(starts, reading, sent, knowledge.distrusted), strict=True)
    origins = Origins(schema, reading, order, (count or len(cells)) / len(cells), rows, found)
    for name in rows:
        if found[name].posterior.corruption.declared:
            origins.survey([name]).refuse_contradicted(of_origins([name]))
    return origins


def of_origins(names: Sequence[Level | None]) -> str:
    """Words to follow "the rows" in a message."""
    known = [name for name in names if name is not None]
    return f" of {listing(known, 4)}" if known else " of no known origin"


def _declared_at(faults: Sequence[Fault], origin: Level | None) -> tuple[Fault, ...]:
    key = None if origin is None else spelling(origin)
    return tuple(f.at(None) for f in faults if f.origin is None or spelling(f.origin) == key)
