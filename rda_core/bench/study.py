"""One replication of a data set."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table.frames import as_frame
from rda_core.table.labels import Labels, read_numbers
from rda_core.table.schema import Schema

_TRAINING_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Study:
    """Clean covariates, outcome and treatment, with each row's true `effect` where it is known.

    `private` names the columns that get corrupted; empty means all. `control` and `treated` name
    the arms that are compared; 0/1 and booleans need neither.
    """

    X: pd.DataFrame
    y: Array
    treatment: Array
    effect: Array | None = None
    private: tuple[str, ...] = ()
    control: Any = None
    treated: Any = None

    def checked(self) -> Self:
        """The study from any kind of table, with typed columns and only those that a model uses."""
        labels = Labels.read(self.X, self.y, self.treatment, self.control)
        treated, control = labels.arms.contrast(self.treated)
        frame = as_frame(self.X)[0]
        schema = Schema.learn(frame)
        X = schema.decode(schema.encode(frame))[[column.name for column in schema.columns]]
        effect = self.effect
        return replace(
            self,
            X=X,
            y=labels.outcome,
            treatment=np.array(labels.arms.labels, dtype=object)[labels.arm],
            effect=None if effect is None else read_numbers(effect, "the true effect", len(X)),
            private=tuple(X.columns[schema.position(name)] for name in self.private),
            control=labels.arms.labels[control],
            treated=labels.arms.labels[treated],
        )

    def take(self, rows: Any) -> Self:
        """The rows at these positions. `X` keeps its index."""
        return replace(
            self,
            X=self.X.iloc[rows],
            y=np.asarray(self.y)[rows],
            treatment=np.asarray(self.treatment)[rows],
            effect=None if self.effect is None else np.asarray(self.effect)[rows],
        )

    def split(self, random_state: int = 0, runtime_rows: int | None = None) -> tuple[Self, Self]:
        """Training and runtime rows, at random, three to one, with `runtime_rows` at most."""
        # A stream of its own: the seed that simulated the outcomes may be given here too.
        order = np.random.default_rng([random_state, 1]).permutation(len(self.X))
        training, runtime = np.split(order, [round(_TRAINING_SHARE * len(order))])
        return self.take(np.sort(training)), self.take(np.sort(runtime[:runtime_rows]))
