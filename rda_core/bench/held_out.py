"""Judging effects by real outcomes, where no true effects are known."""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rda_core.bench.study import Study
from rda_core.protocols import Array, warn
from rda_core.report.evaluate import evaluate
from rda_core.report.evaluation import Evaluation

MEASURES = ("gain", "qini", "calibration")
# A measure's value and the ends of its 95% interval go under its name with these endings.
ENDINGS = ("", "_low", "_high")


@dataclass(frozen=True)
class HeldOut:
    """The doubly robust scores of one split's true runtime rows, which all of its cells share."""

    evaluation: Evaluation
    index: pd.Index

    @classmethod
    def learn(cls, runtime: Study, seed: int) -> Self:
        evaluation = evaluate(
            np.zeros(len(runtime.X)),
            runtime.X,
            runtime.y,
            treatment=runtime.treatment,
            control=runtime.control,
            treated=runtime.treated,
            random_state=seed,
        )
        return cls(evaluation, runtime.X.index)

    def measure(self, effects: Array, index: pd.Index) -> dict[str, float]:
        """`index` names the rows that the effects are for, since a selection drops some."""
        for problem in self.evaluation.problems:
            warn(f"the held-out scores are not reliable: {problem}")
        scores, rows = self.evaluation.evidence, self.index.get_indexer(index)
        by_row = {name: getattr(scores.labels, name) for name in ("arm", "outcome", "cluster")}
        kept = {name: values[rows] for name, values in by_row.items() if values is not None}
        labels = replace(scores.labels, weight=np.ones(len(rows)), **kept)
        judged = replace(
            self.evaluation,
            evidence=replace(scores, labels=labels, outcomes=scores.outcomes[rows]),
            responses=np.column_stack([np.zeros(len(rows)), effects]),
        )
        return {
            name + ending: value
            for name in MEASURES
            for ending, value in zip(ENDINGS, astuple(getattr(judged, name)), strict=True)
        }
