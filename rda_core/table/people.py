"""Counting the people behind some rows, so that a model describes no small group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table.frames import as_frame
from rda_core.table.limits import MIN_GROUP


@dataclass(frozen=True)
class People:
    """`owner` is each row's cluster, from 0. Without clusters, each row is a person."""

    owner: Array | None = None

    @classmethod
    def read(cls, cluster: Any, rows: int) -> Self:
        if cluster is None:
            return cls()
        frame = as_frame(cluster)[0]
        if frame.shape != (rows, 1):
            raise ValueError(f"expected one cluster for each of {rows} rows, got {frame.shape}")
        owner, labels = pd.factorize(frame.iloc[:, 0], use_na_sentinel=False)
        if len(labels) < MIN_GROUP:
            raise ValueError(
                f"got {len(labels)} clusters, and a model may describe no fewer than {MIN_GROUP}; "
                "make so few groups a covariate instead"
            )
        return cls(owner)

    def count(self, groups: Array, size: int) -> Array:
        """The people in each of `size` groups, given each row's group or -1."""
        members = groups[groups >= 0]
        if self.owner is not None:
            members = pd.unique(self.owner[groups >= 0] * size + members) % max(size, 1)
        return np.bincount(members, minlength=size)

    def are_enough(self, chosen: Array) -> bool:
        """Whether the rows of this mask may be described."""
        return bool(self.count(np.where(chosen, 0, -1), 1)[0] >= MIN_GROUP)

    def ends(self, values: Array) -> tuple[float, float]:
        """The means of the few lowest and highest people: a range that is nobody's own."""
        cells = pd.Series(values)
        people = cells.groupby(cells.index if self.owner is None else self.owner)
        lows, highs = people.min().nsmallest(MIN_GROUP), people.max().nlargest(MIN_GROUP)
        return float(lows.mean()), float(highs.mean())
