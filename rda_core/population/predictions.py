"""What any kind of model predicts for held-out rows, under the names of their arms."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.fitted import FittedModel
from rda_core.models.foreign import ForeignModel
from rda_core.models.foreign_labels import choose_arms, choose_outcome
from rda_core.models.foreign_table import ForeignTable
from rda_core.models.policy import responses_of, scale_of
from rda_core.models.views import as_numbers, view_of
from rda_core.models.wrapping import wrap
from rda_core.population.confounders import named
from rda_core.protocols import Array, Foreign, StaleError
from rda_core.table.cells import spelling
from rda_core.table.frames import as_frame, header, listing, match_names
from rda_core.table.labels import Arms, read_numbers


@dataclass(frozen=True)
class Predictions:
    """`responses` is (rows, arms), and its differences are the effects.

    With `has_outcomes`, they are the expected outcomes too. `is_foreign` says that arms 0, 1, ...
    may be mere positions. `refusal` is why the model would not answer these rows in use. `read`
    has the columns that it read, and `scale` is as in `Policy`.
    """

    arms: Arms
    responses: Array
    is_foreign: bool = True
    has_outcomes: bool = False
    refusal: str | None = None
    scale: float = 0
    read: pd.DataFrame = field(default_factory=pd.DataFrame)

    def by_arm(self, arms: Arms, wanted: Sequence[int]) -> dict[int, Array]:
        """The responses under the control of the rows' `arms`, and those `wanted` that it knows."""
        own = [spelling(label) for label in self.arms.labels]
        words = {at: spelling(arms.labels[at]) for at in (0, *wanted)}
        places = {at: own.index(word) for at, word in words.items() if word in own}
        is_numbered = sorted(own) == sorted(map(str, range(len(own))))
        if len(places) < len(words) and self.is_foreign and is_numbered:
            if len(own) == len(words):
                places = {at: place for place, at in enumerate(words)}
            elif len(own) == len(arms):
                places = {at: at for at in words}
        if 0 not in places or len(places) < 2:
            raise ValueError(
                f"the model has arms {listing(self.arms.labels)} but the rows have "
                f"{listing(arms.labels)}; use the model's labels, or name the arms that it "
                "compares with control= and treated="
            )
        return {at: self.responses[:, place] for at, place in places.items()}


def control_of(model: Any) -> Any:
    """The label of a model's control arm, or None if it names none."""
    if isinstance(model, FittedModel):
        model.check_fitted()
        return model.arms_.labels[0]
    view = None if _is_table(model) else view_of(model)
    return view.arms[view.control] if view and view.arms and view.control is not None else None


def predict(model: Any, X: Any, arms: Arms, source_X: Any, outcome: Any) -> Predictions:
    """`arms` are those of the rows. `source_X` and `outcome` are for a model fitted elsewhere."""
    if isinstance(model, FittedModel):
        return _of_fitted(model, X, arms)
    if _is_table(model):
        return _as_given(model, len(as_frame(X)[0]), arms)
    view = view_of(model)
    # Only differences count, so any arm can serve as the control.
    first = None if view.between is not None else (*view.arms, 0)[0]
    found = None
    if source_X is None and view.between is None:
        found = _as_it_is(view, X, first, choose_outcome(view, outcome))
    found = found or _of_fitted(wrap(model, source_X, X, first, outcome), X, arms)
    return found if view.arms else replace(found, arms=_with_control(found.arms.labels[1:], arms))


def _is_table(model: Any) -> bool:
    if isinstance(model, list):
        raise TypeError(
            "expected several models in a dict that labels them, or effects as an array"
        )
    return hasattr(model, "__array__")


def _of_fitted(model: FittedModel, X: Any, arms: Arms) -> Predictions:
    is_foreign = isinstance(model.unadapted, ForeignModel)
    are_doses = model.unadapted.dose_response and not any(isinstance(a, str) for a in arms.labels)

    def responses(asked: FittedModel) -> Array:
        if asked.capabilities.potential_outcomes:
            return np.asarray(asked.potential_outcomes(X))
        if not are_doses:
            return responses_of(asked, X)
        base, *doses = arms.labels
        effects = [asked.effect(X, treated=dose, control=base) for dose in doses]
        return np.column_stack([np.zeros(len(effects[0])), *effects])

    try:
        answers, refusal = responses(model), None
    except StaleError as error:
        answers, refusal = responses(model.unchecked()), error.reason
    reading = model.schema_.read(X)
    extra = match_names(getattr(model, "reads", ()), header(reading.frame))
    return Predictions(
        arms if are_doses else model.arms_,
        answers,
        is_foreign,
        model.capabilities.potential_outcomes,
        refusal,
        scale_of(model),
        named(X).iloc[:, sorted({*reading.places.values(), *extra.values()})],
    )


def _as_it_is(view: Foreign, X: Any, first: Any, outcome: int | None) -> Predictions | None:
    """A foreign model's own answers for the rows as they are, if it has one for each."""
    table = ForeignTable.cut(view, X, is_source=False)
    for form in table.forms():
        # `wrap` goes on to average over the gaps, or to explain the failure.
        with suppress(Exception):
            answer = view.effects(form.contain(table.frame.copy(), table.named))
            effects = as_numbers(answer) if outcome is None else as_numbers(answer)[:, outcome]
            if len(effects) == len(table.frame) and np.isfinite(effects).all():
                responses = np.insert(effects.reshape(len(effects), -1), 0, 0, axis=1)
                return Predictions(choose_arms(view, answer, first)[0], responses, read=table.frame)
    return None


def _as_given(effects: Any, count: int, arms: Arms) -> Predictions:
    """Effects that were computed beforehand: a column for each arm but the control."""
    frame, _ = as_frame(effects)
    columns = [read_numbers(cells, "the predicted effect", count) for _, cells in frame.items()]
    is_named = len(columns) > 1 and all(isinstance(name, str) for name in frame)
    others = list(frame) if is_named else range(1, len(columns) + 1)
    return Predictions(_with_control(others, arms), np.column_stack([np.zeros(count), *columns]))


def _with_control(others: Sequence[Any], arms: Arms) -> Arms:
    """A model that names the arms of its effects compares them with the rows' own control."""
    return Arms((arms.labels[0] if isinstance(others[0], str) else 0, *others))
