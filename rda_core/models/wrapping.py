"""Giving a foreign model a schema and a profile, under which it answers as it does alone."""

import copy
import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from rda_core.models import agreement, probing
from rda_core.models.backbone import Backbone
from rda_core.models.foreign import ForeignModel
from rda_core.models.foreign_labels import choose_arms, choose_outcome
from rda_core.models.foreign_table import SOURCE_REMEDY, ForeignTable, Sample
from rda_core.models.forms import Form
from rda_core.models.views import view_of
from rda_core.protocols import Foreign
from rda_core.table.frames import listing


def as_backbone(
    model: Any, source_X: Any, runtime_X: Any, control: Any = None, outcome: Any = None
) -> Backbone:
    """The model as a backbone that later changes to the user's own object cannot reach."""
    if isinstance(model, ForeignModel) and (source_X is not None or not model.has_source):
        control = model.arms_.labels[0] if control is None else control
        outcome = model.outcome if outcome is None else outcome
        runtime_X = _typed_as_before(model, runtime_X) if source_X is None else runtime_X
        return wrap(model.estimator_, source_X, runtime_X, control, outcome)
    if not isinstance(model, Backbone):
        return wrap(model, source_X, runtime_X, control, outcome)
    model.check_fitted()
    _require_same_choice(model, control, outcome)
    # Refitting the original replaces its attributes, and so leaves this copy alone.
    base = object.__new__(type(model))
    base.__dict__.update(model.__dict__)
    return base


def wrap(
    model: Any, source_X: Any, runtime_X: Any, control: Any = None, outcome: Any = None
) -> ForeignModel:
    """Give a foreign model a schema and a profile: from `source_X`, or else from `runtime_X`."""
    # Refitting the user's own object must not change the adapted model.
    estimator, has_source = _snapshot(model), source_X is not None
    view = view_of(estimator)
    position = choose_outcome(view, outcome)
    table = ForeignTable.cut(view, source_X if has_source else runtime_X, has_source)
    source = table.read()
    sample = table.sample(source)
    form, answer = _first_form(view, table, sample)
    arms, base = choose_arms(view, answer, control)
    wrapped = ForeignModel(
        has_source=has_source,
        dtypes=table.dtypes,
        control=base,
        outcome=position,
        has_intervals=False,
    )
    wrapped.__dict__.update(estimator_=estimator, _own_view=view, arms_=arms, is_binary_=False)

    def own(frame: pd.DataFrame) -> Any:
        return wrapped.own_responses(form.contain(frame.copy(), table.named))

    try:
        expected = own(sample.frame)
    except ValueError as error:
        # A logarithm of the dose, say, has no value at the default control of 0.
        if view.between is None:
            raise
        raise ValueError(f"{error}, at {wrapped.comparison}; give another as control=") from error
    if codes := probing.coded_columns(own, sample, source):
        source = table.read(as_categories=codes)
        sample = table.sample(source)
        expected = own(sample.frame)
    stand_ins, real = probing.stand_ins(own, sample, source.schema, expected)
    form = replace(form.with_cells(table.frame, source), stand_ins=stand_ins, real_stand_ins=real)
    wrapped.form = form.to_text()
    wrapped.describe_source(source)
    if not has_source:
        wrapped.posterior_ = wrapped.posterior_.trusting(range(len(source.schema.columns)))
    agreement.require_agreement(wrapped, sample, own)
    wrapped.has_intervals = wrapped.gives_intervals(sample.coded[:2])
    wrapped.has_network = agreement.network_agrees(wrapped.but(), sample)
    # These are the parameters that are saved.
    wrapped.fitted_params_ = {"form": form.shareable(source.schema).to_text()}
    return wrapped


def _require_same_choice(model: Backbone, control: Any, outcome: Any) -> None:
    """A model that has its profile has its control and its outcome too."""
    is_foreign = isinstance(model, ForeignModel)
    if isinstance(model, ForeignModel) and outcome is not None:
        outcome = None if choose_outcome(model.view, outcome) == model.outcome else outcome
    if outcome is not None or (control is not None and model.arms_.index(control)):
        raise ValueError(
            f"this model has one outcome, and compares {model.comparison}; name another control "
            "when you ask for effects" + (f", or {SOURCE_REMEDY}" if is_foreign else "")
        )


def _first_form(view: Foreign, table: ForeignTable, sample: Sample) -> tuple[Form, Any]:
    """The first form of the table that the model takes, and its answer for the sample."""
    errors = []
    for form in table.forms():
        try:
            return form, view.effects(form.contain(sample.frame.copy(), table.named))
        except Exception as error:
            errors.append(error)
    cause, remedy = errors[0], "" if table.is_source else f"; {SOURCE_REMEDY}"
    names = list(table.frame)
    if isinstance(cause, KeyError) and not sample.frame.isin(cause.args[:1]).any(axis=None):
        raise ValueError(
            f"the model reads column {cause}, which {table.role} lacks; {SOURCE_REMEDY}"
        ) from cause
    raise ValueError(
        f"the model failed on rows with the {len(names)} columns of {table.role}, "
        f"{listing(names, 6)}: {type(cause).__name__}: {cause}{remedy}"
    ) from cause


def _typed_as_before(model: ForeignModel, runtime_X: Any) -> Any:
    """New rows, in which text stands no longer for the numbers and flags that the model takes."""
    schema, reading = model.schema_, model.schema_.read(runtime_X)
    frame, decoded = reading.frame.copy(), schema.decode(reading.rows)
    for name, dtype in zip(schema.names, decoded.dtypes, strict=True):
        at = reading.places.get(name)
        if at is None or name in schema.left_out or frame.dtypes.iloc[at].kind not in "OU":
            continue
        cells = decoded[name].set_axis(frame.index)
        if (model.dtypes or {}).get(name) == "bool":
            frame.isetitem(at, cells.astype("boolean" if cells.hasnans else bool))
        elif dtype.kind in "iuf":
            frame.isetitem(at, cells)
    if frame.dtypes.equals(reading.frame.dtypes):
        return runtime_X
    return frame if schema.named else frame.to_numpy()


def _snapshot(model: Any) -> Any:
    """A copy of a model that could be trained further, where it allows one."""
    owner = model.__self__ if inspect.ismethod(model) else model
    parts = owner if isinstance(owner, tuple) else [owner]
    if any(hasattr(part, "fit") or hasattr(part, "state_dict") for part in parts):
        with suppress(Exception):
            return copy.deepcopy(model)
    return model
