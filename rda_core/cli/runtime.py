"""A file of runtime rows, for a command's model. Import it inside a command: it loads pandas."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rda_core.adaptation.adapt import adapt
from rda_core.adaptation.adapted import AdaptedModel
from rda_core.cli.output import say
from rda_core.cli.tables import find_columns
from rda_core.models.fitted import FittedModel
from rda_core.protocols import RDAWarning, StaleError
from rda_core.report.report import Report
from rda_core.table.frames import match_names
from rda_core.table.io.reading import TableFile
from rda_core.table.io.runtime import RuntimeFile

# A long file is also watched in up to this many stretches, each of this many rows or more.
_STRETCHES, _STRETCH_ROWS = 20, 1_000
# The search for faults reads at most 2,000 rows of a stretch.
_WATCHED_ROWS = _STRETCHES * 2_000


@dataclass(frozen=True)
class Runtime:
    """`ids` are the columns that name each row, and `extra` others that must be read."""

    model: FittedModel
    path: Path
    encoding: str | None
    sheet: str | None
    ids: Sequence[str] = ()
    extra: Sequence[str] = ()
    seed: int = 0

    @cached_property
    def file(self) -> RuntimeFile:
        schema, names = self.model.schema_, TableFile(self.path, self.encoding, self.sheet).names
        extra = [*self.extra, *self.model.unadapted.carried, *getattr(self.model, "reads", ())]
        # An absent column may have arrived under another name.
        is_short = len(match_names([c.name for c in schema.columns], names)) < len(schema.columns)
        ids = find_columns(names, self.ids)
        return RuntimeFile(
            self.path,
            self.encoding,
            schema,
            ids,
            sheet=self.sheet,
            extra=True if is_short else extra,
        )

    @cached_property
    def id_columns(self) -> list[str]:
        return find_columns(self.file.names, self.ids)

    @cached_property
    def sample(self) -> tuple[pd.DataFrame, int]:
        """Rows from all through the file, in its order, and how many rows it has."""
        return self.file.sample(self.seed)

    def adapt(self, **options: Any) -> AdaptedModel:
        adapted = adapt(self.model, self.sample[0], random_state=self.seed, **options)
        return adapted.reporting(lambda: self._of_whole_file(adapted.report))

    def adapt_again(self) -> AdaptedModel:
        """As the model was adapted before, with what the user declared then."""
        model = self.model
        if not isinstance(model, AdaptedModel):
            return self.adapt()
        trusted = [model.schema_.columns[at].name for at in model.posterior_.corruption.trusted]
        method = "auto" if model.method.name in ("integrate", "replay") else model.method.name
        return self.adapt(method=method, known=model.declared, by=model.by, trust=trusted)

    def check(self) -> Report:
        return self._of_whole_file(require_adapted(self.model).check(self.sample[0]))

    def watched(self, may_readapt: bool, is_unchecked: bool) -> "Runtime":
        """The same file, with a model that has judged it whole and so refuses no chunk of it."""
        model = self.model
        try:
            if not is_unchecked:
                self._watch()
        except StaleError as error:
            if not may_readapt:
                raise
            say(f"Adapting again, since {error.reason}.")
            model = self.adapt_again()
        if isinstance(model, AdaptedModel) and (verdict := model.report.verdict).level != "good":
            say(f"The model's verdict is {verdict.level!r}: {verdict.reasons[0]}")
        checked = replace(self, model=model.unchecked())
        # The file is open already, with every column that adapting again could need.
        vars(checked)["file"] = self.file
        return checked

    def _watch(self) -> None:
        """Refuse a file that the model would refuse, whole or in any long stretch."""
        # A small origin needs all the rows that it can get.
        has_origins = getattr(self.model, "by", None) is not None
        sample, _ = self.sample if has_origins else self.file.sample(self.seed, _WATCHED_ROWS)
        self.model.encode(sample)
        if (stretches := min(len(sample) // _STRETCH_ROWS, _STRETCHES)) > 1:
            with warnings.catch_warnings(action="ignore", category=RDAWarning):
                for rows in np.array_split(np.arange(len(sample)), stretches):
                    self.model.encode(sample.iloc[rows])

    def _of_whole_file(self, report: Report) -> Report:
        sample, count = self.sample
        if count == len(sample):
            return report
        note = f"The figures come from a random sample of {len(sample):,} runtime rows."
        return replace(report, runtime_rows=count, outside_support=(), notes=(*report.notes, note))


def require_adapted(model: FittedModel) -> AdaptedModel:
    if not isinstance(model, AdaptedModel):
        raise ValueError("this needs an adapted model; make one with `rda adapt --output`")
    return model
