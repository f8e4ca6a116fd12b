"""One origin's share of a table, which is all that a pending report needs loaded."""

from dataclasses import dataclass
from typing import Any

from rda_core.detection.survey import Survey
from rda_core.methods.base import Method
from rda_core.protocols import Array


@dataclass(frozen=True)
class Part:
    """The survey of the rows at `positions`. `name` is None for those of no known origin."""

    name: Any
    found: Survey
    method: Method
    positions: Array
