"""Choosing a foreign model's control arm and outcome."""

from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.views import as_numbers
from rda_core.protocols import Foreign
from rda_core.table.cells import as_level
from rda_core.table.frames import listing, match_names
from rda_core.table.labels import Arms, read_arms


def choose_outcome(view: Foreign, outcome: Any) -> int | None:
    """The position of the outcome to adapt, or None where answers have no axis for outcomes."""
    names = view.outcomes
    if outcome is None:
        if len(names) > 1:
            raise ValueError(
                f"expected one outcome, but the model has {len(names)}; choose with outcome=, by "
                f"position or as one of {listing(names)}"
            )
        return 0 if names else None
    if isinstance(outcome, int | np.integer):
        if not 0 <= outcome < max(len(names), 1):
            raise ValueError(f"there is no outcome {outcome}; the model has {len(names) or 1}")
        return int(outcome) if names else None
    if not (found := match_names([str(outcome)], names)):
        known = f"the model has {listing(names)}" if names else "the model names none"
        raise ValueError(f"unknown outcome {outcome!r}; {known}")
    return found[str(outcome)]


def choose_arms(view: Foreign, answer: Any, control: Any) -> tuple[Arms, int]:
    """The arms, the control first, and the control's position among the model's own.

    `answer` holds the model's effects for some rows.
    """
    if view.between is not None:
        return Arms(view.arms if control is None else _doses_from(view.arms, control)), 0
    own = Arms(tuple(map(as_level, view.arms or _arms_shown(view, answer, control))))
    if control is None and view.control is None:
        control = read_arms(pd.Series(own.labels), None)[0].labels[0]
    base = (view.control or 0) if control is None else own.index(control)
    others = (label for at, label in enumerate(own.labels) if at != base)
    return Arms((own.labels[base], *others)), base


def _doses_from(doses: tuple[Any, ...], control: Any) -> tuple[Any, ...]:
    """The model's own step between two doses, taken from another."""
    dose = pd.to_numeric(control, errors="coerce") if np.ndim(control) == 0 else np.nan
    if not np.isfinite(dose):
        raise ValueError(f"the treatment is continuous, so control= takes a dose, got {control!r}")
    if dose == doses[0]:
        return doses
    return as_level(dose), as_level(dose + doses[1] - doses[0])


def _arms_shown(view: Foreign, answer: Any, control: Any) -> list[Any]:
    """An arm for each column of effects, and one for the control."""
    names = list(answer.columns) if isinstance(answer, pd.DataFrame) else []
    if len(names) > 1 and all(isinstance(name, str) for name in names):
        base = "control" if control is None or control in names else control
        if base in names:
            raise ValueError(
                f"expected a column of effects for each arm but the control, got {listing(names)}"
            )
        return [base, *names]
    shape = as_numbers(answer).shape
    return list(range(1 + int(np.prod(shape[2 if view.outcomes else 1 :]))))
