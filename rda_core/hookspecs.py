"""The hooks that a plugin may implement. A plugin is a module in the entry-point group `rda`."""

from collections.abc import Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("rda")
hookimpl = pluggy.HookimplMarker("rda")

# Each name maps to an object, or to "module:attribute", which is imported on first use.
Offers = Mapping[str, Any]


@hookspec
def rda_backbones() -> Offers:  # type: ignore[empty-body]
    """Offer backbones: subclasses of `Backbone`, or callables that return an unfitted one.

    Called once, at discovery. `backbone(name, **params)` passes `params` on as keywords.
    """


@hookspec
def rda_adapters() -> Offers:  # type: ignore[empty-body]
    """Offer adapters: callables from a model fitted elsewhere to a `Foreign`, or to None.

    Called once, at discovery. `adapt` asks each adapter in turn and takes the first `Foreign`.
    A model that none of them claims must have an `effect` method or be callable.
    """


@hookspec
def rda_methods() -> Offers:  # type: ignore[empty-body]
    """Offer adaptation methods: classes that follow `rda_core.methods.base.Method`.

    Called once, at discovery. `adapt(method=name)` calls the class's `learn`.
    """


@hookspec
def rda_faults() -> Offers:  # type: ignore[empty-body]
    """Offer kinds of fault: subclasses of `faults.CellFault` or `faults.RowFault`, by class name.

    Called once, at discovery. `adapt` asks each kind to `propose` itself for the runtime rows.
    """


@hookspec
def rda_datasets() -> Offers:  # type: ignore[empty-body]
    """Offer data sets: callables from a folder, or None, to an iterable of `bench.study.Study`.

    Called once, at discovery. `benchmark` takes one study for each replication, as long as they
    last, so the iterable may be endless. The folder is the user's `data`.
    """


@hookspec
def rda_corruptions() -> Offers:  # type: ignore[empty-body]
    """Offer corruptions: callables from `(X, level, random_state, columns)` to a new DataFrame.

    Called once, at discovery. `benchmark` passes a study's clean table, and scores the held-out
    rows whose index is still in the result. A `bench.selection.Bias` selects training rows too.
    """


@hookspec
def rda_baselines() -> Offers:  # type: ignore[empty-body]
    """Offer methods for `benchmark` alone: callables from a `bench.trial.Trial` to a model.

    Called once, at discovery. Unlike an adaptation method, a baseline sees the labelled training
    rows and may refit. One that needs no backbone is wrapped in `bench.trial.Standalone`.
    """
