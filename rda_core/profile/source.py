"""A training table as a schema, coded rows and a profile."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from rda_core.profile.gaussian import GaussianProfile
from rda_core.profile.learning import learn_profile
from rda_core.protocols import Array
from rda_core.table.codes import blank_training_codes
from rda_core.table.schema import Schema


@dataclass(frozen=True)
class Source:
    """`rows` are coded, with NaN for each gap and for each code that stands for one."""

    schema: Schema
    rows: Array

    @classmethod
    def read(cls, table: Any, **options: Any) -> Self:
        """`options` are those of `Schema.learn`."""
        schema = Schema.learn(table, **options)
        return cls(*blank_training_codes(schema, schema.encode(table)))

    @cached_property
    def profile(self) -> GaussianProfile:
        return learn_profile(self.schema.columns, self.rows)
