"""Giving a foreign model a schema and a profile, and checking that it answers under them."""

import copy
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.backbone import Backbone
from rda_core.models.foreign import ForeignModel
from rda_core.profile.source import Source
from rda_core.protocols import Array, Foreign
from rda_core.table.cells import as_level
from rda_core.table.frames import as_frame, header, listing, match_names
from rda_core.table.labels import Arms
from rda_core.table.schema import Schema

_DTYPES = re.compile(r"category|u?int\d|datetime64\[\w+, ")


def as_backbone(
    model: Any, source_X: Any, runtime_X: Any, control: Any = None, outcome: Any = None
) -> Backbone:
    """The model as a backbone that later changes to the user's own object cannot reach."""
    if isinstance(model, ForeignModel) and (source_X is not None or not model.has_source):
        model = model.estimator_
    if not isinstance(model, Backbone):
        return wrap(model, source_X, runtime_X)
    model.check_fitted()
    # Refitting the original replaces its attributes, and so leaves this copy alone.
    base = object.__new__(type(model))
    base.__dict__.update(model.__dict__)
    return base


def wrap(model: Any, source_X: Any, runtime_X: Any) -> ForeignModel:
    """Give a foreign model a schema and a profile: from `source_X`, or else from `runtime_X`."""
    wrapped = ForeignModel(has_source=source_X is not None)
    # Refitting the user's own object must not change the adapted model.
    wrapped.estimator_ = _snapshot(model)
    role = "source_X" if wrapped.has_source else "runtime_X"
    remedy = "pass the training covariates as source_X="
    table = _model_columns(
        wrapped.view, source_X if wrapped.has_source else runtime_X, role, remedy
    )
    source = Source.read(table, keep=True)
    schema, rows = source.schema, source.rows
    empty = [name for name, reason in schema.left_out.items() if reason == "empty"]
    if empty and not wrapped.has_source:
        raise ValueError(f"{role} has no value in {listing(empty)}; {remedy}")
    wrapped.describe_source(source)
    frame = as_frame(table)[0]
    if schema.named:
        dtypes = zip(schema.names, map(str, frame.dtypes), strict=True)
        wrapped.dtypes = {name: dtype for name, dtype in dtypes if _DTYPES.match(dtype)}
    if not wrapped.has_source:
        wrapped.posterior_ = wrapped.posterior_.trusting(range(len(schema.columns)))
    probe = wrapped.posterior_.profile.sample(3, np.random.default_rng(0))
    try:
        effects = wrapped.view.effects(wrapped.table(probe))
    except KeyError as error:
        raise ValueError(f"the model reads column {error}, which {role} lacks; {remedy}") from error
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(
            f"the model failed on rows with the {len(schema.names)} columns of {role}, "
            f"{listing(schema.names, 6)}: {error}"
            + (f"; {_unmodelled(schema)}" if schema.left_out else "")
            + ("" if wrapped.has_source else f"; {remedy}")
        ) from error
    arms = wrapped.view.arms or range(1 + np.size(effects) // len(probe))
    wrapped.arms_, wrapped.is_binary_ = Arms(tuple(map(as_level, arms))), False
    if schema.left_out:
        _check_unread(wrapped, frame, rows)
    wrapped.to_responses(effects, len(probe))
    return wrapped


def _snapshot(model: Any) -> Any:
    """A copy of a model that could be trained further, where it allows one."""
    if hasattr(model, "fit") or hasattr(model, "state_dict"):
        with suppress(TypeError, RuntimeError):
            return copy.deepcopy(model)
    return model


def _check_unread(wrapped: ForeignModel, frame: pd.DataFrame, rows: Array) -> None:
    """Refuse a model whose answers depend on a column that the profile leaves out."""
    schema = wrapped.schema_
    filled = wrapped.posterior_.draw_each(
        wrapped.posterior_.blank(rows[:200]), np.random.default_rng(0)
    )
    without = pd.DataFrame(wrapped.table(filled))
    whole = without.copy()
    for name in schema.left_out:
        whole.isetitem(schema.names.index(name), frame.iloc[:200, schema.names.index(name)].array)
    tables = (whole, without) if schema.named else (whole.to_numpy(), without.to_numpy())
    given, blanked = (np.asarray(wrapped.view.effects(each), dtype=float) for each in tables)
    if not np.allclose(given, blanked):
        raise ValueError(f"the model's effects depend on a column, but {_unmodelled(schema)}")


def _unmodelled(schema: Schema) -> str:
    columns = listing(f"{name} ({reason})" for name, reason in schema.left_out.items())
    return (
        f"{columns} cannot be modelled; give the model numbers, categories or datetime64 values "
        "in their place"
    )


def _model_columns(view: Foreign, table: Any, role: str, remedy: str) -> Any:
    """The table cut to the model's own columns, in their order, where the model knows them."""
    frame, named = as_frame(table)
    width = len(view.columns) if view.columns else view.width
    columns = view.columns or ()
    found = match_names(columns, header(frame)) if named else {}
    absent = [name for name in columns if name not in found]
    if absent and _are_placeholders(columns):
        columns = ()
    if columns and named:
        if absent:
            raise ValueError(f"the model reads {listing(absent)}, which {role} lacks; {remedy}")
        frame = frame.iloc[:, [found[name] for name in columns]]
    elif width is not None and frame.shape[1] != width:
        raise ValueError(
            f"the model was fitted on {width} columns but {role} has {frame.shape[1]}; {remedy}"
        )
    if columns:
        return pd.DataFrame(frame).set_axis(list(columns), axis=1)
    return frame if named else table


def _are_placeholders(columns: tuple[str, ...]) -> bool:
    """Whether these may be the names that econml or LightGBM make up for an array's columns."""
    return all(re.fullmatch(r"(X|Column_)?\d+", name) for name in columns)
