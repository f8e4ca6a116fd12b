"""Answers for rows that carry cells, such as free text, which only the model itself can read."""

import pickle
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from rda_core.models.fitted import FittedModel
from rda_core.protocols import Array
from rda_core.restoration import averaging


class Carrying(FittedModel):
    """A model for just the rows that `cells` belong to. Each draw of a row keeps that row's cells.

    `holding` gives the model with one row of cells, or with one for each row that it is asked.
    """

    def __init__(self, holding: Callable[[pd.DataFrame], FittedModel], cells: pd.DataFrame) -> None:
        self._holding, self._cells, self.model = holding, cells, holding(cells)
        self.arms_, self.posterior_ = self.model.arms_, self.model.posterior_

    def clean_responses(self, rows: Array) -> Array:
        return self.model.clean_responses(rows)

    def clean_effect_sd(self, rows: Array, treated: int, control: int) -> Array:
        return self.model.clean_effect_sd(rows, treated, control)

    def responses(self, rows: Array) -> Array:
        responses = np.empty((len(rows), len(self.arms_)))
        for at, drawn in averaging.draw_chunks(self.posterior_, rows):
            model = self._holding(self._cells.iloc[at.repeat(drawn.shape[1])])
            answers = model.clean_responses(drawn.reshape(-1, rows.shape[1]))
            responses[at] = answers.reshape(*drawn.shape[:2], -1).mean(1)
        return responses

    def interval(self, rows: Array, alpha: float, arm: int, base: int) -> tuple[Array, Array]:
        low, high = np.empty((2, len(rows)))
        for model, at in self._alike():
            low[at], high[at] = model.interval(rows[at], alpha, arm, base)
        return low, high

    def narrowing(self, rows: Array, arm: int, base: int) -> Array:
        gains = np.empty(rows.shape)
        for model, at in self._alike():
            gains[at] = model.narrowing(rows[at], arm, base)
        return gains

    def _alike(self) -> Iterator[tuple[FittedModel, Array]]:
        """Each group of rows with the same cells, and the model that holds those."""
        # Cells may be lists, which have no hash.
        keys = pd.Series(map(pickle.dumps, self._cells.itertuples(index=False, name=None)))
        for at in keys.groupby(keys).indices.values():
            yield self._holding(self._cells.iloc[at[:1]]), at
