"""A file's effects, one chunk at a time, here or on a cluster."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rda_core.cli.runtime import Runtime
from rda_core.models.fitted import FittedModel
from rda_core.protocols import Array, warn
from rda_core.table.frames import listing
from rda_core.table.labels import Arms

_FIRST_ROWS = 2_000
Answer = tuple[dict[str, Array], Counter[str]]


@dataclass(frozen=True)
class Question:
    """`arms` has each compared arm's position, under the ending of its output columns' names."""

    model: FittedModel
    arms: dict[str, int]
    control: int
    alpha: float | None
    # For a continuous treatment: the treated and the control dose, each of which may be None.
    doses: tuple[Any, Any] | None = None

    @classmethod
    def ask(cls, model: FittedModel, treated: Any, control: Any, alpha: float | None) -> Self:
        known = model.arms_
        if model.unadapted.dose_response is not None:
            return cls(model, {"": 1}, 0, alpha, (treated, control))
        if treated is not None or len(known) == 2:
            arm, base = known.contrast(treated, control)
            return cls(model, {"": arm}, base, alpha)
        base = 0 if control is None else known.index(control)
        arms = {f"_{label}": at for at, label in enumerate(known.labels) if at != base}
        return cls(model, arms, base, alpha)

    def __call__(self, frame: pd.DataFrame) -> Answer:
        """The output's columns, and the number of unreadable cells in each covariate."""
        mended = {
            f.column for f in getattr(self.model, "faults", ()) if getattr(f, "reads_labels", False)
        }
        reading = self.model.schema_.read(frame)
        unread = Counter(
            {name: cells.total() for name, cells in reading.unseen.items() if name not in mended}
        )
        if self.doses or self.model.unadapted.carried:
            return self._by_label(frame), unread
        answers = self.model.answer(reading, self._by_position)
        return dict(zip(self.columns, answers.T, strict=True)), unread

    @property
    def columns(self) -> list[str]:
        kinds = ("effect",) if self.alpha is None else ("effect", "low", "high")
        return [f"{kind}{ending}" for ending in self.arms for kind in kinds]

    @property
    def effect_columns(self) -> list[str]:
        return [f"effect{ending}" for ending in self.arms]

    @property
    def compared(self) -> Arms:
        """The control, then the arm of each of the `effect_columns`."""
        own = [self.model.arms_.labels[at] for at in (self.control, *self.arms.values())]
        given = self.doses[::-1] if self.doses else [None] * len(own)
        return Arms(tuple(a if d is None else float(d) for a, d in zip(own, given, strict=True)))

    def _by_position(self, model: FittedModel, rows: Array) -> Array:
        """Every arm from one set of draws."""
        model = model.for_effects
        responses, answers = model.responses(rows), []
        for arm in self.arms.values():
            answers.append(responses[:, arm] - responses[:, self.control])
            if self.alpha is not None:
                answers += model.interval(rows, self.alpha, arm, self.control)
        return np.column_stack(answers)

    def _by_label(self, frame: pd.DataFrame) -> dict[str, Array]:
        """The same columns through `effect`, which alone knows doses and carried columns."""
        answers, labels = {}, self.model.arms_.labels
        for ending, arm in self.arms.items():
            treated, control = self.doses or (labels[arm], labels[self.control])
            answers[f"effect{ending}"] = self.model.effect(frame, treated=treated, control=control)
            if self.alpha is not None:
                ends = self.model.effect_interval(frame, self.alpha, T1=treated, T0=control)
                answers[f"low{ending}"], answers[f"high{ending}"] = ends
        return answers


class Scoring:
    """Whatever can be refused is refused here, before any row is written.

    `count` and the effects' `totals` grow as the chunks are taken. `added` names the columns that
    the output gains later.
    """

    def __init__(self, question: Question, runtime: Runtime, added: Sequence[str] = ()) -> None:
        self.question, self.count = question, 0
        self.totals: dict[str, float] = {}
        self.file, self.ids, model = runtime.file, runtime.id_columns, question.model
        first = self.file.frame(next(self.file.chunks(self.file.covariates, _FIRST_ROWS)))
        if taken := [name for name in (*question(first[:0])[0], *added) if name in self.ids]:
            raise ValueError(f"the output has its own column {listing(taken)}; rename that id")
        is_gap = np.isnan(model.encode(first))
        lacking = model.schema_.read(first).absent
        if absent := [name for name in lacking if is_gap[:, model.schema_.position(name)].all()]:
            warn(
                f"{runtime.path} lacks {listing(absent)}; "
                "the effects are averaged over what is missing"
            )

    def chunks(self, rows: int | None, scheduler: str | None) -> Iterator[pa.Table]:
        """The output, in the file's order."""
        waiting: deque[pa.Table] = deque()

        def frames() -> Iterator[pd.DataFrame]:
            columns = list(dict.fromkeys([*self.ids, *self.file.covariates]))
            for chunk in self.file.tracked_chunks(columns, "Predicting", rows):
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
            for name in self.question.effect_columns:
                self.totals[name] = self.totals.get(name, 0) + float(np.sum(answers[name]))
            yield output
        if unread:
            warn(
                f"values in {listing(unread)} that are no number, date or known level count as "
                f"missing, or as a rare level where the model has those ({unread.total():,} in all)"
            )
