"""Saving and loading fitted and adapted models."""

import os
import pickle
from typing import Any

import cloudpickle
import numpy as np

from rda_core import registry
from rda_core.adaptation.adapted import AdaptedModel
from rda_core.adaptation.regime import Regime
from rda_core.faults.records import from_record, to_record
from rda_core.models.backbone import Backbone
from rda_core.models.foreign import ForeignModel
from rda_core.models.summary import TrainingSummary
from rda_core.profile.gaussian import GaussianProfile
from rda_core.protocols import State
from rda_core.report.report import Report
from rda_core.restoration.corruption import Corruption
from rda_core.restoration.posterior import Posterior
from rda_core.state import from_state, to_state
from rda_core.storage import container
from rda_core.table.cells import Level, spelling
from rda_core.table.column import OTHER
from rda_core.table.frames import listing
from rda_core.table.labels import Arms
from rda_core.table.limits import MIN_GROUP
from rda_core.table.schema import Schema

_PLAIN = ("is_binary_", "outcome_center_", "outcome_scale_", "outcome_name_", "history_")
_RECORDS: dict[str, Any] = {
    "schema_": Schema,
    "arms_": Arms,
    "summary_": TrainingSummary | None,
}
_PROBE_ROWS = 8
_LEAST_ROWS = 10


def save(
    model: Backbone | AdaptedModel, path: str | os.PathLike[str], *, allow_pickle: bool = False
) -> None:
    """Write a fitted or adapted model to one file, atomically.

    Parameters
    ----------
    model : Backbone or AdaptedModel
    path : path
    allow_pickle : bool, default False
        A foreign estimator cannot be stored safely. It is left out, to be supplied again at
        `load`, unless this is set.

    Examples
    --------
    >>> rda.save(adapted, "adapted.rda")
    """
    if not isinstance(model, Backbone | AdaptedModel):
        raise TypeError(f"expected a fitted backbone or adapted model, got {type(model).__name__}")
    model.check_fitted()
    state: State = {"adaptation": None}
    if isinstance(model, AdaptedModel):
        names: dict[int, list[Any]] = {}
        for name, regime in model.origins_.items():
            names.setdefault(id(regime), []).append(name)
        state["adaptation"] = {
            "regime": _export_regime(model.regime_),
            "by": model.by,
            "origins": [[own, _export_regime(model.origins_[own[0]])] for own in names.values()],
            "report": to_state(model.report.anonymous()),
        }
        model = model.model
    container.write(state | {"backbone": _export(model, allow_pickle)}, path)


def load(
    path: str | os.PathLike[str], *, estimator: Any = None, allow_pickle: bool = False
) -> Backbone | AdaptedModel:
    """Read a model that this or any earlier release saved.

    Parameters
    ----------
    path : path
    estimator : optional
        The fitted foreign estimator that the file was saved without.
    allow_pickle : bool, default False
        No code from the file runs, unless this is set.

    Returns
    -------
    Backbone or AdaptedModel

    Examples
    --------
    >>> rda.load("adapted.rda").effect(runtime_X)
    """
    state = container.read(path)
    model = _import(state["backbone"], path, estimator, allow_pickle)
    if (adaptation := state["adaptation"]) is None:
        return model
    origins: dict[Level, Regime] = {}
    for names, regime in adaptation["origins"]:
        origins |= dict.fromkeys(names, _import_regime(regime, model, path))
    regime, report = (
        _import_regime(adaptation["regime"], model, path),
        from_state(Report, adaptation["report"]),
    )
    in_order = {name: origins[name] for name in sorted(origins, key=spelling)}
    return AdaptedModel(model, regime, report, adaptation["by"], in_order)


def _export_regime(regime: Regime) -> State:
    corruption = regime.posterior.corruption
    return {
        "faults": [to_record(fault) for fault in corruption.faults],
        "declared": corruption.declared,
        "trusted": list(corruption.trusted),
        "stretched": list(corruption.stretched),
        "seed": regime.posterior.seed,
        "method": _registered_name("method", regime.method),
        "state": regime.method.export_state(),
        "usual": regime.usual,
    }


def _import_regime(state: State, model: Backbone, path: Any) -> Regime:
    for record in state["faults"]:
        _plugin("fault", record["kind"], path)
    faults = tuple(map(from_record, state["faults"]))
    parts = tuple(state["trusted"]), state["declared"], tuple(state["stretched"])
    corruption = Corruption(model.schema_.columns, faults, *parts)
    method = _plugin("method", state["method"], path).import_state(model, state["state"])
    return Regime(
        Posterior(model.posterior_.profile, corruption, state["seed"]), method, state["usual"]
    )


def _export(model: Backbone, allow_pickle: bool) -> State:
    is_exportable = model.capabilities.exportable
    # Parameters that were set after the fit do not describe what was learned.
    params = model.get_params(deep=False) | model.fitted_params_ | {"device": model.device}
    if model.posterior_.profile.count < _LEAST_ROWS:
        raise ValueError(
            f"cannot save a profile of {model.posterior_.profile.count} rows, which would reveal "
            f"them; it takes {_LEAST_ROWS}, so for a foreign model pass source_X= to adapt"
        )
    if isinstance(model, ForeignModel):
        model.check_shareable()
    if unnamed := [c.name for c in model.schema_.columns if c.levels == (OTHER,)]:
        raise ValueError(
            f"cannot save: no level of {listing(unnamed)} has {MIN_GROUP} rows, so a file may name "
            "none; pass adapt a larger table as source_X="
        )
    state: State = {
        "name": None if isinstance(model, ForeignModel) else _registered_name("backbone", model),
        "params": {k: v for k, v in params.items() if is_exportable or _is_plain(v)},
        "fitted": {name: to_state(getattr(model, name)) for name in (*_PLAIN, *_RECORDS)}
        | {
            "profile": to_state(model.posterior_.profile),
            "trusted": list(model.posterior_.corruption.trusted),
        },
        "alignment": model.alignment_.export_state() if model.alignment_ else None,
    }
    if is_exportable:
        return state | {"state": model.export_state()}
    # Synthetic rows and their answers let `load` tell whether it was given the right estimator.
    probe = model.posterior_.profile.sample(_PROBE_ROWS, np.random.default_rng(0))
    state["probe"] = {"rows": probe, "responses": model.clean_responses(probe)}
    if allow_pickle:
        state["pickle"] = np.frombuffer(cloudpickle.dumps(model.estimator_), dtype=np.uint8)
    return state


def _import(state: State, path: Any, estimator: Any, allow_pickle: bool) -> Backbone:
    factory = ForeignModel if state["name"] is None else _plugin("backbone", state["name"], path)
    model: Backbone = factory(**state["params"])
    model.__dict__.update({name: state["fitted"][name] for name in _PLAIN}, alignment_=None)
    model.fitted_params_ = state["params"]
    for name, kind in _RECORDS.items():
        setattr(model, name, from_state(kind, state["fitted"][name]))
    profile = from_state(GaussianProfile, state["fitted"]["profile"])
    model.posterior_ = Posterior.of(profile).trusting(state["fitted"]["trusted"])
    if "state" in state:
        model.import_state(state["state"])
    else:
        model.estimator_ = _foreign_part(state, path, estimator, allow_pickle)
        expected = state["probe"]["responses"]
        found = model.clean_responses(state["probe"]["rows"])
        if not np.allclose(found, expected, rtol=0, atol=1e-3 * np.abs(expected).max() + 1e-12):
            raise ValueError(f"this estimator gives other effects than the one saved in {path}")
    if state["alignment"] is not None:
        from rda_core.models.alignment import Alignment

        model.alignment_ = Alignment.import_state(model, state["alignment"])
    return model


def _foreign_part(state: State, path: Any, estimator: Any, allow_pickle: bool) -> Any:
    if estimator is not None:
        return estimator.estimator_ if isinstance(estimator, Backbone) else estimator
    if "pickle" not in state:
        raise ValueError(
            f"{path} was saved without its foreign estimator; pass the fitted one as estimator="
        )
    if not allow_pickle:
        raise ValueError(
            f"{path} holds a pickled estimator, which can run code; pass the fitted one as "
            "estimator=, or allow_pickle=True if you trust the file"
        )
    return pickle.loads(state["pickle"].tobytes())


def _registered_name(kind: str, thing: Any) -> str:
    name = registry.installed().name_of(kind, type(thing)) or getattr(thing, "_registered_as", "")
    if not name:
        raise ValueError(
            f"cannot save a {type(thing).__name__}: no plugin registers it, so it would not load"
        )
    return name


def _plugin(kind: str, name: str, path: Any) -> Any:
    try:
        return registry.installed().load(kind, name)
    except (ValueError, ImportError) as error:
        raise ValueError(
            f"{path} needs the plugin that provides {kind} {name!r}: {error}"
        ) from None


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    return value is None or isinstance(value, bool | int | float | str)
