"""A column that the sender calls something else."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pandas as pd

from rda_core.faults.base import CellFault, Proposal
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.table.frames import header, match_names

# In nats: what the very same name would be worth.
_LIKENESS = 10.0
_TRIED = 3


class Renamed(CellFault):
    """The column is absent, and arrives under another name.

    Parameters
    ----------
    column : str
        Its name in training.
    sent_as : str
        Its name at runtime.
    """

    reads_labels = True

    sent_as: str

    def __post_init__(self) -> None:
        if self.rate != 1:
            raise ValueError(
                f"a column is renamed in all rows or in none, got the rate {self.rate}"
            )

    @property
    def rates(self) -> tuple[float, float]:
        return 1.0, 1.0

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.sent_as,)

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        return cells

    def apply(self, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        return table.rename(columns={self.column: self.sent_as})

    def preimages(self, sent: Sent) -> list[Preimage]:
        true = sent.values
        if sent.reading is not None:
            frame = sent.reading.frame
            for place in match_names([self.sent_as], header(frame)).values():
                true = np.where(np.isnan(true), sent.column.encode(frame.iloc[:, place])[0], true)
        return [Preimage.exactly(true)]

    def describe(self) -> str:
        return f"arrives under the name {self.sent_as!r}"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sent, reading = suspect.sent, suspect.sent.reading
        if reading is None or not np.isnan(sent.values).all():
            return
        taken, found = set(reading.places.values()), []
        spare = [name for place, name in enumerate(header(reading.frame)) if place not in taken]
        for name in spare:
            # A spare column may hold anything.
            with suppress(TypeError, ValueError):
                values = np.asarray(cls(sent.name, name).preimages(sent)[0].low)
                if (is_read := np.isfinite(values)).mean() > 0.5:
                    fit = np.log(suspect.given.density(values)[is_read]).mean()
                    found.append((-fit, name))
        for _, name in sorted(found)[:_TRIED]:
            likeness = SequenceMatcher(None, name.casefold(), sent.name.casefold()).ratio()
            yield Proposal(cls(sent.name, name), np.log(len(spare)) - _LIKENESS * likeness**2)
