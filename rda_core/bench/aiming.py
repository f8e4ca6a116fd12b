"""Aiming pipeline faults at the columns that a model leans on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rda_core.bench.cases import Case
from rda_core.bench.pipeline_faults import Injection, PipelineFault, Target
from rda_core.bench.plan import Grid
from rda_core.bench.scoring import root_mean_square
from rda_core.bench.study import Study
from rda_core.bench.trial import Fit
from rda_core.table.schema import Schema

# The corruption that changes nothing, which every fault is compared with.
NO_FAULT = "none"
# Joins a fault's kind and its columns in the name of a corruption.
SEPARATOR = ": "

_COLUMNS_PER_FAULT = 2
_PROBED_ROWS = 500


def untouched(X: pd.DataFrame, *_: Any) -> pd.DataFrame:
    return X


def leaned_on(fitted: Fit, case: Case) -> list[str]:
    """The model's columns, by how far shuffling each moves its effects on training rows."""
    model, rng = fitted.model, np.random.default_rng(case.seed)
    sample = case.training.X.iloc[rng.permutation(len(case.training.X))[:_PROBED_ROWS]]
    posterior, arms = model.posterior_, model.arms_.contrast(case.training.treated)
    rows = posterior.draw_each(posterior.blank(model.schema_.encode(sample)), rng)
    effects, moves = model.clean_effect(rows, *arms), {}
    for at, column in enumerate(model.schema_.columns):
        shuffled = rows.copy()
        shuffled[:, at] = np.roll(rows[:, at], 1)
        moves[column.name] = root_mean_square(model.clean_effect(shuffled, *arms) - effects)
    return sorted(moves, key=lambda name: -moves[name])


@dataclass(frozen=True)
class Aim:
    """A study, with its columns in the `order` in which one backbone leans on them."""

    study: Study
    order: list[str]

    def grids(
        self, grid: Grid, kinds: Mapping[str, PipelineFault]
    ) -> Iterator[tuple[Grid, dict[str, Any]]]:
        """The grid for true rows and for each kind of fault, with the corruptions that it names."""
        yield replace(grid, corruptions=[NO_FAULT], levels=[0]), {NO_FAULT: untouched}
        for name, kind in kinds.items():
            found = self._injections(name, kind)
            levels = [level for level in grid.levels if level == 1 or not kind.is_all_or_nothing]
            yield replace(grid, corruptions=list(found), levels=levels), found

    def _injections(self, name: str, kind: PipelineFault) -> dict[str, Any]:
        """The fault in the first few columns that it suits and changes."""
        found: dict[str, Injection] = {}
        for target in self._targets:
            if target.column.kind in kind.suits and (fault := kind.make(target)):
                injection, cells = Injection(fault), self.study.X[list(fault.columns)]
                arrived = injection(cells, 1, 0, None)
                # A table with no column left is no table.
                is_last = self.study.X.shape[1] == 1 and target.name not in arrived
                if not arrived.equals(cells) and not is_last:
                    found[name + SEPARATOR + ", ".join(fault.columns)] = injection
            if len(found) == _COLUMNS_PER_FAULT:
                break
        return found

    @cached_property
    def _targets(self) -> list[Target]:
        X, private = self.study.X, self.study.private
        columns = [c for c in Schema.learn(X).columns if not private or c.name in private]
        places = {column.name: at for at, column in enumerate(columns)}

        def target(at: int) -> Target:
            nearest = sorted(range(len(columns)), key=lambda other: abs(other - at))
            return Target(columns[at], X[columns[at].name], [columns[k] for k in nearest[1:]])

        return [target(places[name]) for name in self.order if name in places]
