"""A file's effects, one chunk at a time, here or on a cluster."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rda_core.cli.tables import find_columns
from rda_core.models.fitted import FittedModel
from rda_core.protocols import Array, warn
from rda_core.table.frames import listing
from rda_core.table.io.reading import TableFile
from rda_core.table.io.runtime import RuntimeFile

_FIRST_ROWS = 2_000
Answer = tuple[dict[str, Array], Counter[str]]


@dataclass(frozen=True)
class Question:
    """`arms` has each compared arm's position, under the ending of its output columns' names."""

    model: FittedModel
    arms: dict[str, int]
    control: int
    alpha: float | None

    @classmethod
    def ask(cls, model: FittedModel, treated: Any, control: Any, alpha: float | None) -> Self:
        known = model.arms_
        if treated is not None or len(known) == 2:
            arm, base = known.contrast(treated, control)
            return cls(model, {"": arm}, base, alpha)
        base = 0 if control is None else known.index(control)
        arms = {f"_{label}": at for at, label in enumerate(known.labels) if at != base}
        return cls(model, arms, base, alpha)

    def __call__(self, frame: pd.DataFrame) -> Answer:
        """The output's columns, and the number of unreadable cells in each covariate."""
        reading = self.model.schema_.read(frame)
        responses, answers = self.model.responses(reading.rows), {}
        for ending, arm in self.arms.items():
            answers[f"effect{ending}"] = responses[:, arm] - responses[:, self.control]
            if self.alpha is not None:
                ends = self.model.interval(reading.rows, self.alpha, arm, self.control)
                answers[f"low{ending}"], answers[f"high{ending}"] = ends
        return answers, Counter({name: cells.total() for name, cells in reading.unseen.items()})


class Scoring:
    """Whatever can be refused is refused here, before any row is written.

    `count` and the effects' `totals` grow as the chunks are taken.
    """

    def __init__(
        self,
        question: Question,
        path: Path,
        encoding: str | None,
        sheet: str | None,
        ids: Sequence[str],
    ) -> None:
        self.question, self.count = question, 0
        self.totals: dict[str, float] = {}
        schema = question.model.schema_
        # Only a model that goes by position needs the ids before it can find its columns.
        unused = [] if schema.named else find_columns(TableFile(path, encoding, sheet).names, ids)
        self.file = RuntimeFile(path, encoding, schema, unused, sheet=sheet)
        self.ids = find_columns(self.file.names, ids)
        first = self.file.frame(next(self.file.chunks(self.file.covariates, _FIRST_ROWS)))
        if taken := [name for name in question(first[:0])[0] if name in self.ids]:
            raise ValueError(f"the output has its own column {listing(taken)}; rename that id")
        try:
            question.model.encode(first)
        except ValueError:
            # The first rows of a sorted file can look like a change of unit that is none.
            question.model.encode(self.file.sample(seed=0)[0])
        model, reading = question.model, question.model.schema_.read(first)
        is_damaged = np.isnan(reading.rows).any() or len(model.posterior_.corruption.faulty)
        # Where each row takes many draws, small chunks keep the progress bar moving.
        is_slow = question.alpha or (model.is_averaged and is_damaged)
        self._rows = (
            min(_FIRST_ROWS, self.file.chunk_rows(self.file.covariates)) if is_slow else None
        )
        if absent := reading.absent:
            warn(f"{path} lacks {listing(absent)}; the effects are averaged over what is missing")

    def chunks(self, rows: int | None, scheduler: str | None) -> Iterator[pa.Table]:
        """The output, in the file's order."""
        waiting: deque[pa.Table] = deque()

        def frames() -> Iterator[pd.DataFrame]:
            columns = list(dict.fromkeys([*self.ids, *self.file.covariates]))
            for chunk in self.file.tracked_chunks(columns, "Predicting", rows or self._rows):
                waiting.append(chunk.select(self.ids))
                yield self.file.frame(chunk)

        results: Iterator[Answer] = map(self.question, frames())
        if scheduler is not None:
            from rda_core.models.partitions import map_in_order

            results = map_in_order(self.question, frames(), scheduler)
        unread: Counter[str] = Counter()
        for answers, unseen in results:
            ids, unread = waiting.popleft(), unread + unseen
            output = pa.table([*ids.columns, *answers.values()], names=[*self.ids, *answers])
            self.count += len(output)
            for name in (f"effect{ending}" for ending in self.question.arms):
                self.totals[name] = self.totals.get(name, 0) + float(np.sum(answers[name]))
            yield output
        if unread:
            warn(
                f"values in {listing(unread)} that are no number, date or known level count as "
                f"missing, or as a rare level where the model has those ({unread.total():,} in all)"
            )
