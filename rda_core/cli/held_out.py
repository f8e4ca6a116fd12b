"""A file of rows with outcomes, for `rda evaluate`. Import it inside a command: it loads pandas."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from rda_core.cli.foreign import with_booleans
from rda_core.cli.tables import covariates, find_column, find_columns, read_table
from rda_core.cli.training import Roles, Training
from rda_core.models.fitted import FittedModel
from rda_core.table.io.reading import TableFile, joined
from rda_core.table.io.runtime import RuntimeFile


@dataclass(frozen=True)
class HeldOut:
    """`propensity` is as `options.by_arm` gives it, with a column's name in place of its cells."""

    path: Path
    encoding: str | None
    sheet: str | None
    roles: Roles
    drop_missing_outcome: bool
    propensity: Any

    @cached_property
    def study(self) -> Training:
        """Its `X` has every column without a role."""
        file = TableFile(self.path, self.encoding, self.sheet)
        roles = replace(self.roles, columns=(), exclude=())
        return Training.read(file, roles, self.drop_missing_outcome)

    @cached_property
    def chances(self) -> Any:
        """`evaluate`'s `propensity`."""

        def read(given: Any) -> Any:
            return self._table[find_column(self._table, given)] if isinstance(given, str) else given

        given = self.propensity
        return {a: read(c) for a, c in given.items()} if isinstance(given, dict) else read(given)

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        return self._table[find_columns(self._table, names)]

    def covariates(self, models: Iterable[Any]) -> pd.DataFrame:
        """A file often holds later measurements, so by default only what the models read counts."""
        models = list(models)
        if self.roles.columns or not all(isinstance(model, FittedModel) for model in models):
            return self._offered
        read = {name for model in models for name in self._file(model, self.path).covariates}
        return self._offered[[name for name in self._offered if name in read]]

    def asked(self, model: Any, path: Path) -> pd.DataFrame:
        """The rows that have an outcome, from this file or another, as the model takes them."""
        if isinstance(model, FittedModel):
            file = self._file(model, path)
            frame = file.frame(joined(list(file.chunks(file.covariates))))
        else:
            frame = self._for_a_pickle(read_table(path, self.encoding, self.sheet))
        count = len(self.study.y) + sum(self.study.dropped.values())
        if len(frame) != count:
            raise ValueError(f"{self.path} has {count:,} rows but {path} has {len(frame):,}")
        return frame.loc[self.study.y.index]

    def source(self, path: Path) -> pd.DataFrame:
        return self._for_a_pickle(read_table(path, self.encoding), is_source=True)

    @cached_property
    def _table(self) -> pd.DataFrame:
        roles = [each for each in self.study.keywords.values() if isinstance(each, pd.Series)]
        return pd.concat([self.study.X, self.study.y, *roles], axis=1)

    @cached_property
    def _offered(self) -> pd.DataFrame:
        """The columns that the options leave as covariates."""
        chances = self.chances.values() if isinstance(self.chances, dict) else [self.chances]
        labels = [name for name in self._table if name not in self.study.X]
        labels += [each.name for each in chances if isinstance(each, pd.Series)]
        return covariates(self._table, self.roles.columns, self.roles.exclude, labels)

    def _file(self, model: FittedModel, path: Path) -> RuntimeFile:
        others = [name for name in self._table if name not in self._offered]
        extra = [*model.unadapted.carried, *getattr(model, "reads", ())]
        return RuntimeFile(
            path, self.encoding, model.schema_, others, sheet=self.sheet, extra=extra
        )

    def _for_a_pickle(self, table: pd.DataFrame, is_source: bool = False) -> pd.DataFrame:
        """In the order of `--columns`. Without them, training may have had some that are gone."""
        if is_source and not self.roles.columns:
            others = [name for name in self._table if name not in self._offered]
            return with_booleans(table.drop(columns=others, errors="ignore"))
        names = find_columns(table, self.roles.columns) if is_source else list(self._offered)
        return with_booleans(table.filter(names))
